"""The text of the launchers.

None names a generation or holds a variable's value. Each runs conda's activation when it is used, as that user.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .._common.files import data_digest

ACTIVATE, RUN, INIT = "bin/gpufleet-activate", "bin/gpufleet-run", "init.sh"
MODULE_LIBRARY, MODULE_DIRECTORY = "share/gpufleet/module.tcl", "modulefiles"
JUPYTER_DIRECTORY = "share/jupyter"
KERNEL_DIRECTORY = f"{JUPYTER_DIRECTORY}/kernels"
CONDA_FUNCTION = "share/gpufleet/conda.sh"
MODELS_HOOK = "models/activate.sh"

_HEADER = "# Written by gpufleet.stack."

_KERNEL_ARGV = {
    "python": ["python", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
    "R": ["R", "--slave", "-e", "IRkernel::main()", "--args", "{connection_file}"],
}

MODULE_TCL = (
    _HEADER
    + r""" Each modulefile sources it, after setting `run`, `environment` and `record`.

# Return the modulefile commands that have the effect of activation.
proc gpufleet_list_commands {run environment} {
    if {[catch {exec $run $environment /usr/bin/env -0 2>@stderr} output]} {
        error "Cannot activate $environment"
    }
    set ignored {^(_|SHLVL|PWD|OLDPWD|PS1|_CE_.*|_+CONDA_.*|MAMBA_.*|CONDA_(SHLVL|PROMPT_MODIFIER|.*EXE))$}
    set commands {}
    foreach item [split $output \0] {
        if {![regexp {^([A-Za-z_][A-Za-z0-9_]*)=(.*)$} $item -> name new] || [regexp $ignored $name]} continue
        set is_set [info exists ::env($name)]
        set old [expr {$is_set ? $::env($name) : ""}]
        if {$is_set && $old eq $new} continue
        set index [expr {$old eq "" ? [string length :$new] : [string first :$old: :$new:]}]
        if {![string match *PATH $name] || $index < 0 || $new eq ""} {
            lappend commands [list setenv $name $new $old]
            continue
        }
        # Only the added entries belong to this module, so that it can be unloaded before a later one.
        set before [string trim [string range $new 0 [expr {$index - 1}]] :]
        set after [string trim [string range $new [expr {$index + [string length $old]}] end] :]
        if {$before ne ""} {lappend commands [list prepend-path $name $before]}
        if {$after ne ""} {lappend commands [list append-path $name $after]}
    }
    return $commands
}

if {[llength [info commands family]]} {family gpufleet}

# Unloading evaluates this file again, perhaps after an update, so it repeats the recorded commands.
set commands {}
if {[info exists ::env($record)] && $::env($record) ne ""} {
    set commands [encoding convertfrom utf-8 [binary format H* $::env($record)]]
} elseif {[module-info mode load] || [module-info mode display]} {
    set commands [gpufleet_list_commands $run $environment]
}
set is_lmod [expr {[info exists ModuleTool] && $ModuleTool eq "Lmod"}]
# The Tcl that Lmod embeds reads Latin-1 whatever the locale, and writes UTF-8.
set is_misread [expr {[encoding system] eq "iso8859-1" && [string match */tcl2lua.tcl [info nameofexecutable]]}]
foreach command $commands {
    lassign [expr {$is_misread ? [encoding convertfrom utf-8 $command] : $command}] verb name value old
    if {$verb eq "setenv" && $is_lmod} {
        pushenv $name $value
    } elseif {$verb eq "setenv" && [module-info mode remove]} {
        # The pushenv of Environment Modules would split a value at each colon.
        if {$old eq ""} {setenv $name ""} else {unsetenv $name $old}
    } else {
        $verb $name $value
    }
}
# During a switch, Environment Modules shows the next module each value that unloading passed to setenv.
if {[module-info mode remove]} {
    setenv $record ""
} elseif {[module-info mode load]} {
    binary scan [encoding convertto utf-8 $commands] H* encoded
    setenv $record $encoded
}
"""
)


class Target(NamedTuple):
    """An environment, or one of its labeled generations."""

    name: str  # such as vision or vision@2027.01
    path: Path
    activate: str  # the shell command that takes `path` as its argument


def render_activate(root: Path, targets: Sequence[Target]) -> str:
    cases = "".join(
        f"  {shlex.quote(target.name)})\n"
        f"    if [ ! -r {shlex.quote(f'{target.path}/conda-meta')} ]; then\n"
        f"      printf 'Cannot read %s: it was removed, or you lack permission.\\n' "
        f"{shlex.quote(str(target.path))} >&2\n"
        "      return 1\n"
        "    fi\n"
        f"    {target.activate} {shlex.quote(str(target.path))} || return ;;\n"
        for target in targets
    )
    usage = shlex.quote("Expected the name of an environment: " + ", ".join(target.name for target in targets))
    return (
        f"{_HEADER} Usage: source gpufleet-activate NAME\n"
        f'case "${{1-}}" in\n{cases}  *)\n    echo "Invalid name: ${{1-}}." {usage} >&2\n    return 2 ;;\nesac\n'
        + _render_source(root / MODELS_HOOK)
        + _render_source(root / CONDA_FUNCTION)  # conda's own script has just replaced the function
    )


def render_conda_function(root: Path, targets: Sequence[Target]) -> str:
    """To conda, `base` is its own installation, so a function passes the stack's names to gpufleet-activate.

    conda's script defines a function of the same name, which handles all other arguments.
    """
    args = shlex.split(targets[0].activate) if targets else []
    if args[:1] != ["."]:  # micromamba has no such script
        return f"{_HEADER}\n"
    script, executable = shlex.quote(args[1]), shlex.quote(str(Path(args[1]).parents[2] / "bin/conda"))
    names = "|".join(shlex.quote(f"2:activate:{target.name}") for target in targets)
    return f"""{_HEADER} It makes `conda activate NAME` enter a stack's environment, unless conda is another one.
