import random

from lab.channel import Channel
from lab.relays import add_store_server
from lab.tools import copy_packages


def prepare(fleet):
    """`large` has three slices and 40 small dependencies. `first` and `second` are for the fallbacks."""
    add_store_server(fleet).run("mkdir /srv/export; echo packages > /srv/export/index.html")
    channel, generator = Channel(fleet.directory / "channel"), random.Random(0)
    copy_packages(channel, "micromamba")
    small_names = [f"small{index}" for index in range(40)]
    for name in small_names:
        channel.add(name, "1", files={f"share/{name}": generator.randbytes(50_000)})
    channel.add("large", "1", small_names, {"share/large": generator.randbytes(18_000_000)})
    channel.add("first", "1", small_names[:20])
    channel.add("second", "1", small_names[20:])
    channel.add("greeter", "1")
    fleet.set_group_variables("rack_a", stack_relays=["a1", "a2"])
    fleet.set_group_variables("rack_b", stack_relays=["b1"])
    fleet.set_host_variables("b1", relays_cache_dir='/var/my $cache; "b1"', relays_cache_size="1g")
    fleet.set(
        stack_mirrors={"conda-forge": channel.url},
        stack_conda={"distribution": "micromamba"},
        stack_python="none",
        stack_packages=["greeter"],
        relays_export_dir="/srv/export",
        lab_directory=fleet.directory,
    )
