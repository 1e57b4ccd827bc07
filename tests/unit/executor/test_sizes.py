import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.sizes import format_size


@pytest.mark.parametrize(
    ("byte_counts", "expected"),
    [
        ([0], "0 B"),
        ([954], "954 B"),
        ([1000], "1.0 kB"),
        ([999_960], "1.0 MB"),
        ([1_234_000_000], "1.2 GB"),
        ([400_000, 510_000_000], "0.4 of 510.0 MB"),
    ],
)
def test_format_size(byte_counts, expected):
    assert format_size(*byte_counts) == expected
