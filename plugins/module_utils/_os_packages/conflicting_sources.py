"""Disable unmanaged entries for a managed repository.

apt fails if two entries for one URL name different keys, and apt and dnf fail on an entry with an outdated key.
"""

import os
import re

_COMMENT = "# Disabled by gpufleet.stack, which now manages this repository:\n"

# By file suffix: the separator of entries, the URL field, the enabled field (with a group for false), the new line.
_BLOCK_SYNTAX = {
    ".sources": (r"(\n[ \t\r]*\n)", "URIs:", r"Enabled:[ \t]*(no|false)?", "Enabled: no"),
    ".repo": (r"(\n\[)", r"baseurl\s*=", r"enabled\s*=[ \t]*(0|no|false)?", "enabled=0"),
}


def disable_entries(content: str, suffix: str, urls: list[str]) -> str:
    """Return `content`, which is a file with `suffix`, with the entries for `urls` disabled."""
    if suffix == ".list":
        return re.sub(
            r"(?m)^[ \t]*deb(-src)?\s[^#\n]*",
            lambda line: f"{_COMMENT}# {line[0]}" if _contains_url(line[0], urls) else line[0],
            content,
        )
    separator, url_field, enabled_field, disabled_line = _BLOCK_SYNTAX[suffix]

    def disable_block(block: str) -> str:
        url = re.search(rf"(?im)^{url_field}.*(\n[ \t]+.*)*", block)
        enabled = re.search(rf"(?im)\n?^{enabled_field}.*", block)
        if not url or not _contains_url(url[0], urls) or (enabled and enabled[1]):
            return block
        remainder = block.replace(enabled[0], "") if enabled else block
        return remainder.replace(url[0], f"{_COMMENT}{disabled_line}\n{url[0]}")

    return "".join(map(disable_block, re.split(separator, content)))


def _contains_url(content: str, urls: list[str]) -> bool:
    """Return whether `content` has one of `urls` or a URL below it, with any scheme and credentials."""
    actual_urls = re.findall(r"://(?:[^/\s]*@)?(\S+)", content.replace("$basearch", os.uname().machine))
    prefixes = tuple(re.sub(r".*://([^/]*@)?", "", url) + "/" for url in urls)
    return any(f"{url}/".startswith(prefixes) for url in actual_urls)
