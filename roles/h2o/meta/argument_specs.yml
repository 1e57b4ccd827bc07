---
argument_specs:
  main:
    short_description: Install H2O's jar and its R and Python clients, all of one version
    description: It needs no root. Under site.yml, the settings come from the plan (C(stack_h2o)).
    options:
      h2o_version:
        description: The release, with all four numbers.
        type: str
      h2o_source:
        description: Where H2O comes from, as in M(gpufleet.stack.h2o_install).
        type: str
        choices: [auto, release, conda-forge, pypi]
        default: auto
      h2o_src:
        description: A release zip, a jar or a PyPI, CRAN or conda package, as a URL or a file on the controller.
        type: str
      h2o_checksum:
        description: The checksum of that file, or else of the release zip.
        type: str
      h2o_dest:
        description: The directory for the jar. The default is C(<stack_root>/h2o).
        type: str
      h2o_rscript:
        description: The C(Rscript) of the R in which to install the client.
        type: str
      h2o_python:
        description: The Python in which to install the client.
        type: str
      h2o_java:
        description: The C(java) with which clients start H2O. It is rejected if this H2O does not support its version.
        type: str
