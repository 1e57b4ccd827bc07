"""Run the playbooks on the converged fleet, whose directory is the first argument. Further ones select checks."""

import contextlib
import json
import ssl
import sys
import time
import uuid
from pathlib import Path

from lab.fleet import Host
from lab.playbook import run_playbook
from lab.relays import count_sent_bytes, get_status, throttle_link

DIRECTORY = Path(sys.argv[1])
INVENTORY, STORE = DIRECTORY / "inventory.json", DIRECTORY / "store"
HOSTS = {name: Host(item["lab_container"]) for name, item in json.loads(INVENTORY.read_text())["all"]["hosts"].items()}
CLIENTS = [name for name in HOSTS if name != "server"]
PAYLOAD_BYTES = sum(
    path.stat().st_size for path in DIRECTORY.glob("channel/linux-64/*.bz2") if path.name.startswith(("large", "small"))
)


def read_registry():
    return json.loads((STORE / "relays/credentials.json").read_text())


def install_packages(hosts, *names):
    """Install each package in a task of its own, on hosts with empty caches. Return the warnings and the uploads."""
    for host in hosts:
        HOSTS[host].run("rm -rf /root/.cache/gpufleet /home/*/.cache/gpufleet")
    prefix = f"~/envs/{uuid.uuid4().hex}"
    tasks = [{"gpufleet.stack.conda_env": {"prefix": prefix + name, "packages": [name]}} for name in names]
    run = run_playbook(tasks, "-vvv", f"--limit={','.join(hosts)}", inventory=INVENTORY)
    assert len(run.changed) == len(hosts) * len(names), run
    assert read_registry()["password"] not in run.output
    warnings = {host: list_warnings(run.get_results(host=host)) for host in hosts}
    return {host: texts for host, texts in warnings.items() if texts}, run.output.count("> PUT ")


def list_warnings(results):
    return [str(warning) for result in results for warning in result.get("warnings", ())]


@contextlib.contextmanager
def inject_fault(host, script, undo_script):
    HOSTS[host].run(script)
    try:
        yield
    finally:
        HOSTS[host].run(undo_script)


def stop_unit(host, kind="relay"):
    return inject_fault(host, f"systemctl stop gpufleet-{kind}", f"systemctl start gpufleet-{kind}")


def suspend_unit(host, kind="relay"):
    return inject_fault(host, f"systemctl kill -s STOP gpufleet-{kind}", f"systemctl kill -s CONT gpufleet-{kind}")


def check_existing_nginx():
    assert HOSTS["a1"].run("systemctl is-enabled nginx || true; systemctl is-active nginx || true").split() == [
        "disabled",
        "inactive",
    ]
    assert not HOSTS["a1"].run("grep ':0050 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 || true")  # port 80
    assert HOSTS["a2"].run("systemctl is-active nginx; stat -c %U /var/lib/nginx/proxy").split() == [
        "active",
        "www-data",
    ]
    assert not HOSTS["a2"].run("find /etc/nginx -newer /run/lab-write-marker")


def check_bytes_per_relay():
    """A slice takes longer than nginx's default lock timeout of 5 s, and all hosts of a rack request it at once."""
    throttle_link(HOSTS["server"], 16)
    before = count_sent_bytes(HOSTS["server"])
    assert install_packages(CLIENTS, "large") == ({}, 0)
    sent_bytes = count_sent_bytes(HOSTS["server"]) - before
    print(f"{len(CLIENTS)} hosts, 2 relays: the server sent {sent_bytes / PAYLOAD_BYTES:.2f} times the packages' size")
    assert 2 <= sent_bytes / PAYLOAD_BYTES < 2.2  # with the headers of TCP and TLS
    assert install_packages(["a3", "b2"], "large") == ({}, 0)
    assert count_sent_bytes(HOSTS["server"]) - before - sent_bytes < 10_000
    throttle_link(HOSTS["server"], 1000)


def check_access():
    registry, (*_words, export_password) = read_registry(), (STORE / "relays/export.netrc").read_text().split()
    public_path, private_path = f"/{next(STORE.glob('blobs/*')).name}", STORE / "blobs" / ("0" * 64)
    private_path.touch(0o600)
    for endpoint in (registry["server"], *registry["relays"].values()):
        assert get_status(endpoint, public_path, f"gpufleet:{registry['password']}") == 200
        assert get_status(endpoint, public_path) == 401
        assert get_status(endpoint, public_path, f"researcher:{export_password}") == 401
        assert get_status(endpoint, f"/{private_path.name}", f"gpufleet:{registry['password']}") == 403
    private_path.unlink()
    url = registry["server"]["url"].replace(":7443", ":7445")
    export = {"url": url, "certificate": (STORE / "relays/export.pem").read_text()}
    assert get_status(export, "/", f"researcher:{export_password}") == 200
    assert get_status(export, "/") == get_status(export, "/", f"gpufleet:{registry['password']}") == 401
    for host in ("server", "a1", "a3"):
        text = HOSTS[host].run("journalctl; cat /etc/gpufleet-*/* /proc/[0-9]*/cmdline 2>/dev/null || true")
        assert registry["password"] not in text


