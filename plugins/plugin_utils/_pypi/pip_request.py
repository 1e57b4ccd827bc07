"""The `pip` part of a request: requirement lines, with each `-r` expanded and each local path replaced by a digest."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from ...module_utils._common.errors import InputError
from ...module_utils._common.files import data_digest, file_digest
from ...module_utils._common.secrets import expand_variables, strip_credentials
from ...module_utils._environment.prefix import normalize_python_name
from .._conda.environment_file import PipLock, decode_text, validate_line_length

INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_FIND_LINKS = re.compile(r"(?:-f|--find-links)[\s=]*(.+)")
_EDITABLE = re.compile(r"(?:-e|--editable)[\s=]*(.+)")
_LOCATION = re.compile(
    r"(?P<name>[\w.-]+(?:\[[^]]*\])?\s*@\s*)?(?P<path>.*?)(?:#egg=\S*)?(?P<rest>(?:\[[^]]*\])?\s*(?:;.*)?)"
)
_LOCAL_PATH = re.compile(r"[./~]|file:|[^:]*/[^:]*$|[^:]*\.(?:whl|zip|tar\.gz|tgz|tar\.bz2)$")
_ARCHIVE_SUFFIXES = (".whl", ".zip", ".gz", ".tgz", ".bz2")
_QUERY = re.compile(r"://[^\s?]*\?([^\s#]*)")
# Parameters that only grant access: common names, then those of Azure's, AWS's and Google's signed URLs.
_CREDENTIAL_PARAMETER = re.compile(
    r".*(token|key|sig|auth|cred|pass|secret|expir|policy).*|s[eprtv]|spr|sk[a-z]+|x-(amz|goog)-.*", re.I
)
_HASH_OPTION = re.compile(r"--hash[= ]\w+:\w+ {0,16}")
_OPTION_SEPARATOR = re.compile(r"\s(?=--?[A-Za-z])")
_PYLOCK_NAME = re.compile(r"pylock\.([^.]+\.)?toml")
_MAX_INCLUDE_COUNT = 200

# In a line, this prefix and a content digest replace the path of a local file or directory.
LOCAL_PREFIX = "local:"


@dataclass
class PipRequest:
    excluded: Collection[Path] = ()  # from source directories: the locks and the store
    lines: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    build_requirements: list[str] = field(default_factory=list)  # for every source package
    local: dict[str, Path] = field(default_factory=dict)
    link_listings: list[str] = field(default_factory=list)
    locks: list[PipLock] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)  # the keys of `local`, by path
    include_count: int = 0
    read_file: Callable[[Path], bytes] = Path.read_bytes  # a task's decrypts a file that is in a vault
    digests_paths: bool = True  # False leaves a local path in its line, and does not read it

    def add(self, lines: Iterable[str], directory: Path) -> None:
        self._add_lines(lines, [directory], self.lines)

    def add_build_requirements(self, lines: Iterable[str], directory: Path) -> None:
        self._add_lines(lines, [directory], self.build_requirements)

    def add_lock(self, lock: PipLock) -> None:
        self.locks.append(lock)
        for url in lock["private_urls"]:
            expand_variables(url, bare=True)  # it registers the secrets
        for path in filter(Path.exists, map(Path, lock["local_paths"] if self.digests_paths else ())):
            self._add_local(path)

    @property
    def has_requirements(self) -> bool:
        return bool(self.lines or self.locks)

    @property
    def unlocked_lines(self) -> list[str]:
        """The lines that need a resolver: all but the directories that have a lock."""
        return [line for line in self.lines if all(line != lock.get("line") for lock in self.locks)]

    def list_names(self) -> list[str]:
        """Return the normalized names that the lines start with, and those in the locks."""
        names = [normalize_python_name(match[0]) for line in self.lines if (match := re.match(r"\w[\w.-]*", line))]
        return names + [name for lock in self.locks for name in lock["names"]]

    def get_identity(self) -> list[list[str]]:
        identity = [list(map(_strip_line, lines)) for lines in (self.lines, self.constraints, self.link_listings)]
        digests = [
            item for lock in self.locks for item in (lock["digest"], *map(self.digests.get, lock["local_paths"]))
        ]
        build_requirements = [f"build: {_strip_line(line)}" for line in self.build_requirements]
        return identity + [part for part in (list(filter(None, digests)), build_requirements) if part]

    def _add_lines(
        self, lines: Iterable[str], directories: list[Path], target: list[str], includers: tuple[Path, ...] = ()
    ) -> None:
        for line in split_lines(lines):
            if (include := INCLUDE.fullmatch(line)) and "://" not in line:
                path = _find_path(include[2].removeprefix("file:"), directories[::-1])
                if path in includers:
                    raise InputError(f"Cannot read {path}", "it includes itself", "Remove the circular -r line.")
                self.include_count = count_include(self.include_count, str(path))
                if _PYLOCK_NAME.fullmatch(path.name) and include[1] in ("-r", "--requirement"):
                    from .._projects import documents, pip_locks

                    self.add_lock(pip_locks.describe_pylock(documents.ProjectFiles(self.read_file), path, [], None))
                    continue
                destination = self.constraints if include[1] in ("-c", "--constraint") else target
                self._add_lines(self._read_lines(path), [directories[0], path.parent], destination, (*includers, path))
            elif (links := _FIND_LINKS.fullmatch(line)) and "://" not in line:
                path = _find_path(links[1], directories)
                self.link_listings += sorted(item.name for item in path.glob("*") if item.suffix in _ARCHIVE_SUFFIXES)
                self.lines.append(f"--find-links {path.as_uri()}")
            elif is_option_line(line):
                self.lines.append(line)
            elif line:
                target.append(self._parse_requirement(line, directories) if self.digests_paths else line)

    def _read_lines(self, path: Path) -> list[str]:
        try:
            return decode_text(self.read_file(path)).splitlines()
        except UnicodeDecodeError as error:
            raise InputError(f"Cannot read {path}", str(error), "Save it as UTF-8.") from error

    def _parse_requirement(self, line: str, directories: list[Path]) -> str:
        editable = _EDITABLE.fullmatch(line)
        line = editable[1] if editable else line
        text, options = split_options(line)
        parts = _LOCATION.fullmatch(text)
        if not parts or not (_LOCAL_PATH.match(parts["path"]) or (editable and "://" not in line)):
            return line  # `-e git+...` is installed like any other git URL
        location = parts["path"]
        if location.startswith("file:"):
            location, _separator, fragment = location.partition("#sha256=")
            options = f"{options} --hash=sha256:{fragment}".strip() if fragment else options
        path = _find_path(
            unquote(re.sub("^file:(//)?", "", location)) if location.startswith("file:") else location, directories
        )
        digest, has_lock = self._add_local(path)
        line = f"{'-e ' if editable else ''}{parts['name'] or ''}{LOCAL_PREFIX}{digest}{parts['rest']}"
        if has_lock and not options:
            from .._projects import documents, pip_locks

            requirement, _separator, marker = line.partition(";")
            extras = re.findall(r"[\w.-]+", "".join(re.findall(r"\[.*?\]", requirement)))
            if lock := pip_locks.describe_directory_lock(documents.ProjectFiles(self.read_file), path, extras):
                self.add_lock({**lock, "line": line, "editable": bool(editable), "marker": marker})
        return f"{line} {options}" if options else line

    def _add_local(self, path: Path) -> tuple[str, bool]:
        """Return the digest of `path`, and whether it covers a uv.lock, which git may ignore."""
        from .._fetch.source_directory import SourceDirectory

        directory = SourceDirectory.scan(path, self.excluded) if path.is_dir() else None
        digest = self.digests[str(path)] = directory.compute_digest() if directory else file_digest(path)
        self.local[digest] = path
        return digest, bool(directory and "uv.lock" in directory.files)


def count_include(count: int, location: str) -> int:
    """Return `count` plus one for the file at `location`. Raise if that exceeds the limit."""
    if count >= _MAX_INCLUDE_COUNT:
        reason = f"the -r and -c lines of pip expand to more than {_MAX_INCLUDE_COUNT} files"
        raise InputError(f"Cannot read {location}", reason, "Include each file once, or merge the files.")
    return count + 1


def split_lines(lines: Iterable[str]) -> Iterator[str]:
    """Yield the logical lines of a requirements file, without comments and with variables expanded."""
    text = re.sub(r"(?m)^[^\S\n]*#.*", "", "\n".join(lines))  # a comment does not continue, whatever it ends in
    # pip adds no space at a continuation. Next to another it does not matter, and stored request keys have it.
    text = re.sub(r"(?<=\S)\\\n(?=\S)|\\\Z", "", text).replace("\\\n", " ")
    return (part for raw in text.splitlines() for part in _split_line(raw))


def is_option_line(line: str) -> bool:
    return line.startswith("-") and not _EDITABLE.fullmatch(line)


def split_options(line: str) -> tuple[str, str]:
    """Return the requirement in `line`, and the options after it."""
    text, *options = _OPTION_SEPARATOR.split(line, maxsplit=1)
    return text.strip(), "".join(options)


def _split_line(raw: str) -> list[str]:
    """Remove the comment and expand the variables. Options are split into lines if one of them has a path."""
    line = expand_variables(re.sub(r"(^|\s)#.*", "", raw)).strip()
    validate_line_length("pip", _HASH_OPTION.sub("", line))
    parts = [part.strip() for part in _OPTION_SEPARATOR.split(line)] if is_option_line(line) else []
    has_path = any((INCLUDE.match(part) or _FIND_LINKS.match(part)) and "://" not in part for part in parts)
    return parts if has_path else [line]


def _strip_line(line: str) -> str:
    """Remove the credentials of `line`. A query that selects the file, such as ?version=2, stays as a digest."""
    pairs = [
        pair
        for query in _QUERY.findall(line)
        for pair in parse_qsl(query)
        if not _CREDENTIAL_PARAMETER.fullmatch(pair[0])
    ]
    return strip_credentials(line) + (f" #{data_digest(pairs)[:12]}" if pairs else "")


def _find_path(name: str, directories: list[Path]) -> Path:
    candidates = [Path(os.path.abspath(directory / os.path.expanduser(name.strip("'\"")))) for directory in directories]
    for path in candidates:
        if path.exists():
            return path
    raise InputError(
        f"Cannot find {name}, named under pip",
        f"the controller has no {' or '.join(dict.fromkeys(map(str, candidates)))}",
        "Give a path relative to the environment file, or to the playbook.",
    )
