---
argument_specs:
  main:
    short_description: Give hosts a copy of one host's conda environment
    description: Captures it once, edits included, and installs it on the play's hosts. The original is only read.
    options:
      clone_host:
        description: The inventory host that has the environment. It need not be in the play.
        type: str
        required: true
      clone_prefix:
        description: The environment's directory on that host.
        type: str
        required: true
      clone_target:
        description: The absolute path of the copy. By default, that of the original.
        type: str
        default: ""
      clone_verify:
        description: Shell commands that must pass in the copy, or else the old environment is restored.
        type: list
        elements: str
        default: []
