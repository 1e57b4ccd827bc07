"""An inventory as people write it gives the plan of a clean one, or a message that names the cause."""

import json

from lab.facts import create_facts
from lab.playbook import run_playbook

CLEAN = {"stack_cuda": "12.0", "stack_container_toolkit": True, "stack_pip": ["a", "b"], "stack_root": "~/stack"}
EQUIVALENT = {
    "clean": "",
    "number": "stack_cuda=12.0",
    "quoted": """stack_cuda="'12.0'" """,
    "no_break": "",
    "yes": "stack_container_toolkit=yes",
    "one": "stack_container_toolkit=1",
    "flow": 'stack_pip="[a, b]"',
    "pasted": 'stack_pip="[a,\u00a0b]"',
    "literal": """stack_pip="['a', 'b']" """,
    "mapping": 'stack_mirrors="{pypi: https://pypi.example.org}"',
    "others": "stack_owner=me STACK_NAME=web STACK_ROOTS=2",
    "hash": 'stack_build_dir="/scratch/run #2"',
    "home": 'stack_root="$HOME/stack"',
    "slash": 'stack_root="${HOME}/stack/"',
}
REJECTED = {
    "float": ('stack_python="3.10"', "two pairs"),
    "text": ("stack_pip=a,b", "expected a list"),
    "cut": ("stack_pip=[a,", "not valid YAML"),
    "user": ("stack_root=/scratch/$USER", "no shell expands $USER"),
    "comment": ("", "Move the comment"),
    "capitals": ("stack_CUDA=12.4", "Did you mean 'stack_cuda'?"),
    "uppercase": ("STACK_PROFILE=pytorch", "Did you mean 'stack_profile'?"),
    "typo": ("stack_container_toolkit=ture", "true or false"),
}


def test_ini_inventory_values(tmp_path):
    lines = EQUIVALENT | {name: line for name, (line, _cause) in REJECTED.items()}
    ini = [f"{name} {line}" for name, line in lines.items()]
    ini += ["[commented]", "comment", "[commented:vars]", "stack_env_name = main  # as last year"]
    ini += ["[copied]", "no_break", "[copied:vars]", 'stack_pip=["a",\u00a0"b"]']
    (tmp_path / "hosts.ini").write_text("\r\n".join(ini), "utf-8")
    for directory in ("group_vars", "facts"):
        (tmp_path / directory).mkdir()
    (tmp_path / "group_vars/all.json").write_text(json.dumps(CLEAN | {"stack_build_dir": "/scratch/team #1"}))
    for name in lines:
        (tmp_path / f"facts/{name}.json").write_text(json.dumps(create_facts(gpus=["A100"])))

    saved = ("-e", "stack_saved_facts=yes stack_solve=no stack_facts_dir=$HERE/facts/")
    run = run_playbook(
        "playbooks/plan.yml", *saved, inventory=tmp_path / "hosts.ini", env={"HERE": tmp_path}, fails=True
    )
    plans = {
        name: "\n".join(plan) for names, plan in run.get_result("Summary")["msg"].items() for name in names.split(", ")
    }
    assert "/home/ops/stack/envs/base" in plans["clean"]
    assert {name: plans[name] for name in EQUIVALENT} == dict.fromkeys(EQUIVALENT, plans["clean"])
    assert "gpufleet.stack does not read stack_owner" in run.output
    for name, (_line, cause) in REJECTED.items():
        assert cause in plans[name]
