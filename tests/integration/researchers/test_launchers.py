"""Modulefiles, kernels and activation by name, as a second user sees them."""

import json
import os
import shlex

import pytest
from lab import manual, run_command
from lab.channel import Channel
from lab.conda import create_wheel, read_tree
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.projects import write_files
from lab.releases import create_releases, select_release
from lab.researchers import ENVIRONMENT_MODULES, Stack
from lab.tools import copy_packages, get_tool_prefix

TEXT = """a "b" $HOME [exit] {c \\d; `e` & f|g: é"""
HOOK = f"export HOOK_HOME=$CONDA_PREFIX HOOK_TEXT={shlex.quote(TEXT)} HOOK_PATH=/first:${{HOOK_PATH-}}:/last\n"
KERNEL_FILES = {"lib/python3.12/site-packages/ipykernel_launcher.py": "", "lib/R/library/IRkernel/DESCRIPTION": ""}


def list_kernels(stack):
    return sorted(path.name for path in stack.directory.glob("share/jupyter/kernels/*"))


def test_module_keeps_its_generation_and_unloads(stack, module_init):
    stack.channel.add("hook", "1.0", files={"etc/conda/activate.d/hook.sh": HOOK})
    stack.apply("app=1", "hook", variables={"GREETING": "hello"})
    stack.write_launchers()
    stack.manage(state="labeled", label="2027.01")
    first = stack.prefix.resolve()
    shell = stack.start_shell(
        f"""{module_init}
        export GREETING=mine HOOK_PATH=/mine
        describe() {{ echo "$PATH $GREETING $HOOK_PATH ${{CONDA_PREFIX-}} ${{HOOK_TEXT-}}"; }}
        before=$(describe); module load vision; echo loaded; read
        app; printenv CONDA_PREFIX HOOK_HOME GREETING HOOK_PATH HOOK_TEXT
        module unload vision; [ "$before" = "$(describe)" ] && echo restored || describe
        module load vision; app
        module switch vision vision/2027.01; app; printenv HOOK_TEXT
        module purge; [ "$before" = "$(describe)" ] && echo restored || describe
        """
    )
    assert shell.stdout.readline() == "loaded\n"
    stack.apply("app=2", "hook", variables={"GREETING": "hello"})
    stdout, stderr = shell.communicate("\n", timeout=60)
    expected = [
        "1.0",
        str(first),
        str(first),
        "hello",
        "/first:/mine:/last",
        TEXT,
        "restored",
        "2.0",
        "1.0",
        TEXT,
        "restored",
    ]
    assert stdout.splitlines() == expected, stderr


def test_restricted_environment_and_secrets_stay_private(stack, module_init):
    stack.channel.add("kernels", "1.0", files=KERNEL_FILES)
    stack.apply("app=1", "kernels", variables={"API_TOKEN": "s3cret-value"}, group="4321", mode="0750")
    assert "s3cret-value" not in json.dumps(stack.write_launchers())
    assert not stack.write_launchers()["changed"]
    attempts = (
        f"{module_init}; module load vision; source gpufleet-activate vision; env; cat ../share/jupyter/kernels/*/*;"
        "grep -r s3cret-value ../bin ../share ../modulefiles; gpufleet-run vision env"
    )
    output = stack.run_shell(attempts, fails=True)
    assert "you lack permission" in output
    assert "s3cret-value" not in output and "ipykernel_launcher" not in output
    script = f"{module_init}; module load vision; echo $API_TOKEN; cat ../share/jupyter/kernels/*/* > /dev/null"
    assert stack.run_shell(script, groups=[4321]) == "s3cret-value"

    stack.apply("app=1", "kernels", mode="0755")
    assert [stack.write_launchers(check_mode=mode)["changed"] for mode in (True, False, False)] == [True, True, False]
    assert stack.run_shell(f"{module_init}; module load vision; app") == "1.0"


