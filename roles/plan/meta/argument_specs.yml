---
argument_specs:
  main:
    short_description: Compute each host's plan from its profile and facts
    description: Sets the facts C(ansible_facts.gpu) and C(stack_plan), or rejects an impossible stack.
    options:
      plan_overrides:
        description: Values that outrank the C(stack_) variables, named without that prefix.
        type: dict
        default: {}
      plan_from_saved_facts:
        description: Plan for the facts that an earlier run left in C(stack_facts_dir), and do not contact the host.
        type: bool
        default: false
