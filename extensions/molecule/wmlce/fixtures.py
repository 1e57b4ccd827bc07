from lab import ibm_channels, powerai
from lab.datasets import write_svmlight


def prepare(fleet):
    ibm_channels.build_channels(fleet.directory / "www")
    url = fleet.serve(fleet.directory / "www").url
    fleet.add(
        "power",
        user="user",
        arch="ppc64el",
        volumes=[f"{ibm_channels.get_power_libraries()}:/science:ro", *ibm_channels.NATIVE_LIBC],
        vars={"stack_profile": "wmlce", "stack_snapml": "auto", "ansible_timeout": 120},
    )

    fleet.set(
        stack_accept_licenses=["ibm", "anaconda"],
        stack_mirrors={name: f"{url}/{name}" for name in ("wmlce", "open-ce-osu", "anaconda", "conda-forge")},
        stack_conda={"distribution": "micromamba"},
        stack_snapml_data=write_svmlight(fleet.directory / "clicks.svm"),
        stack_powerai={"src": powerai.build_local_repo(fleet.directory)},
        lab_anaconda=powerai.write_installer(fleet.directory, url),
        lab_powerai=powerai.prepare_host(fleet.hosts["powerai"], url),
        lab_url=url,
    )
