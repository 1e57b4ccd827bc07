"""A candidate is a generation that waits for the checks of a plan."""

from typing import Optional

from .._environment.prefix import Prefix
from .._environment.schema import SwitchResult
from .layout import Generations


def find_candidate(prefix: Prefix) -> Optional[Prefix]:
    generations = Generations(prefix)
    return generations.load().get_candidate() if generations.exists() else None


def promote_candidate(candidate: Prefix) -> SwitchResult:
    """Put `candidate` in service, unless another run has replaced it with its own."""
    from .switching import switch_to_candidate

    with Generations(candidate).acquire_lock() as generations:
        is_same = generations.host.candidate == generations.get_id(candidate)
        return switch_to_candidate(generations) if is_same else SwitchResult({}, [])


def discard_candidate(candidate: Prefix) -> None:
    """Leave it to garbage collection."""
    with Generations(candidate).acquire_lock() as generations:
        generations.host.candidate = None
        generations.save()
