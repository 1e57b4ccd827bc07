"""`make galaxy` fails on a finding of ansible-lint, which galaxy-importer only logs."""

import shutil
import sys

import pytest
from lab import ROOT, get_cached_directory, run_command

REQUIREMENTS = ROOT / "tests/requirements-galaxy.txt"


def create_tool_environment(directory):
    run_command("uv", "venv", "--python", sys.executable, directory)
    run_command("uv", "pip", "install", "--python", directory, "--requirement", REQUIREMENTS)


@pytest.mark.slow
def test_lint_finding_fails_the_import(tmp_path):
    for name in (".ansible-lint", "CHANGELOG.md", "README.md", "galaxy.yml", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "meta", tmp_path / "meta")
    (tmp_path / "playbooks").mkdir()
    (tmp_path / "playbooks/unnamed.yml").write_text("---\n- hosts: all\n")
    tools = get_cached_directory("galaxy", [sys.version, REQUIREMENTS.read_text()], create_tool_environment)

    variables = [f"PATH={tools}/bin:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE="]
    with pytest.raises(
        RuntimeError, match=r"(?s)WARNING: playbooks/unnamed\.yml:2.*name\[play\].*completed successfully"
    ):
        run_command("env", *variables, ROOT / "tools/galaxy-import.sh", tmp_path)
