---
argument_specs:
  main:
    short_description: Install IBM PowerAI 1.5 or 4.0 from its local-repository package
    description:
      - Installs the packages, accepts the license, and runs each framework's C(install_dependencies).
      - Fails before any change unless C(stack_accept_licenses) has C(ibm).
      - Under site.yml, the defaults come from the plan.
    options:
      powerai_src:
        description: Your C(mldl-repo-local) rpm or deb, as a URL or a file on the controller. Leave it out if the host has the repository.
        type: str
      powerai_checksum:
        description: The checksum of that package.
        type: str
      powerai_packages:
        description: What to install from the repository.
        type: list
        elements: str
        default: [power-mldl]
      powerai_frameworks:
        description: The directories of the frameworks to prepare, such as C(pytorch) or C(snap-ml-local).
        type: list
        elements: str
        default: [tensorflow]
      powerai_home:
        description: Where the packages put the frameworks.
        type: str
        default: /opt/DL
      powerai_prefix:
        description: The Anaconda installation that receives the dependencies. PowerAI 4.0 needs none.
        type: str
