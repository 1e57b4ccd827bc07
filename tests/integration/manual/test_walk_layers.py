"""A new user follows the pages on NVIDIA, source builds, IBM, H2O and images, against mock repositories."""

import json
import shlex

import pytest
import yaml
from ansible_collections.gpufleet.stack.plugins.plugin_utils._catalog import load_table
from lab import h2o, ibm_channels, manual, nvidia, powerai, projects, run_command
from lab.controller_session import ControllerSession
from lab.cran import CranMirror
from lab.datasets import write_svmlight
from lab.engine import ROOTLESS, Engine
from lab.fleet import Fleet
from lab.nvidia_packages import create_cudnn_files
from lab.projects import write_files

pytestmark = pytest.mark.slow

NVIDIA = "docs/how-to/nvidia.md"
BUILDS, IBM, H2O, IMAGES = (f"docs/how-to/{name}.md" for name in ("builds", "ibm", "h2o", "images"))


@pytest.fixture(scope="module")
def installed():
    with Fleet() as fleet:
        (fleet.directory / "containers").mkdir()
        session = ControllerSession(
            fleet, volumes=[f"{fleet.directory}/containers:/home/user/.local/share/containers"], **ROOTLESS
        )
        session.create_venv()
        session.run_documented("docs/how-to/install.md", "pip install .")
        yield session


@pytest.fixture
def session(installed, tmp_path):
    """Return a session with an empty directory and no host."""
    installed.change_directory(tmp_path.name)
    yield installed
    installed.remove_hosts()


@pytest.fixture
def mirrors(session, tmp_path):
    """Every vendor is a directory of `tmp_path`, named by its key in stack_mirrors."""
    web = session.fleet.vendors = session.fleet.serve(tmp_path)
    return {name: f"{web.url}/{name}" for name in load_table("upstreams")}


def run_site(session):
    return session.run_documented("README.md", "gpufleet.stack.site")


def assert_unchanged(output):
    assert "PLAY RECAP" in output and "changed: [" not in output, output


def run_in_environment(host, name, script, user="user"):
    activate = manual.find_command("docs/reference/conda.md", "activate NAME").replace("<stack_root>", "/opt/gpufleet")
    return host.run(f"cd; bash -ec {shlex.quote(activate.replace('NAME', name) + '; ' + script)}", user=user)


def get_import_output(host, prefix, name):
    return host.run(f"{prefix}/bin/python -c 'import {name.partition('.')[0]}; print({name})'", user="sudoer")


def publish_repository(project, path, tag):
    """Create a git repository of `project` that a plain web server can serve."""
    script = """git init -q; git add .; git -c user.name=Lab -c user.email=lab@localhost commit -qm Release
                git tag "$1"; git clone -q --bare . "$0"; git -C "$0" update-server-info"""
    run_command("sh", "-ec", script, path, tag, cwd=project)


def test_nvidia_site_and_modules(session, tmp_path):
    hosts = nvidia.add_hosts(session.fleet, "ubuntu2204", "rhel9")
    url = session.fleet.mirror.url
    # The mock libraries contain no code, so checks with the same names replace the built-in ones.
    session.write_file("smi.sh", 'echo "{\\"summary\\": \\"$(nvidia-smi --query-gpu=all)\\"}"')
    checks = [{"name": name, "script": "smi.sh"} for name in ("gpu", "cudnn")]
    documented = manual.find_block(NVIDIA, "stack_driver").data
    session.write_inventory(
        shared=False, **documented, **nvidia.get_variables(url), stack_checks=checks, stack_packages=[]
    )

    assert "580.82.07" in run_site(session)
    for host in hosts:
        assert host.run("readlink /usr/local/cuda").endswith("cuda-12.8")
        assert host.run("systemctl is-active nvidia-persistenced; nvidia-ctk --version; ls /usr/lib/libcudnn.so.9.*")
    assert_unchanged(run_site(session))

    headers, library = create_cudnn_files("7.4.2", "include/x86_64-linux-gnu", "lib/x86_64-linux-gnu", "_v7")
    toolkit = dict.fromkeys(("local/cuda-9.2/include/cuda.h", "local/cuda-9.2/lib64/libcudart.so"), "")
    hosts[0].put(f"{write_files(tmp_path, headers | library | toolkit)}/.", "/usr")
    hosts[0].run("chmod 755 /usr")
    session.run_tasks(manual.find_block(NVIDIA, "cudnn_symlink").data, "ubuntu2204")
    assert hosts[0].run("cat /usr/local/cuda-9.2/lib64/libcudnn.so") == "7.4.2"
    assert "CUDNN_MINOR 4" in hosts[0].run("cat /usr/include/cudnn.h")


