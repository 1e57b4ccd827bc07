"""The catalog's tables and profiles, with the user's `stack_catalogue` merged over them."""

from typing import Any

from ansible.utils.vars import merge_hash

from ...module_utils._common.errors import InputError, ParameterError, suggest_choice
from . import CATALOG_DIRECTORY, load_table


class Catalog:
    def __init__(self, extensions: Any = None) -> None:
        self.extensions = extensions or {}
        if not isinstance(self.extensions, dict) or not all(isinstance(v, dict) for v in self.extensions.values()):
            example = "Write it like {cuda: {'13.4': {driver: '580..'}}}."
            raise ParameterError("stack_catalogue", extensions, "a mapping from table names to their rows", example)
        for name in self.extensions:
            if name not in (tables := {"profiles", *(path.stem for path in CATALOG_DIRECTORY.glob("*.yml"))}):
                raise InputError("Invalid stack_catalogue", f"there is no table '{name}'", suggest_choice(name, tables))

    def get_table(self, name: str) -> Any:
        return merge_hash(load_table(name), self.extensions.get(name, {}))

    def get_profile(self, name: str) -> dict[str, Any]:
        built_in = {path.stem for path in CATALOG_DIRECTORY.glob("profiles/*.yml")}
        custom = self.extensions.get("profiles", {})
        if name not in (names := {*built_in, *custom}):
            raise InputError("Invalid stack_profile", f"there is no profile '{name}'", suggest_choice(name, names))
        if not isinstance(profile := custom.get(name, {}), dict):
            example = "Write it like {extends: base, packages: [numpy]}."
            raise ParameterError(f"stack_catalogue.profiles.{name}", profile, "a mapping", example)
        return dict(merge_hash(load_table(f"profiles/{name}") if name in built_in else {}, profile))
