"""The operation of conda_generation."""

import re
from typing import ClassVar

from ...module_utils._common.errors import ParameterError
from ...module_utils._common.protocol import Result
from ...module_utils._generations.management import GenerationParams, manage_generations
from .._ansible.options import to_builtin
from .._executor.operation import Operation
from .._lock.rejections import list_identifiers
from .backups import report_backups
from .request import build_label

_LABEL = re.compile(r"(?!(current|previous)$)\w[\w.+-]{0,63}", re.ASCII)


class CondaGeneration(Operation[None]):
    module = "conda_generation"
    constraints: ClassVar = {
        "mutually_exclusive": [("prefix", "name")],
        "required_one_of": [("prefix", "name")],
        "required_if": [
            ("state", "active", ["generation"]),
            ("state", "labeled", ["label"]),
            ("state", "unlabeled", ["label"]),
            ("state", "retired", ["host"]),
        ],
    }

    def apply(self) -> Result:
        context, options = self.context, self.options
        if options["label"] is not None:
            if isinstance(self._given_options["label"], float) or not _LABEL.fullmatch(options["label"]):
                expected = "a quoted string of letters, digits and . + - _, other than current and previous"
                raise ParameterError("label", self._given_options["label"], expected, "Write it like '2027.01'.")
            if options["state"] not in ("labeled", "unlabeled"):
                raise ParameterError("state", options["state"], "labeled or unlabeled, since `label` is set", "Set it.")
        if options["host"] is not None and options["state"] != "retired":
            raise ParameterError("state", options["state"], "retired, since `host` is set", "Set it.")
        params = GenerationParams(
            prefix=options["prefix"],
            name=options["name"],
            executable=None,
            stack_root=context.get_variable("stack_root"),
            state=options["state"],
            generation=options["generation"],
            label=options["label"],
            compare_to=options["compare_to"],
            host=options["host"],
        )
        result = to_builtin(context.call(manage_generations, params))
        context.warn(*result.pop("notices"))
        if replaced := result.pop("rejected_versions", None):  # or the next run would install them again
            before, after = (list_identifiers(**versions) for versions in replaced)
            context.fleet_lock.reject(build_label(result["prefix"]), before, after, context.host_name, is_explicit=True)
        return report_backups(context, result, result.get("backups", {}))
