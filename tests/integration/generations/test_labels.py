"""A labeled generation stays as it is."""

import pytest
from lab import run_command
from lab.environment import LocalEnvironment


@pytest.fixture
def labeled(env):
    env.apply("app=1")
    env.write("params.txt", "first")
    env.manage(state="labeled", label="paper")
    env.apply("app=2")
    return LocalEnvironment(env.directory, name="e@paper")


def test_generation_is_not_a_prefix(env, labeled):
    for prefix in map(str, (labeled.prefix, labeled.prefix.resolve())):
        for options in ({"packages": ["app=2"]}, {"state": "absent"}):
            assert f"environment {env.prefix}" in env.apply(prefix=prefix, fails=True, **options)["msg"]
    assert f"environment {env.prefix}" in labeled.manage(fails=True)["msg"]
    assert run_command(labeled.prefix / "bin/app") == "1.0"


def test_label_has_its_own_user_files(env, labeled):
    env.write("params.txt", "second")
    env.apply("app=2", "other")
    env.manage(state="labeled", label="review", generation="previous")
    env.write("params.txt", "third")
    assert labeled.read("params.txt") == "first"
    assert env.prefix.with_name("e@review").joinpath("params.txt").read_text() == "second"


def test_previous_undoes_switch_to_label(env, labeled):
    env.apply("app=2", "other")
    latest = env.prefix.resolve()
    assert [env.manage(state="active", generation="paper")["changed"] for _run in range(2)] == [True, False]
    assert [env.roll_back()["changed"] for _run in range(2)] == [True, False]
    assert env.prefix.resolve() == latest
