import os

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.changes import Changes
from ansible_collections.gpufleet.stack.plugins.module_utils._common.links import set_symlink
from ansible_collections.gpufleet.stack.plugins.module_utils._nvidia import toolkit


@pytest.fixture
def usr_local(tmp_path, monkeypatch):
    """A /usr/local whose default was `old` until the process that installed `new` was killed."""
    monkeypatch.setattr(toolkit, "DEFAULT_LINK", tmp_path / "cuda")
    monkeypatch.setattr(toolkit, "JOURNAL_PATH", tmp_path / "journal.json")
    for name in ("old", "new", "other"):
        (tmp_path / name).mkdir()
    set_symlink(tmp_path / "cuda", "old")
    if not (child := os.fork()):
        try:
            with toolkit.preserve_default_link(tmp_path / "new", False, Changes(False)):
                set_symlink(tmp_path / "cuda", "new")
                os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    return tmp_path


def reconcile_link(home, check_mode=False, make_default=False):
    changes = Changes(check_mode)
    with toolkit.preserve_default_link(home, make_default, changes):
        pass
    return bool(changes), toolkit.DEFAULT_LINK.resolve().name


@pytest.mark.parametrize("name", ["new", "other"])
def test_next_run_restores_link(usr_local, name):
    assert reconcile_link(usr_local / name, check_mode=True) == (True, "new")
    assert reconcile_link(usr_local / name) == (True, "old")
    assert reconcile_link(usr_local / name) == (False, "old")


def test_deleted_link_is_restored(usr_local):
    (usr_local / "cuda").unlink()
    assert reconcile_link(usr_local / "new") == (True, "old")


def test_later_user_change_is_preserved(usr_local):
    set_symlink(usr_local / "cuda", "other")
    assert reconcile_link(usr_local / "new") == (True, "other")
    set_symlink(usr_local / "cuda", "new")
    assert reconcile_link(usr_local / "new") == (False, "new")


def test_make_default_takes_precedence(usr_local):
    assert reconcile_link(usr_local / "new", make_default=True) == (True, "new")
