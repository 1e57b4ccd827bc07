"""kill -9 or a full disk, at each step of a change."""

import errno
import itertools
import os
import signal
import sys

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.operation import CondaEnv
from lab import run_command
from lab.environment import LocalEnvironment

WRITES = {"open", "os.link", "os.mkdir", "os.rename", "os.symlink", "os.remove", "os.rmdir", "ctypes.dlsym"}


class Intercepted(Exception):
    pass


def intercept_update(env, packages):
    """Return the host function of a change to `packages`, and its parameters."""
    operation = env.create_operation(CondaEnv, {"packages": packages})
    call = operation.context.call

    def intercept(function, params, *blobs):
        if blobs:
            raise Intercepted(function, params)
        return call(function, params)

    operation.context.call = intercept
    with pytest.raises(Intercepted) as raised:
        operation.apply()
    return raised.value.args


def run_with_fault(env, function, params, step, is_kill):
    """Return whether `function` made fewer than `step` writes. A full disk stays full, but allows deletions."""
    counter = itertools.count(1)

    def inject_fault(event, args):
        if event in WRITES and (event != "open" or args[2] & os.O_CREAT) and next(counter) >= step:
            if is_kill:
                os.kill(os.getpid(), signal.SIGKILL)
            if event not in ("os.remove", "os.rmdir"):
                raise OSError(errno.ENOSPC, "No space left on device")

    if not (child := os.fork()):
        try:
            os.environ["HOME"] = env.environ["HOME"]
            sys.addaudithook(inject_fault)
            function(ModuleCall(params, Cache("~/.cache/gpufleet"), False))
        finally:
            os._exit(next(counter) > step)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:This process")
@pytest.mark.slow
@pytest.mark.parametrize("is_kill", [True, False])
@pytest.mark.parametrize("in_place", [None, True])
def test_fault_leaves_one_whole_generation(env, tmp_path, is_kill, in_place):
    """With `in_place`, the change is a migration."""
    LocalEnvironment(tmp_path, name="cache").apply("app=2")
    env.apply("app=1", in_place=in_place)
    env.write("notes/mine.txt", "mine")
    function, params = intercept_update(env, ["app=2"])
    envs, saved = env.prefix.parent, tmp_path / "saved"
    run_command("cp", "-a", envs, saved)
    versions = set()
    for step in itertools.count(1):
        run_command("sh", "-c", f"rm -r {envs}; cp -a {saved} {envs}")
        is_complete = run_with_fault(env, function, params, step, is_kill)
        versions.add((env.read("bin/app").split()[-1], env.read("bin/lib").split()[-1], env.read("notes/mine.txt")))
        if step % 25 == 0 or is_complete:
            assert env.apply("app=2")["backups"] == {}
            assert (env.run("app"), env.read("notes/mine.txt"), len(env.list_generations())) == ("2.0", "mine", 2)
        elif run_with_fault(env, function, params, 10**6, is_kill):
            assert env.read("notes/mine.txt") == "mine"
        if is_complete:
            break
    assert versions == {("1.0", "1.1", "mine"), ("2.0", "2.0", "mine")}
