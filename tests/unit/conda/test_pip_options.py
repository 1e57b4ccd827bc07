"""Forms of a requirements file: the files that real pip selects, against those in the lock."""

import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import FetchError, StackError
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.target import Target
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._pypi.interpreter import Interpreter
from ansible_collections.gpufleet.stack.plugins.plugin_utils._pypi.pip_options import PipOptions
from ansible_collections.gpufleet.stack.plugins.plugin_utils._pypi.pip_request import PipRequest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._pypi.pip_resolver import PipResolver
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab import run_command
from lab.conda import create_wheel
from lab.locked_projects import create_project
from lab.server import Server
from pip._internal.req import req_file

# Each form with its file names up to the version, or with a part of the error message.
FORMS = [
    ("--pre\nlib", ["lib-3.0rc1"]),
    ("--all-releases lib\nlib", ["lib-3.0rc1"]),
    ("--pre\nlib<3", ["lib-2.0"]),
    ("--only-final :all:\nlib>=2.1rc1", "lib"),
    ("mixed\nsource", ["mixed-1.0.tar", "source-1.0.tar"]),
    ("--prefer-binary\nmixed\nsource", ["mixed-0.5", "source-1.0.tar"]),
    ("--prefer-binary\nmixed>0.5", ["mixed-1.0.tar"]),
    ("--only-binary=lib,mixed\nmixed", ["mixed-0.5"]),
    ("--only-binary :all:\n--no-binary source\nmixed\nsource", ["mixed-0.5", "source-1.0.tar"]),
    ("--only-binary :all:\n--only-binary :none:\nmixed", ["mixed-1.0.tar"]),
    ("--no-binary both\nboth", ["both-1.0.tar"]),
    ("both==1.0 --hash={sdist}", ["both-1.0.tar"]),
    ("lib==1.0 \\\n  --hash={sha256_other} \\\n  --hash={sha512}", ["lib-1.0"]),
    ("lib==2.0 --hash={sha512}", "no hash"),
    ("--require-hashes\nlib==1.0", "lib 1.0 has no --hash"),
    ("lib==1.0 --hash={sha256}\nprivate @ {url}/extra/private/private-1.0-py2.py3-none-any.whl", "has no --hash"),
    ("lib<2 --hash={sha256}", ["lib-1.0"]),
    ("--no-require-hashes\nlib==1.0 --hash={sha256}\nboth", ["both-1.0", "lib-1.0"]),
    ("lib==1.0; os_name=='posix' --hash={sha256}\nlib==2.0; os_name=='nt' --hash={sha256_other}", ["lib-1.0"]),
    ("lib==1.0; os_name=='posix' --hash={sha256_other}\nlib==2.0; os_name=='nt' --hash={sha256}", "no hash"),
    ("simple/lib/lib-1.0-py2.py3-none-any.whl --hash={sha512}", ["lib-1.0"]),
    ("{url}/simple/lib/lib-2.0-py2.py3-none-any.whl --hash={sha256}", "no hash"),
    ("-i '{url}/extra' --trusted-host 127.0.0.1\nprivate", ["private-1.0"]),
    ("-i {url}/simple\n--pypi-url={url}/extra\nprivate", ["private-1.0"]),
    ("--no-index --find-links extra/private\nprivate", ["private-1.0"]),
    ("--no-index\n-i {url}/extra\nprivate", "private"),
    ("--extra-index-url {url}/extra\nlib\ntensor", ["lib-2.0", "tensor-1.0+cu1"]),
    ("--use-feature=fast-deps\nli\\\nb=\\\n=1.0 \\", ["lib-1.0"]),
    ("-r {url}/hashed.txt", ["lib-1.0"]),
    ("-r {url}/hashed.txt\nboth", "both 1.0 has no --hash"),
    ("-r {url}/nested.txt", "no hash"),
    ("--unknown\nlib", "no such option: --unknown"),
    ("lib==1.0 --hash=md5:00", "expected sha256"),
]


