from dataclasses import replace

from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds import capabilities
from ansible_collections.gpufleet.stack.plugins.plugin_utils._builds.build_cache import BuildSpec
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.planner import build_plan
from lab.facts import create_facts

SPEC = BuildSpec("recipe", {"glibc": "2.17"}, {"compiler": "gcc 12"}, ["7.0"], "epyc")
WHEEL = {"sha256": "0" * 64, "name": "a.whl"}


def test_spec_accepts_covering_build():
    build = SPEC.create_record(WHEEL, ["6.0", "7.0"])
    assert SPEC.accepts(build)
    assert replace(SPEC, cpu="xeon", capabilities=[], tools={"compiler": None}).accepts(build)
    assert not replace(SPEC, capabilities=["7.0", "8.0"]).accepts(build)
    assert not replace(SPEC, tools={"compiler": "gcc 13"}).accepts(build)
    assert not replace(SPEC, recipe="other").accepts(build)
    assert not replace(SPEC, target={"glibc": "2.28"}).accepts(build)


def test_native_build_requires_equal_cpu():
    build = SPEC.create_record(WHEEL, ["7.0"], is_native=True)
    assert SPEC.accepts(build)
    assert not replace(SPEC, cpu="xeon").accepts(build)


def test_capabilities_pooled_by_cuda():
    def create_hostvars(gpu, cuda):
        facts = create_facts(gpus=[gpu])
        return {
            "ansible_facts": {"gpu": facts},
            "stack_plan": build_plan({"profile": "pytorch-source", "cuda": cuda}, facts),
        }

    fleet = {
        "a": create_hostvars("V100", "12.6"),
        "b": create_hostvars("H100", "12.6"),
        "c": create_hostvars("B200", "12.8"),
        "unplanned": {},
    }
    plan, facts = fleet["a"]["stack_plan"], fleet["a"]["ansible_facts"]["gpu"]
    assert capabilities.pool_capabilities([], plan, facts, fleet) == ["7.0", "9.0"]
    assert capabilities.get_capabilities(None, None) is None


def test_build_record_of_first_release():
    new_keys = ("extra_inputs", "built_packages")
    build = {key: value for key, value in SPEC.create_record(WHEEL, ["7.0"]).items() if key not in new_keys}
    assert replace(SPEC, tools=SPEC.tools | {"config": ""}, built_packages=["b-1.dist-info"]).accepts(build)
    assert not replace(SPEC, tools=SPEC.tools | {"config": "digest"}).accepts(build)
    assert not replace(SPEC, extra_inputs={"git": "digest"}).accepts(build)
