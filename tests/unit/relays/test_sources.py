"""The controller's side: which blobs go to which source, and the role's variables."""

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.secrets import redact
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible import transfer
from ansible_collections.gpufleet.stack.plugins.plugin_utils._relays import operation
from ansible_collections.gpufleet.stack.plugins.plugin_utils._relays.certificates import (
    generate_certificate,
    is_certificate_current,
)
from ansible_collections.gpufleet.stack.plugins.plugin_utils._relays.registry import edit_registry, get_registry_path
from lab.local_context import create_operation

PASSWORD = "registry-test-password"


@pytest.fixture
def create_context(tmp_path, monkeypatch):
    """`transfer_blobs` returns the names of the blobs that it would push."""
    monkeypatch.setattr(transfer, "transfer_blobs", lambda _context, blobs: [blob["name"] for blob in blobs])

    def create_context(**variables):
        variables.setdefault("stack_store", tmp_path / "store")
        context = create_operation(lambda context, _options: context, {}, variables)
        context.action._connection.transport = "ssh"
        return context

    with edit_registry(create_context().store) as registry:
        endpoints = {name: {"url": name, "certificate": ""} for name in ("r1", "r2", "server")}
        registry.update(password=PASSWORD, server=endpoints.pop("server"), relays=endpoints)
    return create_context


def send_blobs(context, failed_urls=(), unserved_names=()):
    """Return the pushed names, the downloaded names and the sources of each round trip."""
    blobs, round_trips = [], []
    for name, mode in (("a", 0o644), ("b", 0o644), ("private", 0o600)):
        (path := context.store.root / name).write_text(name)
        path.chmod(mode)
        blobs.append(context.store.add(path))

    def send(pushed_names, download):
        if not download:
            round_trips.append((pushed_names, [], []))
            return {}
        names = [blob["name"] for blob, _size in download.params["blobs"]]
        round_trips.append((pushed_names, names, [source["url"] for source in download.params["sources"]]))
        unserved = [blob for blob in blobs if blob["name"] in unserved_names]
        reply = {"failed_urls": failed_urls, "unserved_blobs": unserved}
        return {"download": reply} | ({"missing_blobs": unserved} if unserved else {})

    assert transfer.send_with_blobs(context, blobs, send) == {}
    return round_trips


@pytest.mark.parametrize(
    ("relays", "urls"), [(["r2", "r1"], ["r2", "r1", "server"]), ("r1, r2", ["r1", "r2", "server"]), ([], ["server"])]
)
def test_only_private_blobs_are_pushed(create_context, relays, urls):
    assert send_blobs(create_context(stack_relays=relays)) == [(["private"], ["a", "b"], urls)]


def test_host_without_relays_gets_a_push(create_context):
    assert send_blobs(create_context()) == [(["a", "b", "private"], [], [])]


def test_failed_source_is_skipped_by_that_host(create_context):
    context = create_context(stack_relays=["r1"])
    assert send_blobs(context, ["r1"], ["b"])[1] == (["b"], [], [])
    assert send_blobs(context, ["server"]) == [(["private"], ["a", "b"], ["server"])]
    assert send_blobs(context) == [(["a", "b", "private"], [], [])]
    context.task_vars["inventory_hostname"] = "other"
    assert send_blobs(context)[0][2] == ["r1", "server"]


def test_unknown_relay_warns(create_context):
    context = create_context(stack_relays=["r3"])
    assert send_blobs(context)[0][2] == ["server"]
    assert "r3" in context.warnings[0]


def test_other_store_needs_the_credentials(create_context, tmp_path):
    context = create_context(stack_relays=["r1"], stack_store=tmp_path / "other")
    assert send_blobs(context) == [(["a", "b", "private"], [], [])]
    assert "stack_relay_credentials" in context.warnings[0]
    context.task_vars["stack_relay_credentials"] = str(get_registry_path(create_context().store))
    assert send_blobs(context)[0][2] == ["r1", "server"]
    assert PASSWORD not in redact(f"text with {PASSWORD}")


def test_registry_keeps_the_mode_that_its_owner_set(create_context):
    store = create_context().store
    path = get_registry_path(store)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o640)
    with edit_registry(store) as registry:
        registry["password"] = "rotated-test-password"
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("relays_port", 70000),
        ("relays_cache_size", "1g; include x"),
        ("relays_cache_dir", "cache"),
        ("relays_export_dir", "/srv\nExecStart=x"),
        ("relays_rotate", "true"),
    ],
)
def test_invalid_variable_is_named(create_context, name, value):
    with pytest.raises(StackError, match=name):
        operation.read_variables(create_context(**{name: value}))


@pytest.mark.parametrize("address", ["a;b", "https://a", "a:80", "a b", "fe80::1%eth0", ""])
def test_invalid_address_is_rejected(address):
    with pytest.raises(StackError, match="relays_address"):
        operation.validate_address("relays_address", address)


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::1", "gpu01.example.org"])
def test_certificate_is_for_one_address(address):
    certificate = generate_certificate(operation.validate_address("relays_address", address))[0]
    assert is_certificate_current(certificate, address)
    assert not is_certificate_current(certificate, "192.0.2.2")
    assert not is_certificate_current(certificate[:200], address)