class Index:
    def __init__(self, directory, url):
        self.directory, self.url = directory, url
        simple, extra = directory / "simple", directory / "extra"
        first, second, _candidate = (create_wheel(simple, "lib", version) for version in ("1.0", "2.0", "3.0rc1"))
        for name, version in (("mixed", "0.5"), ("both", "1.0"), ("wheel", "1.0"), ("tensor", "1.0")):
            create_wheel(simple, name, version)
        for name in ("mixed", "both", "source"):
            project = create_project(directory / f"sources/{name}-1.0", name, "")
            shutil.make_archive(simple / name / project.name, "gztar", project.parent, project.name)
        for version in ("1.0", "99.0"):
            create_wheel(simple, "private", version, code="is_impostor = True")
        create_wheel(extra, "private", "1.0")
        create_wheel(extra, "tensor", "1.0+cu1")
        (extra / "lib").mkdir()
        shutil.copy(first, extra / "lib")
        for project in (path for path in simple.iterdir() if path.name != "private"):
            links = [f'<a href="{path.name}#{format_hash(path).replace(":", "=")}">x</a>' for path in project.iterdir()]
            (project / "index.html").write_text("\n".join(links))
        (directory / "included.txt").write_text("lib")
        (directory / "remote.txt").write_text("--pre\nlib")
        (directory / "hashed.txt").write_text(f"lib==1.0 \\\n  --hash={format_hash(first)}")
        (directory / "nested.txt").write_text("-r wrong.txt")
        (directory / "wrong.txt").write_text(f"lib==2.0 --hash={format_hash(first)}")
        self.values = {"url": url, "sha256": format_hash(first), "sha512": format_hash(first, "sha512")}
        self.values |= {"sha256_other": format_hash(second), "sdist": format_hash(simple / "both/both-1.0.tar.gz")}

    def resolve(self, form, store_directory, check_mode=False):
        request = PipRequest()
        request.add(form.format(**self.values).splitlines(), self.directory)
        store = ArtifactStore(Settings(store_directory, Mirrors({"pypi": f"{self.url}/simple"})))
        interpreter = Interpreter("3.12.9", "3.12", Target("x86_64", "2.36", "5.4"))
        return PipResolver(store, request, interpreter, check_mode).resolve({})


def format_hash(path, algorithm="sha256"):
    return f"{algorithm}:{hashlib.new(algorithm, path.read_bytes()).hexdigest()}"


def shorten_names(names):
    return sorted(name.removesuffix("-py2.py3-none-any.whl").removesuffix(".gz") for name in names)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("web")
    with Server(directory) as server:
        yield Index(directory, server.url)


@pytest.mark.parametrize(("form", "expected"), FORMS)
def test_form(index, tmp_path, form, expected):
    if isinstance(expected, str):
        with pytest.raises(StackError, match=expected):
            index.resolve(form, tmp_path)
    else:
        assert shorten_names(entry["file"] for entry in index.resolve(form, tmp_path)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("form", "expected"), FORMS)
def test_expected_value_matches_pip(index, form, expected):
    (index.directory / "form.txt").write_text(form.format(**index.values))
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "-Iq", "--report=-", "-r", "form.txt"]
    env = {"PIP_INDEX_URL": f"{index.url}/simple", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
    options = {"cwd": index.directory, "env": env | {"PIP_CONFIG_FILE": os.devnull}}
    if isinstance(expected, str):
        with pytest.raises(RuntimeError, match="ERROR"):
            run_command(*command, **options)
    else:
        urls = [item["download_info"]["url"] for item in json.loads(run_command(*command, **options))["install"]]
        assert shorten_names(Path(url).name.replace("%2B", "+") for url in urls) == expected


@pytest.mark.parametrize(
    ("form", "option"),
    [
        ("lib --config-settings=key=value", "--config-settings"),
        ("-e sources/source-1.0 -C key=value", "--config-settings"),
        ("lib --pre", "--pre"),
        ("--use-feature=inprocess-build-deps", "--use-feature"),
        ("--hash={sha256}", "--hash"),
        ("-r {url}/remote.txt", "--pre"),
    ],
)
def test_unsupported_option_is_named(index, tmp_path, form, option):
    with pytest.raises(StackError, match=f"^Cannot use (the pip option )?{option}"):
        index.resolve(form, tmp_path)


def test_relative_file_url_of_older_pip(index, tmp_path):
    assert index.resolve("-r file:included.txt", tmp_path)[0]["version"] == "2.0"


def test_every_option_of_pip_is_known():
    for factory in (*req_file.SUPPORTED_OPTIONS, *req_file.SUPPORTED_OPTIONS_REQ):
        option = factory()
        for name in str(option).split("/"):
            try:
                PipOptions.parse([f"{name} value" if option.takes_value() else name])
            except StackError as error:
                assert error.summary.startswith(f"Cannot use {option.get_opt_string()}")


def test_private_index_wins_for_its_own_names(index, tmp_path):
    entries = index.resolve("--extra-index-url {url}/extra\nlib\nprivate", tmp_path)
    assert shorten_names(entry["file"] for entry in entries) == ["lib-2.0", "private-1.0"]
    assert f"sha256:{entries[1]['sha256']}" == format_hash(next(index.directory.glob("extra/private/*")))


def test_check_mode_stores_no_wheel(index, tmp_path):
    predicted = index.resolve("lib\nboth", tmp_path, check_mode=True)
    assert not list(tmp_path.glob("blobs/*"))
    assert predicted == index.resolve("lib\nboth", tmp_path)


@pytest.mark.parametrize("status", [401, 403, 503])
def test_failing_index_is_fetch_error(index, tmp_path, monkeypatch, status):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with Server(tmp_path) as server:
        monkeypatch.setattr(server.RequestHandlerClass, "do_GET", lambda handler: handler.send_error(status))
        with pytest.raises(FetchError, match=f"(?s)Cannot read the pip index.*{status}"):
            index.resolve(f"-i {server.url}\nlib", tmp_path / "store")