def test_nvidia_roles_with_mirror(session, mirrors, tmp_path):
    [host] = nvidia.add_hosts(session.fleet, "ubuntu2204")
    run_command("cp", "-r", *nvidia.get_repositories().glob("*"), tmp_path)
    keys = json.loads((tmp_path / "keys.json").read_text())
    catalogue = manual.find_block(NVIDIA, "nvidia_repos").data["stack_catalogue"]
    for name, key in catalogue["nvidia_repos"]["keys"].items():
        key.update(keys[name])
    catalogue["nvidia_repos"]["keys"]["container"] = keys["container"]
    repository = tmp_path / "cuda/ubuntu2204/x86_64"
    (repository / "3bf863cc.pub").rename(repository / catalogue["nvidia_repos"]["keys"]["deb"]["file"])
    session.write_inventory(shared=False, stack_mirrors=mirrors, stack_catalogue=catalogue)

    roles = ("cuda_repo", "nvidia_driver", "cuda_toolkit", "nvidia_container_toolkit")
    plays = [{"hosts": "all", "roles": [f"gpufleet.stack.{role}" for role in roles]}]
    plays[0]["vars"] = {"cuda_toolkit_version": "12.8", "cuda_toolkit_cudnn": "9"}
    session.run_plays(plays)
    assert "A100" in host.run("nvidia-smi --query-gpu=all && /usr/local/cuda/bin/nvcc && nvidia-ctk --version")
    assert_unchanged(session.run_plays(plays))


@pytest.fixture
def pytorch(tmp_path):
    """Publish a stub at the URL and tag of PyTorch 2.6.0, and with one of its dependencies."""
    files = {name: text.replace("tabulate", "jinja2") for name, text in projects.TORCH.items()}
    publish_repository(write_files(tmp_path / "torch", files), tmp_path / "github/pytorch/pytorch.git", "v2.6.0")


def test_source_build_from_bundle(session, mirrors, pytorch):
    host = session.fleet.add("power01")
    host.run("install -d -m 1777 /scratch")
    variables = manual.find_block(BUILDS, "stack_build_dir").data | manual.find_block(BUILDS, "dependencies:").data
    del variables["stack_conda"]  # the installer of tf112-cuda92, which pytorch-source replaces
    session.write_inventory(stack_mirrors=mirrors, **variables)
    for playbook in ("stack.plan", "stack.bundle"):
        session.run_documented("docs/how-to/air-gap.md", playbook)
    session.setup += "; export GPUFLEET_STORE=$PWD/inside"
    assert "PyTorch mock 42 ran a convolution" in session.run_documented("docs/how-to/air-gap.md", "offline=")
    assert host.run("find /scratch -name build.log")
    assert_unchanged(session.run_documented(BUILDS, "gpufleet.stack.site"))


