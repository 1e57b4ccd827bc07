# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
name: _rollout
short_description: "[INTERNAL] Select the hosts or the tasks of a phase of an upgrade"
description:
  - Only this collection uses it, and any release may change or remove it.
author: The gpufleet.stack maintainers (@gpufleet)
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._rollout.states import State, is_phase_finished, load_statuses


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[str]:
        """Return the host pattern of a play if `terms` is ["hosts"], and otherwise the host's next task file, if any.

        A phase is over if a host has stopped the rollout, no host is waiting, or `canary_count` hosts are upgraded.
        The batch phase omits `canary_count`.
        """
        statuses = load_statuses()
        is_finished = is_phase_finished(statuses.values(), kwargs.get("canary_count"))
        if terms == ["hosts"]:
            return ["!all" if is_finished else "all"]
        if is_finished:
            return ["end_phase.yml"]
        is_waiting = statuses[variables["inventory_hostname"]]["state"] is State.WAITING
        return [variables["__rollout_tasks"]] if is_waiting else []
