"""Real components for tests: images, ssh hosts, servers, conda channels and tools. See docs/how-to/testing.md."""

import os
import subprocess
from pathlib import Path

from ansible_collections.gpufleet.stack.plugins.module_utils._common.files import data_digest, lock_file

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("GPUFLEET_LAB", "~/.cache/gpufleet-lab")).expanduser()


def run_command(*argv, **popen):
    """Run `argv` and return its stdout. Raise if it fails."""
    result = subprocess.run(list(map(str, argv)), stdin=subprocess.DEVNULL, capture_output=True, text=True, **popen)
    if result.returncode:
        raise RuntimeError(f"{result.args} exited with {result.returncode}\n{(result.stdout + result.stderr)[-20000:]}")
    return result.stdout.strip()


def get_cached_directory(category, key, create):
    """Return the directory for `key`. `create(directory)` fills it once, even for concurrent tests."""
    directory = CACHE / f"{category}-{data_digest(key)[:12]}"
    with lock_file(directory.with_suffix(".lock")):
        if not directory.with_suffix(".done").exists() or not directory.exists():
            run_command("rm", "-rf", directory, directory.with_suffix(".done"))
            directory.mkdir()
            create(directory)
            directory.with_suffix(".done").touch()
    return directory
