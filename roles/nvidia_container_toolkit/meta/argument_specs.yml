---
argument_specs:
  main:
    short_description: Give containers the host's GPUs
    description:
      - Installs the NVIDIA Container Toolkit. Docker's C(daemon.json) keeps its other settings; podman gets a CDI file.
      - Docker is restarted only while it runs no container.
    options:
      nvidia_container_toolkit_version:
        description: Without this, any installed version stays.
        type: str
        default: ""
      nvidia_container_toolkit_engines:
        description: The engines to configure. By default, those that are installed.
        type: list
        elements: str
        choices: [docker, podman]
        default: []
      nvidia_container_toolkit_default_runtime:
        description: Make NVIDIA's runtime Docker's default.
        type: bool
        default: false
