"""Keys and formats of release 0.1.0 in hosts, stores and bundles. Each literal was computed with that release.

If a key changes, stored data is no longer found: a host then treats its stack as new, and evicts the snapshot that
rollback needs. A new option must therefore not affect a key while it is unset. See also builds/test_stored_keys.py
and tests/integration/test_release_fixtures.py.
"""

import dataclasses
import os

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._environment import capture, states
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.prefix import Prefix
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.options import load_module_spec, validate_options
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.environment_file import EnvironmentFile
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.locks import LockDirectory
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.request import Request
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.target import Target
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o import planning as h2o
from ansible_collections.gpufleet.stack.plugins.plugin_utils._h2o.credentials import Credentials
from ansible_collections.gpufleet.stack.plugins.plugin_utils._layers import KEYS
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.namespaces import Namespace
from lab.facts import create_facts

GPU_HOST = create_facts("ubuntu2404", gpus=["H100"], driver="580.95.05", module="open")
GPU_HOST["driver"]["cuda"] = "13.0"


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("base", "98d9efc0fab7f962"),
        ("pytorch", "08a724ef8580ff00"),
        ("tensorflow-source", "3f9ec2764a986246"),
        ("h2o-r", "d2aa62886f23bff1"),
    ],
)
def test_plan_request_digest(profile, expected):
    assert build_plan({"profile": profile}, GPU_HOST)["request"] == expected


def test_lock_file_name(tmp_path):
    env = {"name": "tools", "packages": ["python=3.12", "numpy >=1,<3"], "pip": ["rich>=13"], "pins": ["zlib<2"]}
    options = validate_options(load_module_spec("conda_env"), build_plan({"envs": [env]}, GPU_HOST)["envs"][1])
    request = Request.build(options, EnvironmentFile(), tmp_path, tmp_path, excluded=())
    target = Target.from_platform({**GPU_HOST, "cuda": GPU_HOST["driver"]["cuda"]}, request.cuda)
    assert (
        LockDirectory(tmp_path, request).get_file_name(target)
        == "tools-510e437f47eaf570-linux-64-glibc2.35-cuda13.0.json"
    )


def test_unset_option_preserves_digest(monkeypatch):
    def request(**variables):
        return build_plan({"profile": "h2o-r", **variables}, GPU_HOST)["request"]

    before = request()
    monkeypatch.setitem(KEYS, "later", {"size": 1})
    monkeypatch.setitem(KEYS["h2o"], "later", None)
    monkeypatch.setitem(h2o._OPTIONS, "later", {"default": "filled in by the layer"})
    assert request() == request(later={"size": 1}) == before
    with_option = request(later={"size": 2})
    assert len({before, with_option, request(h2o={"later": "mine"})}) == 3
    monkeypatch.setitem(KEYS["later"], "still_later", True)
    assert request(later={"size": 2}) == with_option


def test_base_request_key(tmp_path):
    options = validate_options(load_module_spec("conda_env"), {"prefix": "/opt/conda", "packages": ["micromamba"]})
    assert Request.build(options, EnvironmentFile(), tmp_path, tmp_path, excluded=()).key == "82652c4810c203db"


def test_namespace_directories():
    """`reach` is omitted: it only cached a listing of each package."""
    directory_names = """
        base-facts bazel-downloads bazel-repositories build-requirements build-tools builds captures claims
        commits controller cran cran-choices depots downloads files folders h2o image-bases images indexes keys
        micromamba originals pip-wheels plans private-python provides pushes resolved-depots solves sources surveys
        trees
    """
    assert set(directory_names.split()) - set(Namespace) == set()


def test_environment_digests(tmp_path):
    files = {
        "conda-meta/app-1-0.json": '{"sha256": "abc", "files": ["bin/app"]}',
        "conda-meta/pinned": "app <2\n",
        "conda-meta/state": '{"env_vars": {"A": "1"}}',
        "bin/app": "text",
    }
    for name, text in files.items():
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.parent.chmod(0o755)
        path.write_text(text)
        path.chmod(0o644)
        os.utime(path, (1, 1))
    prefix = Prefix(tmp_path)
    assert capture.compute_content_digest(prefix) == "d764fb6fafe1134024789c4a9cfeb7241c06c5a23b8b4bf5a3ead31b5f9839a9"
    assert prefix.compute_fingerprint() == "694617a13e6eec3e60b8003c31869759c2d1ef7c2e4d55c5d54433b27448babe"
    assert states.record_state(prefix, prefix.compute_fingerprint()) == "89b637982fd772ad"


def test_h2o_credential_keys():
    assert [field.name for field in dataclasses.fields(Credentials)] == ["password", "key", "issued"]
