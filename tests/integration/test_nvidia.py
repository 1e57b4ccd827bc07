"""The NVIDIA roles through real apt and dnf, mostly their failures. The scenario `nvidia` covers a successful run."""

import json
import re
import tarfile

import pytest
from lab import nvidia
from lab.fleet import Fleet
from lab.nvidia_packages import KERNEL, create_cudnn_files
from lab.os_repos import Package
from lab.playbook import run_playbook

RELEASES = ("ubuntu2204", "rhel9")
INSTALL_KERNEL = f"dnf --assumeyes install kernel-core-{KERNEL}"


@pytest.fixture
def fleet():
    with Fleet() as fleet:
        yield fleet


def stack_task(name, **options):
    return {"name": name, "gpufleet.stack.nvidia_stack": options, "become": True}


def failing_task(name, **options):
    return stack_task(name, **options) | {"ignore_errors": True}


def role_task(name, **variables):
    prefixed = {f"{name}_{key}": value for key, value in variables.items()}
    return {"ansible.builtin.include_role": {"name": f"gpufleet.stack.{name}"}, "vars": prefixed}


def shell_task(name, script):
    return {"name": name, "ansible.builtin.shell": script, "become": True}


def build_prefetch_tasks(roles, package_options):
    """Plan, and prefetch only `roles`. The role powerai has an os_packages operation, which gets `package_options`."""
    variables = {"powerai_src": package_options.get("src"), "powerai_packages": package_options["names"]}
    variables |= {"stack_accept_licenses": ["ibm"], "roles_only": {"roles": roles}}
    return [
        role_task("plan"),
        {"ansible.builtin.set_fact": {"stack_plan": "{{ stack_plan | combine(roles_only) }}"}, "vars": variables},
        {"gpufleet.stack.stack_bundle": {"state": "fetched"}, "vars": variables},
    ]


def use_installers(fleet):
    local = nvidia.get_repositories() / "local"
    installers = dict(zip(RELEASES, (next(local.glob("*.deb")), next(local.glob("*.rpm")))))
    fleet.set(installers=installers, installer="{{ installers[inventory_hostname] }}")


@pytest.mark.slow
def test_driver_switch_with_fabric_manager(fleet):
    nvidia.add_pci_device(fleet, nvidia.NVSWITCH, pci_class="0x068000")
    hosts = nvidia.add_hosts(fleet, *RELEASES)
    hosts[1].run(INSTALL_KERNEL)
    locks, exclusion = "/etc/dnf/plugins/versionlock.list", "!nvidia-driver-cuda-3:550.54.15-1.el9.*"
    tasks = [
        stack_task("install", driver="580"),
        shell_task("work", "systemctl is-active nvidia-fabricmanager && echo '42, GPU-lab, train.py' > /run/lab-jobs"),
        failing_task("busy", driver="570"),
        shell_task("drain", "rm /run/lab-jobs"),
        shell_task("exclude", f"test ! -e {locks} || echo '{exclusion}' >> {locks}"),
        failing_task("unavailable", driver="580.82.07"),
        stack_task("after the errors", driver="580"),
        stack_task("older", driver="570"),
        stack_task("again", driver="570"),
    ]
    run = run_playbook(tasks, inventory=fleet.inventory)
    for name, host in zip(RELEASES, hosts):
        assert run.get_result("install", name)["reboot_required"] is False
        assert "in use by train.py (pid 42)" in run.get_result("busy", name)["msg"]
        assert "must have the same version" in run.get_result("unavailable", name)["msg"]
        assert not run.get_result("after the errors", name)["changed"]
        assert (run.get_result("again", name)["changed"], run.get_result("again", name)["reboot_required"]) == (
            False,
            True,
        )
        installed = host.run("dpkg -l | grep ^.i" if name == "ubuntu2204" else "rpm -qa").splitlines()
        assert not [line for line in installed if "580." in line]
        assert [line for line in installed if "fabric" in line and "570.124.06" in line]
    assert [line for line in hosts[1].run(f"grep ^[^#] {locks}").split() if "570." not in line] == [exclusion]
    assert "stream=570-open" in hosts[1].run("cat /etc/dnf/modules.d/nvidia-driver.module")
    assert hosts[1].run("rpm -q kernel-core --queryformat '%{VERSION}-%{RELEASE}'") == KERNEL


