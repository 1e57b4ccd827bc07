from lab.engine import Engine

# The hosts are containers themselves, so their podman can keep images but not run them.
STORAGE = '[storage]\ndriver = "vfs"\nrunroot = "/run/containers"\ngraphroot = "/var/lib/containers/storage"\n'


def prepare(fleet):
    engine = fleet.enter_context(Engine(fleet.directory / "engine"))
    (fleet.directory / "storage.conf").write_text(STORAGE)
    for host in fleet.hosts.values():
        host.put(fleet.directory / "storage.conf", "/etc/containers/storage.conf")
        host.run("podman images")  # podman makes its lock files on first use, even for a query
    fleet.set(
        **engine.variables,
        stack_profile="pytorch",
        image_name=f"{engine.start_registry()}/ml/pytorch:1",
        image_push=True,
        image_save_dir=fleet.directory / "saved",
        image_load=True,
        image_host_engine="podman",
    )
