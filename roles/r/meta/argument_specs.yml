---
argument_specs:
  main:
    short_description: Install R and pinned R packages, and load them
    description: Under site.yml, the settings come from the plan (C(stack_r)).
    options:
      r_source:
        description: Where R comes from. V(os) needs root, and EPEL on the RHEL family.
        type: str
        choices: [os, conda, existing]
        default: os
      r_version:
        description: The version of conda's R, such as V(4.4).
        type: str
        default: "*"
      r_prefix:
        description: The environment of conda's R. The default is C(<stack_root>/envs/r).
        type: str
      r_rscript:
        description: The C(Rscript) of an existing R. By default it is looked up in C(PATH).
        type: str
      r_packages:
        description: CRAN packages, each as C(name=version) or C(name).
        type: list
        elements: str
        default: []
      r_os_packages:
        description: OS packages to install first, such as the headers that an R package compiles against.
        type: list
        elements: str
        default: []
