"""Secrets: how they are recognized, and how they are kept out of text and stored data.

`redact` is for text that people read: errors, logs, check results and reports. `strip_credentials` is for URLs that
programs read again, such as those in a lock. It changes nothing but a URL's credentials.
"""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Optional
from urllib.parse import quote, unquote

try:
    from ansible.module_utils.secrets import mask_secrets, register_secret
except ImportError:  # ansible-core 2.21 masks only the values of no_log options
    mask_secrets = register_secret = str

# The keys of mappings of environment variables, in options and plans.
VARIABLE_KEYS = ("env", "variables")

# A shorter value occurs in ordinary text, which masking it would garble.
_MINIMUM_LENGTH = 6

# No pattern scans past the start of the next URL, which keeps the time linear in a long line of URLs.
_IN_URL = r"(?:(?!://)[^\s{}])*"
# An unescaped "/" in a password shows as a ":" that no port follows. The username may be an email address.
_PASSWORD_WITH_SLASH = rf"(?!git@)[^/\s:\[]*:(?!\d+/|//){_IN_URL.format('@')}(?:@[^/\s]*)?"
_USERINFO = re.compile(rf"(?<=://)(?:{_PASSWORD_WITH_SLASH}|[^/\s]*)@")
# A proxy needs no scheme, and at the end of the text no port.
_PROXY_USERINFO = re.compile(r"(?<![^\s'\"=])[\w.%\\-]+:(?!//)\S{1,256}@(?!sha256:)(?=[\w.-]+(?::\d+\b|/?$))")
_CONDA_TOKEN = re.compile(rf"(://{_IN_URL.format('')}?)(/t/[^/\s]+)(?=/)")
_QUERY = re.compile(rf"(://{_IN_URL.format('?')})(\?[^\s#'\"`]*)")
_URL_PATH = re.compile(r"(://[^/\s]*)(/\S*)")
_VARIABLE = re.compile(r"\$(?:\{(?P<braced>\w+)\}|(?P<bare>\w+))", re.ASCII)
_BEFORE_PASSWORD = re.compile(r"://[^/\s:]*:$")

_SECRET_NAME = re.compile(r"(token|secret|pass|passwd|password|passphrase|key|credentials?|sig|signature)$", re.I)
_OPAQUE_VALUE = re.compile(r"(?![-/~.])(?!.*://)(?=.*[a-z])\S{8,}", re.I)  # no option, path, URL, number or list
_RANDOM_VALUE = re.compile(r"(?=.*[a-z])(?=.*[A-Z])[\w+=-]{12,}|(?=.*\d)[\w+=-]{20,}")

_placeholders: dict[str, str] = {}  # by the secret value
_url_variables: dict[str, str] = {}  # the secret values, by their `$NAME`


class Secret:
    """A value that must not be shown. Creating one makes `redact` mask it in any text.

    The value of an environment `variable` is shown as `$NAME`, which keeps a log readable if it was no credential.
    """

    def __init__(self, value: str, variable: Optional[str] = None) -> None:
        self._value, self._placeholder = value, f"${variable}" if variable else "********"
        for form in {value, quote(value, safe=""), *map(str.strip, value.splitlines())}:
            if len(form) >= _MINIMUM_LENGTH:
                _placeholders.setdefault(form, self._placeholder)
                if not variable or _SECRET_NAME.search(variable):  # Ansible masks it in all output of the run
                    register_secret(form)

    def reveal(self) -> str:
        return self._value

    def __repr__(self) -> str:
        return self._placeholder


def register_secrets(data: Any) -> None:
    """Create a `Secret` for each credential in the JSON `data`: in URLs, and among environment variables."""
    if isinstance(data, Mapping):
        for key, value in data.items():
            if key in VARIABLE_KEYS and isinstance(value, Mapping):
                register_variables(value)
            else:
                register_secrets(value)
    elif isinstance(data, list):
        for item in data:
            register_secrets(item)
    elif isinstance(data, str) and ("@" in data or "?" in data or "/t/" in data):
        for value in _find_secret_values(data):
            Secret(value)


def register_variables(variables: Mapping[str, Any], by_name_only: bool = False) -> None:
    """Create a `Secret` for each variable whose name, or unless `by_name_only` whose value, suggests a credential."""
    for name, value in variables.items():
        register_secrets(value)
        if _SECRET_NAME.search(name) or (not by_name_only and _OPAQUE_VALUE.fullmatch(str(value))):
            Secret(str(value), name)


def is_credential(name: str, value: str) -> bool:
    """Return whether both the name and the value of an environment variable suggest a credential."""
    return bool(_SECRET_NAME.search(name) and _OPAQUE_VALUE.fullmatch(value))


