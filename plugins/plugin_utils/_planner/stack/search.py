"""A backtracking search for the first assignment that satisfies a list of rules, or as many of them as possible."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Rule[Value]:
    """`check` takes a value for each of `components`, and describes the violation if there is one."""

    components: tuple[str, ...]
    check: Callable[..., str | None]

    def find_violation(self, assignment: Mapping[str, Value]) -> str | None:
        return self.check(*(assignment[name] for name in self.components))


def solve[Value](candidates: Mapping[str, Sequence[Value]], rules: Sequence[Rule[Value]]) -> dict[str, Value] | None:
    """Return the first assignment that satisfies `rules`, in the order of the keys and values of `candidates`."""
    narrowed = _propagate(candidates, rules)
    if narrowed is None:
        return None
    for name, values in narrowed.items():
        if len(values) > 1:
            attempts = (solve({**narrowed, name: [value]}, rules) for value in values)
            return next((assignment for assignment in attempts if assignment is not None), None)
    return {name: values[0] for name, values in narrowed.items()}


def solve_best_effort[Value](
    candidates: Mapping[str, Sequence[Value]], rules: Sequence[Rule[Value]]
) -> dict[str, Value]:
    """Satisfy each of `rules`, in order, that is compatible with the earlier ones."""
    assignment = {name: values[0] for name, values in candidates.items()}
    satisfied: list[Rule[Value]] = []
    for rule in rules:
        better = solve(candidates, [*satisfied, rule]) if rule.find_violation(assignment) else assignment
        if better is not None:
            assignment = better
            satisfied.append(rule)
    return assignment


def list_violations[Value](rules: Sequence[Rule[Value]], assignment: Mapping[str, Value]) -> list[str]:
    return [violation for rule in rules if (violation := rule.find_violation(assignment))]


def _propagate[Value](
    candidates: Mapping[str, Sequence[Value]], rules: Sequence[Rule[Value]]
) -> dict[str, Sequence[Value]] | None:
    """Remove the candidates that `rules` exclude, given the assigned values. Return None on a contradiction."""
    remaining = dict(candidates)
    has_changed = True
    while has_changed:
        has_changed = False
        for rule in rules:
            unassigned = [name for name in rule.components if len(remaining[name]) > 1]
            if len(unassigned) > 1:
                continue
            name = (unassigned or rule.components)[0]
            assigned = {other: remaining[other][0] for other in rule.components}
            allowed = [value for value in remaining[name] if not rule.find_violation({**assigned, name: value})]
            if not allowed:
                return None
            has_changed |= len(allowed) < len(remaining[name])
            remaining[name] = allowed
    return remaining
