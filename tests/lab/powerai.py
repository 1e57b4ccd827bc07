"""Mocks of mldl-repo-local and of its Anaconda2 installer. Its conda and Python 2.7 are real."""

import tempfile
from pathlib import Path

from .os_repos import Key, Package, build_apt_repo, build_deb
from .tools import get_tool_prefix

ACCEPT = """#!/bin/bash
[ "$IBM_POWERAI_LICENSE_ACCEPT" = yes ] || read -rp 'Accept the license? ' </dev/tty || exit 1
touch /opt/DL/license/status
"""
ACTIVATE = """/opt/DL/license/bin/check-powerai-license.sh || {{ echo 'Accept the license first'; return 1; }}
export PYTHONPATH=/opt/DL/{name}/lib${{PYTHONPATH:+:$PYTHONPATH}}
"""
# IBM's calls conda. The only one for Python 2.7 here cannot solve for TensorFlow, so micromamba reads its settings.
DEPENDENCIES = """#!/bin/sh
export MAMBA_ROOT_PREFIX=$CONDA_PREFIX MAMBA_SSL_VERIFY=false
exec /usr/local/lib/micromamba install "$@" -p "$CONDA_PREFIX" tensorflow=1.10
"""
SNAP_ML = """from sklearn import linear_model
def LogisticRegression(regularizer, use_gpu, device_ids):
    return linear_model.LogisticRegression(C=1 / regularizer, fit_intercept=False, solver="liblinear", dual=True)
"""
INSTALLER = """set -e
prefix=${{@: -1}}
export MAMBA_ROOT_PREFIX=$prefix MAMBA_SSL_VERIFY=false  # the host has no CA bundle, and the channel is plain HTTP
mkdir -p "$prefix/conda-meta" && touch "$prefix/conda-meta/history"
/usr/local/lib/micromamba install -y -p "$prefix" --override-channels -c {channel} \\
  python=2.7 conda "tqdm<4.65" scikit-learn
"""


def create_framework(package, name, files):
    files = {f"bin/{name}-activate": ACTIVATE.format(name=name), **files}
    return Package(
        package, "5.3.0", ["powerai-license"], {f"/opt/DL/{name}/{path}": text for path, text in files.items()}
    )


def prepare_host(host, url):
    """Prepare `host` for the mocks, with `ibm_channels` at `url`, and return the variables that it needs."""
    host.put(get_tool_prefix("micromamba") / "bin/micromamba", "/usr/local/lib/micromamba")
    host.run(": > /etc/apt/sources.list")
    return {
        # IBM built it for POWER, where the lab has no Python 2.7.
        "stack_catalogue": {"machines": {"x86_64": {"wmlce": "1.5.."}}},
        "conda_condarc": {"channels": [f"{url}/anaconda/pkgs/main"], "default_channels": [f"{url}/anaconda/pkgs/r"]},
    }


def write_installer(directory, url):
    path = directory / "Anaconda2-5.2.0-Linux-x86_64.sh"
    path.write_text(INSTALLER.format(channel=f"{url}/anaconda/pkgs/main"))
    return path


def build_local_repo(directory):
    scripts = {"accept": ACCEPT, "check": "#!/bin/sh\ntest -e /opt/DL/license/status\n"}
    scripts = {f"/opt/DL/license/bin/{verb}-powerai-license.sh": text for verb, text in scripts.items()}
    packages = [
        Package("powerai-license", "5.3.0", files=scripts),
        create_framework("tensorflow", "tensorflow", {"bin/install_dependencies": DEPENDENCIES}),
        create_framework("power-snapml", "snap-ml-local", {"lib/snap_ml.py": SNAP_ML}),
        Package("power-mldl", "5.3.0", ["tensorflow"]),
    ]
    with Key() as key, tempfile.TemporaryDirectory() as temp_directory:
        build_apt_repo(Path(temp_directory), packages, key, label="PowerAI")
        files = {f"/opt/DL/repo/{path.name}": path.read_bytes() for path in Path(temp_directory).iterdir()}
        files["/opt/DL/repo/key.asc"] = key.armored
    files["/etc/apt/sources.list.d/mldl.list"] = "deb [signed-by=/opt/DL/repo/key.asc] file:/opt/DL/repo /\n"
    return build_deb(Package("mldl-repo-local", "5.3.0", files=files), directory)
