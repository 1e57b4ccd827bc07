"""ansible-test's sanity tests, on the collection as ansible-galaxy installs it."""

import re
import shutil
from pathlib import Path

import pytest
from lab import ROOT, get_cached_directory, run_command
from lab.tools import NEWEST, OLDEST, get_controller_bin, get_tool_prefix

HERE = Path(__file__).parent
HOST_CODE = ("plugins/modules/", "plugins/module_utils/")


@pytest.fixture
def collection(tmp_path):
    run_command("ansible-galaxy", "collection", "install", "--force", ROOT, "-p", tmp_path)
    return tmp_path / "ansible_collections/gpufleet/stack"


def sanity(release, collection, *arguments, path="/usr/bin:/bin"):
    tools = get_controller_bin(*release)

    def seed(home):
        """ansible-test fetches get-pip from outside the package registries, unless its cache has one."""
        [source] = tools.parent.glob("lib/*/site-packages/ansible_test/_internal/python_requirements.py")
        versions = re.findall(r"\bpip='([\d.]+)'", source.read_text())
        assert versions
        (home / ".ansible/test/cache").mkdir(parents=True)
        for version in versions:
            shutil.copy(HERE / "get_pip.py", home / f".ansible/test/cache/get_pip_{version.replace('.', '_')}.py")

    home = get_cached_directory("sanity", tools.parent.name, seed)
    run_command("env", f"HOME={home}", f"PATH={tools}:{path}", "ansible-test", "sanity", *arguments, cwd=collection)


def test_static_checks(collection):
    sanity(NEWEST, collection, f"--python={NEWEST[1]}", "--skip-test=pylint", "--skip-test=import")


def test_pylint(collection):
    """The pylint of ansible-core 2.22 needs a library that is not on the package index."""
    sanity(OLDEST, collection, f"--python={OLDEST[1]}", "--test=pylint")


def test_plugins_import_without_libraries(collection):
    """Plugins import third-party libraries on demand, so that a missing one is explained."""
    sanity(NEWEST, collection, f"--python={NEWEST[1]}", "--test=import", "--exclude=plugins/plugin_utils/")


def test_host_code_imports_on_python_39(collection):
    path = f"{get_tool_prefix('python 3.9.*')}/bin:/usr/bin:/bin"
    sanity(OLDEST, collection, "--python=3.9", "--test=compile", "--test=import", *HOST_CODE, path=path)
