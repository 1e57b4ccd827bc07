"""Follow docs/tutorial.md block by block, with real packages, and compare each output with the page's."""

import re
import shlex

import pytest
from lab import manual
from lab.controller_session import ControllerSession
from lab.fleet import Fleet

pytestmark = pytest.mark.slow

HOST_NAMES = ("gpu01", "gpu02", "gpu03")
# Saves the working directory and the virtual environment for the next block.
STATE_COMMAND = 'printf "cd %q; PATH=%q" "$PWD" "$PATH" > ~/.shell_state'


def start_session(fleet):
    """Return a session whose ssh reaches three bare hosts by name, as a user with sudo."""
    session = ControllerSession(fleet)
    addresses = {name: fleet.add(name).address for name in HOST_NAMES}
    entries = [f"Host {name}\nHostName {address}\nUser sudoer\n" for name, address in addresses.items()]
    session.write_file("~/.ssh/config", "".join(entries))
    session.run_shell(f"ssh-keyscan {' '.join(addresses.values())} > ~/.ssh/known_hosts; {STATE_COMMAND}")
    session.setup = ". ~/.shell_state"
    return session


def run_block(session, block):
    """Run the commands of `block` in one shell, and return each command's output and exit status."""
    script = "\n".join(f"{{ {command}\n}} 2>&1; echo exit_status=$?" for command in block.commands)
    if match := re.match(r"(\w+)@(\w+)\$ ", block.text):
        user, host = match.groups()
        output = session.hosts[host].run(f"su --login {user} --command {shlex.quote(script)}")
    else:
        output = session.run_shell(f"set +e\n{script}\n{STATE_COMMAND}")
    return [(text, int(status)) for text, status in re.findall(r"(.*?)exit_status=(\d+)\n?", output, re.DOTALL)]


def assert_output(block, output):
    """Assert that `output` has the lines of `block` in order. A playbook's versions, counts and sizes may differ."""
    pattern = r"(?<!Pillow) \d+|\.\d+" if "ansible-playbook" in block.commands[-1] else r"\A"
    remaining_lines = (re.sub(pattern, "", line) for line in output.splitlines())
    for line in block.output:
        assert re.sub(pattern, "", line) in remaining_lines, f"{block} shows {line!r}, but the output is:\n{output}"


def test_tutorial():
    outputs = {}
    with Fleet() as fleet:
        session = start_session(fleet)
        for block in (block for block in manual.BLOCKS if block.page == "docs/tutorial.md"):
            if block.file_name:
                session.write_file(block.file_name, block.text)
                continue
            results = run_block(session, block)
            expects_failure = any(re.search("FAILED|Cannot", line) for line in block.output)
            expected_failures = [False] * (len(block.commands) - 1) + [expects_failure]
            assert [status != 0 for _output, status in results] == expected_failures, f"{block}: {results}"
            assert_output(block, results[-1][0])
            outputs.setdefault(block.commands[-1], results[-1][0])

    readme_block = manual.find_block("README.md", "science passed")
    assert_output(readme_block, outputs[readme_block.commands[-1]])