def expand_variables(text: str, bare: bool = False) -> str:
    """Replace each `${NAME}` in `text`, and with `bare` each `$NAME`, from the process environment.

    From then on, `strip_credentials` writes `$NAME` for a value that is a secret.
    """

    def expand(match: re.Match[str]) -> str:
        name = match["braced"] or match["bare"]
        if name not in os.environ or (match["bare"] and not bare):
            return match[0]
        value = os.environ[name]
        if len(value) >= _MINIMUM_LENGTH and (_SECRET_NAME.search(name) or _RANDOM_VALUE.fullmatch(value)):
            _url_variables[f"${name}"] = Secret(value, name).reveal()
        # Only the unexpanded URL shows where a password such as "12/a@b" ends.
        is_password = text.startswith("@", match.end()) and _BEFORE_PASSWORD.search(text, 0, match.start())
        return _escape_delimiters(value) if is_password else value

    expanded = escape_userinfo(_VARIABLE.sub(expand, text))
    register_secrets(expanded)
    return expanded


def restore_variables(text: str) -> str:
    """Replace each `$NAME` that `strip_credentials` wrote with its value."""
    return _replace_all(text, _url_variables)


def build_cache_key(data: Any) -> Any:
    """Return the JSON `data` as input for a digest. A variable in a URL's path counts, since it may select a file."""
    return map_strings(restore_variables, data)


def redact(text: str) -> str:
    """Remove the credentials from every URL in `text`, and mask every `Secret` and vault value."""
    return str(mask_secrets(_replace_all(strip_credentials(text), _placeholders)))


def strip_credentials(text: str) -> str:
    """Remove the userinfo, conda token and query of every URL in `text`. A secret in a path becomes its `$NAME`."""
    stripped = _QUERY.sub(r"\1", remove_userinfo_and_token(text))
    return _URL_PATH.sub(lambda match: match[1] + _mask_path(match[2]), stripped) if _url_variables else stripped


def remove_userinfo_and_token(text: str) -> str:
    """Remove the userinfo and conda token of every URL in `text`."""
    return _CONDA_TOKEN.sub(r"\1", remove_userinfo(text))


def remove_userinfo(text: str) -> str:
    return _PROXY_USERINFO.sub("", _USERINFO.sub("", text))


def strip_directory_credentials(url: str) -> str:
    """Like `strip_credentials`, for the URL of a directory, which may end in its token."""
    return strip_credentials(f"{url}/").rstrip("/")


def list_url_credentials(url: str) -> list[str]:
    """Return the parts of `url` that `strip_directory_credentials` removes."""
    matches = [*_CONDA_TOKEN.findall(f"{url}/"), *_QUERY.findall(url)]
    variables = [value for value in _url_variables.values() if value in url]
    return [*_USERINFO.findall(url), *(part for _prefix, part in matches), *variables]


def split_userinfo(url: str) -> tuple[str, str]:
    """Return `url` without its userinfo, and the percent-decoded userinfo, which is empty if there is none."""
    match = _USERINFO.search(url)
    return (url[: match.start()] + url[match.end() :], unquote(match[0][:-1])) if match else (url, "")


def escape_userinfo(text: str) -> str:
    """Percent-encode the characters in each URL's userinfo that would otherwise end it, such as "/"."""
    return _USERINFO.sub(lambda match: _escape_delimiters(match[0][:-1]) + "@", text)


def map_strings(function: Callable[[str], str], data: Any) -> Any:
    """Return the JSON `data` with `function` applied to every string, keys included."""
    if isinstance(data, Mapping):
        return {map_strings(function, key): map_strings(function, value) for key, value in data.items()}
    if isinstance(data, list):
        return [map_strings(function, item) for item in data]
    return function(data) if isinstance(data, str) else data


def _escape_delimiters(userinfo: str) -> str:
    """Percent-encode what would end `userinfo`. An existing escape such as %2F stays."""
    return re.sub(r"[/?#@\s]", lambda match: quote(match[0], safe=""), userinfo)


def _mask_path(path: str) -> str:
    """Write `$NAME` for each secret in a URL's `path`. The last segment may name a file, so only a whole one counts."""
    names = {value: name for name, value in _url_variables.items()}
    end_index = len(path) if any(path.endswith(f"/{value}") for value in names) else path.rindex("/")
    return _replace_all(path[:end_index], names) + path[end_index:]


def _find_secret_values(text: str) -> list[str]:
    userinfos = (userinfo[:-1] for userinfo in (*_USERINFO.findall(text), *_PROXY_USERINFO.findall(text)))
    passwords = [userinfo.partition(":")[2] for userinfo in userinfos if ":" in userinfo]
    passwords += [userinfo[:-1] for userinfo in _USERINFO.findall(text) if _RANDOM_VALUE.fullmatch(userinfo[:-1])]
    tokens = [token.removeprefix("/t/") for _prefix, token in _CONDA_TOKEN.findall(f"{text}/")]
    parameters = (pair.partition("=") for _prefix, query in _QUERY.findall(text) for pair in query[1:].split("&"))
    values = [*passwords, *tokens, *(value for name, _sign, value in parameters if _SECRET_NAME.search(name))]
    return [*values, *map(unquote, values)]


def _replace_all(text: str, replacements: Mapping[str, str]) -> str:
    for old in sorted(replacements, key=len, reverse=True):
        text = text.replace(old, replacements[old])
    return text
