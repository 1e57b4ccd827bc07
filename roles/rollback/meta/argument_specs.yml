---
argument_specs:
  main:
    short_description: Return a host to its previous verified stack
    description:
      - Drains the host as the role C(drain) does, restores the stack, verifies it and resumes the host.
      - It does not fail. C(ansible_facts.stack_outcome) has the result.
    options:
      rollback_to:
        description: Which stack, as in M(gpufleet.stack.stack_rollback).
        type: str
        choices: [auto, last, previous]
