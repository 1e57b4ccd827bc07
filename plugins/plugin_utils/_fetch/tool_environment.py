"""Environment variables that give git and uv the CAs, proxy and netrc file of the controller's HTTP client."""

import functools
import os
import shlex
import ssl
import sys
from pathlib import Path

from ansible import constants

from ...module_utils._common.files import data_digest, write_text
from ...module_utils._common.http_auth import list_ca_files
from ...module_utils._common.process import run

# git passes a prompt such as "Password for 'https://ann@host': ".
_ASKPASS = """
import netrc, os, sys, urllib.parse
host = urllib.parse.urlsplit(sys.argv[1].split("'")[1]).hostname
entry = netrc.netrc(os.path.expanduser(os.environ["NETRC"])).authenticators(host) or sys.exit(1)
print(entry[0 if sys.argv[1].startswith("Username") else 2])
"""


def get_tool_environment() -> dict[str, str]:
    """Return the variables to add to the environment of git, and of uv, which also runs git."""
    env = _get_ca_variables()
    if "HTTP_PROXY" in os.environ:  # git reads only the lowercase name
        env["http_proxy"] = os.environ.get("http_proxy", os.environ["HTTP_PROXY"])
    if os.environ.get("NETRC") and "GIT_ASKPASS" not in os.environ:  # git reads only ~/.netrc
        command = shlex.join([sys.executable, "-I", "-c", _ASKPASS])
        env["GIT_ASKPASS"] = _write_temp_file(f'#!/bin/sh\nexec {command} "$1" 2>/dev/null\n', 0o700)
    return env


def _get_ca_variables() -> dict[str, str]:
    """Translate the CA variables: uv reads only SSL_CERT_FILE and SSL_CERT_DIR, and git only its own variables."""
    defaults, ca_files = ssl.get_default_verify_paths(), list_ca_files()
    env = {}
    if ca_files:
        env["SSL_CERT_FILE"] = _concatenate_files([defaults.cafile, *ca_files])
        git_ca_file = os.environ.get("GIT_SSL_CAINFO")
        if git_ca_file or not _has_git_setting("sslcainfo"):
            env["GIT_SSL_CAINFO"] = _concatenate_files([git_ca_file or defaults.openssl_cafile, *ca_files])
    if defaults.capath and (ca_files or "SSL_CERT_DIR" in os.environ):
        env["SSL_CERT_DIR"] = defaults.capath
        if "GIT_SSL_CAPATH" not in os.environ and not _has_git_setting("sslcapath"):
            env["GIT_SSL_CAPATH"] = defaults.capath
    return env


@functools.cache
def _has_git_setting(name: str) -> bool:
    """Return whether the user configured http.`name`, which git's environment variable would override."""
    return run(["git", "config", "--get-regexp", rf"^http\.(.*\.)?{name}$"], cwd="/").returncode == 0


def _concatenate_files(paths: list[str | None]) -> str:
    existing = [path for path in dict.fromkeys(paths) if path and os.path.isfile(path)]
    return _write_temp_file("\n".join(Path(path).read_text("utf-8", "replace") for path in existing), 0o600)


def _write_temp_file(text: str, mode: int) -> str:
    """Write `text` to a file in Ansible's temporary directory, which is deleted at exit, and return its path."""
    path = Path(constants.DEFAULT_LOCAL_TMP, f"gpufleet-{data_digest(text)}")
    if not path.exists():
        write_text(path, text, mode)
    return str(path)
