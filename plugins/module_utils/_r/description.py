"""R's package metadata: DESCRIPTION files, requirements and the order of versions."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass

from .._common.versions import parse_version as parse_numbers

_OPERATORS = {
    ">=": operator.ge,
    ">": operator.gt,
    "<=": operator.le,
    "<": operator.lt,
    "==": operator.eq,
    "!=": operator.ne,
}
_REQUIREMENT = re.compile(r"(?:^|,)\s*([\w.]+)\s*(?:\(\s*([<>]=?|[=!]=)\s*(\d[\d.-]*))?")


def parse_version(version: str) -> tuple[int, ...]:
    """Return a sort key under which 1.6-5 equals 1.6.5 and 0.23 equals 0.23.0, as in R."""
    return parse_numbers(re.sub(r"([.-]0+)+$", "", version))


def parse_fields(content: bytes) -> dict[str, str]:
    """Parse a DESCRIPTION file, or one record of a PACKAGES index."""
    matches = re.findall(r"^([^\s:]+):(.*(?:\n[ \t].*)*)", content.decode("latin-1"), re.MULTILINE)
    return {name: value.strip() for name, value in matches}


@dataclass(frozen=True)
class Requirement:
    name: str
    operator: str = ""
    version: str = ""

    def accepts(self, version: str) -> bool:
        return not self.operator or _OPERATORS[self.operator](parse_version(version), parse_version(self.version))

    def __str__(self) -> str:
        return f"{self.name} {self.operator} {self.version}".strip()


@dataclass(frozen=True)
class Description:
    """`depends` joins the fields Depends and Imports. It and `linking_to` are in DESCRIPTION's syntax."""

    name: str
    version: str
    depends: str
    linking_to: str

    @property
    def runtime_requirements(self) -> list[Requirement]:
        return [Requirement(*match) for match in _REQUIREMENT.findall(self.depends)]

    @property
    def link_requirements(self) -> list[Requirement]:
        return [Requirement(*match) for match in _REQUIREMENT.findall(self.linking_to)]

    def supports_r(self, r_version: str) -> bool:
        return all(item.accepts(r_version) for item in self.runtime_requirements if item.name == "R")

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def get_description_values(fields: Mapping[str, str]) -> tuple[str, str, str, str]:
    """Return the constructor arguments of a `Description`."""
    depends = f"{fields.get('Depends', '')},{fields.get('Imports', '')}"
    return fields.get("Package", ""), fields.get("Version", ""), depends, fields.get("LinkingTo", "")
