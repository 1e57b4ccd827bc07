"""conda_install: installer versions, settings files and the block in .bashrc."""

import json
import os

import pytest
import yaml
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._environment import base_config
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.options import load_module_spec, validate_options
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.condarc import build_base_config
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.distribution import Installer
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.mounts import in_mount_namespace

PASSWORD = "hunter2-secret"


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    def configure(check_mode=False, **options):
        options = validate_options(load_module_spec("conda_install"), {"prefix": "~/base", **options})
        return base_config.configure_base(
            ModuleCall(build_base_config(options, Settings.read({}.get)), None, check_mode)
        )

    return configure


@pytest.mark.parametrize(
    ("requested", "installed", "expected"),
    [
        ("5.2", "5.2.0", True),
        ("5.2.0", "5.2", True),
        ("2023.09", "2023.09-0", True),
        ("23.10.0", "py311_23.10.0-1", True),
        ("5.2", "5.20", False),
        ("2019.1", "2019.10", False),
        ("py310_23.10.0-1", "py311_23.10.0-1", False),
        ("26.3.2-2", "26.3.2-3", False),
    ],
)
def test_version_comparison(requested, installed, expected):
    installer = Installer("anaconda3", "x86_64", requested, None, None)
    marker = {"distribution": "anaconda3", "version": installed, "checksum": None, "file": None}  # of release 0.1.0
    assert installer.is_installed({"working": True, "marker": marker, "versions": []}) == expected
    assert installer.is_installed({"working": True, "marker": {}, "versions": [installed]}) == expected


def test_catalog_preserves_python_tag(tmp_path):
    settings = Settings.read({"stack_store": str(tmp_path), "stack_accept_licenses": True}.get)
    installer = Installer("miniconda", "ppc64le", "py310_23.10.0-1", None, "0" * 64)
    assert "py310_23.10.0-1" in installer.resolve_source(settings, ArtifactStore(settings))[0]


@pytest.mark.parametrize(
    ("condarc", "public"),
    [
        ({"proxy_servers": {"https": f"me:{PASSWORD}@proxy:3128"}}, {"proxy_servers": {"https": "proxy:3128"}}),
        ({"proxy_servers": {"https": f"me:{PASSWORD}@proxy"}}, {"proxy_servers": {"https": "proxy"}}),
        ({"channels": [f"https://me:a/{PASSWORD}@host/ml", "bioconda"]}, {"channels": ["bioconda"]}),
        ({"channels": [f"https://host/t/{PASSWORD}/ml"]}, {"channels": ["https://host/ml"]}),
        ({"channel_alias": f"https://host/t/{PASSWORD}"}, {"channel_alias": "https://host"}),
        ({"channel_settings": [{"channel": "ml", "token": PASSWORD}]}, {"channel_settings": [{"channel": "ml"}]}),
    ],
)
def test_credentials_are_private(tmp_path, configure, condarc, public):
    results = [configure(check_mode, condarc=condarc) for check_mode in (True, False, False)]
    assert [result["changed"] for result in results] == [True, True, False]
    assert PASSWORD not in json.dumps(results)

    shared = tmp_path / "base/condarc.d/gpufleet.yml"
    assert shared.stat().st_mode & 0o777 == 0o644
    assert yaml.safe_load(shared.read_text()) == {"channels": ["conda-forge"], **public}
    [private] = tmp_path.glob(".conda/condarc.d/*.yml")
    assert (yaml.safe_load(private.read_text()), private.stat().st_mode & 0o777) == (condarc, 0o600)

    assert PASSWORD not in json.dumps(configure())
    assert not any(private.parent.iterdir())


def test_variables_in_channels_stay_public(tmp_path, configure):
    channels = ["https://host/t/${TOKEN}/ml", "https://${USER}:${PASSWORD}@host/ml/"]
    configure(condarc={"channels": channels})
    assert yaml.safe_load((tmp_path / "base/condarc.d/gpufleet.yml").read_text()) == {"channels": channels}


@pytest.mark.parametrize("mode", [0o640, 0o644])
def test_condarc_of_release_0_1_0_is_secured(tmp_path, configure, mode):
    condarc = {"proxy_servers": {"https": f"me:{PASSWORD}@proxy:3128"}}
    shared = tmp_path / "base/condarc.d/gpufleet.yml"
    shared.parent.mkdir(parents=True)
    shared.write_text(yaml.safe_dump(condarc))
    shared.chmod(mode)
    assert PASSWORD not in json.dumps(configure(condarc=condarc))
    assert shared.stat().st_mode & 0o777 == 0o644
    files = filter(os.path.isfile, tmp_path.rglob("*"))
    assert {path.stat().st_mode & 0o777 for path in files if PASSWORD in path.read_text()} == {0o600}


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
@in_mount_namespace
def test_only_bashrc_block_changes(tmp_path, configure, create_link):
    os.unshare(os.CLONE_NEWUSER)  # with no ID mapped, even root is subject to the file's mode
    dotfile, before, after = tmp_path / "dotfile", b"PS1='\r'\r\n# caf\xe9\n", b"alias l=ls\r"
    dotfile.write_bytes(before)
    dotfile.chmod(0o444)
    create_link(dotfile, tmp_path / ".bashrc")
    configure(shell_init="user", activate="a-long-name")
    assert b"conda activate a-long-name" in dotfile.read_bytes()

    dotfile.chmod(0o644)
    dotfile.write_bytes(dotfile.read_bytes() + after)
    dotfile.chmod(0o444)
    assert [configure(shell_init="user")["changed"] for _run in range(2)] == [True, False]
    block = (
        f"# >>> gpufleet.stack conda >>>\n. {tmp_path}/base/etc/profile.d/conda.sh\n# <<< gpufleet.stack conda <<<\n"
    )
    assert dotfile.read_bytes() == before + block.encode() + after
    assert dotfile.samefile(tmp_path / ".bashrc") and dotfile.stat().st_mode & 0o777 == 0o444
