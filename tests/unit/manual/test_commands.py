"""The pages' commands name real playbooks, options, variables and targets. tests/integration/manual runs them."""

import configparser
import re
import shlex

import pytest
from ansible.cli.adhoc import AdHocCLI
from ansible.cli.playbook import PlaybookCLI
from ansible.parsing.splitter import parse_kv
from lab import ROOT, interface, manual, run_command

IN_BLOCKS = [
    (str(block), command) for block in manual.list_blocks("commands", "host commands") for command in block.commands
]
IN_TEXT = [
    (page, span)
    for page in manual.PAGES
    for span in manual.list_code_spans(page)
    if re.match(r"make |\S*ansible\S* -", span)
]


def parse_args(cli_class, args):
    cli = cli_class(args)
    cli.init_parser()
    return cli.parser.parse_args(args[1:])


def check_playbook(args):
    given = parse_args(PlaybookCLI, args)
    documented_files = {block.file_name for block in manual.list_blocks("plays")}
    for playbook in set(given.args) - documented_files:
        assert playbook.startswith(interface.COLLECTION) or (ROOT / playbook).exists()
    for variables in given.extra_vars:
        assert parse_kv(variables).keys() <= interface.list_variables()


def check_module(args):
    given = parse_args(AdHocCLI, args)
    interface.check_options(given.module_name, parse_kv(given.module_args))


def check_make(args):
    run_command(*args, "--dry-run", cwd=ROOT)
    for name in re.findall(r"\bNAME=(\w+)", " ".join(args)):
        assert (ROOT / "extensions/molecule" / name).is_dir()


CHECKS = {"ansible-playbook": check_playbook, "ansible": check_module, "make": check_make}


@pytest.mark.parametrize(
    ("location", "command"), IN_BLOCKS + IN_TEXT, ids=[location for location, _ in IN_BLOCKS + IN_TEXT]
)
def test_command(location, command):
    run_command("bash", "-n", "-c", command)
    for part in command.replace("\\\n", "").split(" && "):
        args = shlex.split(part, comments=True)
        if check := CHECKS.get(args[0].rpartition("/")[2]):
            check(args)
        assert all((ROOT / word).exists() for word in args if word.startswith(("examples/", "inventory/")))
    assert set(re.findall(r"(?<!-m )(?<!-t role )gpufleet\.stack\.(\w+)", command)) <= interface.PLAYBOOKS


@pytest.mark.parametrize("block", manual.list_blocks("check script"), ids=str)
def test_check_script_compiles(block):
    assert compile(block.text, block.file_name, "exec")


@pytest.mark.parametrize("block", manual.list_blocks("ansible.cfg"), ids=str)
def test_settings_match_checkout(block):
    documented, actual = configparser.ConfigParser(), configparser.ConfigParser()
    documented.read_string(block.text)
    actual.read(ROOT / "ansible.cfg")
    for section in documented.sections():
        assert dict(documented[section]).items() <= dict(actual[section]).items()
