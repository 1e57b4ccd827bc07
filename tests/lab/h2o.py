"""H2O's release zip, around PyPI's real jar and Python client."""

import gzip
import sys
import zipfile

from . import get_cached_directory, run_command
from .cran import build_tarball
from .tools import get_tool_prefix

R_CLIENT = "3.44.0.3"  # the only one on conda-forge


def write_release_zip(path, version, jar, wheel, r_client):
    """`jar` and `r_client`, which is an R package's tarball, are bytes."""
    path.parent.mkdir(parents=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"h2o-{version}/h2o.jar", jar)
        archive.write(wheel, f"h2o-{version}/python/{wheel.name}")
        archive.writestr(f"h2o-{version}/R/h2o_{version}.tar.gz", r_client)


def build_release_mirror(version):
    """Return a mirror with `version`, 3.44 or later. Its R client is conda-forge's, renumbered."""

    def publish(directory):
        run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", directory, f"h2o=={version}")
        [wheel] = directory.glob("*.whl")
        path = directory / "rel-{}/{}".format(*version.rsplit(".", 1)) / f"h2o-{version}.zip"
        jar = zipfile.Path(wheel, "h2o/backend/bin/h2o.jar").read_bytes()
        write_release_zip(path, version, jar, wheel, _renumber_r_client(version))
        (path.parent / "sha256.txt").write_text(run_command("sha256sum", path.name, cwd=path.parent))

    return get_cached_directory("h2o", [version, R_CLIENT], publish)


def _renumber_r_client(version):
    def serialize(text):
        return len(text).to_bytes(4, "big") + text.encode()

    library = get_tool_prefix(f"r-h2o =={R_CLIENT}") / "lib/R/library"
    paths = [path for path in library.glob("h2o/**/*") if path.is_file() and path.name != "h2o.jar"]
    files = {str(path.relative_to(library)): path.read_bytes() for path in paths}
    files["h2o/DESCRIPTION"] = files["h2o/DESCRIPTION"].replace(R_CLIENT.encode(), version.encode())
    metadata = gzip.decompress(files["h2o/Meta/package.rds"])
    files["h2o/Meta/package.rds"] = gzip.compress(metadata.replace(serialize(R_CLIENT), serialize(version)))
    return build_tarball(files)