@pytest.mark.slow
def test_failed_build_is_repaired(fleet):
    nvidia.add_hosts(fleet, *RELEASES)
    tasks = [
        failing_task("no headers", driver="590", driver_kernel="4.18.0-80.el8"),
        shell_task("break", "test ! -e /usr/bin/nvidia-smi && touch /run/lab-build-fails"),
        failing_task("no module", driver="590"),
        shell_task("fix", "rm /run/lab-build-fails"),
        stack_task("repair", driver="590"),
        shell_task("works", "nvidia-smi --query-gpu=all | grep 590.44.01"),
    ]
    run = run_playbook(tasks, inventory=fleet.inventory)
    for name in RELEASES:
        assert "for the kernel 4.18.0-80.el8" in run.get_result("no headers", name)["msg"]
        assert "590.44.01 (open) was not built" in run.get_result("no module", name)["msg"]
        assert run.get_result("repair", name)["changed"]


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_batches_get_same_versions(fleet, tmp_path, release):
    """The newest driver and cuDNN are hidden from the canary, as if they were published after its batch."""
    image = nvidia.DNF_IMAGE if release == "rhel9" else nvidia.APT_IMAGE
    names, volumes = ("canary", "later", "stale"), [nvidia.get_pci_volume(fleet)]
    hosts = canary, later, stale = [fleet.add(name, user="sudoer", volumes=volumes, **image) for name in names]
    url = fleet.serve(nvidia.get_repositories()).url
    for host in hosts:
        nvidia.configure_release(host, release, url)
    fleet.set(**nvidia.get_variables(url), stack_lock_file=tmp_path / "fleet.lock")

    def hide_versions(host, *versions):
        if release == "rhel9":
            patterns = ",".join(f"*-{version}-*" for version in versions)
            host.run(f"printf '[main]\\nexcludepkgs={patterns}\\n' > /etc/dnf/dnf.conf")
        else:
            pins = "".join(f"Package: /./\nPin: version {version}-*\nPin-Priority: -1\n\n" for version in versions)
            host.run(f"echo '{pins}' > /etc/apt/preferences.d/a-hidden")

    def assert_canary_versions(host):
        host.run("nvidia-smi --query-gpu=all | grep 570.86.15 && grep 9.8.0 /usr/local/cuda-12.8/lib64/libcudnn.so")

    hide_versions(canary, "570.124.06", "9.10.2.21")
    hide_versions(stale, "570.86.15")
    task = failing_task("install", driver="570", cuda="12.8", cudnn="9")
    playbook = tmp_path / "batches.yml"
    playbook.write_text(json.dumps([{"hosts": "all", "serial": 1, "gather_facts": False, "tasks": [task]}]))
    run = run_playbook(playbook, "--diff", inventory=fleet.inventory, vars={"stack_lock_update": True})
    assert [run.get_result("install", name)["failed"] for name in names] == [False, False, True], run.output
    assert "key of the cuda repository" in str(run.get_result("install", "canary")["diff"])
    assert_canary_versions(canary)
    assert_canary_versions(later)
    assert "Cannot install the NVIDIA driver 570.86.15" in run.get_result("install", "stale")["msg"]
    assert "The fleet lock has" in run.get_result("install", "stale")["msg"]

    hide_versions(stale, "1")
    run = run_playbook(playbook, inventory=fleet.inventory, vars={"stack_store": str(tmp_path / "other-store")})
    assert [run.get_result("install", name)["changed"] for name in names] == [False, False, True]
    assert_canary_versions(stale)


@pytest.mark.slow
def test_unchanged_task_is_one_round_trip(fleet):
    [host] = nvidia.add_hosts(fleet, "ubuntu2204")
    task = stack_task("toolkit", cuda="12.8")
    run_playbook([task, task], inventory=fleet.inventory)
    run = run_playbook([task], "-vvv", inventory=fleet.inventory)
    assert (run.changed, len(re.findall(r"Using module file .*stack_host", run.output))) == ([], 1)
    host.run("apt-get remove --yes cuda-toolkit-12-8")
    assert run_playbook([task], inventory=fleet.inventory).changed


