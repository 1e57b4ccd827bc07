"""Where check mode writes on the controller: later tasks of the run see the files, and later runs do not."""

from dataclasses import dataclass
from pathlib import Path

from ansible import constants


def get_run_directory() -> Path:
    """Return the private directory that all workers of this run share. Ansible deletes it at exit."""
    return Path(constants.DEFAULT_LOCAL_TMP, "gpufleet")


def get_run_id() -> str:
    """Return a string that is equal for every host, task, batch and play of one ansible-playbook process."""
    return Path(constants.DEFAULT_LOCAL_TMP).name


@dataclass(frozen=True)
class Overlay:
    """Maps each path to a copy below `directory`. Without `directory`, every path maps to itself."""

    directory: Path | None = None

    @classmethod
    def create(cls, enabled: bool) -> "Overlay":
        """Return the overlay of this run."""
        return cls(get_run_directory() / "overlay" if enabled else None)

    def get_write_path(self, path: Path) -> Path:
        if self.directory is None:
            return path
        return self.directory / path.parent.resolve().relative_to("/") / path.name

    def get_read_path(self, path: Path) -> Path:
        copy = self.get_write_path(path)
        return copy if self.directory and copy.exists() else path

    def list_files(self, directory: Path, pattern: str) -> list[Path]:
        """Return the paths to read for the files in `directory` whose names match `pattern`."""
        directories = dict.fromkeys((directory, self.get_write_path(directory / "file").parent))
        return list({path.name: path for parent in directories for path in parent.glob(pattern)}.values())


NO_OVERLAY = Overlay()
