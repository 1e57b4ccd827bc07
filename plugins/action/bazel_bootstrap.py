# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The controller's side of bazel_bootstrap."""

import re
from typing import Any

from ..module_utils.entry import Result
from ..module_utils.errors import StackError
from ..modules.bazel_bootstrap import ARGUMENT_SPEC
from ..plugin_utils.builds.action import BuildAction
from ..plugin_utils.builds.eras import era
from ..plugin_utils.builds.sources import File, is_archive
from ..plugin_utils.catalogue import table


class ActionModule(BuildAction):
    module = "bazel_bootstrap"
    argument_spec = ARGUMENT_SPEC
    default_dest = "bazel"

    def act(self, options: dict[str, Any]) -> Result:
        version = options["version"]
        if not re.fullmatch(r"\d+\.\d+\.\d+(rc\d+)?", version):
            raise StackError(f"Cannot install Bazel '{version}'", "that is no release", "Write it like 6.5.0.")
        jdks = era("bazel", version)["jdks"].split()
        order = self.new_order(options, version=version, java_home=options["java_home"], jdks=jdks)
        self.inspect(dict(order, dest=f"{order['dest']}/{version}"))

        rules = era("bazel", version, machine=self.host["target"]["machine"])
        source = self._source(options, rules["official"])
        if is_archive(source.name):
            result = self._compile(source, rules, options["patches"])
        else:
            result = self.provide_file(source, "bazel")[1]
        return dict(result, path=f"{self.host['dest']}/bazel", version=version, java_home=self.host["java_home"])

    def _source(self, options: dict[str, Any], official: str | None) -> File:
        version, checksum = options["version"], options["checksum"]
        dist = f"bazel-{version}-dist.zip"
        binary = official and not (options["compile"] or options["patches"]) and f"bazel-{version}-linux-{official}"
        src = options["src"] or f"{table('upstreams')['bazel']}/{version}/{binary or dist}"
        if "://" in src and src.endswith(f"/{dist}"):
            checksum = checksum or table("builds/bazel")["checksums"].get(version)
        return File(self, src, checksum, published_checksum=True)

    def _compile(self, source: File, rules: dict[str, Any], patches: list[str]) -> Result:
        version = self.order["version"]
        recipe = {"era": rules, "edits": rules["edits"], "patches": [self.fetch(patch) for patch in patches]}
        need = self.need({**recipe, "version": version, "source": source.identity, "env": self.order["env"]})

        def inputs() -> dict[str, Any]:
            if not need.tools["jdk"]:
                wanted, place = " or ".join(self.order["jdks"]), self.host["java_home"] or "the host"
                raise StackError(
                    f"Cannot compile Bazel {version}",
                    f"it needs JDK {wanted}, and {place} has none",
                    "Install one (openjdk-N-jdk-headless, java-N-openjdk-devel), or point java_home at one.",
                )
            return dict(recipe, source=source.fetch())

        return self.provide(need, lambda: self.build(need, f"bazel-{version}", inputs))[1]
