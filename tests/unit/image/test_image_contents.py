import subprocess

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._image.contents import (
    find_credentials,
    list_cache_paths,
    reject_credentials,
    render_entrypoint,
)


def test_only_added_caches_are_listed():
    added = ["/root/.cache/pip", "/root/.cache/pip/http", "/s/.python", "/s/conda/pkgs", "/s/conda/pkgs/a", "/tmp/x"]
    preserved = ["/s", "/s/conda", "/s/builder", "/s/envs/a/build", "/tmpfile", "/var/cache/debconf/new.dat"]
    changes = dict.fromkeys([*added, *preserved], "A") | {"/root/.cache": "C", "/tmp": "C", "/tmp/old": "C"}
    plan = {"root": "/s", "conda": {"prefix": "/s/conda"}}
    assert list_cache_paths(changes, plan) == ["/root/.cache/pip", "/s/.python", "/s/conda/pkgs", "/tmp/x"]


def test_credentials_are_found(monkeypatch):
    monkeypatch.setenv("TOKEN", "from-env")
    settings = {
        "a": ["https://me:p%40ss@example.org/x", "--index-url https://example.org/simple?sig=abc#fragment"],
        "b": {"c": "https://example.org/t/${TOKEN}/channel", "d": "ssh://git@example.org/a@v1", "e": "a@b /t/c"},
    }
    assert find_credentials(settings) == ["/t/from-env", "?sig=abc", "me:p%40ss@"]


def run_entrypoint(activate, entrypoint, *command):
    script = render_entrypoint(activate, entrypoint or ())
    return subprocess.run(["bash", "-c", script, "entry", *command], capture_output=True, text=True)


def test_entrypoint_activates_then_chains():
    result = run_entrypoint(
        'echo noise && export SEEN="$# arguments"', ["env", "ODD=a 'b' $c"], "printenv", "SEEN", "ODD"
    )
    assert result.stdout == "0 arguments\na 'b' $c\n"


def test_entrypoint_fails_with_activation():
    result = run_entrypoint("false", None, "echo", "ran")
    assert (result.returncode, result.stdout) == (1, "")


def test_credential_in_variables_is_rejected():
    harmless = {"SSH_KEY": "/etc/ssh/key", "MKL_THREADING_LAYER": "sequential", "NUM_PASS": "10000000"}
    reject_credentials(harmless)
    with pytest.raises(StackError, match="the credential in HF_TOKEN, from") as error:
        reject_credentials(harmless | {"HF_TOKEN": "hf_abcdefgh"})
    assert "hf_abcdefgh" not in str(error.value)
