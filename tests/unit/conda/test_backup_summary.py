"""The diff of a backup names a directory in place of its many files."""

from types import SimpleNamespace

from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.backups import add_backups


def test_diff_names_package_directory_once():
    site = "lib/python3.12/site-packages"
    single = ["notes.txt", "bin/a", "bin/b", f"{site}/six.py"]
    package = [f"{site}/idna/{name}.py" for name in ("sub/a", "sub/b", "__init__", "core")]
    backups = {f"/env/{name}": f"/backup/1/{name}" for name in single + package}
    result = add_backups(SimpleNamespace(diff_mode=True), {}, backups)
    assert result["backups"] == backups
    assert result["diff"] == {
        "before": "".join(f"file: /env/{name}\n" for name in [*single, f"{site}/idna/ (4 files)"]),
        "after": "".join(f"backup: /backup/1/{name}\n" for name in [*single, f"{site}/idna/"]),
    }
