"""Secrets are used, and appear in no output, lock, cache, host record or report."""

import json
import re
import shutil

import pytest
from lab.channel import Channel
from lab.conda import build_env_task, create_wheel
from lab.tools import copy_packages

FAILING_CHECK = 'import os\nraise RuntimeError("rejected {HF_TOKEN} {K} {V}".format(**os.environ))\n'


def find_secrets(*directories):
    """Return the files that hold a secret. Real packages say SECRET too, but only in upper case."""
    files = (path for directory in directories for path in directory.rglob("*") if path.is_file())
    return sorted(path for path in files if re.search(rb"SECRET[a-z]{4}", path.read_bytes()))


@pytest.fixture
def python_channel(tmp_path, web):
    channel = Channel(tmp_path / "web/python")
    copy_packages(channel, "micromamba", "python 3.12.*", "pip")
    return channel


def test_url_secrets_leave_no_trace(run, web, python_channel, tmp_path):
    origin = web.url.removeprefix("http://")
    for token in ("SECRETpath", "SECRETrotated"):
        Channel(web.directory / token / "ml").add("private", "1.0")
        create_wheel(web.directory / token / "simple", "bypath", "1.0")
    Channel(web.directory / "login").add("with-login", "1.0")
    create_wheel(web.directory / "extra", "bylogin", "1.0")
    direct = create_wheel(web.directory / "direct", "direct", "1.0").relative_to(web.directory)
    options = {
        "packages": ["python=3.12", "private", "with-login"],
        "channels": [
            f"{web.url}/${{PATH_TOKEN}}/ml",
            f"http://me:SECRETaaaa/SECRETbbbb@{origin}/login",
            python_channel.url,
        ],
        "pip": [
            f"--index-url {web.url}/${{PATH_TOKEN}}/simple",
            f"--extra-index-url http://me:${{INDEX_PASSWORD}}@{origin}/extra",
            "bypath",
            "bylogin",
            f"direct @ {web.url}/{direct}?token=SECRETquery",
        ],
        "lock_dir": tmp_path / "locks",
    }
    variables = {"PATH_TOKEN": "SECRETpath", "INDEX_PASSWORD": "SECRETcccc/SECRETdddd"}
    export = {"gpufleet.stack.conda_export": {"prefix": tmp_path / "first", "dest": tmp_path / "locks/explicit.txt"}}
    missing = build_env_task(
        "missing", fails=True, prefix=tmp_path / "x", packages=["a"], channels=[options["channels"][1] + "x"]
    )
    first = run(
        [build_env_task("first", prefix=tmp_path / "first", **options), export, missing],
        "-vvv",
        "--diff",
        env=variables,
    )
    assert first.get_result("first")["pip_packages"].keys() == {"bypath", "bylogin", "direct"}
    assert f"{web.url}/loginx" in first.get_result("missing")["msg"]
    assert not re.search("SECRET[a-z]{4}", first.output)
    assert find_secrets(*(tmp_path / name for name in (".first.gpufleet", "locks", "store", "home"))) == []

    # Another controller has only the lock, and must put the token back to download from it.
    (tmp_path / "first").unlink()
    for name in (".first.gpufleet", "store", "home/.cache"):
        shutil.rmtree(tmp_path / name)
    web.requests.clear()
    again = run([build_env_task(prefix=tmp_path / "first", **options)], env=variables)
    assert again.get_result()["pip_packages"] == first.get_result("first")["pip_packages"]
    assert {request["path"].rpartition(".")[2][:3] for request in web.requests if "SECRETpath" in request["path"]} >= {
        "whl",
        "bz2",
    }

    rotated = run(
        [build_env_task(prefix=tmp_path / "first", **options)], env=variables | {"PATH_TOKEN": "SECRETrotated"}
    )
    assert rotated.changed == []


def test_check_secrets_reach_no_report(run, python_channel, tmp_path):
    (tmp_path / "check.py").write_text(FAILING_CHECK)
    check = {"name": "model", "script": tmp_path / "check.py", "env": {"HF_TOKEN": "SECRETtoken", "K": "SECRETother"}}
    variables = {
        "stack_mirrors": {"conda-forge": python_channel.url},
        "stack_conda": {"distribution": "micromamba"},
        "stack_packages": [],
        "stack_env_options": {"variables": {"V": "SECRETactivation"}},
        "stack_checks": [check],
        "stack_facts_dir": tmp_path / "out/facts",
        "stack_report_dir": tmp_path / "out/reports",
    }
    site = run("site.yml", "-vvv", "--diff", vars=variables, fails=True)
    assert "rejected $HF_TOKEN $K $V" in site.output
    [record] = (tmp_path / "home/gpufleet/.history").glob("*/verify.json")
    assert find_secrets(record.parent, tmp_path / "store") == []

    # As release 0.1.0 left it.
    record.write_text(record.read_text().replace("$HF_TOKEN", "SECRETtoken"))
    report = run("playbooks/report.yml", "-v", vars=variables)
    assert not re.search("SECRET[a-z]{4}", site.output + report.output)
    assert find_secrets(tmp_path / "out") == []
    assert "rejected $HF_TOKEN" in json.dumps(json.loads((tmp_path / "out/reports/report.json").read_text()))
