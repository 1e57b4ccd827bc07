"""Remove conda packages from an environment that is updated in place."""

from collections.abc import Mapping, Sequence

from .activation import run_activated
from .prefix import Prefix
from .transaction import Transaction


def unlink_packages(transaction: Transaction, dists: Sequence[str], env: Mapping[str, str]) -> None:
    prefix = transaction.prefix
    for dist in dists:
        name, version, _build = dist.rsplit("-", 2)
        script = prefix.path / "bin" / f".{name}-pre-unlink.sh"
        if script.exists():
            variables = dict(env, PREFIX=str(prefix.path), PKG_NAME=name, PKG_VERSION=version)
            run_activated(prefix, ["bash", script], variables)  # as in conda, its failure does not stop the removal
    transaction.delete(list_unlinked_files(prefix, dists))


def list_unlinked_files(prefix: Prefix, dists: Sequence[str]) -> list[str]:
    """Return the files of `dists` that no other package lists, followed by their records."""
    shared = (
        {name for other in prefix.list_dists() if other not in dists for name in prefix.list_files(other)}
        if dists
        else ()
    )
    files = [name for unlinked in dists for name in prefix.list_files(unlinked) if name not in shared]
    return files + [f"conda-meta/{unlinked}.json" for unlinked in dists]
