import hashlib
import io
import tarfile
import zipfile
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common import download
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.release import Release
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.sources import Sources
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.channel import Channel
from lab.cran import CranMirror, build_r_package, build_tarball
from lab.server import Server

VERSION = "3.40.0.4"


def build_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def build_jar(version=VERSION):
    constants = [b"rel-zz_kurka", b"jenkins-3.40.0.3-25-g3f9977a", version.encode()]
    return build_zip({"water/init/BuildVersion.class": b"".join(b"\x01\x00%c%s" % (len(c), c) for c in constants)})


def build_python_client(root, metadata):
    files = {
        "h2o/__init__.py": "",
        "h2o/backend/bin/h2o.jar": build_jar(),
        metadata: f"Name: h2o\nVersion: {VERSION}\n",
    }
    return {root + name: content for name, content in files.items()}


def build_release_zip():
    info = f"h2o-{VERSION}.dist-info/METADATA"
    files = {
        "h2o.jar": build_jar(),
        f"R/h2o_{VERSION}.tar.gz": build_r_package("h2o", VERSION, {"inst/java/h2o.jar": build_jar()}),
        f"R/h2o_client_{VERSION}.tar.gz": "ignored",
        f"python/h2o-{VERSION}-py2.py3-none-any.whl": build_zip(build_python_client("", info)),
        f"python/h2o_client-{VERSION}-py2.py3-none-any.whl": "ignored",
    }
    return build_zip({f"h2o-{VERSION}/{name}": content for name, content in files.items()})


class Upstreams:
    def __init__(self, directory, url):
        self.directory, self.warnings = directory, []
        mirrors = Mirrors({name: f"{url}/{name}" for name in ("h2o", "cran", "pypi", "conda-forge")})
        self.settings = Settings(directory / "store", mirrors)
        self.store = ArtifactStore(self.settings)

    def write_file(self, path, content):
        (self.directory / path).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(self.directory / path)

    def create_sources(self, source="auto", src=None, checksum=None):
        context = SimpleNamespace(
            store=self.store, settings=self.settings, run_id="1", fetch=self.store.fetch, warn=self.warnings.append
        )
        return Sources(context, Release(VERSION, Catalog()), source, src, checksum)

    def assert_all_components(self, sources):
        """There is one jar, and neither client has its own."""
        assert self.store.path(sources.fetch_component("jar")).read_bytes() == build_jar()
        with tarfile.open(self.store.path(sources.fetch_component("r"))) as client:
            assert client.getnames() == ["DESCRIPTION", "NAMESPACE"]
        with zipfile.ZipFile(self.store.path(sources.fetch_component("python"))) as client:
            info = [f"h2o-{VERSION}.dist-info/{name}" for name in ("METADATA", "WHEEL", "RECORD")]
            assert client.namelist() == ["h2o/__init__.py", *info]


ZIP = f"h2o/rel-zz_kurka/4/h2o-{VERSION}.zip"


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server


@pytest.fixture
def upstreams(tmp_path, server):
    return Upstreams(tmp_path, server.url)


def test_zip_is_fetched_once(upstreams, server):
    upstreams.write_file(ZIP, release := build_release_zip())
    listing = f"{'0' * 64}  h2o-{VERSION}-hdp3.zip\n{hashlib.sha256(release).hexdigest()}  h2o-{VERSION}.zip\n"
    upstreams.write_file("h2o/rel-zz_kurka/4/sha256.txt", listing)
    upstreams.assert_all_components(upstreams.create_sources())
    upstreams.assert_all_components(upstreams.create_sources())
    assert (len(server.requests), upstreams.warnings) == (2, [])


def test_checksum_mismatch_is_rejected(upstreams):
    upstreams.write_file(ZIP, build_release_zip())
    upstreams.write_file("h2o/rel-zz_kurka/4/sha256.txt", f"{'0' * 64}  h2o-{VERSION}.zip\n")
    with pytest.raises(StackError, match="its sha256 is"):
        upstreams.create_sources().fetch_component("jar")


@pytest.mark.parametrize("path", [ZIP, "h2o/rel-zz_kurka/4/sha256.txt"])
def test_error_page_is_not_stored(upstreams, path):
    upstreams.write_file(ZIP, build_release_zip())
    upstreams.write_file(path, "<html>Sign in</html>")
    with pytest.raises(StackError, match=r"[Cc]heck the"):
        upstreams.create_sources().fetch_component("jar")
    assert not list(upstreams.directory.glob("store/blobs/*"))


def test_missing_checksum_warns(upstreams):
    upstreams.write_file(ZIP, release := build_release_zip())
    upstreams.create_sources().fetch_component("jar")
    assert hashlib.sha256(release).hexdigest() in upstreams.warnings[0]


