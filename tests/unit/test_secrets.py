from urllib.parse import unquote, urlsplit

import pytest
from ansible_collections.gpufleet.stack.plugins.module_utils._common import secrets
from ansible_collections.gpufleet.stack.plugins.module_utils._common.cache import Cache
from ansible_collections.gpufleet.stack.plugins.module_utils._common.errors import StackError
from ansible_collections.gpufleet.stack.plugins.module_utils._common.secrets import Secret, redact, strip_credentials
from ansible_collections.gpufleet.stack.plugins.module_utils._verify.checks import run_checks


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://me:pw@example.org/ml", "https://example.org/ml"),
        ("https://me:p@w@example.org/ml", "https://example.org/ml"),
        ("https://me:p/w+x=@example.org:8443/ml", "https://example.org:8443/ml"),
        ("https://me:/p/w@example.org/ml", "https://example.org/ml"),
        ("https://me@corp.example:p/w@example.org/ml", "https://example.org/ml"),
        ("ssh://git@example.org:/tool.git@v1", "ssh://example.org:/tool.git@v1"),
        ("https://me@example.org:8443/tool.git@v1", "https://example.org:8443/tool.git@v1"),
        ("https://me:p#w?@example.org/ml", "https://example.org/ml"),
        ("https://example.org/t/abc/ml/noarch", "https://example.org/ml/noarch"),
        ("get https://example.org/a.whl?token=abc failed", "get https://example.org/a.whl failed"),
        ("https: me:p/w@proxy:3128", "https: proxy:3128"),
        ("me:p@w@proxy", "proxy"),
        ("http_proxy='CORP\\me:pw@10.0.0.1:3128'", "http_proxy='10.0.0.1:3128'"),
    ],
)
def test_credentials_are_stripped(text, expected):
    assert strip_credentials(text) == redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "git+https://example.org:8443/team/tool.git@v1.0",
        "https://[::1]:8443/tool.git@main",
        "git@example.org:team/tool.git",
        "cuda:12.4@sha256:1234",
        "conda-forge::numpy",
        "file:///data/a:b/c@d",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert redact(text) == text


def test_long_line_of_urls():
    urls = "a=b:c,https://example.org:x/file," * 20_000
    assert redact(f"{urls}https://me:pw@example.org/t/token/file?sig=1") == f"{urls}https://example.org/file"


def test_password_with_slash_is_escaped():
    url = "https://me:a/b@c%2F@example.org/ml"
    assert secrets.escape_userinfo("https://me:a/b%2F@example.org/ml") == "https://me:a%2Fb%2F@example.org/ml"
    assert secrets.escape_userinfo("https://me:a@b@example.org/x@v1") == "https://me:a%40b@example.org/x@v1"
    assert secrets.split_userinfo(url) == ("https://example.org/ml", "me:a/b@c/")


def test_secret_is_masked_in_errors():
    secret = Secret("first-line/1\nsecond-line")
    error = StackError("Failed", f"{secret} first-line%2F1%0Asecond-line 'second-line'", "Retry.")
    assert str(error) == "Failed: ******** ******** '********'\nNext: Retry."
    assert secret.reveal() == "first-line/1\nsecond-line"


def test_url_credentials_are_masked_outside_the_url():
    secrets.register_secrets({"channels": ["https://me:pass%2Fword1@h/t/token-22/ml?sig=signature3&build=20270107"]})
    assert redact("pass/word1 token-22 signature3 20270107") == "******** ******** ******** 20270107"


def test_variables_are_masked_by_name_or_value():
    env = {"HF_TOKEN": "hf abc", "LICENSE": "k3y-0f-0urs", "CUDA_HOME": "/opt/cuda-12", "JOBS": 12345678, "MODE": "gpu"}
    secrets.register_secrets({"checks": [{"env": env}]})
    assert redact("hf abc k3y-0f-0urs /opt/cuda-12 12345678 gpu") == "$HF_TOKEN $LICENSE /opt/cuda-12 12345678 gpu"


def test_secret_in_url_path_round_trips(monkeypatch):
    monkeypatch.setenv("REPO_TOKEN", "0123abcd")
    monkeypatch.setenv("LABEL", "release-candidate")
    url = secrets.expand_variables("https://example.org/${REPO_TOKEN}/${LABEL}/a.whl")
    assert url == "https://example.org/0123abcd/release-candidate/a.whl"
    assert strip_credentials(url) == "https://example.org/$REPO_TOKEN/release-candidate/a.whl"
    assert secrets.restore_variables(strip_credentials(url)) == url


def test_recorded_check_is_masked(tmp_path):
    """A rollback runs checks that no task of this run has named."""
    script = 'printf \'{"summary": "%s", "used": ["%s"]}\' "$API_KEY" "$API_KEY"'
    check = {"name": "api", "script": "api.sh", "text": script, "env": {"API_KEY": "recorded-key"}, "timeout": 60}
    defaults = {"prefix": None, "program": None, "gpu": False, "args": [], "source": [], "files": {}}
    [result] = run_checks([check | defaults], Cache(str(tmp_path)), reboot_required=False)
    assert (result["status"], result["summary"], result["figures"]) == ("passed", "$API_KEY", {"used": ["$API_KEY"]})


@pytest.mark.parametrize("token", ["4567cdef", "89ab/cdef"])
def test_secret_ends_url_path(monkeypatch, token):
    monkeypatch.setenv("INDEX_TOKEN", token)
    line = secrets.expand_variables("--index-url https://example.org/${INDEX_TOKEN}")
    assert strip_credentials(line) == "--index-url https://example.org/$INDEX_TOKEN"
    assert secrets.restore_variables(strip_credentials(line)) == line


@pytest.mark.parametrize("password", ["1234/abcdef", "p@ss#wo/rd?x", "two words", "pa$HOME/ss"])
def test_password_from_variable_is_escaped(monkeypatch, password):
    monkeypatch.setenv("PW", password)
    url = secrets.expand_variables("https://me:${PW}@example.org/ml", bare=True)
    assert strip_credentials(url) == "https://example.org/ml"
    assert unquote(urlsplit(url).password) == password
