"""What the tasks that build one image share. It is in a file, so that it survives a failed task."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ...module_utils._common.files import data_digest, write_text
from .._ansible.overlay import get_run_directory
from .groups import Hardware


@dataclass
class ImageState:
    name: str
    builder: str  # the host whose variables and tasks build the image
    hardware: Hardware
    is_current: bool = False  # whether the engine's image of this name is the planned one
    base_id: str = ""
    role_variables: dict[str, Any] = field(default_factory=dict)  # as they were before any operation ran
    container_id: str | None = None
    candidate_id: str | None = None  # the committed image, which is tagged once it is verified

    @classmethod
    def load(cls, name: str) -> Self:
        return cls(**json.loads(_get_path(name).read_bytes()))

    def save(self) -> None:
        write_text(_get_path(self.name), json.dumps(vars(self)))


def _get_path(name: str) -> Path:
    return get_run_directory() / "images" / f"{data_digest(name)}.json"
