"""POWER9 presents GPU memory as hot-added system memory. udev must not bring it online before the driver claims it."""

import re
from pathlib import Path

from .._common.changes import Changes, read_exact_text
from .._facts.system import read_cpu_info

_RULE_FILES = ("40-redhat.rules", "40-vm-hotadd.rules")

# From RHEL 7.6 the rule is a block that ends at a label. Before, and on Ubuntu, it is one line, perhaps continued.
_BLOCK_RULE = r'^[^#\n]*GOTO="memory_hotplug_end"(?:.*\n)*?LABEL="memory_hotplug_end".*'
_LINE_RULE = r'^[^#\n]*SUBSYSTEM=="memory"(?:.*\\\n)*.*'


def is_power9() -> bool:
    return read_cpu_info()["power"] == 9


def disable_memory_onlining(changes: Changes, root: Path = Path("/")) -> bool:
    """Override the distribution's rules in /etc, or edit an existing override. Return whether that is a change."""
    change_count = len(changes)
    for name in _RULE_FILES:
        override_path = root / "etc/udev/rules.d" / name
        source_path = override_path if override_path.exists() else root / "lib/udev/rules.d" / name
        rules = read_exact_text(source_path)
        edited = re.sub(
            f"(?m){_BLOCK_RULE}|{_LINE_RULE}", lambda rule: re.sub(r"(?m)^(?=[^#\n])", "# ", rule[0]), rules
        )
        if edited != rules:
            changes.edit(override_path, edited)
    return len(changes) > change_count
