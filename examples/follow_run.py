"""Run a playbook from another tool: show its progress, and cancel it at the first failure or on a signal.

Usage: python follow_run.py PLAYBOOK INVENTORY
"""

import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import ansible_runner


def main(playbook: str, inventory: str) -> int:
    stop, artifact = threading.Event(), {}
    item_errors: dict[tuple[str, str], list[str]] = {}
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())

    def handle_event(event: dict[str, Any]) -> None:
        event_type, data = event["event"], event.get("event_data", {})
        if event_type == "runner_on_ok" and data["res"].get("changed"):
            print(f"{data['host']} changed: {data['task']}", flush=True)
        elif event_type == "verbose" and event["stdout"].startswith("[progress]"):
            print(event["stdout"], flush=True)
        elif event_type == "runner_item_on_failed":  # the task's own result says only that an item failed
            item_errors.setdefault((data["host"], data["task_uuid"]), []).append(data["res"].get("msg"))
        elif event_type == "runner_on_failed" and not data["ignore_errors"]:
            for message in item_errors.get((data["host"], data["task_uuid"]), [data["res"].get("msg")]):
                print(f"{data['host']} failed: {message}", flush=True)
            stop.set()
        elif event_type == "playbook_on_stats":
            artifact.update(data["artifact_data"].get("gpufleet", {}))

    with tempfile.TemporaryDirectory() as temp_directory:
        run = ansible_runner.run(
            private_data_dir=temp_directory,
            playbook=str(Path(playbook).resolve()) if Path(playbook).is_file() else playbook,  # or a collection's
            inventory=str(Path(inventory).resolve(strict=True)),
            event_handler=handle_event,
            cancel_callback=stop.is_set,
            settings={"pexpect_timeout": 0.2},  # seconds between two checks of `stop`
            quiet=True,
        )
    for host, result in artifact.get("verified", {}).items():
        for check in result["checks"]:
            print(f"{host} {check['name']} {check['status']}: {check['summary']}")
    print(run.status)
    return int(run.status != "successful")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