def test_reboot_happens_once(fleet):
    (nvidia.add_pci_device(fleet, nvidia.GPU) / "driver").symlink_to("../nouveau")
    (host,) = nvidia.add_hosts(fleet, "ubuntu2204")
    host.run(
        "echo 'rm -r /run/gpufleet; echo >> /run/boots' > /usr/bin/boot; chmod +x /usr/bin/boot; echo 0 > /run/boots"
    )
    reboot_defaults = {
        "ansible.builtin.reboot": {"reboot_command": "/usr/bin/boot", "boot_time_command": "wc -l /run/boots"}
    }
    tasks = [
        role_task("nvidia_driver"),
        shell_task("not yet", "test {{ stack_reboot_required }} = True && test $(wc -l < /run/boots) = 1"),
        {"block": [role_task("nvidia_driver", allow_reboot=True)], "check_mode": True},
        {"block": [role_task("nvidia_driver", allow_reboot=True)], "module_defaults": reboot_defaults},
    ]
    run = run_playbook(tasks, inventory=fleet.inventory, fails=True)
    first, predicted, second = run.get_results("Install the NVIDIA driver")
    after_boot = run.get_results("Finish installing the NVIDIA driver")[-1]
    assert first["reboot_reason"] == predicted["reboot_reason"] == second["reboot_reason"] == "nouveau holds the GPUs"
    assert host.run("wc -l < /run/boots") == "2"
    assert "did not load at boot: nouveau holds" in after_boot["msg"]  # the lab's bus never changes


@pytest.mark.slow
def test_toolkits_without_driver(fleet):
    hosts = nvidia.add_hosts(fleet, *RELEASES, gpu=False)
    use_installers(fleet)
    tasks = [
        role_task("nvidia_driver"),
        role_task("cuda_toolkit", version="12.4", installer="{{ installer }}"),
        shell_task("no network", "! ls /etc/apt/sources.list.d/gpufleet* && ! ls /etc/yum.repos.d/gpufleet*"),
        stack_task("installer again", cuda="12.4", installer="{{ installer }}"),
        stack_task("second", cuda="12.8"),
        shell_task("default stays", "test $(readlink /usr/local/cuda) = /usr/local/cuda-12.4"),
        failing_task("needs a driver", cuda="12.6"),
        stack_task("default moves", cuda="12.8", cuda_default=True),
    ]
    run = run_playbook(tasks, inventory=fleet.inventory)
    for name, host in zip(RELEASES, hosts):
        assert not run.get_result("Install the NVIDIA driver", name)["changed"]
        assert not run.get_result("installer again", name)["changed"]
        assert "cuda-drivers" in run.get_result("needs a driver", name)["msg"]
        assert host.run("cd /usr/local; echo cuda-*; readlink cuda").split() == [
            "cuda-12.4",
            "cuda-12.8",
            "/usr/local/cuda-12.8",
        ]


def test_interrupted_install_is_finished(fleet):
    (host,) = nvidia.add_hosts(fleet, "ubuntu2204")
    host.run("""printf '#!/bin/sh\\nrm $0; kill -9 $(cut -d" " -f4 /proc/$PPID/stat)' > /run/kills-dpkg""")
    add_nvswitch = {
        "name": "plug",
        "ansible.builtin.copy": {
            "src": nvidia.add_pci_device(fleet, "../spare", "0x068000"),
            "dest": fleet.directory / "pci",
        },
        "delegate_to": "localhost",
    }
    plan_and_apply = [role_task("plan"), role_task("nvidia") | {"when": "'gpufleet.stack.nvidia' in stack_plan.roles"}]
    tasks = [
        stack_task("driver", driver="570"),
        shell_task("prepare the kill", "install /run/kills-dpkg /usr/sbin/ln"),  # the toolkit's own script calls ln
        failing_task("killed", cuda="12.8"),
        shell_task("looks complete", "test -e /usr/local/cuda-12.8/bin/nvcc && dpkg --audit | grep cuda-toolkit"),
        *plan_and_apply,
        shell_task("complete", 'test -z "$(dpkg --audit)" && test -e /usr/local/cuda/bin/nvcc'),
        *plan_and_apply,
        add_nvswitch,
        *plan_and_apply,
        shell_task("fabric", "systemctl is-active nvidia-fabricmanager"),
        shell_task("as on POWER9", "touch /run/gpufleet/memory-rule-changed"),
        *plan_and_apply,
        shell_task("exported", "test {{ stack_reboot_required }} = True"),
    ]
    run = run_playbook(tasks, inventory=fleet.inventory, vars={"stack_cuda": "12.8"})
    results = run.get_results("Install NVIDIA's software")
    # The unchanged runs have no task, even while a reboot is pending.
    assert [(result["changed"], result["reboot_required"]) for result in results] == [(True, False), (True, False)]
    assert "The host needs a reboot" in run.output


