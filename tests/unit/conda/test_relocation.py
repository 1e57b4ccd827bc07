import io

from ansible_collections.gpufleet.stack.plugins.module_utils._environment import relocation
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.versions import compare_versions
from hypothesis import given, settings
from hypothesis import strategies as st


@settings(derandomize=True, database=None)
@given(st.lists(st.sampled_from([b"/placeholder", b"\0", b"/lib:", b"x"])).map(b"".join), st.integers(1, 40))
def test_binary_is_independent_of_chunk_size(data, chunk_size):
    class Stream(io.BytesIO):
        def read(self, size=-1):
            return super().read(min(size, chunk_size))

    expected = b"\0".join(text.replace(b"/placeholder", b"/env").ljust(len(text), b"\0") for text in data.split(b"\0"))
    assert b"".join(relocation.relocate_file(Stream(data), "/placeholder", "binary", b"/env", "name")) == expected


def test_pip_package_with_conda_name_is_compared():
    before, after = (["tzdata-2026c-0", f"site-packages/tzdata-{version}.dist-info"] for version in (5, 6))
    assert compare_versions(before, after) == {"tzdata (pip)": {"before": "5", "after": "6"}}
