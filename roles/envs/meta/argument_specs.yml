---
argument_specs:
  main:
    short_description: Install the conda environments of a profile
    description: Creates or updates each environment as M(gpufleet.stack.conda_env) does.
    options:
      envs_list:
        description: The options of M(gpufleet.stack.conda_env) for each environment. By default, those of the host's plan.
        type: list
        elements: dict
