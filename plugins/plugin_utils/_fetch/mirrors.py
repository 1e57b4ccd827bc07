"""`stack_mirrors`: the redirection of upstream URLs."""

from collections.abc import Mapping

from ...module_utils._common.errors import InputError, ParameterError
from ...module_utils._common.secrets import escape_userinfo
from .._catalog import load_table


class Mirrors:
    """A key is an upstream's name, a URL prefix, `pypi`, `conda`, or the name of one conda channel."""

    def __init__(self, redirects: Mapping[str, str], custom_upstreams: Mapping[str, str] | None = None) -> None:
        """`custom_upstreams`, from `stack_catalogue`, count as mirrors that `redirects` override."""
        next_step = "Write it like {conda-forge: 'https://mirror.example.org/conda-forge'}."
        if not isinstance(redirects, Mapping):
            raise ParameterError("stack_mirrors", redirects, "a mapping of names to URLs", next_step)
        redirects = {**(custom_upstreams or {}), **redirects}
        for key, url in redirects.items():
            if "://" not in str(url):  # the value is not shown, since its credentials would not be recognized
                summary = f"Invalid stack_mirrors[{key!r}]"
                raise InputError(summary, "expected a URL with a scheme, such as https://", next_step)
        self._urls = {str(key).rstrip("/"): escape_userinfo(str(url)).rstrip("/") for key, url in redirects.items()}
        self._prefixes = {load_table("upstreams").get(key, key): url for key, url in self._urls.items()}
        self.upstreams: dict[str, str] = self._urls | load_table("upstreams")  # before redirection

    def get(self, name: str) -> str | None:
        return self._urls.get(name)

    def get_url(self, upstream: str, path: str = "") -> str:
        """Return the redirected URL of `path` under the catalog's `upstream`."""
        return self.redirect(f"{self.upstreams[upstream]}/{path}".rstrip("/"))

    def redirect(self, url: str) -> str:
        for prefix in sorted(self._prefixes, key=len, reverse=True):
            if f"{url}/".startswith(f"{prefix}/"):
                return self._prefixes[prefix] + url[len(prefix) :]
        return url

    def find_key(self, url: str) -> str:
        """Return the key that would redirect `url`, for error messages."""
        bases = {**load_table("upstreams"), **self._urls}
        return next((name for name, base in bases.items() if url.startswith(base)), "/".join(url.split("/")[:3]))
