"""stack_relays, the stages of the role relays."""

import base64
import functools
import hashlib
import ipaddress
import re
import secrets
from pathlib import Path
from typing import Any

from ...module_utils._common.errors import ConflictError, InputError, ParameterError, suggest_choice
from ...module_utils._common.files import write_text
from ...module_utils._common.protocol import Result
from ...module_utils._common.secrets import Secret
from ...module_utils._relays.client import USERNAME, Endpoint
from ...module_utils._relays.configuration import Kind, Settings
from ...module_utils._relays.instance import (
    Inspection,
    InspectionParams,
    InstanceParams,
    RemovalParams,
    inspect_instance,
    install_instance,
    remove_instance,
)
from .._ansible.context import TaskContext
from .._ansible.overlay import get_run_directory
from .._ansible.private_python import use_python
from .._executor.graph import GraphBuilder
from .._executor.operation import Operation
from .registry import Registry, edit_registry, get_registry_path, read_registry
from .sources import list_relay_names

EXPORT_USERNAME = "researcher"
_UNCHANGED: Result = {"changed": False}


class Relays(Operation[None]):
    module = "stack_relays"

    def apply(self) -> Result:
        stages = {
            "select": self._select_relays,
            "server": self._install_server,
            "export": self._reconcile_export,
            "relay": self._reconcile_relay,
            "cleanup": self._remove_unused_server,
        }
        return stages[self.options["stage"]]()

    @functools.cached_property
    def _variables(self) -> dict[str, Any]:
        return read_variables(self.context)

    @functools.cached_property
    def _server(self) -> TaskContext:
        return self.context.derive(become=True, delegate_to=self._variables["server"])

    def _read_registry(self) -> Registry | None:
        return read_registry(self.context.store.overlay.get_read_path(get_registry_path(self.context.store)))

    def _select_relays(self) -> Result:
        """Return the play's hosts that are to be set up or removed as relays, and whether the server is needed."""
        context, named, clients = self.context, set[str](), []
        if context.get_variable("stack_relay_credentials"):
            reason = "stack_relay_credentials is set, so another controller manages them"
            raise InputError("Cannot manage the relays", reason, "Run this on that controller, or unset the variable.")
        inventory, registry = context.task_vars["groups"]["all"], self._read_registry()
        registered = registry["relays"] if registry else {}
        for name in inventory:
            if (names := list_relay_names(context.for_host(name))) is not None:
                named.update(names)
                clients.append(name)
        for name in sorted(named.difference(inventory, registered)):
            reason = f"the inventory has no host {name}"
            raise InputError("Invalid stack_relays", reason, suggest_choice(name, inventory))
        hosts = context.task_vars["ansible_play_batch"]
        absent = {name for name in hosts if _is_absent(context.for_host(name))}
        needs_server = len(absent) < len(hosts)
        if needs_server and not (clients or registered or self._variables["export_dir"]):
            next_step = "Set it for each group of hosts, such as stack_relays: [gpu01]."
            raise InputError("Cannot set up relays", "no host has the variable stack_relays", next_step)
        relays = [name for name in hosts if name in named or name in registered]
        peer = next(iter([*sorted(named.intersection(inventory)), *clients, *hosts]))
        return _UNCHANGED | {
            "relays": relays,
            "needs_server": needs_server,
            "serves_hosts": bool(clients or registered),
            "peer": get_address(context.for_host(peer)),
        }

    def _install_server(self) -> Result:
        store, variables = self.context.store, self._variables
        (store.root / "blobs").mkdir(exist_ok=True)
        with use_python(self._server):
            inspection = self._inspect_server("store")
            is_rotating = self._claim_rotation("hosts")
            with edit_registry(store) as registry:
                if not (registry["password"] or is_rotating) and inspection["password_entry"]:
                    raise ConflictError(
                        f"Cannot take over the store's server on {variables['server']}",
                        f"it has a password, and {get_registry_path(store)} does not exist",
                        "Use the stack_store that set it up, or replace the password with -e relays_rotate=hosts.",
                    )
                if is_rotating or not registry["password"]:
                    registry["password"] = generate_password()
            directory = Path(variables["store_dir"] or store.root, "blobs")
            settings = self._build_settings("store", variables["server_port"], str(directory))
            address = self._get_server_address(inspection)
            result, endpoint = install(self._server, settings, address, inspection, USERNAME, registry["password"])
        with edit_registry(store) as registry:
            is_new, registry["server"] = registry["server"] != endpoint, endpoint
        return result | {"changed": result["changed"] or is_new}

    def _reconcile_relay(self) -> Result:
        context, variables = self.context, self._variables
        host, endpoint = context.derive(become=True), None
        with use_python(host):
            if variables["state"] == "absent":
                result = host.call(remove_instance, RemovalParams(kind="relay"))
            else:
                if not (registry := self._read_registry()) or not registry["server"]:
                    raise InputError("Cannot set up a relay", "the store has no server", "Run the whole role.")
                settings = self._build_settings("relay", variables["port"], variables["cache_dir"])
                settings["upstream"] = registry["server"]
                inspection = host.call(inspect_instance, InspectionParams(kind="relay", peer=None))
                address = validate_address("relays_address", get_address(context))
                result, endpoint = install(host, settings, address, inspection, USERNAME, registry["password"])
        with edit_registry(context.store) as registry:
            is_new = registry["relays"].pop(context.host_name, None) != endpoint
            registry["relays"] |= {context.host_name: endpoint} if endpoint else {}
        return result | {"changed": result["changed"] or is_new}

    def _reconcile_export(self) -> Result:
        """Serve `relays_export_dir`, and write the two files that researchers need."""
        variables, overlay = self._variables, self.context.store.overlay
        netrc_path, certificate_path = self._get_export_paths()
        if not variables["export_dir"]:
            return self._remove_export() if netrc_path.exists() else _UNCHANGED
        old_entry = path.read_text().split() if (path := overlay.get_read_path(netrc_path)).exists() else None
        is_kept = not self._claim_rotation("researchers")
        password = Secret(old_entry[-1] if old_entry and is_kept else generate_password()).reveal()
        with use_python(self._server):
            inspection = self._inspect_server("export")
            address = self._get_server_address(inspection)
            entry = ["machine", address, "login", EXPORT_USERNAME, "password", password]
            if entry != old_entry:
                write_text(overlay.get_write_path(netrc_path), " ".join(entry) + "\n", 0o600)
            settings = self._build_settings("export", variables["export_port"], variables["export_dir"])
            result, endpoint = install(self._server, settings, address, inspection, EXPORT_USERNAME, password)
        if not certificate_path.exists() or certificate_path.read_text() != endpoint["certificate"]:
            write_text(overlay.get_write_path(certificate_path), endpoint["certificate"])
            result["changed"] = True
        return result | {"url": endpoint["url"], "netrc": str(netrc_path), "certificate": str(certificate_path)}

    def _remove_export(self) -> Result:
        with use_python(self._server):
            result = self._server.call(remove_instance, RemovalParams(kind="export"))
        for path in () if self.context.check_mode else self._get_export_paths():
            path.unlink(missing_ok=True)
        return result

    def _remove_unused_server(self) -> Result:
        if self.context.is_partial_run:
            return _UNCHANGED | {"msg": "The server stays, since the run has --limit or is a job slice."}
        if (registry := self._read_registry()) and registry["relays"]:
            return _UNCHANGED | {"msg": f"The server stays for the relays {', '.join(sorted(registry['relays']))}."}
        export_result = self._remove_export()
        with use_python(self._server):
            result = self._server.call(remove_instance, RemovalParams(kind="store"))
        if not self.context.check_mode:
            get_registry_path(self.context.store).unlink(missing_ok=True)
        is_changed = bool(result["changed"] or export_result["changed"] or registry)
        return {"changed": is_changed, "diff": [*export_result["diff"], *result["diff"]]}

    def _get_export_paths(self) -> tuple[Path, Path]:
        directory = get_registry_path(self.context.store).parent
        return directory / "export.netrc", directory / "export.pem"

    def _inspect_server(self, kind: Kind) -> Inspection:
        return self._server.call(inspect_instance, InspectionParams(kind=kind, peer=self.options["peer"]))

    def _get_server_address(self, inspection: Inspection) -> str:
        name = self._variables["server"]
        is_controller = self._server.action._connection.transport == "local"
        default = inspection["local_address"] if is_controller else self._server.get_target_variable("ansible_host")
        if not (address := self._variables["server_address"] or default or ("" if is_controller else name)):
            reason = f"it has no route to {self.options['peer']}"
            raise InputError("Cannot find the controller's address", reason, "Set relays_server_address.")
        return validate_address("relays_server_address", str(address))

    def _build_settings(self, kind: Kind, port: int, directory: str) -> Settings:
        validate_directory("stack_store", directory)  # read_variables has checked every other origin
        return Settings(
            kind=kind, port=port, directory=directory, cache_size=self._variables["cache_size"], upstream=None
        )

    def _claim_rotation(self, name: str) -> bool:
        """Return True only once in a run that rotates the password `name`, which may have several batches."""
        marker_path = get_run_directory() / "rotated" / name
        if name not in self._variables["rotate"] or marker_path.exists():
            return False
        write_text(marker_path, "")
        return True


