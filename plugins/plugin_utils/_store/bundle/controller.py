"""The bundle's `controller` directory: the collection, and its libraries as wheels, for an offline controller."""

import argparse
import re
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from ....module_utils._common.cache import ArtifactRef
from ....module_utils._common.errors import ParameterError
from ....module_utils._common.files import file_digest, write_text
from ....module_utils._common.secrets import remove_userinfo_and_token
from ..._ansible.settings import COLLECTION
from ..namespaces import Namespace
from ..store import ArtifactStore

_COLLECTION_PATHS = (
    "plugins",
    "roles",
    "playbooks",
    "meta",
    "requirements.txt",
    "galaxy.yml",
    "MANIFEST.json",
    "FILES.json",
    "COPYING",
)

PYTHON_VERSIONS = ("3.12", "3.13", "3.14", "3.15")

_INSTALL_SCRIPT = """#!/bin/sh
# Creates ./venv, with Ansible and gpufleet.stack in it. Set PYTHON to use an interpreter other than python3.
set -eu
cd "$(dirname "$0")"
version=$("${PYTHON:-python3}" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
case " @VERSIONS@ " in
  *" $version "*) ;;
  *) echo "This bundle has libraries for Python @VERSIONS@, not $version. Set PYTHON to one of those." >&2; exit 1 ;;
esac
sha256sum --quiet -c SHA256SUMS >&2 || {
  echo "These files are missing or altered. For a delta, extract controller from each bundle, oldest first." >&2
  exit 1
}
"${PYTHON:-python3}" -m venv --without-pip venv
venv/bin/python "wheels/@PIP_WHEEL@/pip" install --quiet --no-index --find-links wheels \\
    --requirement ansible_collections/gpufleet/stack/requirements.txt
site=$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
rm -rf "$site/ansible_collections/gpufleet/stack"
# Copy only the listed files: an earlier bundle may have left others.
cut -c 67- SHA256SUMS | grep '^ansible_collections/' | tar -cf - -T - | tar -xf - -C "$site"
echo "Run: $PWD/venv/bin/ansible-playbook -i INVENTORY gpufleet.stack.site -e stack_offline=true -e stack_bundle=BUNDLE"
"""


class _ControllerFiles(TypedDict):
    wheels: list[ArtifactRef]
    script: ArtifactRef


def list_controller_members(store: ArtifactStore, pip_args: Sequence[str]) -> dict[str, Path]:
    """Return the members of the bundle's `controller` directory. `pip_args` describe a controller unlike this one."""
    requirements = (COLLECTION / "requirements.txt").read_text()
    versions, other_args = _split_python_versions(pip_args)
    mirror = store.mirrors.get("pypi")

    def download_files() -> _ControllerFiles:
        from .wheels import download_wheels

        with store.create_temp_directory() as temp_directory:
            for version in versions:
                download_wheels(requirements.splitlines(), version, temp_directory / version, other_args, mirror)
            paths = {path.name: path for path in sorted(temp_directory.glob("*/*.whl"))}
            pip_wheel = next(name for name in paths if name.startswith("pip-"))
            script = _INSTALL_SCRIPT.replace("@VERSIONS@", " ".join(versions)).replace("@PIP_WHEEL@", pip_wheel)
            (temp_directory / "install.sh").write_text(script)
            return {"wheels": [*map(store.add, paths.values())], "script": store.add(temp_directory / "install.sh")}

    key = [
        requirements,
        _INSTALL_SCRIPT,
        sysconfig.get_platform(),
        versions,
        other_args,
        remove_userinfo_and_token(mirror or ""),
    ]
    files = store.get_or_create(Namespace.CONTROLLER_WHEELS, key, download_files)
    members = {f"controller/wheels/{wheel['name']}": store.path(wheel) for wheel in files["wheels"]}
    members["controller/install.sh"] = store.path(files["script"])
    for part in (COLLECTION / name for name in _COLLECTION_PATHS):
        for path in filter(Path.is_file, [part, *part.rglob("*")]):
            if "__pycache__" not in path.parts:
                members[f"controller/ansible_collections/gpufleet/stack/{path.relative_to(COLLECTION)}"] = path
    return members | {"controller/SHA256SUMS": _store_checksums(store, members)}


def _store_checksums(store: ArtifactStore, members: Mapping[str, Path]) -> Path:
    """Return the list by which install.sh knows that a base and its deltas add up to `members`."""
    digests = {
        name.removeprefix("controller/"): path.name if path.parent == store.root / "blobs" else file_digest(path)
        for name, path in members.items()
    }

    def write_checksums() -> ArtifactRef:
        with store.create_temp_directory() as temp_directory:
            path = temp_directory / "SHA256SUMS"
            write_text(path, "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)))
            return store.add(path)

    return store.path(store.get_or_create(Namespace.CONTROLLER_WHEELS, digests, write_checksums))


def _split_python_versions(pip_args: Sequence[str]) -> tuple[Sequence[str], list[str]]:
    """Return the Python versions to download for, and `pip_args` without --python-version."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--python-version", nargs="?", const="")
    options, other_args = parser.parse_known_args(pip_args)
    if options.python_version is None:
        return PYTHON_VERSIONS, other_args
    if not (match := re.fullmatch(r"3\.?(\d+)(\.\d+)?", options.python_version)):
        name, expected = "bundle_pip_args --python-version", "a version such as 3.12"
        raise ParameterError(name, options.python_version, expected, "Correct it, or omit it.")
    return [f"3.{match[1]}"], other_args
