# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
name: _all_facts_saved
short_description: "[INTERNAL] Tell whether every host of the play sets C(stack_saved_facts)"
description:
  - Only this collection uses it, and any release may change or remove it.
author: The gpufleet.stack maintainers (@gpufleet)
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._ansible.variables import parse_boolean

_NAME = "stack_saved_facts"


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[bool]:
        """If the result is true, no host needs to be contacted."""
        hostvars = variables["hostvars"]
        if not parse_boolean(_NAME, self._templar.template(variables.get(_NAME))):
            return [False]
        is_play_variable = _NAME not in hostvars[variables["inventory_hostname"]]
        values = (hostvars[host].get(_NAME) for host in variables["ansible_play_hosts"])
        return [is_play_variable or all(parse_boolean(_NAME, value) for value in values)]
