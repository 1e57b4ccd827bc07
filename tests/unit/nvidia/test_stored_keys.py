"""An offline repository is stored under a digest of its request, which must stay that of release 0.1.0."""

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import data_digest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.offline import to_stored_key
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.options import parse_plan_section
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.repositories import Repositories
from ansible_collections.gpufleet.stack.plugins.plugin_utils._nvidia.spec_builder import SpecBuilder
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.facts import create_facts

BLOB = {"sha256": "0" * 64, "name": "file.tar.xz"}
VARIABLES = {"driver": "570", "cuda": "12.8", "cudnn": "9", "nccl": "2.26", "container_toolkit": True}


@pytest.mark.parametrize(
    ("os_name", "files", "digest"),
    [("ubuntu2204", {}, "954543d872d2e776"), ("rhel9", {"installer": BLOB, "cudnn_src": BLOB}, "98148a4bb2e82603")],
)
def test_nvidia_request_digest(tmp_path, os_name, files, digest):
    facts = create_facts(os_name, gpus=["H100"])
    request = parse_plan_section(build_plan(VARIABLES, facts)["nvidia"])
    repositories = Repositories(facts, Catalog(), ArtifactStore(Settings.read({"stack_store": tmp_path}.get)))
    spec = SpecBuilder(request, repositories, Catalog(), files).build()
    assert data_digest(to_stored_key(spec))[:16] == digest
