"""The rendered configurations in a real nginx, and the role's defaults on a controller with systemd."""

import base64
import contextlib
import hashlib
import json
import os
import random
import shlex
import socket
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall, read_chunk
from ansible_collections.gpufleet.stack.plugins.module_utils._relays.client import download_blobs
from ansible_collections.gpufleet.stack.plugins.module_utils._relays.configuration import Layout, render_configuration
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible import transfer
from ansible_collections.gpufleet.stack.plugins.plugin_utils._relays.certificates import generate_certificate
from ansible_collections.gpufleet.stack.plugins.plugin_utils._relays.operation import format_password_entry
from ansible_collections.gpufleet.stack.plugins.plugin_utils._relays.registry import edit_registry
from lab import ROOT, run_command
from lab.channel import Channel
from lab.fleet import SSH_ARGS, Fleet
from lab.local_context import create_operation
from lab.relays import NGINX_IMAGE, get_status
from lab.tools import get_tool_prefix

PASSWORD = "nginx-test-password"


@pytest.fixture
def start_nginx():
    """Start an instance on loopback, with `access.log` in place of syslog. It listens before it forks a worker."""

    def start_instance(kind, directory=None, upstream=None):
        etc = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nginx-")))
        etc.chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        cache_parent = str(etc / 'a $b; "c\\')
        os.mkdir(cache_parent)
        settings = {"kind": kind, "port": port, "directory": cache_parent, "cache_size": "1g", "upstream": upstream}
        text = render_configuration(settings, Layout("www-data", etc, etc), 2, False)
        text = text.replace("listen ", "listen 127.0.0.1:")
        text = text.replace("syslog:server=unix:/dev/log,nohostname,tag=gpufleet", f"{etc}/access.log")
        certificate, key = generate_certificate("127.0.0.1")
        files = {"nginx.conf": text, "certificate.pem": certificate, "key.pem": key.reveal()}
        files |= {"htpasswd": format_password_entry("gpufleet", PASSWORD)}
        for name, content in (files | {"upstream.pem": (upstream or {}).get("certificate", "")}).items():
            (etc / name).write_text(content)
        subprocess.run(["nginx", "-c", etc / "nginx.conf"], cwd=directory, check=True, stderr=subprocess.DEVNULL)
        stack.callback(stop_instance, etc)
        return {"url": f"https://127.0.0.1:{port}", "certificate": certificate}, etc

    with contextlib.ExitStack() as stack:
        yield start_instance


def stop_instance(etc):
    subprocess.run(["nginx", "-c", etc / "nginx.conf", "-s", "stop"], capture_output=True)


@pytest.fixture
def context(tmp_path):
    """`tmp_path` has a parent with mode 0700, like a home directory."""
    variables = {"stack_store": tmp_path / "store", "stack_cache_dir": tmp_path / "cache", "stack_relays": ["r1", "r2"]}
    context = create_operation(lambda context, _options: context, {}, variables)
    (context.store.root / "blobs").mkdir()
    return context


def add_blob(store, content, mode=0o644):
    (path := store.root / "file").write_bytes(content)
    path.chmod(mode)
    return store.add(path)


def test_concurrent_hosts_cost_one_transfer(start_nginx, context, tmp_path):
    contents = [random.randbytes(size) for size in (0, 1, 1000, 8 << 20, 20 << 20)]
    blobs = [(add_blob(context.store, content), len(content)) for content in contents]
    server, server_directory = start_nginx("store", context.store.root / "blobs")
    relay = start_nginx("relay", upstream=server)[0]
    params = {"sources": [relay | {"label": "relay"}], "password": PASSWORD, "blobs": blobs}

    with ThreadPoolExecutor(6) as pool:
        calls = [ModuleCall(params, Cache(str(tmp_path / f"host{index}")), False) for index in range(6)]
        futures = [pool.submit(download_blobs, call) for call in calls]
        while not all(future.done() for future in futures):  # each use of a blob sets its modification time
            os.utime(context.store.path(blobs[-1][0]), (0, random.randrange(1 << 30)))
    assert [future.result() for future in futures] == [{"unserved_blobs": [], "failed_urls": [], "warnings": []}] * 6
    lines = [line for line in (server_directory / "access.log").read_text().splitlines() if "/health" not in line]
    assert sum(int(line.split()[-2]) for line in lines) == sum(map(len, contents))


def test_access_is_restricted(start_nginx, context):
    public, private = add_blob(context.store, b"public"), add_blob(context.store, b"private", 0o600)
    server = start_nginx("store", context.store.root / "blobs")[0]
    for endpoint in (server, start_nginx("relay", upstream=server)[0]):
        paths = [f"/{public['sha256']}", f"/{private['sha256']}", "/", "/../store.json", f"/{'0' * 64}"]
        assert [get_status(endpoint, path, f"gpufleet:{PASSWORD}") for path in paths] == [200, 403, 403, 400, 404]
        for credentials in (None, "gpufleet:wrong"):
            assert [get_status(endpoint, path, credentials) for path in (paths[0], "/health")] == [401, 401]


def test_relay_verifies_the_server(start_nginx, context):
    server = start_nginx("store", context.store.root / "blobs")[0]
    relay = start_nginx("relay", upstream=server | {"certificate": generate_certificate("127.0.0.1")[0]})[0]
    assert get_status(relay, "/health", f"gpufleet:{PASSWORD}") == 502


