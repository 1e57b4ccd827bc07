"""Whether a package meets a spec is decided as real conda decides it."""

import json
import subprocess

from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda import records
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.request import normalize_spec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lab.tools import get_tool_prefix

ORACLE = """
import json, sys
from conda.models.match_spec import MatchSpec
from conda.models.records import PackageRecord
for line in sys.stdin:
    spec, record = json.loads(line)
    print(json.dumps(MatchSpec(spec).match(PackageRecord(build_number=0, **record))), flush=True)
"""

releases = st.lists(st.sampled_from(["0", "1", "2", "10"]), min_size=1, max_size=3).map(".".join)
versions = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "", "1!"]),
    releases,
    st.sampled_from(["", "", "", "", "a", "rc1", ".post1", ".dev0", "_1", "g", "+cuda"]),
)
space = st.sampled_from(["", " "])
comparisons = st.one_of(
    st.builds("{}{}{}".format, st.sampled_from(["==", ">=", "<=", ">", "<", "!="]), space, versions),
    st.builds("{}{}.*".format, st.sampled_from(["", "==", "!="]), releases),
    st.builds("~={}.{}".format, releases, st.sampled_from("012")),
)
ranges = st.builds("{}{}{}".format, comparisons, st.sampled_from([",", ", ", "|"]), comparisons)
builds = st.sampled_from(["py312_0", "py3*", "*_1", "*cuda*", "*"])
names = st.sampled_from(["pkg", "PKG"])
specs = st.one_of(
    st.builds("{} {}".format, names, st.one_of(versions, comparisons, ranges)),
    st.builds("{}{}={}{}".format, names, space, space, releases),
    st.builds("{}={}={}".format, names, versions, builds),
    st.builds("{} {} {}".format, names, st.one_of(versions, releases.map("{}.*".format)), builds),
    st.builds("{}[version='{}',build='{}']".format, names, releases.map(">={}".format), builds),
)
packages = st.fixed_dictionaries(
    {"name": st.just("pkg"), "version": versions, "build": st.sampled_from(["py312_0", "cuda12_1"])}
)


def test_matching_agrees_with_conda():
    python = get_tool_prefix("conda", "mamba", "micromamba") / "bin/python"
    expected = []
    with subprocess.Popen([python, "-c", ORACLE], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as conda:

        @settings(max_examples=600, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
        @given(specs, st.lists(packages, min_size=5, max_size=5))
        def compare_matches(spec, candidates):
            for record in candidates:
                print(json.dumps([spec, record]), file=conda.stdin, flush=True)
                expected.append(json.loads(conda.stdout.readline()))
                assert records.matches_spec(normalize_spec(spec), record) == expected[-1], record

        compare_matches()
    assert expected.count(True) > 300
    assert expected.count(False) > 300
