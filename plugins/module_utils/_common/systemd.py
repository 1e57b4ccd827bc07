"""Query and control systemd units."""

import re

from .process import run

_PROPERTIES = "LoadState,UnitFileState,ActiveState,FragmentPath,MainPID"


def get_unit_state(unit: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=(.*)", systemctl("show", f"--property={_PROPERTIES}", unit)))


def systemctl(*args: str) -> str:
    return run(["systemctl", *args], timeout=600).check(f"`systemctl {' '.join(args)}` failed", "See `journalctl -xe`.")
