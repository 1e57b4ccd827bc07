"""execution-environment.yml, built by ansible-builder and run by ansible-runner. The lab's Debian stands in for UBI."""

import json
import shlex
import ssl
import uuid

import ansible_runner
import pytest
import yaml
from lab import ROOT, images, run_command
from lab.conda import create_wheel
from lab.fleet import Fleet
from lab.small_stack import VERIFIED, create_small_stack

pytestmark = pytest.mark.slow

PODMAN_OPTIONS = [arg for arg in images.RUN if arg not in ("podman", "run")]


def build_debian_definition():
    """Return the shipped definition, with only the changes that a Debian base requires."""
    definition = yaml.safe_load((ROOT / "execution-environment.yml").read_text())
    base = images.get_image(images.CONTROLLER_SUITE, packages=["python3-pip"], script="apt-get purge -y openssh-client")
    definition["images"]["base_image"]["name"] = base
    definition["options"] = {"package_manager_path": "/usr/bin/apt-get", "skip_pip_install": True}  # no ensurepip
    definition["dependencies"]["python_interpreter"] = {"package_system": "python3", "python_path": "/usr/bin/python3"}
    definition["dependencies"]["system"] = ["git", "openssh-client"]
    # pip cannot upgrade the libraries that Debian installed with it, so newer copies shadow them.
    shadow_libraries = "RUN pip install --break-system-packages --ignore-installed pip packaging"
    steps = ["RUN apt-get update", "ENV PIP_CERT=/run/trusted.pem", shadow_libraries]
    definition["additional_build_steps"] = {"prepend_base": steps, "append_final": ["ENV PIP_CERT="]}
    for file in definition["additional_build_files"]:
        file["src"] = str(ROOT / file["src"])
    return definition


@pytest.fixture
def image(tmp_path):
    name = f"localhost/lab-ee-{uuid.uuid4().hex[:8]}"
    (tmp_path / "definition.yml").write_text(json.dumps(build_debian_definition()))
    trusted = f"--volume={ssl.get_default_verify_paths().cafile}:/run/trusted.pem:ro"
    options = shlex.join([*PODMAN_OPTIONS, "--layers=false", trusted])
    run_command(
        "ansible-builder",
        "build",
        "-f",
        "definition.yml",
        "-t",
        name,
        f"--extra-build-cli-args={options}",
        cwd=tmp_path,
    )
    yield name
    run_command(*images.PODMAN, "rmi", "--no-prune", name)


def test_job_provisions_over_ssh(image, tmp_path):
    project = tmp_path / "job/project"
    project.mkdir(parents=True)
    plays = [{"import_playbook": f"gpufleet.stack.{name}"} for name in ("site", "report")]
    (project / "fleet.yml").write_text(json.dumps(plays))
    with Fleet() as fleet:
        host = fleet.add("a", user="user")
        create_wheel(fleet.directory / "index", "tuning", "1.0")
        variables = create_small_stack(fleet.directory)
        variables["stack_mirrors"]["pypi"] = fleet.serve(fleet.directory / "index").url
        fleet.set(**variables, stack_pip=["tuning"])
        run = ansible_runner.run(
            private_data_dir=str(project.parent),
            playbook="fleet.yml",
            inventory=json.loads(fleet.inventory.read_text()),
            process_isolation=True,
            container_image=image,
            container_volume_mounts=[f"{fleet.directory}:{fleet.directory}"],  # the key, the channel and the store
            container_options=[*PODMAN_OPTIONS, "--user=root", f"--network={fleet.name}", "--dns=none"],
            cancel_callback=lambda: False,
            quiet=True,
            ident="job",
        )
        with run.stdout as output:
            assert run.status == "successful", output.read()
        host.run("~/gpufleet/envs/base/bin/python -c 'import tuning'", user="user")
        assert list(fleet.directory.glob("store/locks/*.json"))

    [stats] = [event for event in run.events if event["event"] == "playbook_on_stats"]
    artifact = stats["event_data"]["artifact_data"]["gpufleet"]
    assert artifact["verified"]["a"]["checks"][0]["summary"] == VERIFIED
    assert artifact["report"] == json.loads((project.parent / "artifacts/job/report.json").read_text())