def test_standalone_builds(session, mirrors, pytorch, tmp_path):
    host = session.fleet.add("gpu01", online=True, volumes=[f"{projects.get_bazel_prefix()}:/opt/bazel:ro"])
    session.write_inventory({"gpu": {"hosts": {"gpu01": None}}}, shared=False, stack_mirrors=mirrors)
    session.run_tasks(manual.find_block("docs/reference/nvidia.md", "os_packages:").data)
    assert host.run("git --version && g++ --version")

    hunk = "@@ -3,3 +3,3 @@\n #ifndef ANSWER\n-#define ANSWER 42\n+#define ANSWER 43\n #endif\n"
    session.write_file("fix.patch", f"--- a/answer.c\n+++ b/answer.c\n{hunk}")
    session.run_plays(manual.find_block(BUILDS, "fix.patch").data)
    assert get_import_output(host, "~/gpufleet/envs/pytorch-source", "torch.__version__") == "mock 43"

    text = manual.find_block(BUILDS, "bazel_bootstrap").text.replace("https://git.example.org", mirrors["github"])
    tasks = yaml.safe_load(text)
    name = "6.5.0/bazel-6.5.0-linux-x86_64"
    write_files(tmp_path / "bazel", {name: projects.BAZEL_LAUNCHER.format(version="6.5.0")})
    write_files(tmp_path / "bazel", {f"{name}.sha256": run_command("sha256sum", name, cwd=tmp_path / "bazel")})
    project = projects.create_bazel_project(tmp_path / "tokenizer")
    write_files(project, {"BUILD": 'package(default_visibility = ["//python:__pkg__"])' + projects.BAZEL_BUILD})
    write_files(project, {"python/BUILD": 'alias(name = "wheel", actual = "//:wheel")'})
    publish_repository(project, tmp_path / "github/ml/tokenizer.git", "v2.1.0")
    session.run_tasks(tasks)
    assert get_import_output(host, "~/envs/train", "answer.value") == "42"
    assert_unchanged(session.run_tasks(tasks))


@pytest.fixture
def ibm(mirrors, tmp_path):
    """Return variables that accept the licenses."""
    ibm_channels.build_channels(tmp_path)
    return {"stack_mirrors": mirrors, **manual.find_block(IBM, "stack_accept_licenses").data}


def test_wmlce(session, ibm):
    host = session.fleet.add("gpu01")
    documented = manual.find_block(IBM, "stack_profile: wmlce").data
    session.write_inventory(stack_mirrors=ibm["stack_mirrors"], **documented)
    with pytest.raises(RuntimeError) as raised:
        run_site(session)
    assert manual.find_block(IBM, "stack_accept_licenses").text.strip() in str(raised.value)

    session.write_inventory(**ibm, **documented)
    output = run_site(session)
    for summary in ("TensorFlow 1.14.0", "PyTorch mock", "Caffe 1.0"):
        assert f"passed - {summary}" in output
    later = run_in_environment(host, "wmlce_env", "conda config --show channels channel_priority")
    assert later.startswith(f"channel_priority: strict\nchannels:\n  - {load_table('upstreams')['wmlce']}\n")
    assert host.run("cat /opt/gpufleet/envs/wmlce_env/conda-meta/pinned") == "powerai-release=1.6.1"


def test_powerai(session, ibm, tmp_path):
    host, url = session.fleet.add("gpu01"), session.fleet.vendors.url
    text = manual.find_block(IBM, "stack_powerai").text.replace(".ppc64le.rpm", ".deb").replace("ppc64le", "x86_64")
    documented = yaml.safe_load(text)
    session.controller.run("mkdir -p /srv/ibm")
    session.controller.put(powerai.build_local_repo(tmp_path), documented["stack_powerai"]["src"])
    session.controller.put(powerai.write_installer(tmp_path, url), documented["stack_conda"]["src"])
    session.write_inventory(**ibm, **documented, **powerai.prepare_host(host, url), stack_cuda="none")

    output = run_site(session)
    assert "passed - TensorFlow 1.10.0" in output and "passed - Snap ML" in output


def test_rocket_ce(session, ibm):
    session.fleet.add("gpu01")
    ibm["stack_mirrors"]["conda"] = session.fleet.vendors.url
    session.write_inventory(
        **ibm,
        **manual.find_block(IBM, "stack_open_ce").data,
        stack_python="3.6",
        stack_conda={"distribution": "micromamba"},
        stack_catalogue={"ibm": {"open_ce": {"channels": {"rocketce": {"machines": ["x86_64"]}}}}},
    )
    output = run_site(session)
    assert "passed - TensorFlow 1.14.0" in output and "passed - PyTorch mock" in output


