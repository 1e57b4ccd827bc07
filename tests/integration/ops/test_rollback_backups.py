"""stack_rollback keeps what users added, and names what it moves to a backup."""

from pathlib import Path

import pytest
from lab import run_command
from lab.releases import select_release


@pytest.mark.slow
def test_rollback_reports_backups(local, tmp_path):
    prefix = tmp_path / "a/envs/base"
    for number in (1, 2):
        local("site.yml", "a", vars=select_release(number))
    micromamba = [tmp_path / "a/conda/bin/micromamba", "--no-rc", "--root-prefix", tmp_path / "mamba"]
    run_command(*micromamba, "install", "-y", "-p", prefix, "-c", (tmp_path / "channel").as_uri(), "other")
    (prefix / "conda-meta/pinned").write_text("other 2.*")
    (prefix / "lib/lib-1.1").write_text("at a path of the earlier release")

    task = {"gpufleet.stack.stack_rollback": {}, "diff": True}
    played = local([task | {"check_mode": True}, task], "a")
    predicted, result = played.get_results()
    assert (predicted["backups"], predicted["diff"]) == (result["backups"], result["diff"])
    assert [Path(backup).name for backup in result["backups"].values()] == ["lib-1.1"]
    assert all(
        backup in result["diff"][0]["after"] and backup in played.output for backup in result["backups"].values()
    )
    assert [run_command(prefix / "bin" / name) for name in ("app", "other")] == ["1.0", "2.0"]
    assert (prefix / "conda-meta/pinned").read_text() == "other 2.*\n"
    assert "other" not in result["diff"][0]["before"]

    (prefix / "bin/lib").write_text("corrupt")
    assert "has corrupt files of lib-1.1-0" in " ".join(
        local("playbooks/rollback.yml", "a", vars={"stack_rollback_to": "previous"}).output.split()
    )
