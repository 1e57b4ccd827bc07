"""report.yml on hosts that site.yml provisioned, and its page in a real browser."""

import json
import re
import shutil

import jsonschema
import pytest
from ansible_collections.gpufleet.stack.plugins.plugin_utils._report.selection import select_hosts
from lab import ROOT, facts
from lab.conda import read_tree
from lab.fleet import Fleet
from lab.playbook import run_playbook
from lab.projects import write_files
from lab.releases import select_release
from lab.saved_fleet import H100, add_gpu_metrics, add_package_lists, build_state, create_saved_fleet, unreachable_host
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=\"document.title='ran'\"></td></table><script>document.title='ran'</script>"


def run_report(directory, inventory, *arguments, fails=False, **variables):
    variables["stack_report_dir"] = directory / "out"
    run = run_playbook("gpufleet.stack.report", *arguments, inventory=inventory, vars=variables, fails=fails)
    assert not run.changed
    written = json.loads((directory / "out/report.json").read_text(), parse_constant=pytest.fail)
    jsonschema.validate(written, json.loads((directory / "out/report.schema.json").read_text()))
    return run, {host["name"]: host for host in written["hosts"]}


def get_drift(host):
    return {item["subject"]: (item["kind"], item["found"], item["planned"]) for item in host["drift"]}


def list_selected(directory, inventory, fails=False):
    limit = f"--limit=@{directory}/out/selected.limit"
    return run_playbook("gpufleet.stack.site", "--list-hosts", limit, inventory=inventory, fails=fails).output


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def test_findings_of_live_hosts(inventory_of, tmp_path, browser):
    (tmp_path / "markup.py").write_text(f"raise SystemExit({MARKUP!r})")
    markup = {"name": "markup", "script": str(tmp_path / "markup.py"), "prefix": None}
    hosts = {"good": select_release(2), "outdated": {}, "edited": {"stack_checks": [markup]}}
    run_playbook("site.yml", inventory=inventory_of(**hosts), fails=True)
    (tmp_path / "hosts/edited/envs/base/bin/lib").unlink()
    before = read_tree(tmp_path / "hosts")

    hosts |= {"outdated": hosts["good"], "bare": {}, "refused": {"stack_cuda": "12.7"}}
    hosts["broken"] = {"ansible_python_interpreter": "/bin/false"}
    lists = [tmp_path / f"facts/package-lists/{name}.json" for name in ("a" * 64, "b" * 64, "notes")]
    write_files(tmp_path, dict.fromkeys(lists, "{}") | {"facts/state/other.json": json.dumps([lists[1].stem])})
    with unreachable_host() as gone:
        inventory = inventory_of(gone=gone, **hosts)
        variables = {"stack_facts_dir": tmp_path / "facts", "stack_report_query": "hosts[?drift[?kind=='older']]"}
        run, entries = run_report(tmp_path, inventory, **variables)
    assert read_tree(tmp_path / "hosts") == before
    assert [path.exists() for path in lists] == [False, True, True]
    assert {
        name: [finding for finding in host["findings"] if finding != "reboot"] for name, host in entries.items()
    } == {
        "gone": ["unreachable"],
        "good": [],
        "outdated": ["drifted"],
        "edited": ["failed", "drifted"],
        "bare": ["drifted", "unverified"],
        "refused": ["refused"],
        "broken": ["unread"],
    }
    assert get_drift(entries["outdated"]) == {"app": ("older", "1.0", "2.0"), "lib": ("older", "1.1", "2.0")}
    assert get_drift(entries["edited"]) == {"lib": ("damaged", "1.1", "1.1")}
    assert get_drift(entries["bare"]) == {"environment": ("missing", None, None)}
    assert entries["good"]["verify"]["checks"][0]["summary"] == "app 2.0"
    assert "Connection refused" in entries["gone"]["problem"]
    assert "no CUDA 12.7" in entries["refused"]["problem"]
    assert "3 drifted - bare, edited, outdated" in run.get_result("Summary")["msg"]
    assert list_selected(tmp_path, inventory).split()[-2:] == ["(1):", "outdated"]
    sboms = read_tree(tmp_path / "out/sbom")
    assert any(b'"pkg:conda/app@2.0?' in path.read_bytes() for path in (tmp_path / "out/sbom").iterdir())

    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out/report.html").as_uri())
    assert MARKUP in page.inner_text("tr[data-names=edited]")
    assert (len(requests), page.locator("img").count(), page.title()[:12]) == (1, 0, "Fleet report")

    shutil.rmtree(tmp_path / "hosts")
    variables["stack_report_query"] = "hosts[?gpu=='no such model']"
    _run, saved = run_report(tmp_path, inventory, "--limit=!gone", stack_saved_facts=True, **variables)
    assert "broken.json" in saved.pop("broken")["problem"]
    assert read_tree(tmp_path / "out/sbom") == sboms
    assert saved == {name: entries[name] for name in saved}
    assert "no hosts to target" in list_selected(tmp_path, inventory, fails=True)


