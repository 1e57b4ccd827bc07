from ansible_collections.gpufleet.stack.plugins.module_utils._common.secrets import expand_variables
from ansible_collections.gpufleet.stack.plugins.plugin_utils._ansible.settings import Settings
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.archives import Archives
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.channels import Channels
from ansible_collections.gpufleet.stack.plugins.plugin_utils._conda.target import Target
from ansible_collections.gpufleet.stack.plugins.plugin_utils._fetch.mirrors import Mirrors
from ansible_collections.gpufleet.stack.plugins.plugin_utils._store.store import ArtifactStore
from lab.channel import Channel


def test_added_micromamba_is_found(tmp_path):
    mirror, settings = Channel(tmp_path / "mirror"), Settings(tmp_path / "store", Mirrors({}))
    store = ArtifactStore(settings)

    def fetch_micromamba(run):
        archives = Archives(store, Channels([mirror.url], settings, store, run))
        return archives.fetch_micromamba([mirror.url], Target("x86_64", "2.28", "5.4"), ignore_cached_miss=True)

    assert fetch_micromamba("first") is None
    mirror.add("micromamba", "2.0")
    assert "echo 2.0" in store.path(fetch_micromamba("second")).read_text()


def test_old_micromamba_key(tmp_path, monkeypatch):
    settings = Settings(tmp_path / "store", Mirrors({}), offline=True)
    store = ArtifactStore(settings)
    (tmp_path / "micromamba").write_text("executable")
    blob = store.add(tmp_path / "micromamba")
    # The key as release 0.1.0 wrote it.
    store.put_value("micromamba", [["https://example.org/bundled-token/ml"], "linux-64", "2.28"], {"program": blob})

    monkeypatch.setenv("BUNDLED_TOKEN", "bundled-token")
    channels = Channels([expand_variables("https://example.org/${BUNDLED_TOKEN}/ml")], settings, store, "run")
    assert channels.urls == ["https://example.org/$BUNDLED_TOKEN/ml"]
    assert Archives(store, channels).fetch_micromamba(channels.urls, Target("x86_64", "2.28", "5.4")) == blob
