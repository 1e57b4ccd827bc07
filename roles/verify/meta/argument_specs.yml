---
argument_specs:
  main:
    short_description: Run a stack's checks on each host
    description: Runs all checks in one round trip, and keeps their results in the fact C(stack_verified).
    options:
      verify_checks:
        description: Checks as M(gpufleet.stack.stack_verify) takes them. By default, those of the host's plan.
        type: list
        elements: dict