def test_bare_hosts_are_unmodified(tmp_path):
    with Fleet() as fleet:
        hosts = [fleet.add("bare", user="user"), fleet.add("old")]
        hosts[1].run("rm /usr/bin/python3*")
        for host in hosts:
            host.track_writes()
        _run, entries = run_report(tmp_path, fleet.inventory)
        assert [host.list_written_paths() for host in hosts] == [[], []]
    assert (entries["bare"]["os"], entries["bare"]["status"]) == ("debian12", "drifted")
    assert (entries["old"]["status"], entries["old"]["problem"][:29]) == ("unread", "The host has no usable Python")


def test_invalid_query_clears_selection(inventory_of, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/selected.limit").write_text("gone\n")
    with unreachable_host() as gone:
        inventory = inventory_of(gone=gone | {"ansible_python_interpreter": "auto"})
        run, entries = run_report(tmp_path, inventory, stack_report_query="hosts[?", fails=True)
    assert entries["gone"]["status"] == "unreachable"
    assert "Invalid query=" in run.output
    assert not (tmp_path / "out/selected.limit").exists()


def test_page_sorts_and_filters(tmp_path, browser):
    (tmp_path / "hosts.json").write_text(json.dumps(create_saved_fleet(tmp_path / "facts", 20)))
    run_report(tmp_path, tmp_path / "hosts.json")
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.goto((tmp_path / "out/report.html").as_uri())

    def list_rows(table="hosts"):
        return [row.get_attribute("class") for row in page.locator(f"#{table} tbody tr:visible").all()]

    assert list_rows() == ["faulty", "drifted", "drifted", "reboot", "outlier", "ok", "ok"]
    assert page.evaluate("document.documentElement.scrollWidth") == 1366
    page.click("button[value=drifted]")
    assert (list_rows(), list_rows("environments")) == (["drifted", "drifted"], ["drifted"])
    page.click("#map [data-name=power003]")  # a host inside the row power[001:004]
    assert (list_rows(), page.locator("#map i:not(.faded)").count()) == (["ok"], 1)
    page.fill("#filter", "h100 570.172")
    assert page.inner_text("tbody tr:visible .notes") == "driver 570.172.08, planned 580"


def test_plots_name_outliers(tmp_path, browser):
    inventory = add_gpu_metrics(create_saved_fleet(tmp_path / "facts", 20), {"gpu0002": 0.5, "gpu0010": 0.85})
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))
    _run, entries = run_report(tmp_path, tmp_path / "hosts.json")
    assert (entries["gpu0002"]["status"], entries["gpu0010"]["status"]) == ("faulty", "ok")
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.goto((tmp_path / "out/report.html").as_uri())
    labels = ["Matrix throughput", "Memory bandwidth", "Host-to-device bandwidth", "All-reduce bus bandwidth"]
    assert page.locator("figcaption b").all_inner_texts() == [*labels, "Temperature"]
    assert page.locator("figure text.name").all_text_contents() == ["gpu0002", "gpu0010"]
    assert page.locator("#hosts tr.ok").count() == 2  # hosts that differ only in their metrics share a row
    page.click("figure a[data-name=gpu0002]")
    assert "below the floor of 544. Next: diagnose the hardware" in page.inner_text("#hosts tbody tr:visible .notes")


def test_page_and_query_find_packages(tmp_path, browser):
    inventory = add_package_lists(create_saved_fleet(tmp_path / "facts", 125), library_count=5)
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))
    (tmp_path / "facts/state/gpu0001.json").unlink()
    [query] = re.findall(r"`(package_lists\[.*pillow.*)`", (ROOT / "docs/how-to/report.md").read_text())
    run, _entries = run_report(tmp_path, tmp_path / "hosts.json", stack_report_query=query)
    legacy = list(inventory["all"]["children"]["legacy"]["hosts"])
    assert sorted(run.get_result("Summary")["selected"]) == ["gpu0100", *legacy]

    page = browser.new_page()
    page.goto((tmp_path / "out/report.html").as_uri())

    def find_packages(text):
        page.fill("#package-query", text)
        return [row.split("\t") for row in page.locator("#packages tbody tr").all_inner_texts()]

    assert [(row[1], row[3]) for row in find_packages("Pillow <11")] == [
        ("9.5.0", "conda-forge"),
        ("10.4.0", "pip, unmanaged"),
    ]
    assert page.inner_text("#packages p") == "Pillow <11: 26 of 125 hosts; no package list for 1 host"
    assert [square.get_attribute("data-name") for square in page.locator("#map i:not(.faded)").all()] == [
        "gpu0100",
        *legacy,
    ]
    page.click("#packages summary")
    expect(page.locator("#packages details")).to_contain_text(", ".join(legacy))
    page.fill("#filter", "h100")
    assert [row[5] for row in find_packages("pillow<11")] == ["gpu0100"]
    assert (tmp_path / "out" / page.get_attribute("#package-lists tr:visible a:not([data-index])", "href")).is_file()
    page.click("#package-lists tr:visible a[data-index]")
    assert page.locator("#packages tbody tr").count() == 9
    assert [row[1] for row in find_packages("tqd")] == [f"4.{minor}.0" for minor in range(1, 6)]
    assert (find_packages("pillow<"), page.inner_text("#packages p")[:15]) == ([], "Expected a name")


