"""The exception classes of hosts and the controller."""

import textwrap
from collections.abc import Collection, Iterable
from typing import Any

from .secrets import redact

_MAX_NAME_COUNT = 50


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return the next step for a `value` that is not among `choices`."""
    import difflib

    choices = sorted(choices)
    matches = difflib.get_close_matches(value, choices, n=1)
    return f"Did you mean '{matches[0]}'?" if matches else f"Choose from: {', '.join(choices)}."


def join_names(names: Collection[str]) -> str:
    """Join at most _MAX_NAME_COUNT of `names` for a message, and count the rest."""
    omitted_count = len(names) - _MAX_NAME_COUNT
    return ", ".join(list(names)[:_MAX_NAME_COUNT]) + f" and {omitted_count} more" * (omitted_count > 0)


class StackError(Exception):
    """A failure with a summary, its reason and the user's next step. `details` are added to the task's result."""

    def __init__(self, summary: str, reason: str, next_step: str, **details: Any) -> None:
        super().__init__(redact(f"{summary}: {reason.strip()}\nNext: {next_step}"))
        self.summary, self.reason, self.next_step, self.details = summary, reason, next_step, details


class InputError(StackError):
    """A file, option or variable of the user's is missing or malformed."""


class ParameterError(InputError):
    """An option or variable has an invalid value: `Invalid jobs=0: expected an integer >= 1`."""

    def __init__(self, name: str, value: Any, expected: str, next_step: str) -> None:
        super().__init__(
            f"Invalid {name}={textwrap.shorten(redact(repr(value)), 200)}", f"expected {expected}", next_step
        )


class ConflictError(StackError):
    """The request is well-formed, but contradicts itself or the state of the host."""


class FetchError(StackError):
    """A download, index or repository is unavailable."""


class IntegrityError(StackError):
    """Stored or transferred data is corrupt, or has an unknown format."""


class CommandError(StackError):
    """An external command failed."""


class VerificationError(StackError):
    """A check failed."""
