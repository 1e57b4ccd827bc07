"""Stores, bundles and hosts keep builds under these keys. If one changes, a cached build is no longer found."""

from types import SimpleNamespace

from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import data_digest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds import requirements
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.bazel_bootstrap import BazelBootstrap
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.build_cache import BuildSpec, get_dependency_key
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.wheel_build import WheelBuild

TARGET = {"machine": "ppc64le", "glibc": "2.17", "python": "cp36m", "packages": None, "cuda": None}
SOURCE = SimpleNamespace(identity="a" * 40)
PATCH = {"sha256": "1" * 64, "name": "fix.patch"}
CONTEXT = SimpleNamespace(
    fetch=lambda name: PATCH, get_variable=lambda *_: None, role_name="gpufleet.stack.source_build"
)
WHEEL_OPTIONS = {
    "src": "https://git.example.org/demo.git",
    "ref": "v1.2.0",
    "patches": ["fix.patch"],
    "env": {"USE_CUDA": True},
    "edits": [{"files": "setup.py", "find": "a", "replace": "b"}],
    "expect": {"answers": "CUDA=1"},
    "capabilities": ["7.0"],
}


def test_wheel_recipe_digest():
    operation = WheelBuild(CONTEXT, WHEEL_OPTIONS)
    operation.source = SOURCE
    assert data_digest(operation.recipe) == "d5d095cebcd9f9453b1811a88b47fea3d9e0aa338f1fe0f12f61667f4e764f98"


def test_wheel_variant():
    operation = WheelBuild(CONTEXT, WHEEL_OPTIONS)
    operation.build_inspection()
    assert operation.variant == "c1025adb1466"


def test_bazel_recipe_digest():
    operation = BazelBootstrap(
        CONTEXT, {"version": "0.26.1", "checksum": SOURCE.identity, "patches": ["fix.patch"], "env": {"A": 1}}
    )
    operation.platform = TARGET
    assert data_digest(operation.recipe) == "028375b02c30a79094691378b1087edd963556b46daaff7a413fbe202def2de9"


def test_build_record_and_lease_keys():
    spec = BuildSpec("recipe", TARGET, {"compiler": "gcc 12"}, ["7.0"], "power9")
    assert spec.key == "5e684c8f4afb4ff25fd56a3de19441831259ce3b661324cd16d38c254065849f"
    assert (
        data_digest(spec.create_record(PATCH, ["7.0"]))
        == "ab9e529c9b4e00d2f5d351dbc10a2307502c04d05834031dcadad4e9e2ad662a"
    )


def test_build_dependency_keys():
    assert get_dependency_key("recipe", TARGET) == ["recipe", "ppc64le", "2.17", "3.6"]
    assert repr(requirements.describe_interpreter("3.6.8", TARGET)) == (
        "Interpreter(version='3.6.8', abi='cp36m', "
        "target=Target(machine='ppc64le', glibc='2.17', kernel='', cuda=None, microarchitecture=None))"
    )
