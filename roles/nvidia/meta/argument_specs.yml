---
argument_specs:
  main:
    short_description: Apply the plan's whole NVIDIA layer
    description:
      - This is what site.yml runs. It does nothing on an unchanged host.
      - Sets C(stack_reboot_required).
    options:
      nvidia_plan:
        description: The layer, as role C(gpufleet.stack.plan) wrote it. The default is C(stack_plan.nvidia).
        type: dict
      nvidia_allow_reboot:
        description: Reboot an idle host when the driver needs it. The default is C(stack_allow_reboot).
        type: bool
