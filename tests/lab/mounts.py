"""Real mounts that only one test sees, without root."""

import functools
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import run_command


def in_mount_namespace(test):
    """Run the decorated test in a child process that has its own user and mount namespaces."""

    def run_unshared(*args, **kwargs):
        user_id, group_id = os.geteuid(), os.getegid()
        os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS)
        for name, text in {"setgroups": "deny", "uid_map": f"0 {user_id} 1", "gid_map": f"0 {group_id} 1"}.items():
            Path("/proc/self", name).write_text(text)
        test(*args, **kwargs)

    @functools.wraps(test)
    def run_child(*args, **kwargs):
        child = multiprocessing.get_context("fork").Process(target=run_unshared, args=args, kwargs=kwargs)
        child.start()
        child.join()
        assert child.exitcode == 0, "the traceback is in the captured stderr"

    return run_child


def in_thread_namespaces(test):
    """Run the decorated test in a thread with its own mounts and host name. It needs root, and unlike a fork, it can
    use the solver."""

    def run_unshared(*args, **kwargs):
        os.unshare(os.CLONE_NEWNS | os.CLONE_NEWUTS)
        run_command("mount", "--make-rprivate", "/")
        test(*args, **kwargs)

    @functools.wraps(test)
    def run_thread(*args, **kwargs):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(run_unshared, *args, **kwargs).result()

    return run_thread


def mount(target, source=None):
    """Bind-mount the file or directory `source` at `target`. Without `source`, mount a tmpfs."""
    if source and source.is_file():
        target.touch()
    else:
        target.mkdir(parents=True, exist_ok=True)
    run_command("mount", *(["--bind", source] if source else ["-t", "tmpfs", "tmpfs"]), target)
