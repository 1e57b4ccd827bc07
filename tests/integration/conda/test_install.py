"""conda_install over an existing base. The installers here are small scripts; test_anaconda_installer has real ones."""

import pytest
from lab.channel import Channel
from lab.conda import build_shell_task, read_tree
from lab.installers import create_installer, create_package_files
from lab.projects import write_files


def build_task(name, check=False, fails=False, **options):
    return {"name": name, "gpufleet.stack.conda_install": options, "check_mode": check, "ignore_errors": fails}


def test_version_change_keeps_additions(run, tmp_path):
    prefix, package = tmp_path / "base", create_package_files
    old = package("conda", "1.0") | package("python", "3.6.0") | package("lib", "1.0") | package("dropped", "1.0")
    new = package("conda", "2.0") | package("python", "3.8.0") | package("train", "2.0")
    common = {"prefix": prefix, "distribution": "miniforge"}
    first = common | {"version": "5.2.0", "src": create_installer(tmp_path / "1.sh", old | {"_conda": "1"})}
    extras = {"_conda": "2", ".condarc": "the installer's"}
    second = common | {"version": "6", "src": create_installer(tmp_path / "2.sh", new | extras)}

    added = package("tool", "1.0", ["lib 1.*", "conda"]) | {".condarc": "mine", "notes": "mine", "envs/a/x": "mine"}
    metadata = "lib/python3.6/site-packages/mine-1.0.dist-info/METADATA"
    conflicting = package("plugin", "1.0", ["conda <2"]) | {metadata: "", "conda-meta/pinned": "python 3.6.*\n"}
    write_files(tmp_path / "added", added | conflicting | {"bin/train": "mine"})
    result = run(
        [
            build_task("first", **first),
            build_shell_task("add", f"cp -r {tmp_path}/added/. {prefix} && cp -a {prefix} {tmp_path}/before"),
            build_task("rerun", **first | {"version": "5.2"}),
            build_task("check", check=True, **second),
            build_task("conflict", fails=True, **second),
            build_shell_task("copy", f"cp -a {prefix} {tmp_path}/after"),
            build_shell_task("resolve", f"cd {prefix} && rm -r lib bin/plugin conda-meta/plugin-* conda-meta/pinned"),
            build_task("second", **second),
            build_task("second rerun", **second),
        ]
    )

    assert [result.get_result(name)["changed"] for name in ("rerun", "check", "second", "second rerun")] == [0, 1, 1, 0]
    assert result.get_result("conflict")["msg"].splitlines()[1:-1] == [
        "  conda-meta/pinned requires python 3.6.*, not python 3.8.0",
        "  mine (pip) is installed for Python 3.6, not 3.8",
        "  plugin-1.0-0 requires conda <2, not conda 2.0",
    ]
    assert read_tree(tmp_path / "before") == read_tree(tmp_path / "after")
    expected = new | extras | added | package("lib", "1.0")
    assert {name: (prefix / name).read_text() for name in expected} == expected
    assert not (prefix / "bin/dropped").exists()
    [(displaced, backup)] = result.get_result("second")["backups"].items()
    assert (displaced, (prefix / backup).read_text()) == (str(prefix / "bin/train"), "mine")


@pytest.mark.slow
def test_switch_restores_conda_activate(run, channel, tmp_path):
    Channel(channel).add("conda", "1.0", files={"bin/conda": "", "bin/activate": "conda's"})
    switched, legacy, fresh = (tmp_path / name for name in ("switched", "legacy", "fresh"))
    as_release_0_1_0 = (
        f"rm {legacy}/bin/activate; sed s,{fresh},{legacy},g {fresh}/bin/activate > {legacy}/bin/activate"
    )
    result = run(
        [
            build_task("micromamba only", prefix=fresh, distribution="micromamba"),
            *(build_task("conda", prefix=prefix) for prefix in (switched, legacy)),
            build_task("micromamba", prefix=switched, distribution="micromamba"),
            build_shell_task("overwrite", as_release_0_1_0),
            build_task("check", check=True, prefix=legacy),
            *(build_task("back", prefix=prefix) for prefix in (switched, legacy, fresh)),
            build_task("rerun", prefix=legacy),
        ]
    )
    assert [(prefix / "bin/activate").read_text() for prefix in (switched, legacy, fresh)] == ["conda's"] * 3
    assert result.get_result("check")["changed"] and not result.get_result("rerun")["changed"]
    assert not any(task["backups"] for task in result.get_results("back"))


def test_micromamba_executable_is_replaced(run, tmp_path):
    write_files(tmp_path, {version: f"#!/bin/sh\necho {version}\n" for version in ("1.5", "2.0")})
    options = {"prefix": tmp_path / "base", "distribution": "micromamba"}
    result = run([build_task("src", src=tmp_path / version, **options) for version in ("1.5", "2.0", "2.0")])
    assert [(task["changed"], task["backups"]) for task in result.get_results("src")] == [(1, {}), (1, {}), (0, {})]
    assert "2.0" in (tmp_path / "base/bin/micromamba").read_text()
