"""Docker and podman, through the commands that they have in common, and the host functions of image_load."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Optional, TypedDict

from .._common.cache import ArtifactRef
from .._common.errors import ConflictError, InputError
from .._common.files import data_digest
from .._common.process import run
from .._common.protocol import ModuleCall


class Image(TypedDict):
    """The fields of `image inspect` that are used."""

    Id: str
    Architecture: str
    RepoTags: Optional[list[str]]
    RootFS: dict[str, Any]
    Config: dict[str, Any]


class ContainerEngine:
    def __init__(self, executable: str) -> None:
        self.executable = executable
        self.is_docker = "docker" in Path(executable).name

    def run(self, *args: Any, error_summary: str, env: Optional[Mapping[str, Optional[str]]] = None) -> str:
        next_step = f"Fix what {self.executable} reports above, then run again."
        return run([self.executable, *args], env, timeout=4 * 3600).check(error_summary, next_step).strip()

    def find_image(self, name: str) -> Optional[Image]:
        result = run([self.executable, "image", "inspect", "--", name], timeout=600)
        if result.returncode == 0:
            image: Image = json.loads(result.stdout)[0]
            return image
        # Neither engine's exit status distinguishes a missing image from a broken engine.
        run([self.executable, "version"], timeout=600).check(
            f"Cannot use {self.executable}",
            "Install and start it, check that this user may use it, or name another engine.",
        )
        return None

    def get_image(self, name: str) -> Image:
        image = self.find_image(name)
        if image is None:
            raise InputError(f"Cannot use {name}", f"{self.executable} has no such image", "Build it with image.yml.")
        return image


def compute_layers_digest(image: Optional[Image]) -> Optional[str]:
    """Return a digest of the layers of `image`. Unlike its ID, that is the same in every engine."""
    return data_digest(image["RootFS"]["Layers"]) if image else None


class ImageParams(TypedDict):
    engine: str
    name: str


class LoadParams(ImageParams):
    archive: ArtifactRef
    layers_digest: Optional[str]


def inspect_image(call: ModuleCall[ImageParams]) -> dict[str, Optional[str]]:
    image = ContainerEngine(call.params["engine"]).find_image(call.params["name"])
    return {"layers_digest": compute_layers_digest(image)}


def load_image(call: ModuleCall[LoadParams]) -> dict[str, Any]:
    engine, name, archive = ContainerEngine(call.params["engine"]), call.params["name"], call.params["archive"]
    try:
        engine.run("load", "--input", call.cache.path(archive), error_summary=f"Cannot load {name}")
    finally:
        call.cache.evict(archive)  # it is large, and the engine has its own copy
    if compute_layers_digest(engine.find_image(name)) != call.params["layers_digest"]:
        next_step = "Start the name with a registry or localhost/."
        raise ConflictError(f"Cannot load {name}", "the host's engine gave it another name", next_step)
    return {}
