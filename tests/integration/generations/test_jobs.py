"""A job keeps the versions that it started with, and a new process gets the new ones."""

import os
import subprocess
import time

import pytest
from lab import run_command
from lab.tools import get_tool_prefix

# It prints the version after the test closes its stdin: imported late, in a spawned worker, and in a subprocess.
JOB = """
import multiprocessing, subprocess, sys
CODE = "__import__('lazy.late').late.VERSION"
if __name__ != "__mp_main__":
    print("started", flush=True)
    sys.stdin.read()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        child = subprocess.check_output([sys.executable, "-c", f"print({CODE})"], text=True).strip()
        print(eval(CODE), pool.apply(eval, [CODE]), child)
"""
PRINT_VERSION = "import lazy.late; print(lazy.late.VERSION)"


def start_jobs(env):
    """Start the job by bin/python, by a script, and in a shell that activated the environment."""
    job, conda = env.directory / "job.py", get_tool_prefix("conda", "mamba", "micromamba") / "bin/conda"
    job.write_text(JOB)
    shell = f'eval "$({conda} shell.bash hook)"; conda activate {env.prefix}; echo started; cat; python {job} | tail -1'
    commands = [[env.prefix / "bin/python", job], [env.prefix / "bin/lazy", job], ["bash", "-c", shell]]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": env.environ}
    jobs = [subprocess.Popen(command, **options) for command in commands]
    assert [job.stdout.readline() for job in jobs] == ["started\n"] * len(jobs)
    return jobs


def finish_jobs(jobs):
    outputs = [job.communicate("")[0].strip() for job in jobs]
    time.sleep(0.5)  # multiprocessing's resource tracker outlives its parent
    return outputs


def test_jobs_keep_their_generation(python_env):
    env = python_env
    env.apply("lazy=1")
    first, jobs = env.prefix.resolve(), start_jobs(env)
    for specs in (["lazy=2"], ["lazy=2", "other"]):
        env.apply(*specs)
    assert env.run("python", "-c", PRINT_VERSION) == "2.0"
    assert env.manage()["generations"][0]["retained"] == ["in use"]
    assert finish_jobs(jobs) == ["1.0 1.0 1.0"] * 3

    assert [env.manage(state="pruned")["changed"] for _run in range(2)] == [True, False]
    assert run_command(first / "bin/python", "-c", PRINT_VERSION) == "2.0"  # as a Jupyter kernel has recorded it

    user_site = env.directory / "home/.local/lib/python3.12/site-packages"
    (user_site / "lazy").mkdir(parents=True)
    for name in ("lazy/__init__.py", "mine.py"):
        (user_site / name).touch()
    assert env.run("python", "-c", f"import mine; {PRINT_VERSION}") == "2.0"


@pytest.mark.slow
def test_migration_waits_for_jobs(python_env):
    env = python_env
    env.apply("lazy=1", in_place=True)
    env.write("notes.txt", "mine")
    jobs = start_jobs(env)
    assert "before it had generations" in env.apply("lazy=2")["warnings"][0]
    assert not env.apply("lazy=2")["changed"]
    (env.directory / "version.py").write_text(PRINT_VERSION)
    assert [env.run(name, env.directory / "version.py") for name in ("python", "lazy")] == ["2.0", "2.0"]
    assert finish_jobs(jobs) == ["1.0 1.0 1.0"] * 3

    assert [env.apply("lazy=2", check_mode=mode)["changed"] for mode in (True, False, False)] == [True, True, False]
    assert (env.prefix.is_symlink(), env.read("notes.txt")) == (True, "mine")
    env.roll_back()
    assert (env.run("lazy", env.directory / "version.py"), env.read("notes.txt")) == ("1.0", "mine")


@pytest.mark.parametrize("tool", ["conda", "micromamba"])
def test_deactivation_restores_path(env, tool):
    env.apply("app=1")
    executable = get_tool_prefix("conda", "mamba", "micromamba") / "bin" / tool
    hook = "shell.bash hook" if tool == "conda" else "shell hook -s bash"
    script = f'eval "$({executable} {hook})"; before=$PATH; {tool} activate {env.prefix}; command -v app'
    script += f'; {tool} deactivate; test "$PATH" = "$before"'
    environ = {"PATH": os.defpath, "HOME": env.environ["HOME"]}
    assert run_command("bash", "-c", script, env=environ) == f"{env.prefix.resolve()}/bin/app"


def test_removal_is_refused_under_job(env):
    env.apply("app=1")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=env.prefix) as job:
        for check_mode in (True, False):
            assert f"{job.pid} (cat)" in env.apply(state="absent", check_mode=check_mode, fails=True)["msg"]
    assert env.apply(state="absent")["changed"]
