"""The hashes in files that `-r` and `-c` name by URL. uv reads those files' requirements, but ignores their hashes."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urljoin

from .._conda.environment_file import decode_text
from .._store.store import ArtifactStore
from .pip_request import INCLUDE, count_include, is_option_line, split_lines


def list_hashed_lines(store: ArtifactStore, includes: list[str], directory: Path) -> Iterator[str]:
    """Yield the lines that have or require hashes, from the files of `includes` and from those that they include."""
    urls = [include.partition(" ")[2] for include in includes]
    for index, url in enumerate(urls):  # the list grows
        count_include(index, url)
        store.download(url, path := directory / f"include-{index}.txt")
        for line in split_lines(decode_text(path.read_bytes()).splitlines()):
            if include := INCLUDE.fullmatch(line):
                urls.append(urljoin(url, include[2].strip("'\"")))
            elif re.search("require-hashes" if is_option_line(line) else r"\s--hash", line):
                yield line
