---
argument_specs:
  main:
    short_description: Install conda, with its settings and shell activation
    description:
      - The default needs nothing but the conda-forge channel, and only from the controller.
      - Under site.yml, the prefix, distribution, version, source and checksum come from the plan (C(stack_conda)).
    options:
      conda_prefix:
        description: The installation's directory. The default is C(<stack_root>/conda).
        type: str
      conda_distribution:
        description:
          - What to install. The default is V(conda-forge).
          - Anaconda and Miniconda need C(anaconda) in C(stack_accept_licenses).
        type: str
        choices: [conda-forge, micromamba, miniforge, miniconda, anaconda2, anaconda3]
      conda_version:
        description: As in the installer's name. Without it, any working version stays. A change keeps environments.
        type: str
      conda_src:
        description: The installer, as a URL or a file on the controller, or a mapping from architecture to one.
        type: raw
      conda_checksum:
        description: The installer's checksum, or a mapping from architecture to one.
        type: raw
      conda_condarc:
        description: Conda settings for this installation.
        type: dict
        default: {}
      conda_envs_dir:
        description: Where conda looks for environments by name. The default is C(<stack_root>/envs).
        type: str
      conda_shell_init:
        description: Puts the C(conda) command in the shells of the V(user), or of the whole V(system), which needs root.
        type: str
        choices: [none, user, system]
        default: none
      conda_activate:
        description: An environment to activate in those shells.
        type: str
        default: ""
