"""Decide which packages of a base stay when another installer runs over it."""

from collections.abc import Collection, Iterable, Iterator

from ...module_utils._common.errors import ConflictError
from ...module_utils._environment.installer import InstallerPreview, UpgradePlan
from ...module_utils._environment.prefix import format_dist
from . import records


class BaseUpgrade:
    def __init__(self, preview: InstallerPreview) -> None:
        self._preview = preview
        self._installed = {record["name"]: record for record in preview["records"]}
        self._incoming = {record["name"]: record for record in preview["incoming"]}
        unbundled = self._installed.keys() - self._find_closure(preview["bundled"], excluded=())
        self.added = sorted(unbundled | (self._installed.keys() & set(preview["requested"])))
        self._retained = {
            name: self._installed[name] for name in self._find_closure(self.added, excluded=self._incoming)
        }
        provided = {name for record in self._incoming.values() for name in record["provides"]}
        self._replaced_pip = sorted(provided & preview["pip"].keys())

    def build_plan(self) -> UpgradePlan:
        return {
            "dists": self._preview["dists"],
            "conflicts": self._preview["conflicts"],
            "added": self.added,
            "retained": sorted(map(format_dist, self._retained.values())),
            "uninstall": [self._preview["pip"][name]["path"] for name in self._replaced_pip],
        }

    def list_replaced(self) -> list[str]:
        """Return the added packages that the installer has too, and replaces with its own build."""
        conda = (name for name in self.added if name in self._incoming)
        changed = [name for name in conda if self._installed[name]["version"] != self._incoming[name]["version"]]
        return [*changed, *self._replaced_pip]

    def validate(self, prefix: str) -> None:
        if conflicts := sorted({*self._find_unmet_specs(), *self._find_orphaned_packages()}):
            raise ConflictError(
                f"Cannot change the version of {prefix}",
                "the installer conflicts with what was added to the base:\n  " + "\n  ".join(conflicts),
                "Remove those packages or pins, or move the packages to an environment. The base is unchanged.",
            )

    def _find_closure(self, names: Iterable[str], excluded: Collection[str]) -> set[str]:
        """Return the installed packages among `names` and their dependencies, without descending into `excluded`."""
        closure, pending = set(), list(names)
        while pending:
            name = pending.pop()
            if name in self._installed and name not in closure and name not in excluded:
                closure.add(name)
                pending += map(records.get_spec_name, self._installed[name].get("depends", []))
        return closure

    def _find_unmet_specs(self) -> Iterator[str]:
        requirements = [("conda-meta/pinned", spec, self._incoming) for spec in self._preview["pins"]]
        for packages, others in ((self._retained, self._incoming), (self._incoming, self._retained)):
            for record in packages.values():
                specs = [*record.get("depends", []), *record.get("constrains", [])]
                requirements += [(format_dist(record), spec, others) for spec in specs]
        for source, spec, candidates in requirements:
            actual = candidates.get(records.get_spec_name(spec))
            if actual and not records.matches_spec(spec, actual):
                yield f"{source} requires {spec}, not {actual['name']} {actual['version']}"

    def _find_orphaned_packages(self) -> Iterator[str]:
        """Yield the Python packages that would stay in the site-packages of the replaced Python."""
        old_abi = records.get_python_abi(self._installed.values())
        new_abi = records.get_python_abi((self._retained | self._incoming).values())
        if old_abi != new_abi:
            conda = [
                format_dist(record)
                for record in self._retained.values()
                if record["provides"] or records.is_pure_python(record)
            ]
            pip = [f"{name} (pip)" for name in self._preview["pip"] if name not in self._replaced_pip]
            yield from (f"{name} is installed for Python {old_abi}, not {new_abi}" for name in (*conda, *pip))
