"""Extract H2O's components (the jar, the R client and the Python client) from any archive that has some of them.

Each client includes a 250 MB copy of the jar. It is dropped, and on a host both clients link to one copy.
"""

import re
import shutil
import tarfile
import zipfile
from pathlib import Path

from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import FetchError, InputError, IntegrityError
from .._fetch import source_directory
from .._store.store import ArtifactStore

_BUILD_VERSION = "water/init/BuildVersion.class"


def extract_components(store: ArtifactStore, archive: ArtifactRef, version: str) -> dict[str, ArtifactRef]:
    """Store those of `jar`, `r` and `python` that `archive` contains. Each must have `version`."""

    def require_version(match: re.Match[str] | None) -> None:
        if not match or match[1] != version:
            raise InputError(
                f"Cannot use {archive['name']} for H2O {version}",
                f"it contains H2O {match[1] if match else 'of no known version'}",
                "Correct the version or the file.",
            )

    with store.create_temp_directory() as temp_directory:
        tree = temp_directory / "tree"
        _unpack(store.path(archive), archive["name"], tree)
        for pattern in (f"*/R/h2o_{version}.tar.gz", f"*/python/h2o-{version}-*.whl"):  # inside a release zip
            for nested in list(tree.glob(pattern)):
                _unpack(nested, nested.name, nested.parent)

        components: dict[str, ArtifactRef] = {}
        if jar := _find_topmost(tree, "h2o.jar"):
            with zipfile.ZipFile(jar) as classes:
                constants = classes.read(_BUILD_VERSION) if _BUILD_VERSION in classes.namelist() else b""
            require_version(re.search(r"\x01\x00.(\d+\.\d+\.\d+\.\d+)", constants.decode("latin-1"), re.DOTALL))
            components["jar"] = store.add(jar)
        if description := _find_topmost(tree, "h2o/DESCRIPTION"):
            require_version(_search_version(description))
            source_directory.pack_files(
                description.parent, _list_client_files(description.parent), temp_directory / "r"
            )
            components["r"] = store.add(temp_directory / "r", f"h2o_{version}.tar")
        if metadata := _find_topmost(tree, "h2o-*.dist-info/METADATA") or _find_topmost(tree, "h2o.egg-info/PKG-INFO"):
            require_version(_search_version(metadata))
            _write_wheel(metadata, version, temp_directory / "python")
            components["python"] = store.add(temp_directory / "python", f"h2o-{version}-py2.py3-none-any.whl")
        if not components:
            require_version(None)
        return components


def validate_archive(path: Path, name: str) -> None:
    """Reject a download, such as an error page, that is neither a zip nor a tar archive."""
    if not zipfile.is_zipfile(path) and not tarfile.is_tarfile(path):
        raise FetchError(f"Cannot unpack {name}", "it is not a zip or tar archive", "Check the file, or the mirror.")


def _unpack(path: Path, name: str, target: Path) -> None:
    target.mkdir(exist_ok=True)
    try:
        if name.endswith(".jar"):
            zipfile.ZipFile(path).close()
            shutil.copyfile(path, target / "h2o.jar")
        elif name.endswith(".conda"):
            from rattler.package_streaming import extract

            (target.parent / name).symlink_to(path)  # rattler detects the format by the file name
            extract(target.parent / name, target)
        elif name.endswith((".zip", ".whl")):
            with zipfile.ZipFile(path) as zip_file:
                zip_file.extractall(target)
        else:
            with tarfile.open(path) as tar_file:
                for member in tar_file:  # regular files only, and none outside `target`
                    if member.isfile() and (target / member.name).resolve().is_relative_to(target.resolve()):
                        tar_file.extract(member, target, set_attrs=False)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError) as error:
        raise IntegrityError(
            f"Cannot unpack {name}",
            str(error),
            "Use a complete H2O zip, jar or package, and check the store's free space.",
        ) from error


def _find_topmost(tree: Path, pattern: str) -> Path | None:
    return min(tree.rglob(pattern), key=lambda path: len(path.parts), default=None)


def _search_version(path: Path) -> re.Match[str] | None:
    return re.search(r"^Version: *(\S+)", path.read_text("utf-8", "replace"), re.MULTILINE)


def _list_client_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.is_file() and path.name != "h2o.jar")


def _write_wheel(metadata: Path, version: str, target: Path) -> None:
    """Write the client beside `metadata` as a wheel. It is pure Python, so nothing needs building."""
    root, dist_info = metadata.parents[1], f"h2o-{version}.dist-info"
    content = {str(path.relative_to(root)): path.read_bytes() for path in _list_client_files(root / "h2o")}
    content[f"{dist_info}/METADATA"] = metadata.read_bytes()
    content[f"{dist_info}/WHEEL"] = b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py2-none-any\nTag: py3-none-any\n"
    content[f"{dist_info}/RECORD"] = "".join(f"{name},,\n" for name in (*content, f"{dist_info}/RECORD")).encode()
    with zipfile.ZipFile(target, "w") as wheel:
        for name, data in content.items():
            wheel.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
