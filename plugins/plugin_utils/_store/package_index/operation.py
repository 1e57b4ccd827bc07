"""stack_index: export the store's packages as a static conda channel and pip index."""

from pathlib import Path

from ....module_utils._common.errors import IntegrityError
from ....module_utils._common.files import file_digest
from ....module_utils._common.protocol import Result
from ..._executor.operation import Operation
from ..namespaces import Namespace


class StackIndex(Operation[None]):
    module = "stack_index"

    def apply(self) -> Result:
        from .directory import ExportDirectory
        from .indexes import render_channel, render_simple_index
        from .packages import CONDA_DIRECTORY, PIP_DIRECTORY, list_candidates, select_packages

        context, store, options = self.context, self.context.store, self.options
        root = context.base_directory / options["dest"]
        with store.mutex(Namespace.INDEXES, ["export", str(root.resolve())]):
            directory = ExportDirectory(root)
            candidates = list_candidates(store, self._list_lock_directories(), options["built_wheels"])
            selection = select_packages(store, candidates, options["exclude"], context.warn)
            blob_paths = {name: store.path(package.blob) for name, package in selection.packages.items()}
            for name, path in blob_paths.items():
                if not directory.has_package(name, path) and file_digest(path) != path.name:
                    next_step = f"Delete {path}, and load its bundle or run site.yml again."
                    raise IntegrityError(f"Cannot export {name}", "the store's copy is corrupt", next_step)
            conda_packages = [package for package in selection.packages.values() if package.record]
            pip_packages = [package for package in selection.packages.values() if not package.record]
            indexes = render_channel(store, conda_packages) | render_simple_index(store, pip_packages)
            written, removed = directory.update(blob_paths, indexes, context.check_mode)
        diff = {"before": "".join(f"{name}\n" for name in removed), "after": "".join(f"{name}\n" for name in written)}
        return {
            "changed": bool(written or removed),
            "conda_channel": (root / CONDA_DIRECTORY).as_uri(),
            "pip_index": (root / PIP_DIRECTORY).as_uri(),
            "conda_packages": len(conda_packages),
            "pip_packages": len(pip_packages),
            "skipped_packages": selection.skipped,
            **({"diff": diff} if context.diff_mode else {}),
        }

    def _list_lock_directories(self) -> list[Path]:
        recorded = (Path(value["path"]) for value in self.context.store.list_values(Namespace.LOCK_PATHS))
        return [*map(self.context.find_file, self.options["lock_dirs"]), *filter(Path.is_dir, recorded)]
