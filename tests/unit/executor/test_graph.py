"""Inspecting a graph in batches, and merging the hosts' pending nodes into one schedule."""

import uuid
from typing import ClassVar, TypedDict

from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import is_expected
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.context import HostCall
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.graph import GraphBuilder, Outputs, Plan
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.inspector import Inspector
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.operation import Operation
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.state import add_to_schedule, read_schedule


def stat(name):
    """The host function of these tests. FakeContext replies in its place."""


class FakeContext:
    def __init__(self, files, batches=None, user="user"):
        self.files, self.batches, self.target = files, [] if batches is None else batches, (None, user)
        self.warnings, self.lock_entries = [], []

    def derive(self, become, _delegate_to):
        return FakeContext(self.files, self.batches, "root" if become else "user")

    def call_batch(self, calls, last):
        replies = [{"exists": call.params in self.files, "path": f"/{call.params}"} for call in calls]
        is_due = last and all(is_expected(reply, call.expected) for reply, call in zip(replies, calls))
        self.batches.append((self.target[1], [call.params for call in [*calls, *([last] if is_due else [])]]))
        return replies, {"ran": True} if is_due else None


class FileOutput(TypedDict):
    path: str


class CreateFile(Operation[FileOutput]):
    argument_spec: ClassVar = {"name": {"type": "str"}}

    def build_inspection(self):
        return HostCall(stat, self.options["name"], expected={"exists": True})

    def inspect(self, reply):
        return reply if reply["exists"] else None


def build_nodes(context):
    """`derived` reads the output of `source`."""
    graph = GraphBuilder(context, {})
    graph.add("system", CreateFile, {"name": "system"}, become=True)
    source = graph.add("source", CreateFile, {"name": "source"}, exports=lambda output: {"exported": output["path"]})
    graph.add("derived", CreateFile, lambda outputs: {"name": outputs[source]["path"] + ".o"}, depends_on=[source])
    graph.add("skipped", CreateFile, lambda _outputs: None)
    graph.add("other", CreateFile, {"name": "other"})
    return graph.nodes


FILES = {"facts", "system", "source", "/source.o", "other"}


def inspect(files, hint=None):
    context, outputs = FakeContext(files), Outputs()
    nodes, inspector = build_nodes(context), Inspector(context)
    if hint:
        inspector.speculate(nodes, Outputs(hint), HostCall(stat, "facts", {"exists": True}), HostCall(stat, "checks"))
    return [node.title for node in inspector.find_pending(nodes, outputs)], context.batches, outputs


def test_output_costs_second_batch():
    pending, batches, outputs = inspect(FILES)
    assert pending == []
    assert batches == [("root", ["system"]), ("user", ["source", "other"]), ("user", ["/source.o"])]
    assert outputs.variables == {"exported": "/source"}


def test_hint_merges_batches():
    pending, batches, _outputs = inspect(FILES, {"source": {"path": "/source"}})
    assert pending == []
    assert batches == [("root", ["system"]), ("user", ["facts", "source", "/source.o", "other", "checks"])]


def test_wrong_hint_is_ignored():
    pending, batches, _outputs = inspect(FILES - {"/source.o"} | {"/old.o"}, {"source": {"path": "/old"}})
    assert pending == ["derived"]
    assert batches[-1] == ("user", ["/source.o"])


def test_pending_node_defers_checks():
    pending, batches, _outputs = inspect(FILES - {"system"}, {"source": {"path": "/source"}})
    assert pending == ["system"]
    assert "checks" not in batches[-1][1]


def test_dependents_are_pending():
    pending, batches, _outputs = inspect(FILES - {"source"})
    assert pending == ["source", "derived"]
    assert len(batches) == 2


def test_schedule_suits_every_host():
    schedule = uuid.uuid4().hex
    hosts = [["conda", "envs:a", "envs:b"], ["nvidia", "conda", "envs:b", "envs:a", "r"], ["nvidia", "conda", "h2o"]]
    for titles in hosts:
        graph = GraphBuilder(None, {})
        for title in titles:
            graph.tag = title.partition(":")[0]
            graph.add(title, CreateFile, {})
        add_to_schedule(schedule, Plan({}, tuple(graph.nodes)), set(titles) - {"h2o"})

    titles = read_schedule(schedule)
    assert (titles[:2], set(titles[2:4]), titles[4:]) == (["nvidia", "conda"], {"envs:a", "envs:b"}, ["r"])
