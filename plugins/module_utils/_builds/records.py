"""The records of a build that are stored, hashed, or passed between the controller and a host."""

from typing import Any, Optional, TypedDict

from .._common.cache import ArtifactRef, CachedArtifact


class Recipe(TypedDict):
    """The inputs of a build. Its digest is part of the build's key, so no key may be renamed or added."""

    identity: str  # the source's digest or commit
    patches: list[ArtifactRef]
    edits: list[dict[str, str]]
    env: dict[str, str]
    args: list[str]


class BazelRecipe(Recipe):
    version: str


class WheelRecipe(Recipe):
    builder: str
    isolated: bool
    requires: list[str]
    configure: list[str]
    expect: dict[str, list[str]]
    config_settings: dict[str, Any]
    targets: list[str]
    package: list[str]
    tag: Optional[str]  # the version in the git ref
    chosen: list[str]  # the compute capabilities that the user named


class BuildTarget(TypedDict, total=False):
    """The ABI that an artifact is built for. It is hashed like `Recipe`."""

    machine: str
    glibc: str
    python: str
    packages: Optional[list[str]]  # of the build environment, unless the build is isolated
    cuda: Optional[dict[str, str]]
    cpu: str  # only with -march=native


class BuildRecord(TypedDict):
    """A finished build, with the fields of its `BuildSpec`. Records of release 0.1.0 lack the last two."""

    artifact: ArtifactRef
    recipe: str
    target: BuildTarget
    tools: dict[str, Optional[str]]
    capabilities: list[str]
    cpu: Optional[str]
    extra_inputs: dict[str, Any]
    built_packages: list[str]


class InstallManifest(TypedDict):
    path: str
    build: BuildRecord
    variants: list[str]
    is_intact: bool


class Limits(TypedDict):
    jobs: Optional[int]
    memory_per_job_mb: int
    min_memory_mb: int
    min_disk_mb: int
    time_limit: int


class JobParams(TypedDict):
    directory: str
    limits: Limits
    source: ArtifactRef
    capabilities: list[str]
    toolchain: str  # the digest of the target and the tools
    downloads: Optional[ArtifactRef]  # the two archives of bazel_dependencies.py
    repositories: Optional[ArtifactRef]


class JobResult(TypedDict, total=False):
    """The content of a job's outcome.json: `error`, or the other keys."""

    error: list[str]  # the arguments of StackError
    artifact: CachedArtifact
    jobs: int
    notes: list[str]  # warnings
    native: bool
    downloads: CachedArtifact
    repositories: CachedArtifact
    unkept: list[str]  # the module extensions whose downloads cannot be stored


class JobStatus(TypedDict):
    log: str
    progress: str
    result: Optional[JobResult]  # None while the job runs
    reattached: bool