def check_dead_and_unauthorized_relays():
    htpasswd = "/etc/gpufleet-relay/htpasswd"
    with stop_unit("a1"), inject_fault("b1", f"sed -i s/^g/x/ {htpasswd}", f"sed -i s/^x/g/ {htpasswd}"):
        warnings, upload_count = install_packages(["a3", "b2"], "first", "second")
    [dead], [unauthorized] = warnings["a3"], warnings["b2"]
    assert "relay a1" in dead and "refused the connection" in dead, dead
    assert "relay b1" in unauthorized and "rejected the password" in unauthorized, unauthorized
    assert upload_count == 0
    assert HOSTS["a2"].run("find /var/cache/gpufleet-relay -type f | wc -l") == "42"


def check_hung_relay_and_push():
    with suspend_unit("b1"), stop_unit("server", "store"):
        start_time = time.monotonic()
        warnings, upload_count = install_packages(["b2"], "first", "second")
        print(f"two tasks with a hung relay and a dead server took {time.monotonic() - start_time:.0f} s")
    hung, dead = warnings["b2"]
    assert "relay b1" in hung and "timed out" in hung, hung
    assert "the store's server" in dead, dead
    assert upload_count == 2


def check_corrupt_relay():
    corrupt_file = """truncate -s -1 "$1"; printf x >> "$1" """
    HOSTS["a1"].run(f"find /var/cache/gpufleet-relay -type f -exec sh -c '{corrupt_file}' sh {{}} ';'")
    warnings, upload_count = install_packages(["a3"], "large")
    assert ["relay a1" in text and "corrupt" in text for text in warnings["a3"]] == [True], warnings
    assert upload_count == 0
    assert install_packages(["a4"], "large") == ({}, 0)


def check_errors():
    arguments = ["gpufleet.stack.relays", "--limit=a2"]
    for variables, message in (
        ({"relays_cache_dir": "/root/cache"}, "cannot enter /root"),
        ({"relays_port": 80}, "Address already in use"),
    ):
        assert message in run_playbook(*arguments, inventory=INVENTORY, vars=variables, fails=True).output
    run_playbook(*arguments, inventory=INVENTORY)
    assert get_status(read_registry()["relays"]["a2"], "/health") == 401


def check_rotation():
    old, old_netrc = read_registry(), (STORE / "relays/export.netrc").read_text()
    arguments = ["gpufleet.stack.relays", "-e", "relays_rotate=hosts", "--diff", "-vvv"]
    predicted = run_playbook(*arguments, "--check", inventory=INVENTORY)
    assert read_registry() == old
    run, new = run_playbook(*arguments, inventory=INVENTORY), read_registry()
    assert sorted(predicted.changed) == sorted(run.changed)
    assert not any(secret in run.output for secret in (old["password"], new["password"], "PRIVATE KEY"))
    assert (STORE / "relays/export.netrc").read_text() == old_netrc
    for endpoint in (new["server"], *new["relays"].values()):
        assert get_status(endpoint, "/health", f"gpufleet:{old['password']}") == 401
    with contextlib.suppress(ssl.SSLCertVerificationError):
        raise AssertionError(f"the old certificate gives {get_status(old['server'], '/health')}")
    assert install_packages(["a3", "b2"], "first") == ({}, 0)


def check_removal():
    arguments = ["gpufleet.stack.relays", "-e", "relays_state=absent"]
    assert run_playbook(*arguments, "--limit=a1", inventory=INVENTORY).changed == [("a1", "Set up or remove the relay")]
    assert read_registry()["relays"].keys() == {"a2", "b1"}
    predicted = run_playbook(*arguments, "--check", inventory=INVENTORY)
    assert sorted(predicted.changed) == sorted(run_playbook(*arguments, inventory=INVENTORY).changed)
    assert not run_playbook(*arguments, inventory=INVENTORY).changed
    assert not list(STORE.glob("relays/*"))
    for name in ("server", "a1", "a2", "b1"):
        script = (
            "find /etc /var /run -regex '.*/gpufleet-\\(relay\\|store\\|export\\).*'; grep gpufleet /etc/passwd || true"
        )
        assert not HOSTS[name].run(script), name
    assert HOSTS["a2"].run("systemctl is-active nginx") == "active"


for name in sys.argv[2:] or [name for name in globals() if name.startswith("check_")]:
    globals()[name]()
    print(f"{name} passed", flush=True)
