import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common import source_importer
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible import host_code
from lab import ROOT

DIRECTORY = ROOT / "plugins/module_utils"
MODULE_NAMES = sorted(".".join(path.relative_to(DIRECTORY).with_suffix("").parts) for path in DIRECTORY.rglob("*.py"))


def list_imports(name):
    tree = ast.parse((DIRECTORY / f"{name.replace('.', '/')}.py").read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = resolve_name("." * node.level + (node.module or ""), f"root.{name.rpartition('.')[0]}")[5:]
            yield from [base] if base in MODULE_NAMES else (f"{base}.{alias.name}" for alias in node.names)


def test_sources_include_every_import():
    for name in MODULE_NAMES:
        assert host_code.read_sources([name]).keys() >= set(list_imports(name)), name


def test_sources_omit_other_layers():
    packages = {name.partition(".")[0] for name in host_code.read_sources(["_environment.current"])}
    assert packages == {"_common", "_environment"}


@pytest.mark.parametrize("name", ["_generations.building", "_state.rollback"])
def test_importer_needs_no_file(tmp_path, name):
    """Ansible's payload has only the importer. A traceback still shows the source line."""
    (tmp_path / "root/_common").mkdir(parents=True)
    (tmp_path / "root/_common/source_importer.py").symlink_to(source_importer.__file__)
    script = f"""
from root._common.source_importer import install_importer
install_importer(input())
import root.{name}, root._common.cache, traceback
try: root._common.cache.validate_sha256("x")
except Exception: print(traceback.format_exc())"""
    sources = host_code.pack_sources([name])
    output = subprocess.check_output([sys.executable, "-Bc", script], input=sources, cwd=tmp_path, text=True)
    assert "raise IntegrityError(" in output


def test_controller_code_has_cached_bytecode(tmp_path):
    script = f"""
from ansible.plugins.loader import init_plugin_loader
init_plugin_loader([{str(ROOT / "collections")!r}])
import importlib, sys
sys.dont_write_bytecode, sys.pycache_prefix = False, {str(tmp_path)!r}
importlib.import_module("{host_code.__name__}")"""
    subprocess.run([sys.executable, "-c", script], check=True, stdin=subprocess.DEVNULL, capture_output=True)
    assert len(list(tmp_path.rglob("host_code.*.pyc"))) == 1