def test_snap_ml_with_dataset(session, tmp_path):
    host = session.fleet.add("gpu01")
    session.write_file("clicks.svm", write_svmlight(tmp_path / "clicks.svm", row_count=800).read_text())
    session.run_shell("gzip clicks.svm")
    session.write_inventory(stack_profile="snapml", stack_snapml="1.17", stack_snapml_data="clicks.svm.gz")
    assert "passed - Snap ML on the CPU" in run_site(session)
    assert host.run("find / -xdev -name clicks.svm.gz")


def test_h2o_cluster_and_clients(session, mirrors, tmp_path):
    groups = manual.find_block(H2O, "stack_profile").data
    documented = groups["analytics"]["vars"]
    (tmp_path / "h2o").symlink_to(h2o.build_release_mirror(documented["stack_h2o"]["version"]))
    cran = CranMirror(tmp_path / "cran")
    for version in ("1.15.4", "1.17.0"):
        cran.add("data.table", version, {"src/n.c": "int seven(void) { return 7; }\n"})
    hosts = [session.fleet.add(name, memory="3g") for name in groups["analytics"]["hosts"]]
    for host in hosts:
        host.run("; ".join(f"useradd -m {name}" for name in documented["stack_h2o"]["users"]))
    session.write_inventory(groups, stack_mirrors=mirrors)
    assert "H2O 3.46.0.11 on 2 nodes clustered 380 rows from R, total SS 1895" in run_site(session)

    node = hosts[0]
    assert node.run("head -c 4 /opt/gpufleet/h2o/clusters.png | tail -c 3") == "PNG"
    r = manual.find_command(H2O, "connect.R") + "; cat(format(packageVersion('data.table')), nrow(h2o.clusterStatus()))"
    assert run_in_environment(node, "h2o-r", f"Rscript -e {shlex.quote(r)}", user="analyst").endswith("1.15.4 2")
    python = "python -c " + shlex.quote(manual.find_command(H2O, "connect.py") + "; print(h2o.cluster().cloud_size)")
    assert "2" in run_in_environment(node, "h2o-r", python, user="ops").splitlines()
    with pytest.raises(RuntimeError, match="You have no credentials"):
        run_in_environment(node, "h2o-r", python)
    assert_unchanged(run_site(session))


def test_h2o_without_profile(session, mirrors, tmp_path):
    plays = manual.find_block(H2O, "h2o_rscript").data
    (tmp_path / "h2o").symlink_to(h2o.build_release_mirror(plays[0]["vars"]["h2o_version"]))
    host = session.fleet.add("gpu01", memory="3g", online=True)
    session.write_inventory({"analytics": {"hosts": {"gpu01": None}}}, shared=False, stack_mirrors=mirrors)
    session.run_plays(plays)
    r = manual.find_command(H2O, "connect.R") + "; cat(h2o.getVersion())"
    assert host.run(f"Rscript -e {shlex.quote(r)}", user="sudoer").endswith("3.46.0.11")


def test_rootless_podman_image(session, tmp_path):
    session.fleet.add("gpu01")
    session.write_inventory()
    build, run = manual.find_block(IMAGES, "gpufleet.stack.image").commands
    with Engine(tmp_path / "engine") as engine:
        engine("save", "--output", tmp_path / "base.tar", engine.base)
    session.controller.put(tmp_path / "base.tar", "/srv/base.tar")
    session.run_shell(
        f"podman load --input /srv/base.tar; podman tag {engine.base} {build.rpartition('image_base=')[2]}"
    )

    assert "ran a convolution" in session.run_shell(build)
    assert_unchanged(session.run_shell(build))
    session.write_file("train.py", "import os, torch; print(os.environ['LAB_GPUS'], int(torch.ones(3).sum()))")
    assert session.run_shell(run) == "all 3"