def test_checksum_server_error_fails(upstreams, server, monkeypatch):
    monkeypatch.setattr(download, "MAX_ATTEMPTS", 1)
    upstreams.write_file(ZIP, build_release_zip())
    upstreams.write_file("h2o/rel-zz_kurka/4/sha256.txt", f"{'0' * 64}  h2o-{VERSION}.zip\n")
    server.faults["sha256.txt"] = ["503"]
    with pytest.raises(StackError, match=r"sha256\.txt: the server answered 503"):
        upstreams.create_sources().fetch_component("jar")


def test_local_zip_needs_no_server(upstreams, server):
    upstreams.assert_all_components(upstreams.create_sources(src=upstreams.write_file("mine.zip", build_release_zip())))
    assert server.requests == []


def test_pypi_with_cran_client(upstreams):
    sdist = build_tarball(build_python_client(f"h2o-{VERSION}/", "h2o.egg-info/PKG-INFO"))
    upstreams.write_file(f"pypi/h2o/h2o-{VERSION}.tar.gz", sdist)
    CranMirror(upstreams.directory / "cran").add("h2o", VERSION)
    upstreams.assert_all_components(upstreams.create_sources("pypi"))


def test_pypi_download_uses_credentials(tmp_path, server):
    class AuthenticatingHandler(server.RequestHandlerClass):
        def do_GET(self):
            is_authenticated = self.headers["Authorization"] == "Basic bWU6c2VjcmV0"
            return super().do_GET() if is_authenticated else self.send_error(401)

    server.RequestHandlerClass = AuthenticatingHandler
    upstreams = Upstreams(tmp_path, server.url.replace("://", "://me:secret@"))
    upstreams.write_file(f"pypi/h2o/h2o-{VERSION}.tar.gz", build_tarball({"h2o.jar": build_jar()}))
    assert upstreams.store.path(upstreams.create_sources("pypi").fetch_component("jar")).read_bytes() == build_jar()


def test_conda_forge_completes_local_jar(upstreams):
    channel = Channel(upstreams.directory / "conda-forge", "noarch")
    channel.add("h2o-py", VERSION, files=build_python_client("site-packages/", f"h2o-{VERSION}.dist-info/METADATA"))
    files = {"lib/R/library/h2o/DESCRIPTION": f"Version: {VERSION}\n", "lib/R/library/h2o/NAMESPACE": ""}
    channel.add("r-h2o", VERSION, files=files)
    channel.add("r-h2o", "3.44.0.3")
    upstreams.assert_all_components(
        upstreams.create_sources("conda-forge", src=upstreams.write_file("any.jar", build_jar()))
    )


def test_other_client_version_is_rejected(upstreams):
    Channel(upstreams.directory / "conda-forge", "noarch").add("r-h2o", "3.44.0.3")
    with pytest.raises(StackError, match=r"(?s)conda-forge has 3\.44\.0\.3.*source: release"):
        upstreams.create_sources("conda-forge").fetch_component("r")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("h2o.jar", build_jar("3.46.0.12"), "it contains H2O 3.46.0.12"),
        ("h2o.tar.gz", build_r_package("h2o", "3.10.4.2"), "it contains H2O 3.10.4.2"),
        ("other.zip", build_zip({"readme": ""}), "of no known version"),
        ("cut.zip", build_release_zip()[:60], "Cannot unpack cut.zip"),
        ("cut.conda", b"PK", "Cannot unpack cut.conda"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_src_is_rejected(upstreams, name, content, message):
    with pytest.raises(StackError, match=message):
        upstreams.create_sources(src=upstreams.write_file(name, content)).fetch_component("jar")


def test_path_traversal_is_ignored(upstreams):
    archive = build_tarball(
        {"h2o.jar": build_jar(), "../../../../outside": "", str(upstreams.directory / "outside"): ""}
    )
    upstreams.create_sources(src=upstreams.write_file("h2o.tar.gz", archive)).fetch_component("jar")
    assert not (upstreams.directory / "outside").exists()


@pytest.mark.parametrize(
    ("version", "directory", "accepted", "rejected"),
    [
        ("3.6.0.8", "rel-tibshirani/8", "1.8.0", "11.0.2"),
        ("3.10.4.2", "rel-ueno/2", "1.6.0", "9"),
        ("3.18.0.10", "rel-wolpert/10", "1.8.0", "10.0.2"),
        ("3.18.0.11", "rel-wolpert/11", "10.0.2", "11"),
        ("3.26.0.11", "rel-yau/11", "12", "1.7.0"),
        ("3.46.0.12", "rel-3.46.0/12", "17.0.15", "21.0.1"),
    ],
)
def test_url_directory_and_java_range(version, directory, accepted, rejected):
    release = Release(version, Catalog())
    assert release.url_directory == directory
    release.validate_java("java", accepted)
    release.validate_java("java", release.rules["openjdk"])
    with pytest.raises(StackError, match=f"Use Java {release.rules['openjdk']}"):
        release.validate_java("java", rejected)