def test_module_call_falls_back_once(start_nginx, context, monkeypatch):
    monkeypatch.setattr(transfer, "_can_read_store", lambda _context: False)
    blobs = [add_blob(context.store, content) for content in (b"first", b"second")]
    server = start_nginx("store", context.store.root / "blobs")[0]
    relay = start_nginx("relay", upstream=server)[0]
    with edit_registry(context.store) as registry:
        registry.update(password=PASSWORD, relays={"r1": server | {"certificate": relay["certificate"]}, "r2": relay})
    results, run_module = [], context.run_module
    monkeypatch.setattr(context, "run_module", lambda *args: results.append(run_module(*args)) or results[-1])

    for blob in blobs:
        chunk = context.call(read_chunk, {"blob": blob, "offset": 0}, [blob])["chunk"]
        assert hashlib.sha256(base64.b64decode(chunk)).hexdigest() == blob["sha256"]
    assert ["relay r1" in str(result.get("warnings")) for result in results] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["pip", "uv", "conda", "micromamba"])
def test_researchers_install_from_the_export(start_nginx, tmp_path, tool):
    directory, target = tmp_path / "export", tmp_path / "target"
    Channel(directory / "conda").add("greeter", "1.0")
    (directory / "simple/greeter").mkdir(parents=True)
    with zipfile.ZipFile(directory / "simple/greeter/greeter-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeter-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n")
        wheel.writestr("greeter-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeter-1.0.dist-info/RECORD", "")
    endpoint, etc = start_nginx("export", directory)
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login gpufleet password {PASSWORD}\n")
    (tmp_path / ".netrc").chmod(0o600)
    (tmp_path / ".condarc").write_text(f"ssl_verify: {etc}/certificate.pem\n")
    env = {"PATH": os.defpath, "HOME": tmp_path, "PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1"}
    if tool in ("pip", "uv"):
        argv = [sys.executable, "-m", *["uv"] * (tool == "uv"), "pip", "install", "--cert", etc / "certificate.pem"]
        argv += ["--index-url", f"{endpoint['url']}/simple", "--target", target]
    else:
        argv = [get_tool_prefix("conda", "mamba", "micromamba") / "bin" / tool, "create", "--yes", "--prefix", target]
        argv += ["--override-channels", "--channel", f"{endpoint['url']}/conda"]
    run_command(*argv, "greeter", env=env | {"CONDA_PKGS_DIRS": tmp_path / "pkgs"})
    assert list(target.rglob("greeter*"))


@pytest.mark.slow
def test_defaults_on_a_controller(tmp_path):
    """A user with sudo and umask 027 has the default store, in a home directory that only that user can enter."""
    channel = Channel(tmp_path / "channel")
    channel.add("greeter", "1.0")
    python, libraries = Path(sys.executable).resolve(), sysconfig.get_path("purelib")
    volumes = [f"{path}:{path}:ro" for path in (ROOT, libraries, python.parents[1])]
    with Fleet() as fleet:
        controller = fleet.add("controller", volumes=volumes, packages=["nginx-light", "libyaml-0-2"])
        hosts = {"r1": fleet.add("r1", **NGINX_IMAGE), "gpu1": fleet.add("gpu1")}
        variables = {"ansible_user": "sudoer", "ansible_ssh_args": f"{SSH_ARGS} -i ~/key", "stack_relays": ["r1"]}
        variables["stack_mirrors"] = {"conda-forge": fleet.serve(channel.directory).url}
        addresses = {name: {"ansible_host": host.address} for name, host in hosts.items()}
        task = {"gpufleet.stack.conda_env": {"prefix": "~/env", "packages": ["greeter"]}}
        files = {"fleet.json": json.dumps({"all": {"hosts": addresses, "vars": variables}})}
        files["env.json"] = json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [task]}])
        for name, text in (files | {"key": (fleet.directory / "key").read_text()}).items():
            controller.run(f"cd; chmod 700 .; umask 077; printf %s {shlex.quote(text)} > {name}", user="sudoer")

        def run_playbook(arguments):
            setup = f"cd; umask 027; export LC_ALL=C.UTF-8 ANSIBLE_COLLECTIONS_PATH={ROOT}/collections"
            command = f"PYTHONPATH={libraries} {python} -m ansible playbook -i fleet.json {arguments}"
            return controller.run(f"{setup}; {command} 2>&1", user="sudoer")

        assert "changed: " in run_playbook("gpufleet.stack.relays")
        assert "changed: " not in run_playbook("gpufleet.stack.relays")
        output = run_playbook("env.json -vvv")
        assert "> PUT " not in output and "Cannot download" not in output
        assert hosts["gpu1"].run("~/env/bin/greeter", user="sudoer") == "1.0"
        assert controller.address in hosts["r1"].run("cat /etc/gpufleet-relay/nginx.conf")

        controller.run("rm -r ~/.local/share/gpufleet/store", user="sudoer")
        with pytest.raises(RuntimeError, match="Cannot take over"):
            run_playbook("gpufleet.stack.relays")
        run_playbook("gpufleet.stack.relays -e relays_rotate=hosts")
        hosts["gpu1"].run("rm -r ~/env ~/.env.gpufleet ~/.cache", user="sudoer")
        assert "> PUT " not in run_playbook("env.json -vvv --limit=gpu1")
