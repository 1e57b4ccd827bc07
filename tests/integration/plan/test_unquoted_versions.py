"""Floats reach the version check through Ansible's templating and its validation of role arguments."""

from lab.playbook import run_playbook


def test_modules_and_roles_reject_ambiguous_floats(tmp_path):
    def include_role(name, **variables):
        return {"include_role": {"name": f"gpufleet.stack.{name}"}, "vars": variables}

    (tmp_path / "catalogue.yml").write_text("stack_catalogue: {pytorch: {2.10: {cuda: '12.8..'}}}")
    tasks = [
        {"gpufleet.stack.cudnn_symlink": {"version": 9.10, "src": tmp_path, "cuda_home": tmp_path}},
        include_role("conda", conda_version=23.10, conda_prefix=tmp_path / "conda"),
        include_role("cuda_toolkit", cuda_toolkit_cudnn=9.10),
        include_role("pytorch_source", pytorch_source_options={"ref": 1.10}),
        {"block": [{"include_vars": tmp_path / "catalogue.yml"}, {"gpufleet.stack.stack_plan": {}}]},
    ]
    report = {"name": "error", "debug": {"msg": "{{ ansible_failed_result.msg }}"}}
    played = run_playbook(
        [{"block": [task], "rescue": [report]} for task in tasks], "--check", vars={"stack_offline": True}
    )

    assert [result["msg"].partition(":")[0] for result in played.get_results("error")] == [
        "Invalid cudnn_symlink.version=9.1",
        "Invalid conda_install.version=23.1",
        "Invalid nvidia_stack.cudnn=9.1",
        "Invalid stack_pytorch_source.ref=1.1",
        "Invalid stack_catalogue.pytorch=2.1",
    ]
