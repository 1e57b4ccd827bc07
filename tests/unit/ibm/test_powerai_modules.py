import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.prefix import Prefix
from ansible_collections.gpufleet.stack.plugins.module_utils._ibm.powerai import accept_license, install_dependencies


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh -e\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def home(tmp_path):
    write_script(tmp_path / "DL/pytorch/bin/pytorch-activate", "")
    write_script(
        tmp_path / "DL/pytorch/bin/install_dependencies", '[ "$1" = -y ]; touch "$CONDA_PREFIX/conda-meta/six-1-0.json"'
    )
    return tmp_path / "DL"


@pytest.fixture
def prefix(tmp_path):
    (tmp_path / "anaconda/conda-meta").mkdir(parents=True)
    return Prefix(tmp_path / "anaconda")


def install(home, frameworks, prefix, check_mode):
    options = {"home": str(home), "frameworks": frameworks, "prefix": prefix and str(prefix.path)}
    return install_dependencies(ModuleCall(options, None, check_mode))


def test_dependencies_are_idempotent(home, prefix):
    def is_changed(check_mode=False):
        return install(home, ["pytorch"], prefix, check_mode)["changed"]

    assert is_changed(check_mode=True)
    assert not list(prefix.meta.iterdir())
    assert [is_changed(), is_changed(check_mode=True), is_changed()] == [True, False, False]
    (prefix.meta / "six-1-0.json").unlink()
    assert [is_changed(), is_changed()] == [True, False]
    assert prefix.list_versions() == {"six": "1"}
    write_script(home / "pytorch/bin/install_dependencies", "# of a later release")
    assert [is_changed(), is_changed()] == [True, False]


def test_prompting_script_fails(home, prefix):
    write_script(home / "pytorch/bin/install_dependencies", "echo 'Proceed?'; read answer")
    for _ in range(2):
        with pytest.raises(StackError, match="Proceed"):
            install(home, ["pytorch"], prefix, False)


def test_invalid_options_are_named(home, prefix):
    with pytest.raises(StackError, match="Did you mean 'pytorch'"):
        install(home, ["torch"], prefix, False)
    with pytest.raises(StackError, match="expected a conda environment"):
        install(home, ["pytorch"], None, False)


def accept(home, check_mode=False):
    return accept_license(ModuleCall({"home": str(home)}, None, check_mode))["changed"]


def test_license_is_accepted_once(home):
    assert not accept(home)  # as in 4.0, there is no script yet
    write_script(home / "license/bin/check-powerai-license.sh", f"[ -e {home}/status ]")
    write_script(
        home / "license/bin/accept-powerai-license.sh", f'[ "$IBM_POWERAI_LICENSE_ACCEPT" = yes ]; touch {home}/status'
    )
    assert [accept(home, check_mode=True), accept(home), accept(home)] == [True, True, False]


def test_ineffective_license_script_fails(home):
    write_script(home / "license/bin/check-powerai-license.sh", "false")
    write_script(home / "license/bin/accept-powerai-license.sh", "true")
    with pytest.raises(StackError, match="has no effect"):
        accept(home)