def test_page_orders_versions_as_query_does(browser):
    versions = "0.4 0.4.0 0.4.1rc 0.4.1 0.5a1 0.5b3 0.5 1.0 1.1dev1 1.1a1 1.1.0.dev1 1.1.0rc1 1.1 1.1.post1 1.1post1"
    versions += " 1.1.1w 1.10 2.7 2.7.1 2.7.1+cu128 2.7.1+cpu 2.70 9.5 11 11.0.0 2025b 2025.10.5 1!0.4 1_2 9e"
    constraints = [
        f"{operator}{bound}" for operator in ("<", "<=", ">", ">=", "==", "!=") for bound in versions.split()
    ]
    constraints += ["=2.7", "==2.7.*", "!=2.7.*", "=1.1", "=1.1.1", "=11.0", "=2025", ">=1.1,<2.7"]
    report = {"hosts": [{"name": version} for version in versions.split()]}
    page = browser.new_page()
    page.add_script_tag(path=ROOT / "plugins/plugin_utils/_report/assets/versions.js")
    script = "([texts, versions]) => texts.map((text) => versions.filter(parseConstraint(text)))"
    assert dict(zip(constraints, page.evaluate(script, [constraints, versions.split()]))) == {
        text: select_hosts(report, f"hosts[?version_matches(name, '{text}')]") for text in constraints
    }


def test_malformed_files_affect_one_host(tmp_path):
    inventory, healthy = create_saved_fleet(tmp_path / "facts", 20), facts.create_facts(**H100)
    nan_metric, no_summary = build_state(), build_state()
    nan_metric["verify"]["checks"][0]["figures"] = {"loss": float("nan")}
    del no_summary["verify"]["checks"][0]["summary"]
    unlisted_gpu = facts.create_facts(gpus=["H100"])
    unlisted_gpu["devices"][0]["pci_id"] = "fff0"
    malformed = {
        "infinity": (healthy | {"memory_mb": float("inf")}, build_state()),
        "surrogate": (healthy | {"kernel": "6.8\ud800"}, build_state()),
        "no_driver": ({key: value for key, value in healthy.items() if key != "driver"}, build_state()),
        "null_devices": (healthy | {"devices": None}, build_state()),
        "list_kernel": (healthy | {"kernel": ["6.8"]}, build_state()),
        "no_summary": (healthy, no_summary),
        "state_surrogate": (healthy, build_state(reboot="\udc80")),
        "list_path": (healthy, build_state() | {"package_lists": {"/a": "../gpu0001"}}),
        "corrupt_list": (healthy, build_state() | {"package_lists": {"/a": "0123"}}),
        "empty_state": (healthy, {"time": 5}),
    }
    valid = {
        "nan_metric": (healthy, nan_metric),
        "new_gpu": (unlisted_gpu, build_state()),
        "bad_row": (healthy, build_state()),
    }
    hosts = inventory["all"]["children"]["training"]["hosts"]
    for name, (host_facts, host_state) in (malformed | valid).items():
        (tmp_path / f"facts/{name}.json").write_text(json.dumps(host_facts))
        (tmp_path / f"facts/state/{name}.json").write_text(json.dumps(host_state | {"format": 1}))
        hosts[name] = None
    (tmp_path / "facts/package-lists").mkdir()
    (tmp_path / "facts/package-lists/0123.json").write_text('{"format": 1, "packages": 5}')
    hosts["new_gpu"] = {"stack_catalogue": {"gpus": {"14.0": {"generation": "Next", "pci": ["fff0"]}}}}
    hosts["bad_row"] = {"stack_catalogue": {"gpus": {"14.0": "Next"}}}
    (tmp_path / "hosts.json").write_text(json.dumps(inventory))

    _run, entries = run_report(tmp_path, tmp_path / "hosts.json")
    assert {name for name, entry in entries.items() if entry["status"] == "unread"} == malformed.keys()
    assert "KeyError: 'driver'" in entries["no_driver"]["problem"]
    assert (entries["nan_metric"]["status"], entries["bad_row"]["status"]) == ("ok", "refused")
    assert entries["new_gpu"]["gpu"] == "GPU 10de:fff0 (Next)"
