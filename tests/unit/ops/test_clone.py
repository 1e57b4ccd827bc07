"""Installing clone archives, relocating binaries, and the text of an exported lock."""

import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.platform import get_platform
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._environment import clone, snapshot, states
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.packing import Packing
from ansible_collections.gpufleet.stack.plugins.module_utils._environment.prefix import Prefix
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda import environment_file
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.export import render_explicit_lock
from lab.conda import read_tree


@pytest.fixture
def env(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    files = {"bin/old": "old", "conda-meta/old-1-0.json": '{"files": ["bin/old"]}', "tuning.cfg": "mine"}
    for name, text in files.items():
        (tmp_path / "env" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "env" / name).write_text(text)
    return tmp_path / "env"


def install_clone(env, files, links=(), mode=0o644, **metadata):
    metadata = {"format": 1, "prefix": str(env), "platform": get_platform(), **metadata}
    with tarfile.open(env.parent / "clone.tar", "w") as archive:
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
        for name, text in {"conda-meta/gpufleet-clone": json.dumps(metadata), **files}.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text), mode
            archive.addfile(member, io.BytesIO(text.encode()))
    cache = Cache(str(env.parent / "cache"))
    return clone.install_clone(
        ModuleCall({"prefix": str(env), "archive": cache.add(env.parent / "clone.tar"), "verify": []}, cache, False)
    )


def test_rollback_undoes_clone(env):
    state = states.record_state(Prefix(env), Prefix(env).compute_fingerprint())
    before = read_tree(env)
    result = install_clone(env, {"conda-meta/new-2-0.json": "{}", "tuning.cfg": "theirs", "extra/file": ""})
    assert (result["packages"], (env / "tuning.cfg").read_text()) == ({"new": "2"}, "theirs")
    states.restore_state(Prefix(env), state)
    states.prune_states(Prefix(env), set())
    assert list(result["backups"]) == [str(env / "tuning.cfg")]
    shutil.rmtree(env / ".gpufleet-backup")
    assert read_tree(env) == before


@pytest.mark.parametrize("mode", [0o640, 0o750, 0o600])
def test_clone_preserves_modes(env, mode):
    install_clone(env, {"conda-meta/new-2-0.json": '{"files": ["bin/new"]}', "bin/new": "", "token": ""}, mode=mode)
    assert [(env / name).stat().st_mode & 0o777 for name in ("bin/new", "token")] == [mode, mode]


@pytest.mark.parametrize(
    ("archive", "message"),
    [
        ({"files": {"../outside": ""}}, "leads out of"),
        ({"files": {"up/outside": ""}, "links": [("up", "..")]}, "leads out of"),
        ({"files": {}, "prefix": "/elsewhere"}, "it is for /elsewhere"),
        ({"files": {}, "platform": {"machine": "s390x"}}, "on s390x"),
    ],
)
def test_invalid_archive_changes_nothing(env, archive, message):
    before = read_tree(env)
    with pytest.raises(StackError, match=message):
        install_clone(env, **archive)
    assert read_tree(env) == before
    assert not (env.parent / "outside").exists()


def test_relocation_to_longer_prefix(env, tmp_path):
    def pack_files(target):
        (tmp_path / target[1:]).mkdir(exist_ok=True)
        packing = Packing(Prefix(env), f"{env}{target}", tmp_path / target[1:])
        return {file["target"]: file for file in packing.list_files(snapshot.scan_tree(env))}, packing.unrelocated

    path = os.fsencode(env)
    (env / "bin/old").write_bytes(path + b"/lib" + bytes(8) + b"rest")
    (env / "data.db").write_bytes(path + bytes(99))
    files, unrelocated = pack_files("-new")
    with open(files["bin/old"]["source"], "rb") as moved:
        assert (moved.read(), unrelocated) == (path + b"-new/lib" + bytes(4) + b"rest", ["data.db"])
    with pytest.raises(StackError, match="bin/old has no room"):
        pack_files("-far-too-long")
    (env / "bin/mine").write_bytes(b"\x7fELF" + path + bytes(99))
    with pytest.raises(StackError, match="bin/mine has no room"):
        pack_files("-two")


def test_relocation_to_shorter_prefix(env, tmp_path):
    (env / "bin/mine").write_bytes(f"\x7fELF{env}/lib:{env}\0rest".encode())
    (env / "tuning.cfg").write_text(f"{env}/lib {env}-data {env}.old {env}2 {env}.")
    files = {
        file["target"]: Path(file["source"])
        for file in Packing(Prefix(env), "/e", tmp_path).list_files(snapshot.scan_tree(env))
    }
    assert files["tuning.cfg"].read_text() == f"/e/lib {env}-data {env}.old {env}2 /e."
    assert files["bin/mine"].read_text() == "\x7fELF/e/lib:/e" + "\0" * (2 * len(str(env)) - 3) + "rest"


def test_export_omits_local_packages(tmp_path):
    record = {
        "name": "a",
        "version": "1",
        "build": "0",
        "url": "https://example.org/c/noarch/a-1-0.conda",
        "md5": "ab" * 16,
    }
    git = {"url": "https://example.org/g.git", "vcs_info": {"vcs": "git", "commit_id": "c0ffee"}}
    direct_urls = {"plain": {}, "git": git, "local": {"url": "file:///home/me/local"}}
    text, omitted = render_explicit_lock(
        {
            "records": [record],
            "pip": {name: {"version": "2.0", "direct_url": direct_url} for name, direct_url in direct_urls.items()},
        }
    )
    parsed = environment_file.parse(tmp_path / "a.lock", f"{text}# pip is needed here\n".encode())
    assert parsed.explicit == [f"{record['url']}#{record['md5']}"]
    assert (parsed.pip, omitted) == (["git @ git+https://example.org/g.git@c0ffee", "plain==2.0"], ["local"])
