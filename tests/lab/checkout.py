"""A git repository like the one that a user clones."""

import shutil

from . import ROOT, run_command


def create_checkout(directory):
    """Commit a copy of the working tree in `directory`, so that uncommitted changes are tested too."""
    for name in run_command("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name, follow_symlinks=False)
    git = ("git", "-C", directory, "-c", "user.name=lab", "-c", "user.email=lab@localhost")
    run_command(*git, "init")
    run_command(*git, "add", ".")
    run_command(*git, "commit", "--message=Snapshot")
    return directory
