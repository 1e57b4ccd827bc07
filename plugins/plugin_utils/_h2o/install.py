"""The operation of h2o_install."""

from functools import cached_property
from typing import TypedDict, cast

from ...module_utils._common.changes import Changes
from ...module_utils._common.errors import ConflictError
from ...module_utils._common.protocol import Result
from ...module_utils._h2o.install import (
    InspectParams,
    Installation,
    InstallParams,
    inspect_installation,
    install_components,
)
from .._ansible.context import HostCall
from .._executor.operation import Operation
from .._executor.preview import Preview
from .release import Release
from .sources import Sources


class Jar(TypedDict):
    path: str
    sha256: str


class InstallOutput(TypedDict):
    jar: Jar


class H2OInstall(Operation[InstallOutput]):
    module = "h2o_install"

    def build_inspection(self) -> HostCall:
        return HostCall(inspect_installation, self._params)

    def inspect(self, reply: Result) -> Result | None:
        installation = cast("Installation", reply)
        if not installation["actual"]["jar"] or installation["recovered"]:
            return None
        if self.options["java"] and not installation["java_version"]:
            return None
        if self._list_outdated(installation):
            return None
        self.context.warn(*installation["warnings"])
        return {"changed": False, **self._describe_jar(installation["jar_path"])}

    def apply(self) -> Result:
        installation = self.context.call(inspect_installation, self._params)
        components = {name: self._sources.fetch_component(name) for name in self._list_outdated(installation)}
        changes, clients = Changes(self.context.check_mode), self._params["clients"]
        for name in installation["recovered"]:
            changes.record(f"H2O installation for {clients[name]}", "interrupted", "rolled back")
        for name in components:
            if owner := installation["conda_owners"].get(name):
                raise ConflictError(
                    f"Cannot install H2O {self._release.version} for {clients[name]}",
                    f"the conda package {owner} owns that client",
                    "Remove the conda package from the environment, or use its version.",
                )
            subject = f"H2O for {clients[name]}" if name in clients else installation["jar_path"]
            changes.record(subject, installation["actual"].get(name), self._desired[name])
        self.context.warn(*installation["warnings"])
        if components and not self.context.check_mode:
            params = InstallParams(**self._params, components=components)
            reply = self.context.call(install_components, params, components.values(), installation["cached_blobs"])
            self.context.warn(*reply["warnings"])
        return changes.result(**self._describe_jar(installation["jar_path"]))

    def preview(self, state: object) -> Preview:
        self.context.require_local_files(self.options["src"])
        return Preview(notes=[f"install H2O {self._release.version} in {self.options['dest']} if it is missing"])

    def prefetch(self) -> Result:
        for name in self._params["clients"]:
            self._sources.fetch_component(name)
        return self._describe_jar("")

    @cached_property
    def _release(self) -> Release:
        return Release(self.options["version"], self.context.settings.catalog)

    @cached_property
    def _sources(self) -> Sources:
        options = self.options
        return Sources(self.context, self._release, options["source"], options["src"], options["checksum"])

    @cached_property
    def _params(self) -> InspectParams:
        executables = {"r": self.options["rscript"], "python": self.options["python"]}
        return {
            "version": self._release.version,
            "dest": self.options["dest"],
            "java": self.options["java"],
            "clients": {name: executable for name, executable in executables.items() if executable},
        }

    @cached_property
    def _desired(self) -> dict[str, str]:
        """The jar's SHA-256 and each client's version."""
        jar = self._sources.fetch_component("jar")
        return {"jar": jar["sha256"], **dict.fromkeys(self._params["clients"], self._release.version)}

    def _list_outdated(self, installation: Installation) -> list[str]:
        """Validate the host's Java, and return the components that must be installed."""
        if installation["java_version"]:
            self._release.validate_java(self.options["java"], installation["java_version"])
        return [name for name, desired in self._desired.items() if installation["actual"].get(name) != desired]

    def _describe_jar(self, path: str) -> Result:
        return {"jar": Jar(path=path, sha256=self._desired["jar"]), "openjdk": self._release.rules["openjdk"]}
