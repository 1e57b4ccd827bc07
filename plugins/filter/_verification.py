# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
name: _verification
short_description: "[INTERNAL] Build C(stack_verified) from the result of the task that runs the checks"
description:
  - Only this collection uses it, and any release may change or remove it.
author: The gpufleet.stack maintainers (@gpufleet)
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..module_utils._verify.checks import Verification


def build_verification(result: Mapping[str, Any]) -> Verification:
    """A task that was skipped, or that failed before the checks ran, has verified nothing."""
    return Verification(verified=result.get("verified", False), checks=result.get("checks", []))


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"_verification": build_verification}
