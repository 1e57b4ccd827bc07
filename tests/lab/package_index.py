"""A store with resolved environments, and its export by stack_index."""

import io
import json
import tarfile

from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.package_index.operation import StackIndex

from .conda import create_wheel
from .local_context import apply_operation
from .resolving_controller import Controller


class IndexController(Controller):
    """The channel's index has patched `patched` to require `lib`, which its archive does not say."""

    def __init__(self, directory, monkeypatch):
        super().__init__(directory, monkeypatch)
        self.dest, self.pypi = directory / "public" / "packages", directory / "pypi"
        identity = {"name": "patched", "version": "1.0", "build": "0", "build_number": 0, "subdir": "linux-64"}
        package = self.channel.add("patched", "1.0", ["absent"], track_features="slow")
        self.channel.include(package, identity | {"depends": ["lib"]})
        self.channel.add("data", "1!2.0+local", subdir="noarch", noarch="generic")
        self.start_run(pypi=self.pypi.as_uri())

    @property
    def store(self):
        return self.create_context().store

    def add_wheel(self, name, version, requires=()):
        wheel = create_wheel(self.pypi, name, version, requires)
        return self._list_on_index(wheel)

    def add_sdist(self, name, version):
        """Its build backend is in the archive, and copies a wheel from there."""
        wheel = create_wheel(self.directory / "built", name, version)
        files = {
            "PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\nRequires-Python: >=3.9,<4\n",
            "pyproject.toml": '[build-system]\nrequires = ["helper"]\nbuild-backend = "backend"\nbackend-path = ["."]',
            "backend.py": "import helper, os, shutil\ndef build_wheel(directory, *args, **kwargs):\n"
            f"    return os.path.basename(shutil.copy({wheel.name!r}, directory))",
        }
        with tarfile.open(path := self.directory / f"{name}-{version}.tar.gz", "w:gz") as archive:
            archive.add(wheel, f"{name}-{version}/{wheel.name}")
            for file_name, text in files.items():
                member = tarfile.TarInfo(f"{name}-{version}/{file_name}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        return self._list_on_index(path)

    def fetch(self, *packages, **options):
        """Resolve an environment, and download its packages."""
        self.resolve(*packages, **options)
        self.create_resolver().archives.fetch(self.lock.conda)

    def export(self, check_mode=False, **options):
        context = self.create_context()
        context.action._task.check_mode, context.action._task.diff = check_mode, True
        return apply_operation(StackIndex(context, {"dest": str(self.dest), **options}))

    def read_records(self, subdir="linux-64"):
        return json.loads((self.dest / "conda" / subdir / "repodata.json").read_text())["packages"]

    def _list_on_index(self, path):
        directory = self.pypi / path.name.partition("-")[0].replace("_", "-").lower()
        directory.mkdir(exist_ok=True)
        (directory / "index.html").write_text(f'<a href="{path.as_uri()}">{path.name}</a>')
        return path