@pytest.mark.slow
def test_names_stay_text(directory, module_init):
    (root := directory / "a [b]{c}").mkdir()  # Environment Modules itself fails on a lone brace
    stack, namesake = Stack(root, name="my [x] {env"), Stack(root, name="my _x_ _env")
    stack.apply("app=1")
    namesake.apply("app=2")
    stack.write_launchers(prefixes=[str(stack.prefix), str(namesake.prefix)])
    stack.manage(state="labeled", label="v.lua")
    stack.apply("app=2")
    first, second = stack.write_launchers(prefixes=[str(stack.prefix), str(namesake.prefix)])["names"]
    (directory / "link").symlink_to(root / "modulefiles")  # Lmod cannot evaluate Tcl in a path with a space
    write_files(directory, {"site/compiler/1": "#%Module\nsetenv COMPILER loaded"})
    script = f"""source gpufleet-activate {second}; app; {module_init}
        module use --append {directory}/site; module avail > /dev/null && module load compiler && echo $COMPILER
        [ -z "$LMOD_CMD" ] || module use {directory}/link
        module load {first}/v.lua_ && app; module purge; module load {first} && app"""
    assert (first, stack.run_shell(script).split()) == ("my__x___env", ["2.0", "loaded", "1.0", "2.0"])


def test_launchers_follow_labels_rollback_and_removal(stack):
    stack.channel.add("kernels", "1.0", files=KERNEL_FILES)
    before = read_tree(stack.directory)
    assert stack.write_launchers(check_mode=True)["changed"]
    assert read_tree(stack.directory) == before

    stack.apply("app=1")
    stack.apply("app=2", "kernels")
    stack.write_launchers()
    stack.manage(state="labeled", label="paper")
    stack.roll_back()
    assert list_kernels(stack) == ["gpufleet-vision_paper-python", "gpufleet-vision_paper-r"]
    assert stack.run_shell("gpufleet-run vision app; gpufleet-run vision@paper app").split() == ["1.0", "2.0"]
    assert not stack.write_launchers(prefixes=[])["changed"]  # another host's plan, on a shared root

    stack.manage(state="unlabeled", label="paper")
    assert list_kernels(stack) == []
    assert "environment: vision\n" in stack.run_shell("gpufleet-run vision@paper app", fails=True)

    removal = {"prefixes": [], "absent_prefixes": [str(stack.prefix)]}
    assert stack.write_launchers(check_mode=True, **removal)["changed"]
    stack.apply(state="absent")
    stack.write_launchers(**removal)
    assert not (stack.directory / "modulefiles").exists()


@pytest.mark.parametrize("shell", ["bash", pytest.param("dash", marks=pytest.mark.slow)])
def test_conda_activates_base_by_name(directory, shell):
    stack, conda = Stack(directory, name="base"), get_tool_prefix("conda", "mamba", "micromamba")
    stack.conda = {"prefix": str(conda), "distribution": "conda-forge"}
    stack.apply("app=1")
    stack.write_launchers()
    generation, init = str(stack.prefix.resolve()), f". {directory}/init.sh"

    def run(script):
        env = {"HOME": directory, "PATH": "/usr/bin:/bin"}
        return run_command(shell, "-c", script, env=env).splitlines()

    show = 'echo "${CONDA_PREFIX:-none}"'
    script = f"""{init}; {show}; conda activate base; {show}; conda deactivate; {show}
        conda activate absent || echo failed; conda activate; {show}; conda activate base; {show}"""
    assert run(script) == ["none", generation, "none", "failed", str(conda), generation]
    script = f"{init}; . {conda}/etc/profile.d/conda.sh; conda activate base; {show}; {init}; conda activate base; app"
    assert run(script) == [str(conda), "1.0"]

    other = stack.user_home / "conda"
    other.write_text("#!/bin/sh\necho other $*")
    other.chmod(0o755)
    for setup in (f"PATH=$PATH:{other.parent}; {init}", f"{init}; PATH=$PATH:{other.parent}"):
        assert run(f"{setup}; conda activate base") == ["other activate base"]
    assert run(f"conda() {{ echo function; }}; {init}; conda activate base") == ["function"]


def test_disabling_preserves_users_files(stack):
    stack.apply("app=1")
    stack.write_launchers()
    modules = stack.directory / "modulefiles/vision"
    (modules / "mine").write_text("mine")
    (modules / "current").write_text("edited")
    assert stack.write_launchers(enabled=False)["backups"]
    assert sorted(path.read_text() for path in modules.iterdir()) == ["edited", "mine"]
    assert not {"bin", "share", "init.sh"} & set(os.listdir(stack.directory))


