import json
import os

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common import links
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.protocol import ModuleCall
from ansible_collections.gpufleet.stack.plugins.module_utils._cudnn import discovery
from ansible_collections.gpufleet.stack.plugins.module_utils._cudnn.linking import reconcile_links


def create_cudnn(root, version, include="include", lib="lib64", suffix="", names=("full", "soname", "bare")):
    """Create files with NVIDIA's names. Of the library's `names`, the first is the file and the rest are links."""
    major, minor, patch = version.split(".")
    macros = f"#define CUDNN_MAJOR {major}\n#define CUDNN_MINOR {minor}\n#define CUDNN_PATCHLEVEL {patch}\n"
    has_version_header = int(major) >= 8
    headers = (
        {"cudnn": version, "cudnn_version": macros, f"cudnn_ops{major}": ""}
        if has_version_header
        else {"cudnn": macros}
    )
    for directory in (include, lib):
        (root / directory).mkdir(parents=True, exist_ok=True)
    for name, text in headers.items():
        (root / include / f"{name}{suffix}.h").write_text(text)
    suffixes = {"full": f".so.{version}", "soname": f".so.{major}", "bare": ".so"}
    for stem in ("libcudnn", f"libcudnn_ops{major}") if has_version_header else ("libcudnn",):
        real, *others = (root / lib / (stem + suffixes[name]) for name in names)
        real.write_text(f"{stem} {version}")
        for other in others:
            other.symlink_to(real.name)
    return root


def snapshot_tree(root):
    return {path: os.readlink(path) if path.is_symlink() else path.is_dir() for path in root.rglob("*")}


@pytest.fixture(autouse=True)
def user_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))


@pytest.fixture
def home(tmp_path):
    """A toolkit in the layout of NVIDIA's packages."""
    home = tmp_path / "cuda"
    for name, real in (("include", "include"), ("lib64", "lib")):
        (home / "targets/x86_64-linux" / real).mkdir(parents=True)
        (home / name).symlink_to(f"targets/x86_64-linux/{real}")
    return home


@pytest.fixture
def link(home):
    def link(src=None, check=False, **options):
        defaults = {"cuda_home": home, "include_dir": None, "version": None, "state": "present"}
        return reconcile_links(ModuleCall({**defaults, "src": src, **options}, None, check))

    return link


PIP = "lib/python3.12/site-packages/nvidia/cudnn"
POWER = "cuda/targets/ppc64le-linux"
TRIPLET = "x86_64-linux-gnu"


@pytest.mark.parametrize(
    ("version", "layout", "paths"),
    [
        ("6.0.21", "archive", {"include": "cuda/include", "lib": "cuda/lib64"}),
        ("7.4.2", "archive", {"include": f"{POWER}/include", "lib": f"{POWER}/lib"}),
        ("7.6.5", "package", {"include": "usr/include", "lib": "usr/lib64", "suffix": "_v7"}),
        (
            "8.9.7",
            "package",
            {"include": f"usr/include/{TRIPLET}", "lib": f"usr/lib/{TRIPLET}", "suffix": "_v8"},
        ),
        ("8.9.7", "archive", {"include": "cudnn-archive/include", "lib": "cudnn-archive/lib", "names": ["full"]}),
        ("9.14.0", "pip", {"include": f"{PIP}/include", "lib": f"{PIP}/lib", "names": ["soname"]}),
    ],
)
def test_each_layout_gets_all_links(tmp_path, home, link, version, layout, paths):
    src = create_cudnn(tmp_path / "src", version, **paths)
    assert [(cudnn.version, cudnn.layout) for cudnn in discovery.find_cudnn(src)] == [(version, layout)]
    before = snapshot_tree(tmp_path)
    predicted = link(src, check=True)
    assert snapshot_tree(tmp_path) == before
    assert link(src) == predicted
    assert (predicted["changed"], predicted["version"]) == (True, version)
    assert (home / "include/cudnn.h").is_file()
    for name in ("libcudnn.so", f"libcudnn.so.{version[0]}"):
        assert (home / "lib64" / name).read_text() == f"libcudnn {version}"
    assert not link(src)["changed"]
    assert link(state="absent")["changed"]
    assert snapshot_tree(tmp_path) == before


