"""Rewriting an existing file."""

import os

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.changes import Changes
from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import write_text


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o775])
def test_rewrite_preserves_mode(tmp_path, mode):
    path = tmp_path / "state"
    write_text(path, "old", mode)
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


def test_explicit_mode_overrides_existing_mode(tmp_path):
    write_text(tmp_path / "state", "public")
    write_text(tmp_path / "state", "secret", 0o600)
    assert (tmp_path / "state").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.geteuid() != 0, reason="chown needs root")
def test_rewrite_preserves_owner_and_group(tmp_path):
    path = tmp_path / "state"
    write_text(path, "old", 0o640)
    os.chown(path, 1234, 5678)
    write_text(path, "new")
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (1234, 5678, 0o640)


def test_diff_omits_private_content(tmp_path):
    write_text(tmp_path / "config", "token=s3cret", 0o600)
    changes = Changes(check_mode=True)
    assert changes.write(tmp_path / "config", "token=other")
    assert "s3cret" not in str(changes.result())


def test_write_compares_line_endings(tmp_path):
    write_text(tmp_path / "config", "a\rb\r\n")
    assert not Changes(check_mode=True).write(tmp_path / "config", "a\rb\r\n")
