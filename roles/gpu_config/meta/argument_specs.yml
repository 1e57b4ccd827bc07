---
argument_specs:
  main:
    short_description: Set the MIG layouts, power limits and clocks of the GPUs, now and at each boot
    description:
      - Never changes a GPU under a running job, and leaves undeclared settings alone. Sets C(stack_reboot_required).
      - It needs root, systemd and the NVIDIA driver. C(docs/how-to/gpu-config.md) describes the entries.
    options:
      gpu_config_entries:
        description: The settings. The default is C(stack_gpu_config). An empty list removes the boot unit.
        type: list
        elements: dict
      gpu_config_allow_reboot:
        description: Reboot an idle host when a MIG mode is pending. The default is C(stack_allow_reboot).
        type: bool