def test_switch_removes_old_links(tmp_path, home, link):
    src, system = tmp_path / "src", tmp_path / "include"
    create_cudnn(src / "old", "7.6.5")
    create_cudnn(src / "new", "8.9.7")
    link(src, version="8", include_dir=system)
    link(src, version="7.6")
    assert sorted(os.listdir(home / "lib64")) == ["libcudnn.so", "libcudnn.so.7", "libcudnn.so.7.6.5"]
    assert os.listdir(home / "include") == os.listdir(system) == ["cudnn.h"]


def test_packaged_versions_share_directories(tmp_path, home, link):
    for version in ("7.6.5", "8.9.7"):
        src = create_cudnn(tmp_path / "usr", version, suffix=f"_v{version[0]}", names=["full", "soname"])
    (src / "include/cudnn.h").symlink_to("cudnn_v8.h")
    with pytest.raises(StackError, match=r"(?s)several.*7\.6\.5 \(package\).*8\.9\.7 \(package\)"):
        link(src)
    with pytest.raises(StackError, match=r"Cannot find cuDNN 9"):
        link(src, version="9")
    link(src, version="7")
    assert "CUDNN_MAJOR 7" in (home / "include/cudnn.h").read_text()


def test_regular_file_blocks_linking(tmp_path, home, link):
    src = create_cudnn(tmp_path / "src", "8.9.7")
    (home / "lib64/libcudnn.so").write_text("someone's")
    before = snapshot_tree(tmp_path)
    with pytest.raises(StackError, match=r"(?s)regular files.*libcudnn\.so"):
        link(src)
    assert snapshot_tree(tmp_path) == before


def test_identical_copy_is_accepted(tmp_path, home, link):
    src = create_cudnn(tmp_path / "src", "7.4.2")
    (home / "lib64/libcudnn.so.7").write_text("libcudnn 7.4.2")
    link(src)
    assert not (home / "lib64/libcudnn.so.7").is_symlink()


def test_archive_in_home_is_completed(home, link):
    create_cudnn(home, "7.4.2", names=["full"])
    assert link(home)["changed"]
    assert (home / "lib64/libcudnn.so").read_text() == "libcudnn 7.4.2"
    assert not link(home)["changed"]


def test_unmanaged_link_is_restored(tmp_path, home, link):
    (home / "include/cudnn.h").symlink_to("/etc/alternatives/cudnn")
    link(create_cudnn(tmp_path / "a", "7.4.2"))
    link(create_cudnn(tmp_path / "b", "8.9.7"))
    link(state="absent")
    assert os.readlink(home / "include/cudnn.h") == "/etc/alternatives/cudnn"


def test_interrupted_switch_leaves_no_orphan(tmp_path, link, monkeypatch):
    old, new = create_cudnn(tmp_path / "a", "8.9.7"), create_cudnn(tmp_path / "b", "9.1.0")
    before = snapshot_tree(tmp_path)
    link(old)
    set_symlink, steps = links.set_symlink, iter(range(7))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(links, "set_symlink", lambda *move: (next(steps), set_symlink(*move)))
        link(new)
    link(state="absent")
    assert snapshot_tree(tmp_path) == before


def test_mismatched_headers_are_ignored(tmp_path, link):
    src = create_cudnn(tmp_path / "src", "7.6.5")
    (src / "include/cudnn.h").write_text((src / "include/cudnn.h").read_text().replace("MINOR 6", "MINOR 4"))
    with pytest.raises(StackError, match="of the same version"):
        link(src)


def test_managed_links_are_not_discovered(tmp_path, home, link, monkeypatch):
    conda = create_cudnn(tmp_path / "env", "9.1.0", lib="lib")
    (conda / "conda-meta").mkdir()
    monkeypatch.setattr(discovery, "SEARCH_PATH", [f"{tmp_path}/*/include"])
    link()
    assert [cudnn.layout for cudnn in discovery.find_cudnn()] == ["conda"]


def create_build(src, layout, version, cuda):
    """Create a cuDNN for one CUDA version, and return its root directory."""
    if layout == "archive":
        return create_cudnn(src / f"cudnn-linux-x86_64-{version}.70_cuda{cuda}-archive", version, lib="lib")
    if layout == "tgz":
        return create_cudnn(src / f"cudnn-{cuda}-linux-x64-v{version}.32/cuda", version)
    prefix = src / f"env{cuda}"
    if layout == "pip":
        (prefix / PIP).parents[1].joinpath(f"nvidia_cudnn_cu{cuda}-{version}.70.dist-info").mkdir(parents=True)
        return create_cudnn(prefix / PIP, version, lib="lib")
    (prefix / "conda-meta").mkdir(parents=True)
    record = {"depends": [f"cuda-version >={cuda}.0,<{cuda + 1}.0a0"]}
    (prefix / f"conda-meta/cudnn-{version}.70-h0_0.json").write_text(json.dumps(record))
    return create_cudnn(prefix, version, lib="lib")


