---
argument_specs:
  main:
    short_description: Apply a host's plan between drain and resume, and roll the host back if that fails
    description:
      - One host's part of C(upgrade.yml), which adds the canary and the batches. The role C(drain) has the settings.
      - A host that has verified its plan, and that the plan would not change, is skipped.
      - It does not fail. C(ansible_facts.stack_outcome) has the result.
    options: {}
