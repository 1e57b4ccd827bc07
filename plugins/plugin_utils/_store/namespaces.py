"""The namespaces of the store's key-value references, and the policy of each."""

from enum import Flag, StrEnum, auto
from typing import Self


class Policy(Flag):
    """By default a reference goes into bundles, is kept with its blobs forever, and check mode does not store it."""

    DEFAULT = 0
    MEMOIZED = auto()  # the key determines the value, so check mode may store it without affecting a later run
    LOCAL = auto()  # it applies only to this controller, so no bundle contains it
    REFETCHABLE = auto()  # its blobs can be fetched again, so garbage collection deletes unused ones
    EXPIRING = auto()  # it only saves time, so garbage collection deletes an old reference itself


class Namespace(StrEnum):
    """Each value is the name of a directory in `refs/`, which is part of the stored format."""

    policy: Policy

    def __new__(cls, directory_name: str, policy: Policy = Policy.DEFAULT) -> Self:
        member = str.__new__(cls, directory_name)
        member._value_, member.policy = directory_name, policy
        return member

    # Files and bundles
    DOWNLOADS = "downloads", Policy.REFETCHABLE
    DOWNLOAD_ORIGINS = "origins", Policy.LOCAL
    LOCAL_FILES = "files", Policy.MEMOIZED | Policy.LOCAL | Policy.REFETCHABLE
    LOCK_PATHS = "lock-paths", Policy.LOCAL
    LOADED_BUNDLES = "bundles"
    VERIFIED_BUNDLES = "verified-bundles", Policy.MEMOIZED | Policy.LOCAL | Policy.EXPIRING
    CONTROLLER_WHEELS = "controller", Policy.REFETCHABLE

    # Source code
    DIRECTORY_ARCHIVES = "folders", Policy.MEMOIZED | Policy.REFETCHABLE
    DIRECTORY_DIGESTS = "trees", Policy.MEMOIZED
    GIT_ARCHIVES = "sources", Policy.MEMOIZED | Policy.REFETCHABLE
    GIT_COMMITS = "commits"
    GIT_COMMIT_INFO = "commit-info", Policy.MEMOIZED
    GIT_METADATA = "git-metadata"

    # Environments
    INDEXES = "indexes", Policy.MEMOIZED | Policy.LOCAL
    SOLVES = "solves", Policy.LOCAL | Policy.EXPIRING  # only release 0.1.0 writes these
    ARCHIVE_PATHS = "archive-paths", Policy.MEMOIZED
    PROVIDED_DISTRIBUTIONS = "provides", Policy.MEMOIZED
    MICROMAMBA = "micromamba", Policy.REFETCHABLE
    PRIVATE_PYTHON = "private-python"
    PIP_WHEELS = "pip-wheels"  # only release 0.1.0 writes these
    BYTECODE = "bytecode", Policy.LOCAL | Policy.REFETCHABLE
    TRANSCODED_PACKAGES = "transcoded", Policy.LOCAL | Policy.REFETCHABLE
    CAPTURES = "captures"
    CAPTURE_INSPECTIONS = "surveys", Policy.EXPIRING
    CAPTURE_ORIGINALS = "originals"
    PLANS = "plans"
    PLAN_VERSIONS = "plan-versions", Policy.LOCAL
    REJECTIONS = "rejections", Policy.LOCAL
    LOCK_BACKUPS = "lock-backups", Policy.LOCAL
    LOCK_USAGE = "lock-usage", Policy.LOCAL
    HOST_HINTS = "hints", Policy.LOCAL | Policy.EXPIRING

    # Health checks
    HEALTH_BASELINES = "health", Policy.LOCAL | Policy.EXPIRING

    # Source builds
    BUILDS = "builds"
    BUILD_LEASES = "claims"
    BUILD_REQUIREMENTS = "build-requirements"
    BUILD_TOOLS = "build-tools"
    BAZEL_DOWNLOADS = "bazel-downloads"
    BAZEL_REPOSITORIES = "bazel-repositories"

    # OS packages, R and H2O
    SIGNING_KEYS = "keys", Policy.MEMOIZED
    OFFLINE_REPOSITORIES = "depots"
    RESOLVED_OFFLINE_REPOSITORIES = "resolved-depots"
    NVIDIA_VERSIONS = "nvidia-versions", Policy.LOCAL
    CRAN_PACKAGES = "cran"
    CRAN_CHOICES = "cran-choices"
    H2O_RELEASES = "h2o"

    # Hugging Face models
    MODELS = "models"
    MODEL_FILES = "model-files", Policy.MEMOIZED | Policy.REFETCHABLE

    # Container images
    IMAGES = "images"
    BASE_IMAGES = "image-bases"
    BASE_IMAGE_FACTS = "base-facts"
    IMAGE_PUSHES = "pushes"


def list_namespaces(policy: Policy) -> list[Namespace]:
    return [namespace for namespace in Namespace if policy in namespace.policy]
