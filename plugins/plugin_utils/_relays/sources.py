"""Select the sources from which a host downloads: its relays, then the store's server."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import ParameterError
from ...module_utils._common.files import data_digest, write_text
from ...module_utils._relays.client import DownloadParams, Source, download_blobs
from .._ansible.context import HostCall, TaskContext
from .._ansible.overlay import get_run_directory
from .registry import Registry, get_registry_path, read_registry

_SETUP_ADVICE = "Run the playbook gpufleet.stack.relays, or set stack_relay_credentials."


def list_relay_names(context: TaskContext) -> list[str] | None:
    """Return `stack_relays` as a list, or None if the host uses neither a relay nor the store's server."""
    value = context.get_target_variable("stack_relays")
    if value is None:
        return None
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ParameterError("stack_relays", value, "a list of inventory hosts", "Write it like [gpu01, gpu02].")
    return list(dict.fromkeys(filter(None, map(str.strip, names))))


def build_download(context: TaskContext, blobs: Sequence[ArtifactRef]) -> HostCall | None:
    """Return the call that downloads `blobs`, or None if the host has no source that has not failed in this run."""
    names = list_relay_names(context) or []
    if not blobs or not (registry := _load_registry(context)):
        return None
    sources = []
    for name in names:
        if endpoint := registry["relays"].get(name):
            sources.append(Source(**endpoint, label=f"relay {name}"))
        else:
            context.warn(f"stack_relays names {name}, which is not set up as a relay. {_SETUP_ADVICE}")
    if registry["server"]:
        sources.append(Source(**registry["server"], label="the store's server"))
    sources = [source for source in sources if not _get_failure_path(context, source["url"]).exists()]
    sized_blobs = [(blob, context.store.path(blob).stat().st_size) for blob in blobs]
    params = DownloadParams(sources=sources, password=registry["password"], blobs=sized_blobs)
    return HostCall(download_blobs, params) if sources else None


def record_failures(context: TaskContext, urls: Iterable[str]) -> None:
    for url in urls:
        write_text(_get_failure_path(context, url), "")


def _get_failure_path(context: TaskContext, url: str) -> Path:
    return get_run_directory() / "failed-sources" / data_digest([context.delegate or context.host_name, url])


def _load_registry(context: TaskContext) -> Registry | None:
    if name := context.get_variable("stack_relay_credentials"):
        with context.store.create_temp_directory() as directory:  # the file may be in a vault
            write_text(path := directory / Path(name).name, context.read_file(context.find_file(name)).decode(), 0o600)
            return read_registry(path)
    path = get_registry_path(context.store)
    try:
        registry = read_registry(path)
    except PermissionError:
        context.warn(f"stack_relays is ignored: this user cannot read {path}. Ask its owner for read access.")
        return None
    if not registry:
        context.warn(f"stack_relays is ignored: {path} does not exist. {_SETUP_ADVICE}")
    return registry
