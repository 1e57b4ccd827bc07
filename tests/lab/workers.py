"""Real ansible-runner workers, each with one slice of an inventory."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from . import ROOT

PIPELINE = (
    'ansible-runner transmit "$1" -p fleet.yml | ansible-runner worker --private-data-dir "$1-worker" --delete'
    ' | ansible-runner process "$2" --ident "$3"'
)
# What AWX passes to each slice of a job template.
SLICE_VARIABLES = {"tower_job_template_name": "Provision", "tower_workflow_job_name": "Provision"}


def slice_inventory(inventory, index, slice_count):
    """Return every `slice_count`th host of the flat `inventory`, as AWX does. Each group loses the other hosts."""
    names = sorted(inventory["all"]["hosts"])[index::slice_count]
    return {
        name: group | {"hosts": {host: value for host, value in group["hosts"].items() if host in names}}
        for name, group in inventory.items()
    }


def run_slices(directory, playbooks, inventory, slice_count, get_variables=lambda index: {}):
    """Run `playbooks` on `slice_count` workers at once, and return each one's directory of artifacts."""
    results = directory / "results"
    results.mkdir(parents=True)

    def run_slice(index):
        job = directory / f"job-{index}"
        files = {
            "project/fleet.yml": [{"import_playbook": f"gpufleet.stack.{name}"} for name in playbooks],
            "inventory/hosts.json": slice_inventory(inventory, index, slice_count),
            "env/extravars": SLICE_VARIABLES | get_variables(index),
        }
        for name, content in files.items():
            (job / name).parent.mkdir(parents=True)
            (job / name).write_text(json.dumps(content, default=str))
        argv = ["bash", "-o", "pipefail", "-c", PIPELINE, "-", job, results, f"slice-{index}"]
        env = os.environ | {"ANSIBLE_CONFIG": str(ROOT / "ansible.cfg"), "PYTHONUNBUFFERED": ""}
        process = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=env)
        assert process.returncode == 0, process.stdout + process.stderr
        artifacts = results / f"artifacts/slice-{index}"
        assert read_event(artifacts, "playbook_on_stats")["failures"] == {}, process.stdout
        return artifacts

    with ThreadPoolExecutor(slice_count) as pool:
        return list(pool.map(run_slice, range(slice_count)))


def read_event(artifacts, event_name):
    """Return the data of the job's only event with that name."""
    events = (json.loads(path.read_text()) for path in artifacts.glob("job_events/*.json"))
    [data] = [event["event_data"] for event in events if event["event"] == event_name]
    return data
