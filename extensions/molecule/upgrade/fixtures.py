from pathlib import Path

from lab.releases import create_releases

HERE = Path(__file__).parent


def prepare(fleet):
    """A job holds the GPU of gpu1, and release 2 fails on gpu2 alone."""
    variables = create_releases(fleet.directory)
    (fleet.directory / "app.sh").write_text(
        '! grep -qsx "$(app)" /etc/unfit || exit\n' + (fleet.directory / "app.sh").read_text()
    )
    fleet.hosts["gpu2"].run("echo 2.0 > /etc/unfit")
    fleet.hosts["gpu1"].run(
        "touch /dev/nvidia0; systemd-run --unit=job --uid=user sh -c 'exec sleep 1d < /dev/nvidia0'"
    )
    fleet.set(
        **variables | {"stack_mirrors": {"conda-forge": fleet.serve(fleet.directory / "channel").url}},
        stack_drain=HERE / "tasks/drain.yml",
        stack_resume=HERE / "tasks/resume.yml",
        stack_batch=3,
        lab_directory=fleet.directory,
    )