@pytest.mark.slow
def test_interrupted_dpkg_is_recovered(fleet):
    (host,) = nvidia.add_hosts(fleet, "ubuntu2204", gpu=False)
    unpack = "cd /tmp; apt-get download libcudnn9-dev-cuda-12 && dpkg --unpack *.deb && : > /var/lib/dpkg/updates/0000"
    run_playbook(
        [stack_task("toolkit", cuda="12.4"), shell_task("interrupt", unpack), stack_task("next", cuda="12.8")],
        inventory=fleet.inventory,
    )
    assert host.run("dpkg --audit; ls /usr/lib/libcudnn*") == "/usr/lib/libcudnn.so.9.10.2"


def create_archive(path, files):
    Package("content", "", files=files).write_files(path.parent / path.stem)
    with tarfile.open(path, "w:gz") as tar:
        tar.add(path.parent / path.stem, ".")
    return path


def test_cudnn_7_sources(fleet, tmp_path):
    (host,) = nvidia.add_hosts(fleet, "ubuntu1804", gpu=False)
    headers, library = create_cudnn_files(
        "7.5.0", "cuda/targets/ppc64le-linux/include", "cuda/targets/ppc64le-linux/lib"
    )
    archives = {
        "cudnn_src": create_archive(tmp_path / "cudnn.tgz", headers | library),
        "nccl_src": create_archive(tmp_path / "nccl.tgz", {"n/include/nccl.h": "", "n/lib/libnccl.so.2.4.2": "nccl"}),
    }
    tasks = [
        role_task("cuda_repo", machine_learning=True),
        stack_task("packages", cuda="10.1", cudnn="7.6"),
        shell_task("for this CUDA", "grep cuda10.1 /usr/local/cuda/lib64/libcudnn.so"),
        stack_task("archives", **archives),
        stack_task("again", **archives),
    ]
    run = run_playbook(tasks, inventory=fleet.inventory)
    assert (run.get_result("archives")["changed"], run.get_result("again")["changed"]) == (True, False)
    assert host.run("cd /usr/local/cuda/lib64; cat libcudnn.so libnccl.so.2; ls ../include/nccl.h").startswith(
        "7.5.0nccl"
    )
    assert "7.6.5" not in host.run("ls /usr/local/cuda/lib64")


def test_container_toolkit_configuration(fleet):
    (host,) = nvidia.add_hosts(fleet, "ubuntu2204")
    settings = {"data-root": "/data", "runtimes": {"kata": {"path": "kata"}}, "proxies": {"http-proxy": "a:hunter2@b"}}
    host.run(f"mkdir /etc/docker; echo '{json.dumps(settings)}' > /etc/docker/daemon.json; chmod 600 /etc/docker/*")
    host.run("""
        printf '#!/bin/sh\\necho a-container' | tee /usr/bin/docker /usr/bin/dockerd /usr/bin/podman
        chmod +x /usr/bin/docker* /usr/bin/podman
        printf '[Service]\\nExecStart=sleep 999\\nExecReload=touch /run/reloaded' >/etc/systemd/system/docker.service
        systemctl start docker
    """)
    pid = host.run("systemctl show -p MainPID docker")
    tasks = [role_task("nvidia_driver"), role_task("nvidia_container_toolkit"), role_task("nvidia_container_toolkit")]
    run = run_playbook(tasks, "--diff", inventory=fleet.inventory)
    assert [result["changed"] for result in run.get_results("Install the NVIDIA Container Toolkit")] == [True, False]
    settings["runtimes"]["nvidia"] = {"path": "nvidia-container-runtime", "args": []}
    assert json.loads(host.run("cat /etc/docker/daemon.json")) == settings
    assert host.run("stat -c %a /etc/docker/daemon.json") == "600"
    assert "hunter2" not in run.output
    assert host.run("test -e /run/reloaded && systemctl show -p MainPID docker") == pid
    assert "GPU-lab" in host.run("cat /etc/cdi/nvidia.yaml")


