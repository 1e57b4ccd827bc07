"""Render a node's files: the systemd unit, H2O's configuration, and the files that its clients read."""

import base64
import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from ...module_utils._common.errors import ParameterError
from ...module_utils._common.files import data_digest, format_document
from ...module_utils._h2o.cloud import Endpoint
from ...module_utils._h2o.layout import (
    CLIENT,
    CONFIGURATION_ID_FLAG,
    CREDENTIALS,
    CREDENTIALS_FORMAT,
    DATA,
    SERVER,
    UNIT,
)
from ...module_utils._h2o.managed_files import FileSpec
from ...module_utils._h2o.node import NodeRecord
from .._ansible.settings import COLLECTION
from .cluster import Cluster, NodeSettings, compute_heap_mb
from .release import Release

if TYPE_CHECKING:
    from .credentials import Credentials

_USERNAME = "h2o"

# It is part of the configuration ID, so an edit restarts every cluster.
_UNIT = """\
# Written by gpufleet.stack, which undoes edits. Use `systemctl edit` for your own settings.
[Unit]
Description=H2O
Wants=network-online.target
After=network-online.target

[Service]
User={user}
WorkingDirectory={data}
ExecStart={command}
SuccessExitStatus=143
Restart={restart}
RestartSec=10
LimitNOFILE=65536
NoNewPrivileges=yes
ProtectSystem=full

[Install]
WantedBy=multi-user.target
"""


class Configuration:
    def __init__(self, cluster: Cluster, host: str, release: Release) -> None:
        member = self._member = cluster.members[host]
        _validate_settings(member)
        release.validate_security(member["secure"])
        ip, port, user = cluster.addresses[host], member["port"], member["user"]
        heap_mb = compute_heap_mb(member["heap"], member["memory_mb"])

        self.files: dict[str, FileSpec] = {}
        self._endpoint = Endpoint(
            cluster_name=cluster.name,
            cluster_size=len(cluster.members),
            ip=ip,
            port=port,
            credentials=None,
            certificate=None,
        )
        flatfile = self._add_file(SERVER / "flatfile", "".join(f"{endpoint}\n" for endpoint in cluster.endpoints))
        flags = ["-name", cluster.name, *release.get_flags(ip), "-port", port, "-flatfile", flatfile]
        flags += ["-ice_root", DATA / "ice"]
        if cluster.credentials:
            flags += self._add_security_files(cluster.credentials, sorted(set(cluster.addresses.values())))
        java_args = [member["java"], f"-Xmx{heap_mb}m", *member["java_options"]]
        h2o_args = ["-jar", member["jar"], *map(str, flags), *member["options"]]

        server_files = {path: file["text"] for path, file in self.files.items() if Path(path).parent == SERVER}
        configuration_id = data_digest([java_args, h2o_args, server_files, member["jar_sha256"], user, _UNIT])[:16]
        command = " ".join(map(_quote_argument, [*java_args, CONFIGURATION_ID_FLAG + configuration_id, *h2o_args]))
        # A cluster that has begun work rejects a returning node, so only a single node restarts by itself.
        restart = "on-failure" if len(cluster.members) == 1 else "no"
        self._add_file(UNIT, _UNIT.format(user=user, data=DATA, command=command, restart=restart))

        client_settings = {"ip": ip, "port": port, "https": bool(cluster.credentials)}
        self._add_file(CLIENT / "node.json", format_document(1, client_settings, indent=None))
        for name, text in _read_client_scripts().items():
            self._add_file(CLIENT / name, text)
        self.record = NodeRecord(
            settings_digest=member["settings_digest"],
            configuration_id=configuration_id,
            heap_mb=heap_mb,
            endpoint=self._endpoint,
        )

    def _add_security_files(self, credentials: "Credentials", addresses: list[str]) -> list[str | Path]:
        """Add the files for authentication and TLS, and return the flags that name them."""
        user, password = self._member["user"], credentials.password.reveal()
        certificate = credentials.build_certificate(addresses)
        self._endpoint.update({"credentials": f"{_USERNAME}:{password}", "certificate": certificate})
        self._add_file(CREDENTIALS, format_document(CREDENTIALS_FORMAT, credentials.to_dict(), indent=None), "root")
        self._add_file(CLIENT / "certificate.pem", certificate)
        for name in ("root", *self._member["users"]):
            self._add_file(CLIENT / f"{name}.login", f"{_USERNAME}\n{password}\n", name)

        keystore = SERVER / f"keystore-{data_digest(certificate)[:12]}.p12"
        content = base64.b64encode(credentials.build_keystore(certificate)).decode()
        self.files[str(keystore)] = FileSpec(owner=user, is_secret=True, text=None, base64=content)
        digest = hashlib.md5(password.encode(), usedforsecurity=False).hexdigest()  # H2O supports no stronger hash
        realm = self._add_file(SERVER / "realm.properties", f"{_USERNAME}: MD5:{digest}\n", user)
        properties = f"h2o_ssl_jks_internal={keystore}\nh2o_ssl_jks_password={credentials.KEYSTORE_PASSWORD}\n"
        internal = self._add_file(SERVER / "internal.properties", properties, user)
        return ["-jks", keystore, "-hash_login", "-login_conf", realm, "-internal_security_conf", internal]

    def _add_file(self, path: Path, text: str, only_reader: str | None = None) -> Path:
        self.files[str(path)] = FileSpec(
            owner=only_reader or "root", is_secret=bool(only_reader), text=text, base64=None
        )
        return path


def compute_settings_digest(settings: NodeSettings, members: list[str], release: Release) -> str:
    """Hash the inputs of a node's `Configuration` that need no facts. Add to them whenever the rendering changes."""
    return data_digest([settings, sorted(members), release.get_flags(""), _UNIT, _read_client_scripts()])


def _read_client_scripts() -> dict[str, str]:
    return {name: (COLLECTION / "roles/h2o_service/files" / name).read_text() for name in ("connect.R", "connect.py")}


def _validate_settings(settings: NodeSettings) -> None:
    for name in (settings["user"], *settings["users"]):
        if not re.fullmatch(r"\w[\w.@-]*", name):
            raise ParameterError("user", name, "a user name", "Correct `user` or `users`.")
    if not 1024 <= settings["port"] < 65535:
        raise ParameterError("port", settings["port"], "1024 to 65534", "Choose a port in that range.")
    if not settings["java"].startswith("/"):
        raise ParameterError("java", settings["java"], "an absolute path", "Write it like /usr/bin/java.")


def _quote_argument(argument: str) -> str:
    """Quote `argument` for a systemd command line, so that systemd expands nothing in it."""
    if re.fullmatch(r"[\w./:=@+-]+", argument, re.ASCII):
        return argument
    escaped = re.sub(r'[\\"\x00-\x1f]', lambda match: f"\\x{ord(match[0]):02x}", argument)
    return '"' + escaped.replace("%", "%%").replace("$", "$$") + '"'
