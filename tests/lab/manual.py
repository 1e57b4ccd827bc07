"""The README, the guide for contributors and docs/, parsed so that tests can run their examples."""

import re
from dataclasses import dataclass

import yaml
from markdown_it import MarkdownIt

from . import ROOT

PAGE_PATTERNS = ("*.md", "docs/**/*.md", "roles/*/README.md")
PAGES = sorted(str(path.relative_to(ROOT)) for pattern in PAGE_PATTERNS for path in ROOT.glob(pattern))

# A block's kind decides which test checks it. The first entry that matches its language and text applies.
KINDS = [
    ("plays", "yaml", r"^- (.*\n  )?hosts: "),
    ("tasks", "yaml", r"\A(#.*\n)*- "),
    ("variables", "yaml", r"^stack_\w+:"),
    ("inventory", "yaml", r"^ +hosts:"),
    ("profile", "yaml", r"^extends: "),
    ("CUDA release", "yaml", r'\A"[\d.]+": \{gcc: '),
    ("verify result", "yaml", r"\Averified: "),
    ("commands", "console", r"\A\$ "),
    ("host commands", "console", r"\A\w+@\w+\$ "),
    ("plan error", "text", r"\ACannot install the profile "),
    ("ansible.cfg", "ini", r"^\[defaults\]"),
    ("web server", "nginx", r"\Aserver "),
    ("runner script", "python", r"^import ansible_runner"),
    ("check script", "python", r"\A# checks/"),
    ("lab test", "python", r"\Adef test_"),
]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def kind(self):
        kinds = (kind for kind, language, pattern in KINDS if language == self.language and self._matches(pattern))
        return next(kinds, None)

    @property
    def data(self):
        return yaml.safe_load(self.text)

    @property
    def file_name(self):
        """The relative path in the comment on the first line, or None."""
        match = re.match(r"# ([\w/]+\.\w+)\n", self.text)
        return match and match[1]

    @property
    def commands(self):
        """The text after each prompt, with its continuation lines."""
        return re.findall(r"^(?:\w+@\w+)?\$ ((?:.*[\\|]\n)*.*)", self.text, re.MULTILINE)

    @property
    def output(self):
        """The last command's output lines, without the `...` that marks an omission."""
        return [line for line in self.text.rpartition(self.commands[-1])[2].splitlines() if line not in ("", "...")]

    def _matches(self, pattern):
        return re.search(pattern, self.text, re.MULTILINE)


def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def list_inline_tokens(page):
    """Return the links, images and code spans of `page`."""
    return [child for token in parse_page(page) for child in token.children or ()]


def list_code_spans(page):
    return [token.content for token in list_inline_tokens(page) if token.type == "code_inline"]


BLOCKS = [
    Block(page, token.map[0] + 1, token.info, token.content)
    for page in PAGES
    for token in parse_page(page)
    if token.type == "fence"
]


def list_blocks(*kinds):
    matches = [block for block in BLOCKS if block.kind in kinds]
    assert matches, f"no page has a block of {kinds}"
    return matches


def find_block(page, substring):
    """Return the first block of `page` that contains `substring`."""
    return _get_first((block for block in BLOCKS if block.page == page and substring in block.text), page, substring)


def find_command(page, substring):
    """Return the first command of `page` that contains `substring`, from a block or else from a code span."""
    commands = [line for block in BLOCKS if block.page == page for line in block.commands]
    return _get_first((line for line in [*commands, *list_code_spans(page)] if substring in line), page, substring)


def _get_first(matches, page, substring):
    first = next(matches, None)
    assert first, f"{page} no longer shows '{substring}'"
    return first
