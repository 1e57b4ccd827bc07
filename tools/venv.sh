#!/bin/sh
# venv.sh PYTHON DIRECTORY REQUIREMENTS: create or update a virtual environment, without root.
set -eu
python=$1 venv=$2 requirements=$3

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then
    echo "The controller needs Python 3.12 or newer. Name one, as in: make run PYTHON=python3.12" >&2
    exit 1
fi

# Debian and Ubuntu ship Python without ensurepip, but any user may download and unpack their pip wheel.
venv_with_debian_pip() {
    temp_directory=$(mktemp -d)
    trap 'rm -r "$temp_directory"' EXIT
    if ! (cd "$temp_directory" && apt-get download python3-pip-whl && dpkg-deb --extract ./*.deb .); then
        echo "$python has no ensurepip. Install python3-venv, or name another Python with PYTHON=." >&2
        exit 1
    fi
    "$python" -m venv --without-pip "$venv"
    wheel=$(echo "$temp_directory"/usr/share/python-wheels/pip-*.whl)
    "$venv/bin/python" "$wheel/pip" install --quiet "$wheel"
}

if [ ! -x "$venv/bin/pip" ]; then
    if "$python" -c 'import ensurepip' 2>/dev/null; then
        "$python" -m venv "$venv"
    else
        venv_with_debian_pip
    fi
fi
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements"
