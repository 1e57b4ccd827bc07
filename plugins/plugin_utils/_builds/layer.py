"""The layer that builds TensorFlow and PyTorch from source."""

from .._executor.graph import GraphBuilder, Layer
from .planning import KEYS, plan_source_builds


def add_source_builds(graph: GraphBuilder) -> None:
    from .nodes import add_framework  # most plans have no source build, and need none of its code

    builds = graph.document.get("source_builds", {})
    for name, title in (("tensorflow", "TensorFlow"), ("pytorch", "PyTorch")):
        if name in builds:
            add_framework(graph, title, builds[name])


LAYER = Layer(KEYS, plan_source_builds, {"source_build": add_source_builds})
