"""Writes each task's result as one JSON line, for `lab.playbook`."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "record"

    def v2_runner_on_ok(self, result):
        self._record(result)

    def v2_runner_on_skipped(self, result):
        self._record(result, skipped=True)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._record(result, failed=True)

    def v2_runner_on_unreachable(self, result):
        self._record(result, failed=True)

    def _record(self, result, **status):
        values = {"changed": False, "failed": False, "skipped": False, **result._result, **status}
        with open(os.environ["LAB_RECORD"], "a") as stream:
            print(json.dumps([result._host.name, result._task.name, values], default=str), file=stream)
