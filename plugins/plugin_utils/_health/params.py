"""The parameters of a host's health check: the catalog's rules, the user's settings, and what earlier runs stored."""

import re
from collections.abc import Mapping
from typing import Any, cast

from ...module_utils._common.errors import ParameterError
from ...module_utils._health.records import FAULT, IGNORE, WARNING, HealthParams, Metrics, Rule
from ...module_utils._health.rules import OPERATORS
from .._ansible.context import TaskContext
from .._catalog.catalog import Catalog
from .baselines import PEER_METRICS, load_host_baseline, load_peers
from .text import ACTIONS

_METRIC_REFERENCE = re.compile(r"(\d+(\.\d+)? *\* *)?\$\w+")
_CHOICES: dict[str, list[Any]] = {
    "severity": [FAULT, WARNING, IGNORE],
    "action": [*ACTIONS],
    "fallback": [True, False],
    "needs_load": [True, False],
}
_RULE_HELP = "See the rules in docs/reference/health.md."


def build_health_params(context: TaskContext) -> HealthParams:
    table = Catalog(context.get_variable("stack_catalogue")).get_table("health")
    for name in ("timeout_seconds", "rate_window_seconds"):
        if not _is_number(table[name]) or table[name] <= 0:
            raise ParameterError(f"stack_catalogue.health.{name}", table[name], "a number above 0", "Correct it.")
    if not isinstance(table["rules"], dict):
        raise ParameterError(
            "stack_catalogue.health.rules", table["rules"], "a mapping from names to rules", _RULE_HELP
        )
    rules = {name: _validate_rule(name, rule) for name, rule in table["rules"].items()}
    services = [rule["when"]["service"] for rule in rules.values() if isinstance(rule["when"].get("service"), list)]
    return HealthParams(
        rules=rules,
        services=sorted({str(name) for names in services for name in names}),
        timeout_seconds=table["timeout_seconds"],
        rate_window_seconds=table["rate_window_seconds"],
        expected=_read_expected(context),
        peers=load_peers(context),
        **load_host_baseline(context),
    )


def _read_expected(context: TaskContext) -> Metrics:
    expected = context.get_variable("stack_health_expected") or {}
    if not isinstance(expected, dict) or not all(
        name in PEER_METRICS and str(value).isdecimal() for name, value in expected.items()
    ):
        description = f"a mapping from {', '.join(PEER_METRICS)} to integers"
        raise ParameterError("stack_health_expected", expected, description, "Write it like {gpu_count: 8}.")
    return {name: int(value) for name, value in expected.items()}


def _validate_rule(name: str, given: Any) -> Rule:
    parameter = f"stack_catalogue.health.rules.{name}"
    rule = {"severity": FAULT, "fallback": False, "needs_load": False, **given} if isinstance(given, dict) else {}
    if rule.keys() != Rule.__annotations__.keys():
        expected = (
            "a built-in rule's name, or when, action and evidence, with optional severity, fallback and needs_load"
        )
        raise ParameterError(parameter, given, expected, _RULE_HELP)
    for key, choices in _CHOICES.items():
        if rule[key] not in choices:
            raise ParameterError(f"{parameter}.{key}", rule[key], f"one of {', '.join(map(str, choices))}", _RULE_HELP)
    if not (isinstance(rule["when"], dict) and rule["when"] and all(map(_is_condition, rule["when"].values()))):
        expected = f"a mapping from metrics to a list of values, or to a mapping with {', '.join(OPERATORS)}"
        raise ParameterError(f"{parameter}.when", rule["when"], expected, _RULE_HELP)
    return cast("Rule", rule | {"evidence": str(rule["evidence"])})


def _is_condition(condition: Any) -> bool:
    return isinstance(condition, list) or (
        isinstance(condition, Mapping) and all(_is_operand(name, operand) for name, operand in condition.items())
    )


def _is_operand(operator: str, operand: Any) -> bool:
    if operator == "starts_with":
        return isinstance(operand, str)
    if operator in ("bits", "no_bits"):
        return isinstance(operand, int)
    return operator in OPERATORS and (_is_number(operand) or bool(_METRIC_REFERENCE.fullmatch(str(operand))))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
