"""fleet_report replaces only the files of an earlier report."""

from lab.playbook import run_playbook


def test_unmanaged_files_are_backed_up(tmp_path):
    for name in ("report.html", "selected.limit"):
        (tmp_path / name).write_text("mine")
        (tmp_path / name).chmod(0o600)

    def report(name, message, **options):
        return [
            {"set_fact": {"inspected": {"unreachable": True, "msg": message}}},
            {"name": name, "gpufleet.stack.fleet_report": {"results": ["inspected"], "dest": tmp_path, **options}},
        ]

    played = run_playbook([*report("first", "no route", query="hosts"), *report("second", "timed out")])

    backups = {path.name: path.read_text() for path in tmp_path.glob("*backup*")}
    assert backups == {"report.html.gpufleet-backup": "mine", "selected.limit.gpufleet-backup": "mine"}
    assert all(name in played.output for name in backups)
    assert "timed out" in (tmp_path / "report.json").read_text()
    assert not (tmp_path / "selected.limit").exists()
    assert (tmp_path / "report.html").stat().st_mode & 0o777 == 0o600