def test_older_stack_gets_launchers_on_request_or_with_a_generation(stack):
    def is_pending(**options):
        operation = stack.create_launchers(check_mode=True, **options)
        call = operation.build_inspection()
        return operation.context.call(call.function, call.params)["changed"]

    stack.apply("app=1", in_place=True)
    assert (is_pending(), is_pending(enabled=True)) == (False, True)
    stack.apply("app=2")
    assert is_pending()


@pytest.mark.slow
def test_system_wide_stack(tmp_path):
    with Fleet() as fleet:
        host = fleet.add("a")
        fleet.set(**create_releases(tmp_path), stack_root="/opt/gpufleet")
        Channel(tmp_path / "channel").add("kernels", "1.0", files=KERNEL_FILES)

        def run(playbook, **variables):
            return run_playbook(f"gpufleet.stack.{playbook}", inventory=fleet.inventory, vars=variables)

        def describe_login():
            script = "source gpufleet-activate base && app; ls /usr/local/share/jupyter/kernels/*/kernel.json | wc -l"
            return host.run(f"bash -lc {shlex.quote(script)} 2>/dev/null", user="user").split()

        run("site")
        assert describe_login() == ["1.0", "0"]
        run("site", **select_release(2, "kernels"))
        assert describe_login() == ["2.0", "2"]
        assert run("site", **select_release(2, "kernels")).get_result("Inspect the host")["pending"] == []
        run("rollback")
        assert describe_login() == ["1.0", "0"]
        run("uninstall", stack_uninstall_confirm=True)
        assert host.run("find /opt /etc/profile.d /usr/local/share -name '*gpufleet*'") == ""


START_KERNEL = """
import sys
from jupyter_client.manager import run_kernel
with run_kernel(kernel_name=sys.argv[1], startup_timeout=120) as client:
    client.execute_interactive(sys.argv[2], timeout=60)
"""


@pytest.mark.slow
def test_page_with_real_conda_and_kernel(stack):
    copy_packages(stack.channel, "python 3.12.*", "pip", "ipykernel", "conda")
    stack.conda = {"prefix": str(stack.directory / "real-conda"), "distribution": "conda-forge"}
    stack.apply("conda", prefix=stack.conda["prefix"], in_place=True)
    stack.apply("python", "pip", "ipykernel", variables={"GREETING": "hello"})
    stack.write_launchers()
    stack.manage(state="labeled", label="2027.01")
    wheels = create_wheel(stack.directory / "wheels", "tabulate", "1.0").parent

    blocks = [block for block in manual.list_blocks("commands") if block.page == "docs/how-to/researchers.md"]
    commands = [command for block in blocks for command in block.commands]
    script = "\n".join(f"{command} || exit" for command in commands).replace("/opt/gpufleet", str(stack.directory))
    output = stack.run_shell(f"{ENVIRONMENT_MODULES}\n{script}", env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": wheels})
    assert output.startswith(f"{stack.prefix.resolve()}\nPython 3.12")

    def run_in_kernel(name, code):
        return stack.run_shell(shlex.join([f"{stack.prefix}/bin/python", "-c", START_KERNEL, name, code]))

    code = "import os, sys; print(sys.prefix, os.environ['GREETING'])"
    assert run_in_kernel("gpufleet-vision-python", code) == f"{stack.prefix.resolve()} hello"
    assert run_in_kernel("mine", f"import tabulate; {code}") == f"{stack.user_home}/venvs/mine hello"


@pytest.mark.slow
def test_real_r_kernel_starts_activated(stack):
    copy_packages(stack.channel, "python 3.12.*", "pip", "jupyter_client", "r-irkernel")
    stack.apply("python", "jupyter_client", "r-irkernel", variables={"GREETING": "hello"})
    stack.write_launchers()
    code = 'cat(R.home(), Sys.getenv(c("CONDA_PREFIX", "GREETING")))'
    output = stack.run_shell(shlex.join([f"{stack.prefix}/bin/python", "-c", START_KERNEL, "gpufleet-vision-r", code]))
    assert output == f"{stack.prefix.resolve()}/lib/R {stack.prefix.resolve()} hello"
