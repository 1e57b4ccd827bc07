"""Signing and verifying bundles, with the real ssh-keygen and ssh-agent."""

import contextlib
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda import bootstrap
from ansible_collections.gpufleet.stack.plugins.plugin_utils._executor.planning import read_plan_variables
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.bundle import archive, signatures
from lab import local_context, run_command
from lab.bundles import BundleController, alter_payload
from lab.local_context import create_operation


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


def create_key(path, passphrase="", key_type="ed25519"):
    run_command("ssh-keygen", "-q", "-t", key_type, "-N", passphrase, "-C", "release key", "-f", path)
    return path


def get_public_path(key):
    return key.with_name(f"{key.name}.pub")


@pytest.fixture
def key(tmp_path):
    return create_key(tmp_path / "release key")


@pytest.fixture
def outside(tmp_path):
    return BundleController(tmp_path / "outside")


@pytest.fixture
def inside(tmp_path):
    return BundleController(tmp_path / "inside")


@pytest.fixture
def bundle(outside, key, tmp_path):
    assert outside.write(tmp_path / "fleet.tar", "a", signing_key=key)["changed"]
    return tmp_path / "fleet.tar"


@pytest.fixture
def signers(key, tmp_path):
    (tmp_path / "allowed signers").write_text(f"release@example.org {get_public_path(key).read_text()}")
    return tmp_path / "allowed signers"


@pytest.fixture
def hashed_bundles(monkeypatch):
    """Has an item for each time that ssh-keygen reads a bundle to verify it."""
    calls, pipe_bundle = [], signatures._pipe_bundle
    monkeypatch.setattr(signatures, "_pipe_bundle", lambda *args: calls.append(args) or pipe_bundle(*args))
    return calls


def append_member(bundle, name="controller/extra.sh"):
    with tarfile.open(bundle, "a") as tar:
        tar.addfile(tarfile.TarInfo(name), io.BytesIO())


def sign_manually(bundle, key, namespace="gpufleet-bundle"):
    signatures.get_signature_path(bundle).unlink(missing_ok=True)
    run_command("ssh-keygen", "-Y", "sign", "-n", namespace, "-f", key, bundle)


def test_ssh_keygen_verifies_without_collection(bundle, signers):
    script = 'ssh-keygen -Y verify -f "$0" -I release@example.org -n gpufleet-bundle -s fleet.tar.sig < fleet.tar'
    assert run_command("sh", "-c", script, signers, cwd=bundle.parent).startswith("Good")
    append_member(bundle)
    with pytest.raises(RuntimeError, match="incorrect signature"):
        run_command("sh", "-c", script, signers, cwd=bundle.parent)


def test_unchanged_bundle_is_hashed_once(bundle, signers, inside, hashed_bundles):
    results = [inside.load(bundle, stack_bundle_signers=signers) for _index in range(2)]
    assert [(result["files"], result["warnings"]) for result in results] == [(3, []), (0, [])]
    assert results[1]["signer"].startswith("release@example.org with ED25519 key SHA256:")
    assert len(hashed_bundles) == 1


@pytest.mark.parametrize("history", ["none", "unverified", "verified"])
@pytest.mark.parametrize("fault", ["unsigned", "altered", "appended", "key", "namespace", "truncated signature"])
def test_untrusted_bundle_is_rejected(bundle, signers, key, inside, tmp_path, history, fault):
    if history != "none":
        assert inside.load(bundle, stack_bundle_signers=signers if history == "verified" else None)["files"]
    signature = signatures.get_signature_path(bundle)
    inject, expected = {
        "unsigned": (signature.unlink, "there is no SSH signature"),
        "altered": (lambda: alter_payload(bundle), "it was altered"),
        "appended": (lambda: append_member(bundle), "it was altered"),
        "key": (lambda: sign_manually(bundle, create_key(tmp_path / "other")), "not signed by a currently valid key"),
        "namespace": (lambda: sign_manually(bundle, key, "git"), "namespace does not match"),
        "truncated signature": (lambda: os.truncate(signature, 100), "its .sig file is complete"),
    }[fault]
    inject()
    before = inside.read_state()
    assert expected in inside.load(bundle, stack_bundle_signers=signers)["msg"]
    assert inside.read_state() == before


