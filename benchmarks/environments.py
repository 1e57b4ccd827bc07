"""The environments that a case can install, and the options of a benchmark run."""

from dataclasses import dataclass
from typing import Any

SCIENCE = ["python=3.12", "numpy", "pandas", "scikit-learn", "scipy"]
_WHEELS = "boto3 fastapi ipython jinja2 matplotlib pandas pytest requests rich scikit-learn seaborn sqlalchemy sympy"


@dataclass(frozen=True)
class Environment:
    """`variants` are specs of one small package: the first is installed, and each other one is a change."""

    name: str
    packages: tuple[str, ...]
    pip: tuple[str, ...] = ()
    cuda: str | None = None
    variants: tuple[str, ...] = ("toolz=1.2", "toolz=1.1", "toolz=1.0", "toolz=0.12")

    def list_specs(self, variant: int = 0) -> list[str]:
        return [*self.packages, self.variants[variant]]

    def get_variables(self, variant: int = 0) -> dict[str, Any]:
        """Return the variables of each side's env.yml."""
        cuda = {"cuda": self.cuda} if self.cuda else {}
        return {"envs": {"main": self.list_specs(variant)}, "pip": list(self.pip), "variant": variant, **cuda}


ENVIRONMENTS = {
    environment.name: environment
    for environment in (
        Environment("science", tuple(SCIENCE)),
        Environment("pip", ("python=3.12", "pip"), tuple(_WHEELS.split())),
        Environment(
            "r", ("r-base=4.4", "r-tidyverse"), variants=tuple(f"ripgrep={v}" for v in ("15", "14", "13", "12"))
        ),
        Environment("cuda", ("python=3.11", "pytorch=2.5.1=cuda*"), cuda="12.9"),
        Environment("curand", ("libcurand", "cuda-version=12.9"), cuda="12.9", variants=("zlib",)),
        Environment("tiny", ("python=3.12", "pip"), ("tabulate",)),
    )
}


@dataclass(frozen=True)
class Options:
    """The command line's overrides of each case's defaults."""

    environment: str | None = None
    host_count: int | None = None
    round_count: int | None = None
    megabits_per_second: float | None = None

    def get_environment(self, default: str = "science") -> Environment:
        return ENVIRONMENTS[self.environment or default]
