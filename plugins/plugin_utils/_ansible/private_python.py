"""Find a host's Python, or install a private one. No module can run yet, so the host is driven by shell scripts."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from ...module_utils._common.errors import StackError
from ...module_utils._common.protocol import Result
from .._executor.operation import Operation
from .context import TaskContext
from .settings import DEFAULT_ROOT

_PROBE = """
home={root}/.python/$(uname -m)
for python in /usr/bin/python3 python3 python3.15 python3.14 python3.13 python3.12 python3.11 python3.10 python3.9 \\
    "$home/bin/python3"; do
  "$python" -c 'import json, ssl, sys, tarfile; sys.exit(sys.version_info < (3, 9))' 2>/dev/null &&
    echo "gpufleet interpreter $(command -v "$python")" && exit
done
echo "gpufleet home $home"
echo "gpufleet machine $(uname -m)"
echo "gpufleet kernel $(uname -r)"
echo "gpufleet glibc $(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d' ' -f2)"
"""

_CREATE_DIRECTORY = """
set -e; umask 077; mkdir -p {parent}; path=$(mktemp -d {parent}/gpufleet.XXXXXX)
echo "gpufleet path $path"
"""

# Python is installed under a unique name and then symlinked, so a crash or a concurrent run never exposes half of it.
_INSTALL = """
set -e; umask 022; cd {upload_directory}
printf '%s  %s\\n' {checksums} | sha256sum --check --quiet
mkdir -p "$(dirname {home})"; made=$(mktemp -d {home}.XXXXXX); chmod 755 "$made"
trap 'rm -rf "$made"' EXIT
cp micromamba "$made/micromamba"; chmod 755 "$made/micromamba"
printf '%s\\n' @EXPLICIT {urls} > "$made/explicit.txt"
mkdir -p "$made/env/conda-meta" "$made/work/pkgs"; : > "$made/env/conda-meta/history"
ln -s "$PWD"/* "$made/work/pkgs"  # or micromamba 2 copies them, and micromamba 1 does not find them
HOME="$made/work" MAMBA_ROOT_PREFIX="$made/work" CONDA_PKGS_DIRS="$made/work/pkgs" \\
  "$made/micromamba" install -y --offline -p "$made/env" --file "$made/explicit.txt" </dev/null
"$made/env/bin/python3" -c 'import ssl'
rm -rf "$made/work" "$made/micromamba" "$made/explicit.txt"
ln -sfn "$made/env" {home}; trap - EXIT
"""


@dataclass(frozen=True)
class PrivatePython:
    """The Python that a host without a usable one gets, in the directory `home`."""

    context: TaskContext
    platform: Mapping[str, str]  # machine, kernel and glibc
    home: str

    def install(self, home: str) -> str:
        """Install it at `home`, and return the interpreter's path."""
        from .._conda.bootstrap import fetch_python

        context = self.context
        micromamba, packages = fetch_python(context, self.platform)
        blobs = [micromamba, *packages]
        directory = context.action._connection._shell.tmpdir or context.action._make_tmp_path()
        uploaded = [
            context.action._transfer_file(str(context.store.path(blob)), f"{directory}/{blob['name']}")
            for blob in blobs
        ]
        context.action._fixup_perms2([directory, *uploaded])
        script = _INSTALL.format(
            upload_directory=shlex.quote(directory),
            home=shlex.quote(home),
            checksums=shlex.join(word for blob in blobs for word in (blob["sha256"], blob["name"])),
            urls=" ".join(f'"file://$PWD"/{shlex.quote(blob["name"])}' for blob in packages),
        )
        _run_script(context, script, f"Cannot install a private Python in {home}")
        return f"{home}/bin/python3"


class HostPython(Operation[None]):
    module = "host_python"

    def apply(self) -> Result:
        context = self.context
        python = find_python(context)
        if not isinstance(python, str) and context.check_mode:
            context.warn(f"{context.delegate or context.host_name} has no usable Python yet. site.yml installs one.")
            return {"changed": True, "interpreter": None, "diff": {"before": "", "after": f"{python.home}\n"}}
        interpreter = python if isinstance(python, str) else python.install(python.home)
        if self.options["set_interpreter"] and (context.action._task.delegate_facts or not context.delegate):
            context.set_variables({"ansible_python_interpreter": interpreter})
        return {"changed": not isinstance(python, str), "interpreter": interpreter}


def is_python_configured(context: TaskContext) -> bool:
    return not (context.get_target_variable("ansible_python_interpreter") or "auto").startswith("auto")


def find_python(context: TaskContext) -> str | PrivatePython:
    """Return the path of an interpreter that can run modules, or the private Python that is yet to be installed."""
    if is_python_configured(context):
        return str(context.get_target_variable("ansible_python_interpreter"))
    root = _quote_path(str(context.get_target_variable("stack_root") or DEFAULT_ROOT))
    host = _run_script(context, _PROBE.format(root=root), "Cannot search for Python on the host")
    if "interpreter" in host:
        return host["interpreter"]
    return PrivatePython(context, host, host["home"])


@contextlib.contextmanager
def use_python(context: TaskContext) -> Iterator[None]:
    """Let the action run modules without changing the host.

    A host that needs the private Python gets a copy under Ansible's `remote_tmp`, which is deleted afterwards.
    """
    python = find_python(context)
    if isinstance(python, str):
        _set_interpreter(context, python)
        yield
        return
    parent = _quote_path(context.action.get_shell_option("remote_tmp"))
    directory = _run_script(context, _CREATE_DIRECTORY.format(parent=parent), f"Cannot write to {parent}")["path"]
    try:
        _set_interpreter(context, python.install(f"{directory}/.python/{python.platform['machine']}"))
        yield
    finally:
        _run_script(context, f"rm -rf {shlex.quote(directory)}", f"Cannot delete {directory}")


def remove_private_python(context: TaskContext, paths: Sequence[str]) -> None:
    """Delete `paths`, which are in `stack_root`/.python, and those two directories if that leaves them empty."""
    directory = PurePosixPath(paths[0]).parent
    parents = shlex.join(map(str, (directory, directory.parent)))
    script = f"rm -rf -- {shlex.join(paths)} && {{ rmdir -- {parents} 2>/dev/null || true; }}"
    _run_script(context, script, f"Cannot delete the private Python in {directory}")


def _set_interpreter(context: TaskContext, interpreter: str) -> None:
    variables = context.task_vars.get("ansible_delegated_vars", {}).get(context.delegate, context.task_vars)
    variables["ansible_python_interpreter"] = interpreter


def _quote_path(path: str) -> str:
    return '"$HOME"' + shlex.quote(path[1:]) if f"{path}/".startswith("~/") else shlex.quote(path)


def _run_script(context: TaskContext, script: str, error_summary: str) -> dict[str, str]:
    """Run `script` on the host, and return the values that it printed as `gpufleet KEY VALUE`."""
    result = context.action._low_level_execute_command(script, executable="/bin/sh")
    if result["rc"]:
        raise StackError(
            error_summary,
            (result["stdout"] + result["stderr"])[-2000:],
            "Check the free space and owner of stack_root, or install Python and set ansible_python_interpreter.",
        )
    lines = (line.rstrip("\r").split(" ", 2) for line in result["stdout"].split("\n") if line.startswith("gpufleet "))
    return {key: value for _marker, key, value in lines}
