---
argument_specs:
  main:
    short_description: Compile the frameworks that a host's plan takes from source
    description:
      - Prepares the build host, and builds each wheel once for the fleet.
      - The role C(envs) then installs the wheels into the first environment in C(stack_plan).
    options: {}