if [ ! "${{CONDA_EXE-}}" -ef {executable} ] && command -v conda >/dev/null; then return 0; fi
conda() {{
  if [ ! "${{CONDA_EXE-}}" -ef {executable} ] && (unset -f conda; command -v conda >/dev/null); then
    command conda "$@"
    return
  fi
  case "$#:${{1-}}:${{2-}}" in
    {names}) shift; . {shlex.quote(str(root / ACTIVATE))} ;;
    *) . {script} && conda "$@" ;;
  esac
  set -- $?
  . {shlex.quote(str(root / CONDA_FUNCTION))}
  return "$1"
}}
"""


def render_run(root: Path) -> str:
    """With -p, bash ignores BASH_ENV. With CONDA_SHLVL=0, conda leaves an environment that is already active alone."""
    return f"""#!/bin/bash -p
{_HEADER}
if [ $# -lt 2 ]; then echo 'Usage: gpufleet-run NAME COMMAND [ARGUMENT...]' >&2; exit 2; fi
readonly -a __command=("${{@:2}}"); readonly __directory=$PWD
trap 'exit 1' EXIT
export CONDA_SHLVL=0
. {shlex.quote(str(root / ACTIVATE))} "$1" >&2 </dev/null || exit
trap - EXIT; cd "$__directory" 2>/dev/null; exec -- "${{__command[@]}}"
"""


def render_init(root: Path) -> str:
    """Append to each search path, so that the site's own commands, modules and kernels take precedence."""
    lines = [f"{_HEADER} It lets a shell find the environments by name, and activates none.\n"]
    for name, directory in (("PATH", "bin"), ("MODULEPATH", MODULE_DIRECTORY), ("JUPYTER_PATH", JUPYTER_DIRECTORY)):
        path = shlex.quote(str(root / directory))
        lines.append(
            f'case ":${{{name}-}}:" in *:{path}:*) ;; *) export {name}="${{{name}:+${name}:}}"{path} ;; esac\n'
        )
    return "".join(lines) + _render_source(root / CONDA_FUNCTION)


def render_default_markers(name: str) -> dict[str, str]:
    """Lmod reads only the first file. In a path with a space, the second would fail each of its commands."""
    return {
        ".modulerc.lua": f'-- {_HEADER}\nmodule_version("{name}/current", "default")\n',
        ".version": f"#%Module\n{_HEADER}\nset ModulesVersion current\n",
    }


def render_modulefile(root: Path, target: Target) -> str:
    variables = {
        "run": str(root / RUN),
        "environment": target.name,
        "record": f"__GPUFLEET_MODULE_{data_digest(str(target.path))[:12]}",
    }
    return (
        f"#%Module\n{_HEADER}\nmodule-whatis {_quote_tcl(f'The conda environment {target.name}')}\n"
        + "".join(f"set {name} {_quote_tcl(value)}\n" for name, value in variables.items())
        + f"source {_quote_tcl(str(root / MODULE_LIBRARY))}\n"
    )


def render_kernel(root: Path, target: Target, language: str) -> str:
    spec: Mapping[str, object] = {
        "argv": [str(root / RUN), target.name, *_KERNEL_ARGV[language]],
        "display_name": f"{language.capitalize()} ({target.name})",
        "language": language,
    }
    return json.dumps(spec, indent=1) + "\n"


def _render_source(path: Path) -> str:
    return f"if [ -r {shlex.quote(str(path))} ]; then . {shlex.quote(str(path))}; fi\n"


def _quote_tcl(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f"$\[\]\\{}]', lambda match: f"\\u{ord(match[0]):04x}", text) + '"'
