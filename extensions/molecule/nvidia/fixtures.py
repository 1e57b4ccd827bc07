from lab import nvidia


def prepare(fleet):
    """Each host has a leftover entry for NVIDIA's repository, from before the key changed."""
    apt, dnf = nvidia.add_hosts(fleet, "ubuntu2204", "rhel9")
    mirror = f"{fleet.mirror.url}/cuda"
    for host in (apt, dnf):
        host.put(nvidia.get_repositories() / "legacy.pub", "/etc/legacy.asc")
    apt.run(f"echo 'deb [signed-by=/etc/legacy.asc] {mirror}/ubuntu2204/x86_64 /' > /etc/apt/sources.list.d/cuda.list")
    old = f"[cuda]\nbaseurl={mirror}/rhel9/$basearch\nenabled=1\nrepo_gpgcheck=1\ngpgkey=file:///etc/legacy.asc"
    dnf.run(f"echo '{old}' > /etc/yum.repos.d/cuda.repo")
    fleet.set(stack_driver="570.86.15", stack_cuda="12.8", stack_cudnn="9.8", stack_nccl="2.26")
    fleet.set(stack_container_toolkit=True)
