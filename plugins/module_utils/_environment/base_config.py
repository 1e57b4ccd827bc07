"""The files that configure a base installation and initialize shells for it."""

import re
import shlex
from pathlib import Path
from typing import Optional, TypedDict

from .._common.changes import Changes, read_exact_text
from .._common.files import data_digest
from .._common.managed_files import PRIVATE, get_digest_path, remove_managed, write_managed
from .._common.protocol import ModuleCall, Result
from .prefix import Prefix, expand_prefix

ACTIVATE = "bin/activate"
_CONDARC = "condarc.d/gpufleet.yml"
_SYSTEM_INIT, _USER_INIT = Path("/etc/profile.d/gpufleet-conda.sh"), Path("~/.bashrc")
_BEGIN, _END = "# >>> gpufleet.stack conda >>>", "# <<< gpufleet.stack conda <<<"
# If the end marker was deleted, the text after the start marker is the user's.
_BLOCK = re.compile(f"{_BEGIN}\r?\n(?:(?!{_BEGIN}).)*?{_END}(?:\r?\n)?", re.DOTALL)


class BaseConfig(TypedDict):
    prefix: str
    condarc: str
    private_condarc: Optional[str]  # the settings that contain credentials
    micromamba: bool
    shell_init: str
    activate: Optional[str]  # quoted for the shell


def configure_base(call: ModuleCall[BaseConfig]) -> Result:
    config, changes = call.params, Changes(call.check_mode)
    prefix = expand_prefix(config["prefix"])
    # conda crashes on a condarc that it cannot read, so credentials go to one that only this user's conda looks for.
    write_managed(prefix.path / _CONDARC, config["condarc"], changes, 0o644)
    private_condarc = _get_private_condarc(prefix)
    if config["private_condarc"]:
        write_managed(private_condarc, config["private_condarc"], changes, PRIVATE)
    else:
        remove_managed(private_condarc, changes)

    if config["micromamba"] and not (prefix.path / ACTIVATE).exists():  # never replace conda's or a user's script
        changes.write(prefix.path / ACTIVATE, _render_micromamba_activate(prefix))
    hook = _render_hook(prefix, config["micromamba"])
    if config["activate"]:
        hook += f"{'micromamba' if config['micromamba'] else 'conda'} activate {config['activate']}\n"
    if config["shell_init"] == "system":
        write_managed(_SYSTEM_INIT, hook, changes)
    elif config["shell_init"] == "user":
        _write_block(_USER_INIT.expanduser(), hook, changes)
    return changes.result(prefix=str(prefix.path))


def remove_base_config(prefix: Prefix, changes: Changes, with_activate: bool) -> list[Path]:
    """Undo `configure_base`, except for shell initialization that is another base's. Return the files that go."""

    def has_hook(text: str) -> bool:
        return any(_render_hook(prefix, micromamba) in text.replace("\r\n", "\n") for micromamba in (False, True))

    paths = [prefix.path / _CONDARC, _get_private_condarc(prefix)] + [_SYSTEM_INIT] * has_hook(
        read_exact_text(_SYSTEM_INIT)
    )
    removed = [item for path in paths if path.exists() for item in (path, get_digest_path(path)) if item.exists()]
    for path in paths:
        remove_managed(path, changes)
    disposable = [prefix.path / ACTIVATE] * (with_activate and has_stale_activate(prefix, micromamba=False))
    bashrc = _USER_INIT.expanduser()
    before = read_exact_text(bashrc)
    after = _BLOCK.sub(lambda match: "" if has_hook(match[0]) else match[0], before)
    if after != before and (after or bashrc.is_symlink()):
        changes.edit(bashrc, after or "\n", secret=True)
    elif after != before:  # it has nothing but the block
        disposable.append(bashrc)
    for path in disposable:
        changes.record(str(path), "present", None)
        if not changes.check_mode:
            path.unlink()
    return removed + disposable


def _get_private_condarc(prefix: Prefix) -> Path:
    return Path(f"~/.conda/condarc.d/gpufleet-{data_digest(str(prefix.path))[:12]}.yml").expanduser()


def has_stale_activate(prefix: Prefix, micromamba: bool) -> bool:
    """Return whether conda is desired, but bin/activate is the script that `configure_base` writes for micromamba."""
    return not micromamba and read_exact_text(prefix.path / ACTIVATE) == _render_micromamba_activate(prefix)


def _render_hook(prefix: Prefix, micromamba: bool) -> str:
    root = shlex.quote(str(prefix.path))
    if micromamba:
        return f'export MAMBA_ROOT_PREFIX={root}\neval "$({root}/bin/micromamba shell hook -s posix)"\n'
    return f". {root}/etc/profile.d/conda.sh\n"


def _render_micromamba_activate(prefix: Prefix) -> str:
    return _render_hook(prefix, micromamba=True) + 'micromamba activate "$@"\n'


def _write_block(path: Path, text: str, changes: Changes) -> None:
    before, block = read_exact_text(path), f"{_BEGIN}\n{text}{_END}\n"
    after, block_count = _BLOCK.subn(lambda _match: block, before)
    if not block_count:
        after = before + "\n" * (not before.endswith("\n") and bool(before)) + block
    changes.edit(path, after, secret=True)  # users keep tokens in this file
