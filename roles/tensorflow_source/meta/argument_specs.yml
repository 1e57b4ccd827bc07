---
argument_specs:
  main:
    short_description: Compile TensorFlow once for the fleet, install it into an environment and verify it
    description:
      - Builds against the CUDA toolkit and cuDNN that the host has, and installs neither them nor a driver.
      - Replaces the host's C(stack_plan). The variables C(stack_root), C(stack_build_host), C(stack_build_dir),
        C(stack_capabilities), C(stack_packages) and C(stack_pip) apply.
    options:
      tensorflow_source_version:
        description: The release, or V(auto) for the newest that suits the host.
        type: str
        default: auto
      tensorflow_source_python:
        description: The environment's Python version, or V(auto).
        type: str
        default: auto
      tensorflow_source_cuda:
        description:
          - The version of an installed toolkit, or V(none) for a CPU build.
          - By default, a host with a GPU or with C(stack_capabilities) builds with its toolkit, and any other for the CPU.
        type: raw
      tensorflow_source_env_name:
        description: The environment is C(<stack_root>/envs/<this name>).
        type: str
        default: tensorflow-source
      tensorflow_source_options:
        description: The keys of C(stack_tensorflow_source), such as C(src), C(ref), C(patches) and C(env). See docs/reference/builds.md.
        type: dict
        default: {}
