"""Progress of a slow download on a terminal, through a pipe and under ansible-runner."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler

import ansible_runner
import pytest
from lab import ROOT
from lab.server import Server
from lab.terminal import render_screen, run_on_pty

PASSWORD = "correct-horse-battery"
HALFWAY = "0/2 hosts done | downloaded 1.0 of 2.1 MB"
# Ansible imports this file in its main process.
SHORT_DELAYS = """
from ansible.plugins.callback import CallbackBase as CallbackModule
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor import progress_display

progress_display.BAR_DELAY_SECONDS = progress_display.LINE_DELAY_SECONDS = 0.3
"""


@pytest.fixture
def resume():
    """The download stops halfway until this is set, so a test that sets it on a progress line shows it was live."""
    return threading.Event()


@pytest.fixture
def argv(tmp_path, monkeypatch, resume):
    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.send_header("Content-Length", 2 << 20)
            self.end_headers()
            self.wfile.write(bytes(1 << 20))
            if resume.wait(60):
                self.wfile.write(bytes(1 << 20))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANSIBLE_COLLECTIONS_PATH", str(ROOT / "collections"))
    (tmp_path / "callback_plugins").mkdir()
    (tmp_path / "callback_plugins/short_delays.py").write_text(SHORT_DELAYS)
    (tmp_path / "check.sh").write_text("""sleep 0.7; echo '{"summary": "done"}'""")
    with Server(tmp_path) as server:
        server.RequestHandlerClass = Handler
        url = server.url.replace("://", f"://me:{PASSWORD}@")

        def create_task(name, file_name, **keywords):
            check = {"name": "data", "script": "check.sh", "files": {"data": {"src": f"{url}/{file_name}"}}}
            return {"name": name, "tags": name, "gpufleet.stack.stack_verify": {"checks": [check]}, **keywords}

        variables = {
            "ansible_connection": "local",
            "ansible_python_interpreter": sys.executable,
            "stack_store": f"{tmp_path}/store",
            "stack_cache_dir": f"{tmp_path}/cache",
        }
        tasks = [create_task("Fetch", "a"), create_task("Unchanged", "a"), create_task("Hidden", "b", no_log=True)]
        play = {"hosts": "all", "gather_facts": False, "vars": variables, "tasks": tasks}
        (tmp_path / "playbook.yml").write_text(json.dumps([play]))
        (tmp_path / "hosts").write_text("a\nb\n")
        yield [sys.executable, "-m", "ansible", "playbook", "-i", "hosts", "playbook.yml"]


def test_bar_leaves_no_trace(argv, resume):
    env = os.environ | {"TERM": "xterm", "PYTHONUNBUFFERED": "1"}
    output = run_on_pty([*argv, "--tags=Fetch"], lambda text: HALFWAY in text and resume.set(), env=env)
    assert re.search(rf"\[#{{8}}-{{8}}\] \d:\d\d \| {re.escape(HALFWAY)}", output)
    screen = "\n".join(render_screen(output))
    assert len(re.findall(r"(?m)^ok: \[[ab]\]$", screen)) == 2, screen
    assert "hosts done" not in screen


def test_lines_through_pipe(argv, resume):
    lines = []
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in map(bytes.decode, process.stdout):
            lines.append(line)
            if HALFWAY in line:
                resume.set()
    output = "".join(lines)
    assert process.returncode == 0, output
    assert set(re.findall(r"(?m)^\[progress\] (\w+)", output.partition("TASK [Fetch]")[2])) == {"Fetch"}
    assert not re.search(f"[\r\x1b]|{PASSWORD}", output)


def test_runner_events(argv, resume, tmp_path):
    lines = []

    def handle_event(event):
        if event["event"] == "verbose" and HALFWAY in event["stdout"]:
            lines.append(event["stdout"])
            resume.set()
        return True

    options = {"playbook": "playbook.yml", "inventory": str(tmp_path / "hosts"), "tags": "Fetch", "quiet": True}
    run = ansible_runner.run(private_data_dir=str(tmp_path), event_handler=handle_event, **options)
    assert run.status == "successful"
    assert re.fullmatch(rf"\[progress\] Fetch: \d:\d\d \| {re.escape(HALFWAY)}", lines[0])
