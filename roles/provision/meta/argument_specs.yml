---
argument_specs:
  main:
    short_description: Bring each host to its planned stack, and verify it
    description: Applies the pending operations of the host's C(stack_plan), after creating that plan if there is none yet.
    options: {}
