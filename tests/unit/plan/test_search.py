import itertools
import random

import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog.version_ranges import (
    contains_version,
    describe_range,
    remove_upper_bound,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._planner.stack.search import Rule, solve, solve_best_effort


def generate_problem(seed):
    rng = random.Random(seed)
    candidates = {name: rng.sample(range(4), rng.randint(1, 4)) for name in "abcd"}
    rules = []
    for _ in range(rng.randint(0, 7)):
        components = tuple(rng.sample("abcd", rng.randint(1, 2)))
        excluded = {values for values in itertools.product(range(4), repeat=len(components)) if rng.random() < 0.35}
        rules.append(Rule(components, lambda *values, excluded=excluded: "excluded" if values in excluded else None))
    assignments = [dict(zip(candidates, values)) for values in itertools.product(*candidates.values())]
    return candidates, rules, assignments


def test_search_matches_brute_force():
    for seed in range(300):
        candidates, rules, assignments = generate_problem(seed)
        violations = [[bool(rule.find_violation(assignment)) for rule in rules] for assignment in assignments]
        best = assignments[violations.index(min(violations))]
        assert solve_best_effort(candidates, rules) == best, seed
        assert solve(candidates, rules) == (None if any(min(violations)) else best), seed


@pytest.mark.parametrize(
    ("version_range", "inside", "outside"),
    [
        ("9.0..10.2", ["9.0", "9.2.148", "10.2.89", "9"], ["8.0", "11.0", "10"]),
        ("..12", ["8.0", "12.9"], ["13.0"]),
        ("418.39..", ["418.87.01", "418", "580"], ["418.4", "410.129"]),
        ("2.7, 3.5..3.6", ["2.7", "3.6.15"], ["3.4", "3.10"]),
        ("proprietary", ["proprietary"], ["open"]),
        ("", [], ["1", "open"]),
    ],
)
def test_contains_version(version_range, inside, outside):
    assert [version for version in inside + outside if contains_version(version_range, version)] == inside


def test_describe_range():
    assert describe_range("2.7, 3.5..3.6") == "2.7 or 3.5 to 3.6"
    assert describe_range("9.0..12") == "9.0 to 12.x"
    assert describe_range(remove_upper_bound("11.8, 12.0..12.9")) == "11.8 or 12.0 or newer"
