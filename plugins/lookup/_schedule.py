# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
name: _schedule
short_description: "[INTERNAL] List the operations that are pending on any host"
description:
  - Only this collection uses it, and any release may change or remove it.
author: The gpufleet.stack maintainers (@gpufleet)
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._executor.state import read_schedule


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **kwargs: Any) -> list[str]:
        """`terms` is the name of the schedule, which stack_inspect sets.

        Ansible runs included tasks in the order in which it first sees them, so all hosts must loop over one list.
        """
        return read_schedule(*terms)