def install(
    host: TaskContext, settings: Settings, address: str, inspection: Inspection, username: str, password: str
) -> tuple[Result, Endpoint]:
    """Set up an instance on `host`. A new password or address gives it a new key too."""
    from .certificates import generate_certificate, is_certificate_current

    entry = format_password_entry(username, password)
    certificate, key = inspection["certificate"], None
    if entry != inspection["password_entry"] or not is_certificate_current(certificate, address):
        certificate, key = generate_certificate(address)
    url = f"https://{f'[{address}]' if ':' in address else address}:{settings['port']}"
    params = InstanceParams(
        settings=settings,
        endpoint=Endpoint(url=url, certificate=certificate),
        key=key.reveal() if key else None,
        password_entry=entry,
        username=username,
        password=password,
    )
    return host.call(install_instance, params), params["endpoint"]


def format_password_entry(username: str, password: str) -> str:
    """nginx computes this hash for each request. A generated password has 256 random bits, so a fast hash is safe."""
    return f"{username}:{{SHA}}{base64.b64encode(hashlib.sha1(password.encode()).digest()).decode()}\n"


def generate_password() -> str:
    return Secret(secrets.token_hex(32)).reveal()


def read_variables(context: TaskContext) -> dict[str, Any]:
    variables = GraphBuilder(context, {}).read_role_variables("relays", {})
    for name in ("port", "server_port", "export_port"):
        if not 0 < variables[name] < 65536:
            raise ParameterError(f"relays_{name}", variables[name], "a port from 1 to 65535", "Correct it, or omit it.")
    if not re.fullmatch("[1-9][0-9]*[mMgG]", str(variables["cache_size"])):
        raise ParameterError("relays_cache_size", variables["cache_size"], "a size in m or g", "Write it like 50g.")
    for name in ("cache_dir", "store_dir", "export_dir"):
        if variables[name] or name == "cache_dir":
            validate_directory(f"relays_{name}", variables[name] or "")
    return variables


def validate_directory(name: str, path: str) -> None:
    if not path.startswith("/") or not path.isprintable() or ".." in path.split("/"):
        raise ParameterError(name, path, "an absolute path without .. or control characters", "Correct it.")


def validate_address(name: str, address: str) -> str:
    try:
        return str(ipaddress.ip_address(address.replace("%", "/")))  # a scope is not valid on another host
    except ValueError:
        if re.fullmatch(r"\w[\w.-]*", address, re.ASCII):
            return address.lower()
    raise ParameterError(name, address, "a host name or an IP address", f"Set {name}, without a scheme or a port.")


def get_address(context: TaskContext) -> str:
    return str(context.get_variable("relays_address") or context.get_variable("ansible_host") or context.host_name)


def _is_absent(context: TaskContext) -> bool:
    return bool(context.get_variable("relays_state") == "absent")
