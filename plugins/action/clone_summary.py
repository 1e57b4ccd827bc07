# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Turn what the role clone registered for each host into an artifact and a summary."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..module_utils._common.protocol import Result
from ..module_utils._common.secrets import redact
from ..plugin_utils._ansible.action import OperationAction
from ..plugin_utils._ansible.artifacts import publish
from ..plugin_utils._ansible.options import to_builtin
from ..plugin_utils._executor.operation import Operation
from ..plugin_utils._planner.text import group_hosts

# In the order of the summary: what needs a person comes last.
_WORDS = {
    "original": "has the original in {prefix}",
    "unchanged": "has the clone in {prefix} already",
    "would_clone": "would get the clone in {prefix}",
    "cloned": "got the clone in {prefix}",
    "failed": "FAILED",
}


class CloneSummary(Operation):
    module = "clone_summary"

    def apply(self) -> Result:
        clones = {str(host): self._outcome(host) for host in self.context.task_vars["ansible_play_hosts_all"]}
        ordered = sorted(clones, key=lambda host: list(_WORDS).index(clones[host]["state"]))
        summary = group_hosts({host: _lines(clones[host]) for host in ordered})
        return {"changed": False, "summary": summary, **publish(clones=clones)}

    def _outcome(self, host: str) -> dict[str, Any]:
        known = self.context.task_vars["hostvars"][host]
        if any(known.get(name, {}).get("interpreter", "") is None for name in ("__plan_python", "__clone_python")):
            # In check mode, this host or the source has yet to get its Python.
            target = known.get("clone_target") or self.context.get_variable("clone_prefix")
            original = host == self.context.get_variable("clone_host") and target == self.context.get_variable(
                "clone_prefix"
            )
            return {"state": "original" if original else "would_clone", "prefix": target, "sha256": None}
        captured, laid = (to_builtin(known.get(name, {})) for name in ("__clone_captured", "__clone_laid"))
        if not (laid.get("skipped") or "packages" in laid):
            why = (laid or captured).get("msg", "the reason is above")
            return {"state": "failed", "detail": redact(why).splitlines()}
        place = {"prefix": captured["target"], "sha256": captured["checksum"]}
        if laid.get("skipped"):  # the host is the source, or in check mode there is no archive yet
            original = host == self.context.get_variable("clone_host") and captured["target"] == captured["prefix"]
            return {"state": "original" if original else "would_clone", **place}
        if laid["changed"] and self.context.check_mode:
            return {"state": "would_clone", **place}
        packages = {key: laid[key] for key in ("packages", "pip_packages")}
        return {"state": "cloned" if laid["changed"] else "unchanged", **place, **packages}


def _lines(clone: Mapping[str, Any]) -> Iterator[str]:
    yield _WORDS[clone["state"]].format_map(clone)
    yield from clone.get("detail", [])
    if "packages" in clone:
        yield f"{len(clone['packages'])} conda and {len(clone['pip_packages'])} pip packages"


class ActionModule(OperationAction):
    operation = CloneSummary
