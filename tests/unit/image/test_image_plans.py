import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog import CATALOG_DIRECTORY
from ansible_collections.gpufleet.stack.plugins.plugin_utils._image.groups import (
    SHARED_VARIABLES,
    ImageRequest,
    group_requests,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._image.planning import plan_image, remove_hardware
from lab.facts import create_facts


def build_request(facts, name="ml:1", **variables):
    return ImageRequest(name, facts, {name: variables.get(name) for name in SHARED_VARIABLES})


def plan_fleet(fleet, container=None, gpus=False, **variables):
    _builder, hardware = group_requests({index: build_request(facts) for index, facts in enumerate(fleet)})["ml:1"]
    return plan_image(
        {"accept_licenses": True, **variables}, remove_hardware(container or create_facts()), hardware, gpus
    )


def test_plan_covers_all_hardware():
    fleet = [
        create_facts(gpus=["H100"], driver="580.65.06"),
        create_facts(gpus=["V100"], driver="535.54.03"),
        create_facts(),
    ]
    plan = plan_fleet(fleet, profile="pytorch", driver="580", container_toolkit=True)
    assert plan["versions"]["cuda"].startswith("12.")
    assert plan["capabilities"] == ["7.0", "9.0"]
    assert any(spec.startswith("pytorch") and spec.endswith("cuda*") for spec in plan["envs"][0]["packages"])
    assert plan["nvidia"]["driver"] is None
    assert "driver" not in plan["versions"]
    assert "gpufleet.stack.nvidia" not in plan["roles"]
    assert plan_fleet(fleet[::-1], profile="pytorch") == plan_fleet(fleet, profile="pytorch")


@pytest.mark.parametrize("gpus", [False, True])
def test_checks_use_gpus_on_request(gpus):
    checks = {
        check["name"]: check
        for check in plan_fleet([create_facts(gpus=["A100"])], gpus=gpus, profile="pytorch")["checks"]
    }
    assert (checks["pytorch"]["args"], checks["pytorch"]["gpu"]) == (["gpu" if gpus else "cpu"], gpus)
    assert "cudnn" in checks


def test_gpu_verification_adds_check():
    assert "gpu" in [
        check["name"] for check in plan_fleet([create_facts(gpus=["A100"], driver="535.54.03")], gpus=True)["checks"]
    ]


def test_container_gpus_are_ignored():
    assert "cuda" not in plan_fleet([create_facts()], create_facts(gpus=["H100"]), profile="pytorch")["versions"]


LEGACY_PLATFORMS = {
    "powerai": ("rhel7", "V100"),
    "tf112-cuda92": ("rhel7", "V100"),
    "pytorch03-cuda8": ("ubuntu1604", "P100"),
    "wmlce": ("rhel7", "V100"),
}


@pytest.mark.parametrize("profile", sorted(path.stem for path in CATALOG_DIRECTORY.glob("profiles/*.yml")))
def test_every_profile_plans(profile):
    system, gpu = LEGACY_PLATFORMS.get(profile, ("ubuntu2404", "A100"))
    container = create_facts(
        system, "ppc64le" if profile in LEGACY_PLATFORMS else "x86_64", toolkits=["9.2.148"] * ("cuda92" in profile)
    )
    supplied = {"powerai": {"src": "mldl.rpm"}, "conda": {"src": "Anaconda.sh"}} if profile in LEGACY_PLATFORMS else {}
    plan = plan_fleet([create_facts(system, container["machine"], [gpu])], container, profile=profile, **supplied)
    assert plan["checks"]
    assert not any(check.get("gpu") for check in plan["checks"])
    assert plan["nvidia"]["driver"] is None
    assert "gpufleet.stack.h2o_service" not in plan["roles"]


@pytest.mark.parametrize(
    ("container", "text"),
    [
        (create_facts(machine="aarch64"), "image_base is for aarch64"),
        (create_facts(driver="550.54.15"), "libraries of driver 550"),
    ],
)
def test_invalid_base_is_rejected(container, text):
    with pytest.raises(StackError, match=text):
        plan_fleet([create_facts()], container)


def test_one_builder_per_image():
    hosts = {
        "a": build_request(create_facts(), stack_root="/a"),
        "b": build_request(create_facts(), stack_driver="580"),
        "c": build_request(create_facts(), "c:1"),
    }
    assert {name: builder for name, (builder, _hardware) in group_requests(hosts).items()} == {"ml:1": "a", "c:1": "c"}


def test_conflicting_hosts_are_rejected():
    with pytest.raises(StackError, match="differ in architecture, stack_pytorch"):
        group_requests(
            {
                "a": build_request(create_facts()),
                "b": build_request(create_facts(machine="ppc64le"), stack_pytorch="2.1"),
            }
        )
