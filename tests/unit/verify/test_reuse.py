"""Which checks a run repeats after it has applied its plan."""

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.prefix import STATE_MARKER
from ansible_collections.gpufleet.stack.plugins.module_utils._verify import host
from ansible_collections.gpufleet.stack.plugins.module_utils._verify.reuse import COMMANDS_SCRIPT, IMPORTS_SCRIPT


@pytest.fixture
def verify(tmp_path):
    prefix, log = tmp_path / "env", tmp_path / "log"
    (prefix / "conda-meta").mkdir(parents=True)

    def verify(applied=True, args=()):
        """Return the names of the checks that ran. They fail if the file `broken` exists."""
        log.write_text("")
        defaults = {"prefix": str(prefix), "program": "bash", "env": {}, "source": [], "files": {}, "timeout": 60}
        text = f'echo $1 >> {log}; test ! -e {tmp_path}/broken && echo \'{{"summary": "right"}}\''
        checks = [
            {"name": name, "script": script, "text": text, "args": [name, *args], "gpu": False, **defaults}
            for name, script in (("imports", IMPORTS_SCRIPT), ("verify", COMMANDS_SCRIPT), ("other", "other.sh"))
        ]
        stack = {"root": str(tmp_path), "request": "1", "plan": {"profile": "p"}, "prefixes": [str(prefix)]}
        params = {"checks": checks, "reboot_required": False, "applied": applied, "stack": stack}
        reply = host.verify(ModuleCall(params=params, check_mode=False, cache=Cache(str(tmp_path / "cache"))))
        assert [result["name"] for result in reply["checks"]] == ["imports", "verify", "other"]
        return log.read_text().split()

    return verify


def test_imports_run_again_after_change(verify, tmp_path):
    assert (verify(), verify()) == (["imports", "other"], ["other"])
    assert (verify(args=["pip:new"]), verify(args=["pip:new"])) == (["imports", "other"], ["other"])
    (tmp_path / "env/conda-meta" / STATE_MARKER).unlink()  # as a transaction does
    assert verify(args=["pip:new"]) == ["imports", "other"]


def test_failure_in_verify_playbook_is_not_forgotten(verify, tmp_path):
    verify()
    (tmp_path / "broken").touch()
    assert verify(applied=False) == ["imports", "verify", "other"]
    assert verify() == ["imports", "other"]