@pytest.mark.parametrize("options", ['valid-before="20200101"', 'namespaces="git"'])
def test_signer_restrictions_apply_to_verified_bundle(bundle, signers, inside, options):
    assert inside.load(bundle, stack_bundle_signers=signers)["signer"]
    signers.write_text(signers.read_text().replace(" ", f" {options} ", 1))
    assert f"{signers}:1: key" in inside.load(bundle, stack_bundle_signers=signers)["msg"]


@pytest.mark.parametrize("stage", ["read_head", "parse_head"])
def test_bundle_swapped_during_load_is_rejected(bundle, signers, outside, inside, tmp_path, monkeypatch, stage):
    """The signed content is in the file either only while ssh-keygen reads it, or only until then."""
    outside.write(other := tmp_path / "other.tar", "b")
    signed, function = bundle.read_bytes(), getattr(archive, stage)
    replacement = signed if stage == "read_head" else other.read_bytes()
    bundle.write_bytes(other.read_bytes() if stage == "read_head" else signed)
    monkeypatch.setattr(archive, stage, lambda *args: (function(*args), bundle.write_bytes(replacement))[0])
    assert "altered" in inside.load(bundle, stack_bundle_signers=signers)["msg"]
    assert inside.list_packages() == []


def test_bundle_cannot_record_verification(inside, tmp_path):
    entry = {"sha256": hashlib.sha256().hexdigest(), "name": "file", "size": 0}
    manifest = {"format": 1, "files": {f"store/refs/verified-bundles/{'0' * 64}.json": entry}}
    with pytest.raises(StackError, match="invalid entry"):
        archive.parse_manifest(json.dumps(manifest).encode(), "Cannot read")


def test_signature_of_delta_covers_inherited_files(outside, inside, key, signers, tmp_path):
    outside.write(base := tmp_path / "base.tar", "a")
    outside.write(delta := tmp_path / "delta.tar", "a", "b", base=base, signing_key=key)
    alter_payload(base)
    assert "missing or altered: a" in inside.load(delta, stack_bundle_signers=signers)["msg"]
    base.write_bytes(base.read_bytes().replace(b"PAYLOAD", b"payload"))
    assert inside.load(delta, stack_bundle_signers=signers)["signer"]
    assert inside.list_packages() == ["a", "b"]


def test_unverified_signature_warns(bundle, inside):
    result = inside.load(bundle)
    assert result["signer"] is None
    assert result["warnings"] == [
        f"{bundle} has a signature, which was not verified, since stack_bundle_signers is not set."
    ]


def test_plan_and_private_python_verify_bundle(bundle, signers, inside, monkeypatch):
    alter_payload(bundle)
    variables = {"stack_store": inside.store.root, "stack_offline": True, "stack_bundle": bundle}
    context = create_operation(lambda context, _options: context, {}, variables | {"stack_bundle_signers": signers})
    monkeypatch.setattr(type(context), "role_defaults", set())
    monkeypatch.setattr(bootstrap, "_find_stored_solution", lambda _store, target: ("python", target))
    with pytest.raises(StackError, match="it was altered"):
        read_plan_variables(context, {})
    with pytest.raises(StackError, match="it was altered"):
        bootstrap.fetch_python(context, {"machine": "x86_64", **bootstrap.OLDEST_PLATFORM})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("prefix", ["", "# Release keys\n\n  ", '*@example.org,ops namespaces="gpufleet-bundle"\t'])
def test_files_saved_on_windows(bundle, key, signers, outside, inside, encoding, prefix):
    signers.write_text(prefix + get_public_path(key).read_text().strip(), encoding, newline="\r\n")
    key.write_text(key.read_text().strip(), encoding, newline="\r\n")
    assert outside.write(bundle, "b", signing_key="~/release key")["changed"]
    signature = signatures.get_signature_path(bundle)
    signature.write_text(signature.read_text(), encoding, newline="\r\n")
    assert inside.load(bundle, stack_bundle_signers="~/allowed signers")["signer"]


