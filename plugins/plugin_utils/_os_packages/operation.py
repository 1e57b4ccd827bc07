"""The operation of os_packages."""

import functools
import re
from typing import Any

from ...module_utils._common.errors import ParameterError
from ...module_utils._common.protocol import Result
from ...module_utils._os_packages.reconcile import (
    PackageParams,
    PackageRequest,
    inspect_packages,
    install_packages,
    select_packages,
)
from ...module_utils._os_packages.selection import Packages
from .._ansible.context import HostCall
from .._executor.operation import Operation
from .._executor.preview import Preview
from .offline import OfflineStore

# apt reads a trailing "-" as a removal, and a leading one as an option.
_SPEC = re.compile(r"([A-Za-z0-9](?:[\w.+-]*[\w+])?)(?:=(\w[\w.+:~*-]*))?", re.ASCII)


class OsPackages(Operation[None]):
    module = "os_packages"

    def build_inspection(self) -> HostCall:
        return HostCall(inspect_packages, self._params, expected={"is_up_to_date": True})

    def inspect(self, reply: Result) -> Result | None:
        return reply["result"] if reply["is_up_to_date"] else None

    def apply(self) -> Result:
        inspection = self.context.call(inspect_packages, self._params)
        if self.context.check_mode or inspection["is_up_to_date"]:
            return inspection["result"]
        repository = OfflineStore(self.context, self._params["request"]).get_repository()
        blobs = [*inspection["required_blobs"], *repository.values()]
        params: PackageParams = {**self._params, "offline_repository": repository}
        return self.context.call(install_packages, params, blobs, inspection["cached_blobs"])

    def preview(self, state: object) -> Preview | None:
        if self.options["src"]:
            self.context.require_local_files(self.options["src"])
            return None
        names = select_packages(self._params["request"], self.context.facts["os"], self.context.facts["machine"])
        return Preview(notes=[f"install the OS packages {', '.join(names)} if they are missing"] if names else [])

    def prefetch(self) -> Result:
        request, facts = self._params["request"], self.context.facts
        if packages := select_packages(request, facts["os"], facts["machine"]):
            OfflineStore(self.context, request).prefetch(
                request,
                [([name], version) for name, version in packages.items()],
                request["files"],
                lambda downloader: downloader.download_missing(packages),
            )
        return {"missing": []}

    @functools.cached_property
    def _params(self) -> PackageParams:
        options = self.options
        request = PackageRequest(
            names=_parse_packages("names", options["names"]),
            by_os={name: _parse_packages(f"by_os.{name}", specs) for name, specs in options["by_os"].items()},
            files=[self.context.fetch(options["src"], options["checksum"])] if options["src"] else [],
        )
        env = {name: str(value) for name, value in options["env"].items()}
        return {"request": request, "env": env, "offline_repository": {}}


def _parse_packages(option: str, specs: Any) -> Packages:
    """Parse `specs`, a list of `name` and `name=version`."""
    if not isinstance(specs, list):
        raise ParameterError(option, specs, "a list of packages", "Write it like [git, unzip].")
    packages = {}
    for index, spec in enumerate(specs):
        if not (match := _SPEC.fullmatch(str(spec))):
            raise ParameterError(f"{option}[{index}]", spec, "a package name", "Write name, or name=version.")
        packages[match[1]] = match[2]
    return packages
