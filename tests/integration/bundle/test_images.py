"""image.yml behind the air gap."""

import pytest
from lab import nvidia
from lab.engine import Engine
from lab.small_stack import VERIFIED, create_small_stack

pytestmark = pytest.mark.slow


def test_image_builds_from_bundle(fleet, gap):
    """The base has no Python, and its containers have no network. It poses as Ubuntu, with mock NVIDIA packages."""
    nvidia.add_hosts(fleet, "ubuntu2204", gpu=False)
    url, variables = fleet.mirror.url, create_small_stack(fleet.directory)
    variables["stack_mirrors"]["cuda"] = f"{url}/cuda"
    ubuntu = {"usr/lib/os-release": nvidia.RELEASES["ubuntu2204"]}
    ubuntu["etc/apt/sources.list"] = f"deb [trusted=yes] {url}/os/debian /\n"
    engine = fleet.enter_context(Engine(fleet.directory / "engine", ubuntu))
    name = f"{engine.repository}/small:1"
    fleet.set(**variables, **engine.variables, image_name=name, stack_cuda="12.8")
    gap.save_facts()
    gap.create_bundle(bundle_images=True)
    assert not gap.create_bundle(bundle_images=True).changed
    engine("rmi", engine.base)
    requests = len(fleet.mirror.requests)

    def build_image(*arguments, **variables):
        return gap.run_offline(*arguments, playbook="playbooks/image.yml", **variables)

    assert build_image("--check", "--diff").changed
    assert not engine("images", "--quiet", engine.label_filter)
    incomplete = build_image(stack_cuda="12.4", fails=True)
    assert "the bundle has no such OS package" in incomplete.output
    assert not incomplete.get_results("Commit the container")
    assert build_image("--check").changed  # now the engine has the base
    assert VERIFIED in build_image().output
    assert engine.run(name, "sh", "-c", "greeter; ls /usr/local/cuda-12.8/bin") == "1.0\nnvcc"
    assert not build_image().changed
    assert len(fleet.mirror.requests) == requests
