"""The host's side of a module call: its request, its errors and its result."""

import base64
import errno
import gc
import importlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable, Generic, Optional, TypeVar

from .cache import Cache
from .errors import StackError
from .secrets import map_strings, register_secrets, register_variables

if TYPE_CHECKING:  # installed programs import this module, and run without Ansible
    from ansible.module_utils.basic import AnsibleModule

Result = dict[str, Any]

Params = TypeVar("Params")


@dataclass(frozen=True)
class ModuleCall(Generic[Params]):
    """The argument of a host function: a function in module_utils that the controller calls with JSON `params`."""

    params: Params
    cache: Cache
    check_mode: bool


def respond(module: "AnsibleModule", function: Callable[[], Result]) -> None:
    """Exit with the result of `function`, or with its error."""
    os.umask(0o022)  # what we install is for all users of the host, whatever the remote user's umask
    register_variables(os.environ, by_name_only=True)
    try:
        result = function()
    except StackError as error:
        module.fail_json(**map_strings(_escape_surrogates, {"msg": str(error), **error.details}))
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        next_step = (
            "Free some disk space and run again." if is_full else "Check the path and its owner; become may be needed."
        )
        module.fail_json(msg=str(StackError("A file operation failed on the host", str(error), next_step)))
    else:
        module.exit_json(**map_strings(_escape_surrogates, result))


def _escape_surrogates(text: str) -> str:
    """Ansible rejects a whole result that has a file name which is not UTF-8."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def is_expected(reply: Optional[Mapping[str, Any]], expected: Optional[Mapping[str, Any]]) -> bool:
    """Return whether `reply` has all the items of `expected`."""
    return reply is not None and expected is not None and all(reply.get(key) == expected[key] for key in expected)


def serve_calls(module: "AnsibleModule", request: Mapping[str, Any]) -> None:
    """Receive the transferred blobs, then run each host function that the controller names.

    The functions run only if all `blobs` are in the cache and intact. Otherwise the result lists `missing_blobs`.
    A `download` is a call that comes first, and adds blobs to the cache. Its reply is in the result under that key.
    """
    gc.disable()  # the process is short-lived, and its large manifests have no cycles
    cache = Cache(request["cache_dir"])

    def run_call(call: Mapping[str, Any]) -> Result:
        register_secrets(call["params"])
        module_name, function_name = call["function"].split(":")
        function = getattr(importlib.import_module(f"..{module_name}", __package__), function_name)
        return dict(function(ModuleCall(call["params"], cache, call["check_mode"])))

    def run_inspection(call: Mapping[str, Any]) -> Optional[Result]:
        try:
            return run_call(call)
        except (StackError, OSError):  # the operation's own task repeats the call, and reports the error
            return None

    def download_and_run_calls() -> Result:
        if not request.get("download"):
            return run_calls()
        reply = run_call(request["download"])
        for warning in reply.pop("warnings"):
            module.warn(warning)
        return {**run_calls(), "download": reply}

    def run_calls() -> Result:
        if request["transfer"]:
            cache.receive(request["transfer"])
            if cache.root != cache.configured_root:
                module.warn(f"Another user can modify stack_cache_dir={cache.configured_root}: using {cache.root}")
        if missing_blobs := [blob for blob in request["blobs"] if not cache.has(blob)]:
            return {"missing_blobs": missing_blobs}
        replies = [run_inspection(call) for call in request["inspections"]]
        is_due = all(is_expected(reply, call["expected"]) for reply, call in zip(replies, request["inspections"]))
        return {"inspections": replies, "reply": run_call(request["call"]) if request["call"] and is_due else None}

    respond(module, download_and_run_calls)


def read_chunk(call: ModuleCall) -> Result:
    """Read part of a cached file. Under `become`, the remote user cannot fetch it from the cache."""
    with call.cache.path(call.params["blob"]).open("rb") as stream:
        stream.seek(call.params["offset"])
        chunk = stream.read(16 << 20)
        return {"chunk": base64.b64encode(chunk).decode(), "has_more": bool(stream.read(1))}