def test_invalid_signers(bundle, key, inside, tmp_path):
    (tmp_path / "empty").touch()
    inline = get_public_path(key).read_text()
    for value in (key, tmp_path / "empty", tmp_path, bundle, inline, key.read_text(), [str(key)], True, False):
        message = inside.load(bundle, stack_bundle_signers=value)["msg"]
        assert message.startswith("Invalid stack_bundle_signers") and "PRIVATE" not in message
    assert "Cannot find" in inside.load(bundle, stack_bundle_signers=tmp_path / "absent")["msg"]


def test_signature_changes_only_with_key_or_content(bundle, outside, key, tmp_path):
    signature, other = signatures.get_signature_path(bundle), create_key(tmp_path / "other", key_type="ecdsa")

    def write_bundle(*packages, **options):
        before = signature.read_bytes()
        predicted = outside.write(bundle, *packages, check_mode=True, **options)["changed"]
        assert signature.read_bytes() == before
        result = outside.write(bundle, *packages, **options)
        assert result["changed"] == predicted == (not signature.exists() or signature.read_bytes() != before)
        return result

    changes = [write_bundle("a", signing_key=item)["changed"] for item in (key, other, other, None)]
    assert changes == [False, True, False, False]
    assert write_bundle("b", signing_key=other)["changed"]
    assert "Set bundle_signing_key" in write_bundle("c")["warnings"][0]
    assert not signature.exists()


def test_invalid_key_or_foreign_signature_fails_before_writing(outside, key, tmp_path):
    (tmp_path / "notes").write_text("text")
    assert (
        "Invalid bundle_signing_key" in outside.write(tmp_path / "new.tar", "a", signing_key=tmp_path / "notes")["msg"]
    )
    shutil.copy(tmp_path / "notes", tmp_path / "new.tar.sig")
    assert "it is no SSH signature" in outside.write(tmp_path / "new.tar", "a", signing_key=key)["msg"]
    assert not (tmp_path / "new.tar").exists()


@contextlib.contextmanager
def start_agent(socket):
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            yield
        finally:
            agent.terminate()


def test_encrypted_key_needs_agent_and_never_prompts(outside, inside, tmp_path, tmp_path_factory, monkeypatch):
    key, bundle, askpass = create_key(tmp_path / "key", "passphrase"), tmp_path / "fleet.tar", tmp_path / "askpass"
    askpass.write_text("#!/bin/sh\necho passphrase\n")
    askpass.chmod(0o755)
    socket = tmp_path_factory.mktemp("agent") / "socket"
    for name, value in {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force", "DISPLAY": "none"}.items():
        monkeypatch.setenv(name, str(value))
    assert "add an encrypted key to ssh-agent" in outside.write(bundle, "a", signing_key=key)["msg"]
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    with start_agent(socket):
        run_command("ssh-add", key)
        assert outside.write(bundle, "a", signing_key=key)["changed"]
        key.unlink()
        assert outside.write(bundle, "b", signing_key=get_public_path(key))["changed"]
    assert inside.load(bundle, stack_bundle_signers=get_public_path(key))["signer"]


def test_certificate_authority(bundle, key, signers, outside, inside, tmp_path):
    authority = create_key(tmp_path / "authority")
    run_command("ssh-keygen", "-s", authority, "-I", "id", "-n", "release@example.org", get_public_path(key))
    signers.write_text(f"*@example.org cert-authority {get_public_path(authority).read_text()}")
    assert outside.write(bundle, "a", signing_key=f"{key}-cert.pub")["changed"]
    assert not outside.write(bundle, "a", signing_key=f"{key}-cert.pub")["changed"]
    assert inside.load(bundle, stack_bundle_signers=signers)["signer"].startswith("release@example.org")


def test_key_in_vault(key, signers, outside, inside, tmp_path, monkeypatch):
    secret, loader = VaultSecret(b"password"), DataLoader()
    loader.set_vault_secrets([("default", secret)])
    monkeypatch.setattr(local_context, "DataLoader", lambda: loader)
    key.write_bytes(VaultLib().encrypt(key.read_bytes(), secret))
    key.chmod(0o644)
    assert [outside.write(tmp_path / "fleet.tar", "a", signing_key=key)["changed"] for _index in range(2)] == [
        True,
        False,
    ]
    assert inside.load(tmp_path / "fleet.tar", stack_bundle_signers=signers)["signer"]
