"""Tokens, private CAs, proxies, channels that only a host can see, and become."""

import base64
import ssl

import pytest
from lab import run_command
from lab.conda import build_env_task, get_tiny_channel
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.server import Server

SECRET = "s3cr3t-token"


def test_channel_token_does_not_leak(run, channel, web, tmp_path):
    (channel.parent / "t").mkdir()
    (channel.parent / "t" / SECRET).mkdir()
    channel.rename(channel.parent / "t" / SECRET / "tiny")
    url = web.url.replace("://", f"://me:{SECRET}@") + "/t/${TOKEN}/"
    tasks = [
        build_env_task("make", prefix=tmp_path / "e", packages=["app"], channels=[url + "tiny"]),
        build_env_task("relayed", prefix=tmp_path / "r", packages=["other"], channels=[url + "tiny"], via="host"),
        build_env_task("wrong", fails=True, prefix=tmp_path / "e", packages=["nope"], channels=[url + "typo"]),
    ]
    playbook = run(tasks, "-vvv", "--diff", env={"TOKEN": SECRET})
    assert playbook.get_result("make")["packages"]["app"] == "2.0"
    assert f"{web.url}/typo" in playbook.get_result("wrong")["msg"]
    assert SECRET not in playbook.output
    stored = [
        path
        for directory in ("e", "r", "store", "home")
        for path in (tmp_path / directory).rglob("*")
        if path.is_file()
    ]
    assert not [path for path in stored if SECRET.encode() in path.read_bytes()]


def test_private_ca_needs_variable(run, channel, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    subject = ("-subj", "/CN=lab", "-addext", "subjectAltName=IP:127.0.0.1")
    run_command(
        "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject, "-keyout", key, "-out", certificate
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class TlsServer(Server):
        def get_request(self):
            connection, client = super().get_request()
            return context.wrap_socket(connection, server_side=True), client

    with TlsServer(channel) as server:
        task = [
            build_env_task(prefix=tmp_path / "e", packages=["other"], channels=[server.url.replace("http", "https")])
        ]
        message = run(task, fails=True).get_result()["msg"]
        assert "CERTIFICATE_VERIFY_FAILED" in message
        assert "SSL_CERT_FILE" in message
        assert run(task, env={"SSL_CERT_FILE": certificate}).get_result()["packages"] == {"other": "2.0"}


def test_proxy_forwards_credentials(run, channel, tmp_path):
    authorizations = set()
    with Server(channel.parent) as proxy:

        class ProxyHandler(proxy.RequestHandlerClass):
            def do_GET(self):
                authorizations.add(self.headers["Authorization"])
                self.path = self.path.removeprefix("http://127.0.0.1:9")
                super().do_GET()

        proxy.RequestHandlerClass = ProxyHandler
        task = build_env_task(prefix=tmp_path / "e", packages=["other"], channels=["http://me:p%40ss@127.0.0.1:9/tiny"])
        assert run([task], env={"http_proxy": proxy.url, "no_proxy": ""}).get_result()["packages"] == {"other": "2.0"}
    assert authorizations == {"Basic " + base64.b64encode(b"me:p@ss").decode()}


@pytest.mark.slow
def test_become_with_host_channel():
    with Fleet() as fleet:
        host = fleet.add("a", user="sudoer", volumes=[f"{get_tiny_channel()}:/srv/only-here:ro"], packages=["acl"])
        options = {"packages": ["app"], "channels": ["file:///srv/only-here"], "via": "host"}
        options["variables"] = {"TOKEN": SECRET}
        host.track_writes()
        checked = run_playbook(
            [build_env_task(check=True, prefix="/opt/e", **options) | {"become": True}], inventory=fleet.inventory
        )
        assert checked.get_result()["packages"] == {"app": "2.0", "lib": "2.0"}
        assert host.list_written_paths() == []

        tasks = [
            build_env_task("root", prefix="/opt/e", **options) | {"become": True},
            build_env_task("user", prefix="~/e", **options) | {"become": True, "become_user": "user"},
            build_env_task("denied", fails=True, prefix="/opt/mine", **options),
        ]
        assert "become may be needed" in run_playbook(tasks, inventory=fleet.inventory).get_result("denied")["msg"]
        assert host.run("/opt/e/bin/app; cat /opt/e/conda-meta/history > /dev/null", user="user") == "2.0"
        assert host.run("find /opt/e -not -perm -o=r; stat -c %U /home/user/e/bin/app") == "user"
        assert SECRET not in host.run("journalctl")


def test_delegate_uses_own_cache(run, tmp_path):
    other = {"name": "other", "ansible_connection": "local", "stack_cache_dir": tmp_path / "theirs"}
    task = build_env_task(prefix=tmp_path / "e", packages=["other"]) | {"delegate_to": "other"}
    run([{"ansible.builtin.add_host": other}, task])
    assert list((tmp_path / "theirs/blobs").iterdir())
    assert not (tmp_path / "home/.cache/gpufleet").exists()
