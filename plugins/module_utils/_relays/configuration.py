"""The configuration and the unit of each nginx instance: the store's server, a relay, and the server of an export."""

from pathlib import Path
from typing import Literal, NamedTuple, Optional, TypedDict

from .client import HEALTH_PATH, Endpoint

Kind = Literal["store", "relay", "export"]

TLS_NAME = "gpufleet.invalid"  # in each certificate, since nginx cannot verify an upstream's IP address

_MAIN = """\
# Written by gpufleet.stack, which replaces this file.
user {name};
worker_processes {worker_count};
worker_rlimit_nofile 16384;
pid {run}/nginx.pid;
error_log stderr;

events {{
    worker_connections 4096;
}}

http {{
    # nginx takes ownership of each temporary directory, and the default ones belong to the distribution's instance.
    client_body_temp_path {run}/body;
    fastcgi_temp_path {run}/fastcgi;
    proxy_temp_path {run}/proxy;
    scgi_temp_path {run}/scgi;
    uwsgi_temp_path {run}/uwsgi;
    log_format transfer '$remote_addr "$request" $status $body_bytes_sent $upstream_cache_status';
    access_log syslog:server=unix:/dev/log,nohostname,tag=gpufleet transfer;
    log_not_found off;
    server_tokens off;
    default_type application/octet-stream;
    keepalive_requests 100000;
    send_timeout 10m;
{http}
    server {{
        {listen}
        ssl_certificate {etc}/certificate.pem;
        ssl_certificate_key {etc}/key.pem;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_ciphers ECDHE+AESGCM;
        auth_basic gpufleet;
        auth_basic_user_file {etc}/htpasswd;
{server}    }}
}}
"""
# The workers inherit the unit's WorkingDirectory, so they need no access to its parents, such as a home directory.
_STORE_SERVER = """
        root /proc/self/cwd;
        etag off;  # it has the modification time, which each use of a blob sets, and slices must agree on it
        location ~ "^/[0-9a-f]{{64}}$" {{ }}
        location / {{ deny all; }}
        location = {health} {{ empty_gif; }}
"""
_EXPORT_SERVER = """
        root /proc/self/cwd;
        types {{ text/html html; application/json json; }}
        absolute_redirect off;
        autoindex on;
        location ~ /\\. {{ deny all; }}
        location = {health} {{ empty_gif; }}
"""
_RELAY_HTTP = """
    proxy_cache_path {cache} levels=2 keys_zone=blobs:32m max_size={cache_size} inactive=30d use_temp_path=off;
    upstream store {{
        server {upstream} max_fails=0;
        keepalive 16;
    }}
"""
# A relay passes on the host's Authorization header, so it stores only a hash of the password.
_RELAY_SERVER = """
        proxy_http_version 1.1;
        proxy_set_header Connection "";
        proxy_set_header Range $slice_range;
        proxy_ssl_verify on;
        proxy_ssl_trusted_certificate {etc}/upstream.pem;
        proxy_ssl_name {tls_name};
        proxy_connect_timeout 8s;
        proxy_read_timeout 2m;
        proxy_buffers 16 64k;
        location ~ "^/[0-9a-f]{{64}}$" {{
            proxy_pass https://store;
            # One request fetches a slice, and the others wait for it. An expired lock would let each fetch its own.
            slice 8m;
            proxy_cache blobs;
            proxy_cache_key $uri$slice_range;
            proxy_cache_valid 200 206 10y;
            proxy_cache_lock on;
            proxy_cache_lock_age 1h;
            proxy_cache_lock_timeout 1h;
            proxy_cache_bypass $http_cache_control;
        }}
        location / {{ deny all; }}
        location = {health} {{ proxy_pass https://store; }}
"""
# Through env, SELinux runs nginx like any other custom service, and not under the policy for the distribution's.
_UNIT = """\
[Unit]
Description=gpufleet.stack {kind} (nginx)
Wants=network-online.target
After=network-online.target remote-fs.target

[Service]
Type=forking
WorkingDirectory={working_directory}
RuntimeDirectory={name}
PIDFile={run}/nginx.pid
ExecStart=/usr/bin/env nginx -c {etc}/nginx.conf
ProtectSystem=full
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


class Settings(TypedDict):
    kind: Kind
    port: int
    directory: str  # the one that is served, or for a relay the one that contains its cache directory
    cache_size: str
    upstream: Optional[Endpoint]


class Layout(NamedTuple):
    name: str  # of the unit, its user and its group
    etc: Path
    run: Path

    @classmethod
    def create(cls, kind: Kind) -> "Layout":
        name = f"gpufleet-{kind}"
        return cls(name, Path("/etc", name), Path("/run", name))

    @property
    def unit(self) -> str:
        return f"{self.name}.service"


def get_cache_directory(settings: Settings) -> Optional[Path]:
    return Path(settings["directory"], "gpufleet-relay") if settings["kind"] == "relay" else None


def render_configuration(settings: Settings, layout: Layout, worker_count: int, has_ipv6: bool) -> str:
    kind, upstream = settings["kind"], settings["upstream"]
    values = {
        **layout._asdict(),
        "worker_count": worker_count,
        "listen": " ".join(f"listen {prefix}{settings['port']} ssl;" for prefix in ("", "[::]:")[: 1 + has_ipv6]),
        "health": HEALTH_PATH,
        "tls_name": TLS_NAME,
        "cache": _quote_argument(str(get_cache_directory(settings))),
        "cache_size": settings["cache_size"],
        "upstream": upstream and upstream["url"].removeprefix("https://"),
    }
    server = {"store": _STORE_SERVER, "relay": _RELAY_SERVER, "export": _EXPORT_SERVER}[kind]
    http = _RELAY_HTTP if kind == "relay" else ""
    return _MAIN.format(**values, server=server.format(**values), http=http.format(**values))


def render_unit(settings: Settings, layout: Layout) -> str:
    # After the final slash, a trailing space or backslash has no meaning to systemd.
    directory = "/" if settings["kind"] == "relay" else settings["directory"].replace("%", "%%") + "/"
    return _UNIT.format(**layout._asdict(), kind=settings["kind"], working_directory=directory)


def _quote_argument(text: str) -> str:
    """Quote `text` for a directive that expands no variables."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
