"""Models from a mock hub, read with the real client."""

import json
import os
import shlex
import shutil
from pathlib import Path

import huggingface_hub.constants
import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._models.operation import InstallModel, RemoveModel
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.garbage_collection import StackStore
from lab import manual
from lab.conda import read_tree
from lab.engine import Engine
from lab.hub import TOKEN, Hub
from lab.local_context import apply_operation, create_operation
from lab.local_hosts import create_inventory_writer
from lab.playbook import run_playbook
from lab.researchers import ENVIRONMENT_MODULES, Stack
from lab.small_stack import create_small_stack
from lab.tools import copy_packages

NAME, ODD_FILE = "lab/tiny", "sub/it's $(a) file.txt"
FILES = {"config.json": b"{}", "model.safetensors": b"first", "model.bin": b"other format", ODD_FILE: b""}


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    with Hub() as server:
        yield server


@pytest.fixture
def stack(directory, hub):
    stack = Stack(directory)
    stack.variables["stack_mirrors"]["huggingface"] = hub.url
    return stack


def install(stack, check_mode=False, fails=False, **options):
    options = {"name": NAME, "revision": "main", "references": ["main"], **options}
    result = apply_operation(stack.create_root_operation(InstallModel, options, check_mode))
    assert bool(result.get("failed")) == fails, result
    return result


def remove(stack, **options):
    return apply_operation(stack.create_root_operation(RemoveModel, {"name": NAME, **options}))


def load(cache, file_name="model.safetensors", **options):
    path = huggingface_hub.hf_hub_download(NAME, file_name, cache_dir=cache, local_files_only=True, **options)
    return Path(path).read_bytes()


def test_user_loads_by_name_and_keeps_a_writable_cache(stack, hub):
    first = hub.publish(NAME, FILES)
    stack.apply("app=1")
    stack.write_launchers()
    assert install(stack, check_mode=True)["changed"]
    assert not (stack.directory / "models").exists()
    assert not any(path.startswith("/storage") for path, _authorization in hub.requests)
    assert [install(stack, exclude=["*.bin"])["changed"] for _run in range(2)] == [True, False]

    cache = stack.user_home / ".cache/huggingface/hub"
    stack.run_shell(f"{ENVIRONMENT_MODULES}; module load vision && touch {cache}/models--lab--tiny/snapshots/*/")
    assert (load(cache), load(cache, ODD_FILE)) == (b"first", b"")
    assert not list(cache.rglob("model.bin"))

    second = hub.publish(NAME, FILES | {"model.safetensors": b"second"})
    assert not install(stack, exclude=["*.bin"])["changed"]  # the lock does not follow the branch
    install(stack, revision=second)
    stack.run_shell("gpufleet-run vision true")
    assert (load(cache), load(cache, revision=first)) == (b"second", b"first")
    assert stack.run_shell("gpufleet-run vision printenv HF_HUB_CACHE", env={"HOME": "/"}).endswith("/models/hub")

    before, listing = read_tree(stack.directory / "models"), huggingface_hub.scan_cache_dir(cache)
    assert not listing.warnings
    listing.delete_revisions(first).execute()  # as root, who could delete the stack's files
    assert read_tree(stack.directory / "models") == before

    assert "revision 'main'" in remove(stack, commit=second, retained_revisions=["main"])["msg"]
    assert [remove(stack, commit=first)["changed"] for _run in range(2)] == [True, False]
    assert load(cache, "config.json") == b"{}"
    remove(stack)
    assert not (stack.directory / "models").exists()


@pytest.mark.parametrize("access", ["gated", "private"])
def test_restricted_model_is_readable_only_as_configured(stack, hub, monkeypatch, access):
    def list_readable(**options):
        script = "rm -rf .cache; . ../models/activate.sh; ls .cache/huggingface/hub; echo $HF_HUB_CACHE"
        return stack.run_shell(f"{script}; cat ../models/hub/*/snapshots/*/*.safetensors; true", **options).split()

    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.publish(NAME, FILES, access)
    (stack.directory / "init.sh").touch()
    assert [install(stack)["changed"] for _run in range(2)] == [True, False]
    assert list_readable() == []
    assert [install(stack, mode, group="4321")["changed"] for mode in (True, False, False)] == [True, True, False]
    readable = ["models--lab--tiny", "first"]
    assert (list_readable(), list_readable(groups=[4321])) == ([], readable)
    install(stack, mode="0755")
    assert list_readable() == readable

    public = hub.publish(NAME, {"config.json": b"{}"})
    install(stack, revision=public, references=[])  # the earlier revision is still there
    assert list_readable(groups=[4321]) == []
    assert "Invalid group" in install(stack, group="no-such-group", fails=True)["msg"]


def test_files_are_verified_retained_and_repaired(stack, hub):
    hub.publish(NAME, FILES)
    for file_name, subject in (("config.json", "git hash"), ("model.safetensors", "SHA-256")):
        hub.altered = {file_name}
        assert f"{file_name} of the model {NAME}: its {subject}" in install(stack, fails=True)["msg"]
    assert not (stack.directory / "models").exists()
    hub.altered = set()
    install(stack)

    for path in stack.directory.glob("store/blobs/*"):
        os.utime(path, (0, 0))
    assert not apply_operation(create_operation(StackStore, {"prune": True}, stack.variables)).get("failed")
    hub.requests.clear()
    next(stack.directory.glob("models/hub/*/snapshots/*/model.safetensors")).write_bytes(b"wrong")
    assert install(stack)["changed"]
    assert (load(stack.directory / "models/hub"), hub.requests) == (b"first", [])

    hub.publish(NAME, {"../../../escaped.bin": b"x"})
    assert "Invalid path" in install(stack, include=["*"], fails=True)["msg"]