def test_os_packages(fleet):
    hosts = nvidia.add_hosts(fleet, *RELEASES, gpu=False)

    def packages_task(name, become=True, **options):
        return {"name": name, "gpufleet.stack.os_packages": options, "become": become, "ignore_errors": True}

    by_os = {"by_os": {"debian": ["hello=2.10"], "rhel": ["absent"], "rhel9": ["hello"]}}
    tasks = [
        packages_task("check", **by_os) | {"check_mode": True},
        packages_task("no root", become=False, **by_os),
        packages_task("install", **by_os),
        packages_task("provided", become=False, names=["greeter"], **by_os),
        packages_task("unknown", names=["hello", "absent"]),
        packages_task("no name", names=["hello-"]),
    ]
    run = run_playbook(tasks, inventory=fleet.inventory)
    for name, host in zip(RELEASES, hosts):
        assert run.get_result("check", name)["missing"] == run.get_result("install", name)["missing"] == ["hello"]
        assert "needs root" in run.get_result("no root", name)["msg"]
        assert (run.get_result("provided", name)["changed"], run.get_result("provided", name)["missing"]) == (False, [])
        assert "Cannot install absent" in run.get_result("unknown", name)["msg"]
        assert "expected a package name" in run.get_result("no name", name)["msg"]
        assert host.run("hello") == "hello"


@pytest.mark.slow
def test_offline_install_with_dependencies(fleet, tmp_path):
    hosts = nvidia.add_hosts(fleet, *RELEASES)
    hosts[1].run(INSTALL_KERNEL)
    use_installers(fleet)
    fleet.set(stack_facts_dir=tmp_path / "facts", stack_driver="570", stack_cudnn="9.8", stack_cuda="12.8")
    fleet.set(stack_accept_licenses=["ibm"])
    options = {"src": "{{ installer }}", "names": ["hello", "cuda-toolkit-12-4"]}
    tasks = [role_task("nvidia"), {"gpufleet.stack.os_packages": options, "become": True}]
    prefetch = build_prefetch_tasks(["nvidia", "powerai"], options)
    run_playbook([role_task("plan")], inventory=fleet.inventory)
    unreachable = {"plan_from_saved_facts": True, "ansible_host": "127.0.0.1", "ansible_port": 9}
    run_playbook(prefetch, inventory=fleet.inventory, vars=unreachable)

    offline = {"stack_offline": True}
    other = run_playbook(
        prefetch, inventory=fleet.inventory, vars=unreachable | offline | {"stack_driver": "580"}, fails=True
    )
    assert "Cannot get nvidia-open-580 580" in other.output
    requests = len(fleet.mirror.requests)
    run = run_playbook([*prefetch, *tasks] * 2, inventory=fleet.inventory, vars=offline)
    assert len(run.changed) == len(tasks) * len(hosts)
    assert len(fleet.mirror.requests) == requests
    for host in hosts:
        host.run("hello; nvidia-smi --query-gpu=all | grep 570.124.06; ls /usr/local/cuda-12.4/bin/nvcc")
        host.run("grep 9.8.0 /usr/local/cuda-12.8/lib64/libcudnn.so")


@pytest.mark.slow
def test_real_debian_packages_offline(fleet, tmp_path):
    host = fleet.add("a")
    fleet.set(stack_facts_dir=tmp_path / "facts")
    options = {"names": ["jq", "vim-tiny"]}  # vim's version has an epoch
    install = {"gpufleet.stack.os_packages": options, "vars": {"stack_offline": True}}
    run_playbook([*build_prefetch_tasks(["powerai"], options), install], inventory=fleet.inventory)
    assert host.run("echo '[6, 7]' | jq length; vim.tiny --version").startswith("2\nVIM")
