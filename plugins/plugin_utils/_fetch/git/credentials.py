"""Pass a URL's credentials to git without putting them on a command line or into a configuration file."""

import re

from ....module_utils._common.errors import InputError
from ....module_utils._common.secrets import Secret, split_userinfo, strip_credentials
from .command import format_config

_HELPER = """!f() {{ printf 'username=%s\\npassword=%s\\n' "${username}" "${password}"; }}; f"""


class GitCredentials:
    """git runs a credential helper for each host, which reads the credentials from the environment."""

    def __init__(self) -> None:
        self._by_url_prefix: dict[str, tuple[str, Secret]] = {}

    def strip(self, url: str) -> str:
        """Record the credentials of an HTTP `url`, and return it without them."""
        public_url, userinfo = split_userinfo(url)
        if not (origin := re.match("(?i)https?://[^/]*", public_url)):
            return url
        if "?" in public_url:
            raise InputError(
                f"Invalid git URL {strip_credentials(url)}",
                "it has a query string, which git would append its own path to and show in the process list",
                "Pass the token as the password in the URL, or through a git credential helper.",
            )
        if userinfo:
            username, _colon, password = userinfo.partition(":")
            # The first credentials for a host serve all its repositories, as relative submodules need.
            prefix = re.split("[@#]", public_url)[0] if origin[0] in self._by_url_prefix else origin[0]
            self._by_url_prefix[prefix] = (username, Secret(password))
        return public_url

    def get_environment(self) -> dict[str, str]:
        env: dict[str, str] = {}
        settings = []
        for index, (prefix, (username, password)) in enumerate(self._by_url_prefix.items()):
            names = {"username": f"GPUFLEET_GIT_USERNAME_{index}", "password": f"GPUFLEET_GIT_PASSWORD_{index}"}
            env |= {names["username"]: username, names["password"]: password.reveal()}
            # The empty value disables the user's helpers, which would answer first and store the credentials.
            settings += [(f"credential.{prefix}.helper", helper) for helper in ("", _HELPER.format(**names))]
        return env | format_config(settings)
