# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of wheel_build."""

import contextlib
import os
import re
from typing import Any

from ..module_utils.entry import Result
from ..module_utils.errors import StackError
from ..module_utils.files import data_digest
from ..modules.wheel_build import ARGUMENT_SPEC
from ..plugin_utils.builds import capabilities
from ..plugin_utils.builds.action import BuildAction, variables
from ..plugin_utils.builds.eras import era
from ..plugin_utils.builds.ledger import Build
from ..plugin_utils.builds.sources import File, Source, locate

# Options that shape the wheel and reach the host as they are, and those that only say where things are.
_SHAPING = ("builder", "args", "config_settings", "configure", "targets", "package", "edits", "requires")
_PLACES = ("builder", "python", "bazel", "java_home", "cuda_home", "remote_cache")


class ActionModule(BuildAction):
    module = "wheel_build"
    argument_spec = ARGUMENT_SPEC
    default_dest = "wheels"

    def act(self, options: dict[str, Any]) -> Result:
        source = locate(self, options["src"], options["ref"], options["checksum"])
        recipe = self._recipe(options, source)
        known = recipe["chosen"] or capabilities.of_host(self.task_vars)
        places = {name: options[name] for name in _PLACES}
        self.inspect(self.new_order(options, **places, isolated=recipe["isolated"], find_gpus=known is None))
        if missing := self.host["missing"]:
            if self.check_mode:  # an earlier task may be about to install it
                return {"changed": True, "cached": False, "wheel": None, "stored": None}
            raise StackError(f"Cannot build {source.name}", missing, "Install it, or correct the option.")

        if isinstance(source, File) and source.name.endswith(".whl"):
            build, result = self._take(source)
        else:
            own = (known or self.host["capabilities"]) if self.host["target"]["cuda"] else []
            need = self.need(recipe, own)
            build, result = self.provide(
                need, lambda: self.build(need, source, lambda: self._inputs(recipe, source, own))
            )
        if not build:
            return dict(result, wheel=None, stored=None)
        return dict(result, wheel=self.path(build), stored=self._stored(build), capabilities=build["capabilities"])

    def gather(self, options: dict[str, Any]) -> Result:
        source = locate(self, options["src"], options["ref"], options["checksum"])
        self.materials(source)
        for build in self.ledger.builds(data_digest(self._recipe(options, source))):
            if all(build["target"][trait] == self.facts[trait] for trait in ("machine", "glibc")):
                return {"stored": self._stored(build)}
        self.warn(
            f"{source.name} has not been built for this host, so the bundle lacks the packages that its wheel will "
            "need. Build it once on a like host with this store, and make the bundle again."
        )
        return {"stored": None}

    def _recipe(self, options: dict[str, Any], source: Source) -> dict[str, Any]:
        tag = re.fullmatch(r"v?(\d+(\.\d+)+\w*)", options["ref"] or "")
        expect = {name: texts if isinstance(texts, list) else [texts] for name, texts in options["expect"].items()}
        return {
            **{name: options[name] for name in _SHAPING},
            "identity": source.identity,
            "tag": tag and tag[1],
            "patches": [self.fetch(patch) for patch in options["patches"]],
            "env": variables(options),
            "expect": {name: list(map(str, texts)) for name, texts in expect.items()},
            "isolated": options["builder"] == "pep517" if options["isolated"] is None else options["isolated"],
            "chosen": capabilities.checked(options["capabilities"] or []),
        }

    def _inputs(self, recipe: dict[str, Any], source: Source, own: list[str]) -> dict[str, Any]:
        from ..plugin_utils.builds import requirements

        system = requirements.build_system(self.store, source.fetch()) if recipe["builder"] == "pep517" else {}
        inputs = dict(recipe, build_system=system)
        if recipe["isolated"]:
            lines = [*system.get("requires", ["setuptools"]), *recipe["requires"]]
            python = requirements.interpreter(self.host)
            inputs["requirements"] = requirements.resolve(self.store, lines, python, self.folder)
        if self.host["target"]["cuda"]:
            inputs["capabilities"] = recipe["chosen"] or capabilities.pooled(own, self.task_vars)
        if recipe["builder"] == "bazel":
            if not self.host["tools"]["bazel"]:
                why = f"'{self.order['bazel']}' is no working Bazel"
                raise StackError(f"Cannot build {source.name}", why, "Pass bazel_bootstrap's `path` as `bazel`.")
            inputs["era"] = era("bazel", self.host["tools"]["bazel"])
        return inputs

    def _take(self, wheel: File) -> tuple[Build | None, Result]:
        from ..plugin_utils.builds import requirements

        python = requirements.interpreter(self.host)
        if python.rank(wheel.name) is None:
            why = f"it is not for Python {python.version} on {python.target.label}"
            raise StackError(f"Cannot use {wheel.name}", why, "Give a wheel with matching tags, or build from source.")
        return self.provide_file(wheel, wheel.name)

    def _stored(self, build: Build) -> str | None:
        """pip reads a wheel's tags from its file name, which the store's own copy does not have."""
        artifact = build["artifact"]
        if not self.store.has(artifact):  # in check mode, the host's copy is not collected
            return None
        link = self.store.root / "wheels" / artifact["sha256"] / artifact["name"]
        link.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            link.symlink_to(os.path.relpath(self.store.path(artifact), link.parent))
        return str(link)
