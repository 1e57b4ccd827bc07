"""What a bundle can know of a wheel before it is built, and the lock that the built wheel then gets."""

import shutil
import zipfile
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import write_document
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.options import load_module_spec, validate_options
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.relock import find_lock_for_rebuilt_wheels
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.stub_wheel import add_stub_wheel
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.environment_file import EnvironmentFile
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.locks import LockDirectory
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.request import Request
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.target import Target
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.projects import write_files

STATIC = {"pyproject.toml": "[project]\nname = 'a.b'\nversion = '1.0'\ndependencies = ['six']"}
SDIST = "Metadata-Version: {}\nName: a.b\nVersion: 1.0\nRequires-Dist: six\n"
TARGET = Target("ppc64le", "2.28", "4.18")


@pytest.fixture
def create_stub(tmp_path):
    def create_stub(files, patch="", tag=None, **defaults):
        store = ArtifactStore(Settings(tmp_path / "store", Mirrors({})))
        write_files(tmp_path, {"patch": patch, **{f"a-1.0/{name}": text for name, text in files.items()}})
        archive = store.fetch(shutil.make_archive(tmp_path / "a", "tar", tmp_path, "a-1.0"))
        recipe = {"patches": [store.add(tmp_path / "patch")], "edits": [], "tag": tag}
        wheel = add_stub_wheel(store, SimpleNamespace(name="a", fetch=lambda: archive), recipe, defaults)
        with zipfile.ZipFile(store.path(wheel)) as packed:
            return wheel["name"], packed.read("a_b-1.0.dist-info/METADATA").decode()

    return create_stub


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (STATIC, {"dependencies": ["ignored"]}),
        ({"PKG-INFO": SDIST.format("2.2"), "setup.py": ""}, {}),
        (
            {"pyproject.toml": STATIC["pyproject.toml"].replace("version = '1.0'", "dynamic = ['version']")},
            {"tag": "1.0"},
        ),
        ({"setup.py": ""}, {"name": "a.b", "version": "1.0", "dependencies": ["six"]}),
    ],
)
def test_stub_from_known_metadata(create_stub, files, options):
    assert create_stub(files, **options) == ("a_b-1.0-py2.py3-none-any.whl", SDIST.format("2.1"))


@pytest.mark.parametrize(
    ("files", "patch"),
    [
        ({"setup.py": ""}, ""),
        ({"PKG-INFO": SDIST.format("2.1")}, ""),
        ({"PKG-INFO": SDIST.format("2.4") + "Dynamic: Requires-Dist\n"}, ""),
        ({"pyproject.toml": "[project]\nname = 'a'\nversion = '1'\ndynamic = ['dependencies']"}, ""),
        (STATIC, "--- a/pyproject.toml\n+++ b/pyproject.toml\n"),
    ],
)
def test_dynamic_metadata_is_rejected(create_stub, files, patch):
    with pytest.raises(StackError, match=r"only a build can tell its wheel's .*dependencies"):
        create_stub(files, patch)


@pytest.fixture
def rebuild(tmp_path):
    """Return the lock of a wheel with `requirements`, given the stored lock of another build of release 1.0."""

    def create_request(name, requirements, *packages):
        with zipfile.ZipFile(tmp_path / name, "w") as wheel:
            wheel.writestr("a-1.0.dist-info/METADATA", "".join(f"Requires-Dist: {line}\n" for line in requirements))
        options = validate_options(
            load_module_spec("conda_env"), {"name": "e", "packages": ["python", *packages], "pip": [f"./{name}"]}
        )
        return Request.build(options, EnvironmentFile(), tmp_path, tmp_path, ())

    def rebuild(*requirements, version="1.0", packages=()):
        old = create_request("a-1.0-py3-none-any.whl", [])
        pip = [{"name": "a", "version": "1.0", "file": "a.whl", "sha256": "", "local": next(iter(old.pip.local))}]
        pip.append({"name": "six", "version": "1.16.0", "file": "six.whl", "sha256": ""})
        conda = [{"name": "python", "version": "3.10.4", "build": "0", "url": ""}]
        path = tmp_path / "locks" / LockDirectory(tmp_path, old).get_file_name(TARGET)
        write_document(path, 1, {"request": old.identity, "conda": conda, "pip": pip})
        new = create_request(f"a-{version}-cp310-cp310-linux_ppc64le.whl", ["six", *requirements], *packages)
        return find_lock_for_rebuilt_wheels(
            new, LockDirectory(tmp_path / "locks", new), TARGET, lambda conda: {"numpy": "2.1"}
        )

    return rebuild


def test_rebuilt_wheel_reuses_lock(rebuild):
    lock = rebuild("NumPy>=2", "old; python_version < '3.9'", "x; extra == 'x'", "mkl; platform_machine == 'x86_64'")
    assert [entry.get("file") for entry in lock.pip] == ["a-1.0-cp310-cp310-linux_ppc64le.whl", "six.whl"]


def test_other_request_has_no_lock(rebuild):
    assert rebuild(version="1.1") is rebuild(packages=["scipy"]) is None


def test_missing_dependencies_are_named(rebuild):
    with pytest.raises(StackError, match="it needs six>=2, sympy, which"):
        rebuild("six>=2", "sympy")