@pytest.mark.parametrize("layout", ["archive", "pip", "conda"])
def test_build_matches_toolkit(tmp_path, home, link, layout):
    src = tmp_path / "src"
    roots = {cuda: create_build(src, layout, "9.1.0", cuda) for cuda in (11, 12, 13)}
    create_build(tmp_path / "src/newer", layout, "9.1.1", 11)
    with pytest.raises(StackError, match="Set version or src"):
        link(src)
    with pytest.raises(StackError, match="states no CUDA version"):
        link(src, version="9.1.0")

    (home / "version.json").write_text('{"cuda": {"version": "12.4.1"}}')
    with pytest.raises(StackError, match=r"cuDNN for CUDA 12\.4\.1"):
        link(roots[11])
    link(src, version="9.1")
    assert (home / "lib64/libcudnn.so").resolve().is_relative_to(roots[12])
    assert not link(src)["changed"]


def test_old_archive_matches_minor_version(tmp_path, home, link):
    roots = {cuda: create_build(tmp_path / "src", "tgz", "7.6.5", cuda) for cuda in ("10.0", "10.1", "10.2")}
    (home / "version.txt").write_text("CUDA Version 10.1.243")
    link(tmp_path / "src", version="7")
    assert (home / "lib64/libcudnn.so").resolve().is_relative_to(roots["10.1"])


@pytest.mark.parametrize("subdirectory", [".", PIP])
def test_managed_environment_needs_src(tmp_path, home, link, monkeypatch, subdirectory):
    prefix = tmp_path / "env"
    create_cudnn(prefix / subdirectory, "9.1.0", lib="lib")
    (prefix / "conda-meta").mkdir()
    (prefix / "conda-meta/gpufleet-receipt").touch()
    monkeypatch.setattr(discovery, "SEARCH_PATH", [f"{prefix}/{subdirectory}/include", f"{tmp_path}/usr/include"])
    with pytest.raises(StackError, match="only in managed environments"):
        link(version="9")
    assert link(prefix)["version"] == "9.1.0"

    create_cudnn(tmp_path / "usr", "9.0.0")
    assert link(version="9")["version"] == "9.0.0"


@pytest.mark.parametrize("second_version", ["8.9.7", "9.1.0"])
@pytest.mark.parametrize("removal_order", [(0, 1), (1, 0)])
def test_homes_share_include_dir(tmp_path, link, second_version, removal_order):
    versions, include_dir = ["8.9.7", second_version], tmp_path / "include"
    homes = [tmp_path / "a/cuda", tmp_path / "b/cuda"]
    for directory in (include_dir, *homes):
        directory.mkdir(parents=True)
    (include_dir / "cudnn.h").symlink_to("/etc/alternatives/cudnn")
    for version in set(versions):
        create_cudnn(tmp_path / "src" / version, version)
    for home, version in zip(homes, versions):
        link(tmp_path / "src", cuda_home=home, version=version, include_dir=include_dir)
    assert not link(tmp_path / "src", cuda_home=homes[1], version=second_version)["changed"]

    first, last = removal_order
    link(cuda_home=homes[first], state="absent")
    assert (include_dir / "cudnn.h").read_text() == versions[last]
    link(cuda_home=homes[last], state="absent")
    assert snapshot_tree(include_dir) == {include_dir / "cudnn.h": "/etc/alternatives/cudnn"}


@pytest.mark.parametrize("removal_order", ["ab", "ba"])
@pytest.mark.parametrize("first_replaced", [None, "/b/cudnn.h"])
def test_shared_links_of_release_0_1_0_are_removed(tmp_path, link, removal_order, first_replaced):
    header = tmp_path / "cudnn.h"
    header.symlink_to("/b/cudnn.h")
    for name, replaced in {"a": first_replaced, "b": "/a/cudnn.h"}.items():
        manifest = {"format": 1, "links": {str(header): {"replaced": replaced, "targets": [f"/{name}/cudnn.h"]}}}
        (tmp_path / name).mkdir()
        (tmp_path / name / ".gpufleet-cudnn.json").write_text(json.dumps(manifest))
    for name in removal_order:
        link(cuda_home=tmp_path / name, state="absent")
    assert not header.is_symlink()
