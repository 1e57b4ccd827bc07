#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: _stack_host
short_description: "[INTERNAL] Run the collection's host functions"
description:
  - Only this collection uses it, and any release may change or remove it.
author: The gpufleet.stack maintainers (@gpufleet)
extends_documentation_fragment: gpufleet.stack.attributes
"""

EXAMPLES = r"""
"""

import importlib

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._common.source_importer import PACKAGE, install_importer


class _RequestModule(AnsibleModule):
    """`request` has the functions to call, their source code and parameters, and the transferred files."""

    def _load_params(self) -> None:
        """Remove `_request` from the options, so that neither the host's log nor the result has its credentials."""
        super()._load_params()
        self.request = self.params.pop("_request")

    def _log_invocation(self) -> None:
        pass


def main() -> None:
    module = _RequestModule(argument_spec={}, supports_check_mode=True)
    install_importer(module.request["sources"])
    importlib.import_module(f"{PACKAGE}._common.protocol").serve_calls(module, module.request)


if __name__ == "__main__":
    main()