@pytest.mark.parametrize("access", ["public", "gated", "private"])
def test_token_goes_only_where_it_is_needed(stack, hub, monkeypatch, access):
    hub.publish(NAME, FILES, access)
    if access != "public":
        assert "HF_TOKEN" in install(stack, fails=True)["msg"]
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    install(stack)
    authorized = [path for path, authorization in hub.requests if authorization]
    assert bool(authorized) == (access != "public")
    assert not any(path.startswith("/storage") for path in authorized)
    weights = next(path for path in stack.directory.glob("store/blobs/*") if path.stat().st_size == len(b"first"))
    assert weights.stat().st_mode & 0o777 == (0o644 if access == "public" else 0o600)


@pytest.mark.slow
def test_playbooks_with_lock_file_and_bundle(tmp_path, hub):
    commit = hub.publish(NAME, FILES, "private")
    inventory = create_inventory_writer(tmp_path)(a={}, b={})
    mirrors = {"conda-forge": (tmp_path / "channel").as_uri(), "huggingface": hub.url}
    lock_file, bundle = tmp_path / "fleet.lock", tmp_path / "bundle.tar"

    def run(playbook, *args, fails=False, **variables):
        variables = {"stack_mirrors": mirrors, "stack_models": [NAME], **variables}
        env = {"HOME": tmp_path, "HF_TOKEN": TOKEN}
        result = run_playbook(
            f"gpufleet.stack.{playbook}", *args, inventory=inventory, vars=variables, env=env, fails=fails
        )
        assert TOKEN not in result.output
        return result

    assert f"install the model {NAME} {commit[:7]}" in run("plan").output
    run("site", "-vvv", stack_lock_file=lock_file, stack_lock_update=True)
    assert json.loads(lock_file.read_text())["models"][f"{NAME}@main"]["commit"] == commit
    assert sum(path.startswith("/storage") for path, _authorization in hub.requests) == 2  # for both hosts
    assert [result["pending"] for result in run("site").get_results("Inspect the host")] == [[], []]
    second = hub.publish(NAME, FILES | {"model.safetensors": b"second"}, "private")
    run("site", "--limit=a", stack_models=[{"name": NAME, "revision": second}])
    assert load(tmp_path / "hosts/a/models/hub") == b"second"
    run("rollback", "--limit=a")
    assert load(tmp_path / "hosts/a/models/hub") == b"first"

    run("bundle", stack_bundle=bundle, bundle_controller=False)
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    run("uninstall", "--limit=a", stack_uninstall_confirm=True)
    assert not (tmp_path / "hosts/a").exists()
    shutil.rmtree(tmp_path / "store")
    hub.requests.clear()
    run("site", "--limit=a", stack_bundle=bundle, stack_offline=True, stack_lock_file=lock_file)
    assert (load(tmp_path / "hosts/a/models/hub"), hub.requests) == (b"first", [])


@pytest.mark.slow
def test_image_has_models_and_launchers(tmp_path, hub):
    hub.publish(NAME, FILES)
    with Engine(tmp_path / "engine") as engine:
        image, variables = f"{engine.repository}/small:1", create_small_stack(tmp_path) | engine.variables
        variables["stack_mirrors"]["huggingface"] = hub.url
        run_playbook("gpufleet.stack.image", vars=variables | {"image_name": image, "stack_models": [NAME]})
        script = "cat ${HF_HUB_CACHE:-~/.cache/huggingface/hub}/models--lab--tiny/snapshots/*/model.safetensors"
        for user in ("0", "4321"):
            assert engine.run(image, "bash", "-c", script, options=[f"--user={user}"]) == "first"
        options = ["--user=4321", "--entrypoint=bash"]
        assert engine.run(image, "-lc", "gpufleet-run base greeter", options=options) == "1.0"


@pytest.mark.slow
def test_real_model_with_transformers(directory):
    stack, name = Stack(directory), "sentence-transformers/all-MiniLM-L6-v2"
    copy_packages(stack.channel, "python 3.12.*", "pip")
    del stack.variables["stack_mirrors"]["pypi"]
    stack.apply("python", pip=["transformers"])
    stack.write_launchers()
    install(stack, name=name, include=["*.json", "*.txt", "model.safetensors"])
    [command] = next(
        block for block in manual.list_blocks("commands") if block.page == "docs/how-to/models.md"
    ).commands
    stack.run_shell(command.replace("openai-community/gpt2", name))
    code = (
        "import huggingface_hub, safetensors\n"
        f"path = huggingface_hub.snapshot_download({name!r})\n"
        "weights = safetensors.safe_open(path + '/model.safetensors', 'numpy')\n"
        "print(weights.get_tensor('embeddings.word_embeddings.weight').shape)"
    )
    script = f"{ENVIRONMENT_MODULES}; module load vision; HF_HUB_OFFLINE=1 python -c {shlex.quote(code)}"
    assert stack.run_shell(script) == "(30522, 384)"
