"""The URLs of NVIDIA's repositories for a host, and their keys, which are verified by fingerprint."""

import re

from ...module_utils._common.cache import ArtifactRef
from ...module_utils._common.errors import ConflictError, IntegrityError, ParameterError
from ...module_utils._facts.records import HostFacts
from ...module_utils._os_packages.openpgp import dearmor, list_fingerprints
from ...module_utils._os_packages.selection import select_for_os
from ...module_utils._os_packages.sources import Source
from .._catalog.catalog import Catalog
from .._store.namespaces import Namespace
from .._store.store import ArtifactStore

CUDA, MACHINE_LEARNING, CONTAINER = "cuda", "machine-learning", "container"


class Repositories:
    def __init__(self, facts: HostFacts, catalog: Catalog, store: ArtifactStore) -> None:
        self.facts, self._table, self._store = facts, catalog.get_table("nvidia_repos"), store

    def has(self, name: str) -> bool:
        release = self.facts["os"]["name"]
        return release in self._table[name].get("releases", [release])

    def build_source(self, name: str) -> Source:
        row, redirect = self._table[name], self._store.mirrors.redirect
        url, key_directory = redirect(self._get_url(name)), self._get_key_directory(name)
        if not re.fullmatch(r"[!-~]+", url) or "#" in url:
            expected = "a URL without spaces, # and non-ASCII characters"
            raise ParameterError(f"stack_mirrors['{row['upstream']}']", url, expected, "Percent-encode them.")
        return {
            "name": name,
            "url": url,
            "fingerprint": self.get_fingerprint(self._select(name, "key")),
            "replaces": [url, key_directory, redirect(key_directory), *row.get("predecessors", ())],
            "signed_index": bool(row.get("shared")),
        }

    def get_fingerprint(self, key_name: str) -> str:
        fingerprint = str(self._table["keys"][key_name]["fingerprint"]).replace(" ", "").upper()
        if not re.fullmatch("[0-9A-F]{40}", fingerprint):
            parameter = f"stack_catalogue.nvidia_repos.keys.{key_name}.fingerprint"
            raise ParameterError(parameter, fingerprint, "40 hex digits", "Copy it from gpg --show-keys.")
        return fingerprint

    def fetch_key(self, name: str) -> str:
        """Return the armored key of the repository `name`."""
        key_name = self._select(name, "key")
        url = f"{self._get_key_directory(name)}/{self._table['keys'][key_name]['file']}"
        fingerprint = self.get_fingerprint(key_name)
        blob = self._store.get_or_create(Namespace.SIGNING_KEYS, fingerprint, lambda: self._download_key(key_name, url))
        return self._store.path(blob).read_text()

    def _download_key(self, key_name: str, url: str) -> ArtifactRef:
        expected = self.get_fingerprint(key_name)
        with self._store.create_temp_directory() as directory:
            self._store.download(url, directory / "key")
            try:
                actual = list_fingerprints(dearmor((directory / "key").read_text()))
                if actual == [expected]:
                    return self._store.add(directory / "key")
                reason = f"it contains {' and '.join(actual) or 'no key'}, not {expected}"
            except ValueError as error:
                reason = str(error)
        raise IntegrityError(
            f"Cannot trust the key at {self._store.mirrors.redirect(url)}",
            reason,
            "If NVIDIA changed its key, or your mirror signs with its own, "
            f"set nvidia_repos.keys.{key_name}.fingerprint in stack_catalogue.",
        )

    def _get_url(self, name: str) -> str:
        path = self._select(name, "path").format(release=self.facts["os"]["name"], machine=self.facts["machine"])
        return f"{self._store.mirrors.upstreams[self._table[name]['upstream']]}/{path}"

    def _get_key_directory(self, name: str) -> str:
        row = self._table[name]
        return self._store.mirrors.upstreams[row["upstream"]] if row.get("shared") else self._get_url(name)

    def _select(self, name: str, field: str) -> str:
        os_info, machine = self.facts["os"], self.facts["machine"]
        if not self.has(name) or not (value := select_for_os(self._table[name][field], os_info, machine)):
            raise ConflictError(
                f"Cannot add NVIDIA's {name} repository",
                f"there is none for {os_info['name']} on {machine}",
                "Use a local installer or an archive, or extend nvidia_repos in stack_catalogue.",
            )
        return str(value)
