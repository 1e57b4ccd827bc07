"""The hooks for Slurm, against Debian's real slurmctld and slurmd."""

import pytest
from lab.fleet import Fleet
from lab.playbook import run_playbook

pytestmark = pytest.mark.slow

START = """
printf '%s\\n' ClusterName=lab SlurmctldHost=node1 ProctrackType=proctrack/linuxproc TaskPlugin=task/none \\
    StateSaveLocation=/tmp SlurmdSpoolDir=/tmp NodeName=node1 \\
    'PartitionName=all Nodes=ALL Default=YES AllowGroups=root' > /etc/slurm/slurm.conf
echo CgroupPlugin=cgroup/v1 > /etc/slurm/cgroup.conf
systemctl start munge; slurmctld; slurmd
timeout 120 sh -c 'until sinfo -h -o %T | grep -qx idle; do sleep 1; done'
"""


def test_slurm_hooks():
    """The remote user is not in the partition's AllowGroups."""

    def include_drain(tasks):
        return {"ansible.builtin.include_role": {"name": "gpufleet.stack.drain", "tasks_from": tasks}}

    def query_node(name):
        return {
            "name": name,
            "ansible.builtin.raw": "sinfo -h -N -o '%T %E'; echo {{ drain_jobs | join }}",
            "become": True,
        }

    def run_as_root(script):
        return {"ansible.builtin.raw": script, "become": True}

    tasks = [
        *(
            include_drain("check"),
            include_drain("main"),
            query_node("drained"),
            include_drain("resume"),
            query_node("resumed"),
        ),
        run_as_root("sbatch --output=/dev/null --wrap 'sleep 600'"),
        run_as_root("timeout 120 sh -c 'until squeue -h -t R | grep .; do sleep 1; done'"),
        *(include_drain("main"), query_node("busy")),
        run_as_root("scancel 1; scontrol update NodeName=node1 State=DRAIN Reason='gpufleet spares: none'"),
        *(include_drain("main"), include_drain("resume"), query_node("foreign")),
    ]
    with Fleet() as fleet:
        fleet.add("node1", user="sudoer", packages=["slurmctld", "slurmd", "slurm-client"]).run(START)
        hooks = {"stack_drain": "slurm/drain.yml", "stack_resume": "slurm/resume.yml", "stack_busy_timeout": 10}
        run = run_playbook(tasks, inventory=fleet.inventory, vars=hooks)
    actual = {
        name: run.get_result(name)["stdout"].replace("*", "").split()
        for name in ("drained", "resumed", "busy", "foreign")
    }
    assert actual == {
        "drained": ["drained", "gpufleet"],
        "resumed": ["idle", "none"],
        "busy": ["allocated", "none", "Slurm", "job", "1"],
        "foreign": ["drained", "gpufleet", "spares:", "none"],
    }
