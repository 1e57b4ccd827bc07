from lab import nvidia


def prepare(fleet):
    host = fleet.add("debian", user="sudoer", online=True, volumes=[nvidia.get_pci_volume(fleet)], packages=["kmod"])
    host.run("sed -i 's/ main$/ main contrib non-free non-free-firmware/' /etc/apt/sources.list && apt-get update")
    kernel = host.run("apt-cache depends linux-headers-amd64 | sed -n 's/.*Depends: linux-headers-//p'")
    host.run(f"mkdir -p /lib/modules/{kernel} && depmod {kernel}")  # as if that kernel were installed
    fleet.set(nvidia_driver_kernel=kernel)
