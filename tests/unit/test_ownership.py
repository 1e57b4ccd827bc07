"""File operations that stay inside their root."""

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common import ownership
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import write_text
from lab.mounts import in_mount_namespace, mount


@in_mount_namespace
def test_remove_tree_preserves_mounts(tmp_path):
    root, data = tmp_path / "root", tmp_path / "data"
    for path in (data / "train.bin", root / "sub/managed", root / "readonly/managed"):
        write_text(path, "content")
    (root / "readonly").chmod(0o500)
    (root / "link").symlink_to(data)
    mount_points = [root / "file", root / "sub/bind \r mount", root / "tmpfs"]
    for target, source in zip(mount_points, [data / "train.bin", data, None]):
        mount(target, source)
    write_text(root / "tmpfs/checkpoint", "content")

    assert [ownership.remove_tree(path) for path in mount_points] == [[path] for path in mount_points]
    assert ownership.remove_tree(root) == mount_points
    assert sorted(path.name for path in root.rglob("*") if path.is_file()) == ["checkpoint", "file", "train.bin"]
    assert [ownership.is_mount_point(path) for path in (root / "sub", mount_points[1])] == [False, True]


def test_remove_tree_does_not_follow_root_symlink(tmp_path):
    write_text(tmp_path / "data/file", "content")
    (tmp_path / "link").symlink_to("data")
    assert ownership.remove_tree(tmp_path / "link") == ownership.remove_tree(tmp_path / "missing") == []
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data", "file"]


@pytest.mark.parametrize("relative_path", ["../file", "a/../../file", "/etc/file", "", ".", "a\0/b", "outside/file"])
def test_join_inside_rejects_escape(tmp_path, relative_path):
    (tmp_path / "outside").symlink_to(tmp_path.parent)
    with pytest.raises(StackError, match=r"Invalid path .* in the manifest"):
        ownership.join_inside(tmp_path, relative_path, "the manifest")


def test_join_inside_accepts_internal_symlink(tmp_path):
    (tmp_path / "lib64").symlink_to("lib")
    assert ownership.join_inside(tmp_path, "lib64/file", "the manifest") == tmp_path / "lib64/file"


def test_backup_path_is_unused(tmp_path):
    (tmp_path / "file.gpufleet-backup").symlink_to("missing")
    assert ownership.get_backup_path(tmp_path / "file") == tmp_path / "file.gpufleet-backup.2"
