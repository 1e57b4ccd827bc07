"""Write and delete a node's configuration files. A manifest of digests identifies the files that may be replaced."""

import base64
import json
import os
import pwd
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Optional, TypedDict

from .._common.changes import Changes
from .._common.files import file_digest, open_atomic, write_document
from .._common.managed_files import move_to_backup
from .layout import CLIENT, CREDENTIALS, MANIFEST, MANIFEST_FORMAT, SERVER, UNIT
from .node import NodeRecord, is_regular_file, read_manifest, read_permissions


class FileSpec(TypedDict):
    owner: str
    is_secret: bool
    text: Optional[str]
    base64: Optional[str]  # for a binary file


_SECRET_MODE = 0o400

# Release 0.1.0 wrote no manifest. These patterns match the names and contents of its generated files.
_LEGACY_FILES = {
    r"h2o3\.service": rb"# Written by gpufleet\.stack.*",
    "flatfile": rb"([\d.]+:\d+\n)+",
    r"credentials\.json": rb'\{"format": 1, .*',
    r"keystore-[0-9a-f]{12}\.p12": rb".*",
    r"realm\.properties": rb"h2o: MD5:[0-9a-f]{32}\n",
    r"internal\.properties": rb"h2o_ssl_jks_internal=\S+/keystore-\w+\.p12\nh2o_ssl_jks_password=h2oh2o\n",
    r"node\.json": rb'\{"format": 1, "https": \w+, "ip": "[\d.]+", "port": \d+\}\n',
    r"certificate\.pem": rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----\n",
}
_LEGACY_SCRIPT_DIGESTS = {
    "connect.R": "cfae339d876eb367d45eca3e59f856fc810674f828f286394304534460dd7f81",
    "connect.py": "6f36a30a4dd5177ed6687e99e7c1a61122755b6461bbb8c7e18ae0108f11fa96",
}


def get_uid(user: str) -> Optional[int]:
    try:
        return pwd.getpwnam(user).pw_uid
    except KeyError:
        return None


def sync_files(desired: Mapping[str, FileSpec], record: NodeRecord, changes: Changes) -> None:
    """Write the `desired` files, delete obsolete managed ones, and store `record` in the manifest."""
    manifest = read_manifest()
    digests = manifest["files"] if manifest else _get_legacy_digests()
    obsolete = [str(path) for path in _list_paths() if str(path) in digests.keys() - desired.keys()]
    for name in (*desired, *obsolete):
        path, spec = Path(name), desired.get(name)
        if os.path.lexists(path) and not _is_replaceable(path, spec, digests.get(name)):
            move_to_backup(path, changes)
            if changes.check_mode:  # the diff must not show the user's content
                continue
        if spec:
            _write_file(path, spec, changes)
        elif path.exists():
            changes.record(name, "present", None)
            if not changes.check_mode:
                path.unlink()
    if not changes.check_mode:
        digests = {name: file_digest(Path(name)) for name in desired}
        manifest = {"files": digests, "permissions": read_permissions(desired), "node": record}
        write_document(MANIFEST, MANIFEST_FORMAT, dict(manifest), mode=_SECRET_MODE)


def _list_paths() -> list[Path]:
    return [*SERVER.glob("*"), *CLIENT.glob("*"), UNIT]


def _is_replaceable(path: Path, spec: Optional[FileSpec], recorded_digest: Optional[str]) -> bool:
    """Return whether `path` has the content that was last written, or already has the content of `spec`."""
    if not is_regular_file(path):
        return False
    if spec and spec["text"] and path.read_bytes() == spec["text"].encode():
        return True
    return file_digest(path) == recorded_digest


def _write_file(path: Path, spec: FileSpec, changes: Changes) -> None:
    """A binary file's name is derived from its content, so an existing one is not rewritten."""
    mode, uid = _SECRET_MODE if spec["is_secret"] else 0o644, get_uid(spec["owner"])
    if path.exists() and (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) != (uid, mode):
        changes.record(f"{path} access", "other", f"{spec['owner']} {mode:o}")
    if spec["text"] is not None:
        changes.write(path, spec["text"], mode, secret=spec["is_secret"])
    elif spec["base64"] and not path.exists():
        changes.record(str(path), None, "present")
        if not changes.check_mode:
            with open_atomic(path, mode) as stream:
                stream.write(base64.b64decode(spec["base64"]))
    if changes and not changes.check_mode:
        path.chmod(mode)
        os.chown(path, pwd.getpwnam(spec["owner"]).pw_uid, -1)


def _get_legacy_digests() -> dict[str, str]:
    """Return the manifest that release 0.1.0 would have written, or {} on a host that it did not configure."""
    patterns = dict(_LEGACY_FILES)
    if CREDENTIALS.exists():
        patterns[r".+\.login"] = re.escape(f"h2o\n{json.loads(CREDENTIALS.read_bytes())['password']}\n".encode())
    else:
        del patterns[r"certificate\.pem"], patterns[r"realm\.properties"]
    digests = {
        str(path): file_digest(path)
        for path in filter(is_regular_file, _list_paths())
        for name, content in patterns.items()
        if re.fullmatch(name, path.name) and re.fullmatch(content, path.read_bytes(), re.DOTALL)
    }
    digests |= {str(CLIENT / name): digest for name, digest in _LEGACY_SCRIPT_DIGESTS.items()}
    return digests if str(UNIT) in digests else {}
