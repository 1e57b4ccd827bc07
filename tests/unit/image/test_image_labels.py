from types import SimpleNamespace

from ansible_collections.gpufleet.stack.plugins.plugin_utils._image.labels import (
    KEY_LABEL,
    compute_labels,
    read_role_variables,
)


def test_key_of_release(tmp_path):
    """If it changes, every image that release 0.1.0 built is rebuilt."""
    (tmp_path / "check.py").write_text("print('{}')")
    variables = {"conda_condarc": {"channel_alias": "https://me:password@example.org"}, "image_push": True}
    context = SimpleNamespace(task_vars=variables, get_variable=variables.get, find_file=tmp_path.joinpath)
    plan = {"profile": "base", "roles": ["gpufleet.stack.conda"], "envs": [], "checks": [{"script": "check.py"}]}
    base = {"RootFS": {"Layers": ["sha256:0"]}, "Config": {"Cmd": ["bash"]}}
    key = compute_labels(context, plan, read_role_variables(context, plan), {}, base)[KEY_LABEL]
    assert key == "b50d8d0f31989c17ed0d9f3f6852521e6dcb6474fad4747cdb45487e571026db"
