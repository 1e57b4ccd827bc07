#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: conda_env
short_description: Manage a conda environment that is solved once for the fleet
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Solves on the controller, keeps the result as a lock, and sends each host the conda and pip packages it lacks.
    Hosts need no internet and no conda.
  - Each change is a new generation, which goes into service atomically once it has verified. Jobs keep theirs.
  - The result is an ordinary conda environment, behind a symlink. A corrupt file in it is repaired.
  - A file that was added by hand stays, or is moved to a backup if a package needs its path.
  - An environment that another tool created is changed only as far as the request requires.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  prefix:
    description: The environment's directory on the host. Wins over the C(name) and C(prefix) in O(file).
    type: str
  name:
    description:
      - The environment's name, looked up in C(<stack_root>/envs) and where the host's conda keeps environments.
      - On a host with neither, it is created in C(~/.conda/envs).
    type: str
  state:
    description:
      - V(present) keeps the lock. V(latest) solves for the newest versions, once per run, and replaces the lock.
      - V(absent) deletes the packages' unmodified files. Other files move to C(<prefix>.gpufleet-backup), and mounts
        stay. It rejects a base installation, and a directory that is not an environment.
    type: str
    choices: [present, latest, absent]
    default: present
  packages:
    description: Conda specs, such as V(python=3.12), V(numpy>=2) or V(bioconda::samtools), besides those of O(file).
    type: list
    elements: str
  pip:
    description:
      - Lines of a pip requirements file. Files and directories that they name are copied from the controller.
      - A package that comes only as source is built against the environment, once for all hosts with the same key.
    type: list
    elements: str
  pip_build:
    description: Settings for the builds of source packages.
    type: dict
    suboptions:
      requires:
        description: Further build requirements of every source package, or pins of theirs, such as V(setuptools<81).
        type: list
        elements: str
      jobs:
        description: How many compilers run at once. The default follows from the cores and the free memory.
        type: int
      memory_per_job_mb:
        description: The memory to allow for each job. The default is 1024, or 4608 for a host with a GPU.
        type: int
      time_limit:
        description: The seconds after which a build is stopped. The default is 172800.
        type: int
  channels:
    description:
      - Channel names or URLs, highest priority first, after those of O(file). The default is V(conda-forge).
      - A URL may hold credentials or a token, also as C(${VARIABLE}) from the controller's environment.
    type: list
    elements: str
  channel_priority:
    description: With V(strict), a package comes only from the first channel that has its name.
    type: str
    choices: [flexible, strict, disabled]
    default: flexible
  file:
    description:
      - A file on the controller. One of conda's is an C(environment.yml), an explicit lock or a list of specs.
      - A project's is C(requirements.txt), C(pyproject.toml), C(pylock.toml), C(uv.lock), C(pixi.lock) or
        C(conda-lock.yml). A lock installs exactly what it names.
    type: str
  extras:
    description: The extras of the project in O(file) to install. For C(conda-lock.yml), further categories.
    type: list
    elements: str
  dependency_groups:
    description:
      - The dependency groups of the project in O(file), in place of its default ones, such as C(dev).
      - An empty list installs none.
    type: list
    elements: str
  pixi_environment:
    description: The environment of a C(pixi.lock) to install, in place of the one named C(default).
    type: str
  prune:
    description: Remove the conda and pip packages that the request does not need.
    type: bool
    default: false
  pins:
    description: Specs that limit a package without installing it. They join C(conda-meta/pinned), which is obeyed too.
    type: list
    elements: str
  variables:
    description:
      - Variables that activation sets. One that an earlier run set is removed if it is null or no longer listed.
    type: dict
  verify:
    description: Shell commands run in the activated environment on every run. If one fails, the change is undone.
    type: list
    elements: str
    default: []
  env:
    description: Variables for link scripts and pip builds. A change builds the source packages again.
    type: dict
    default: {}
  lock_dir:
    description:
      - A directory on the controller for locks, to keep them in version control. The default is in the store.
      - With it, every environment is brought to the lock, even one that already meets the request.
    type: str
  cuda:
    description:
      - The CUDA version to solve for, in place of the newest that the host's driver and GPUs support.
      - It also selects the builds of torch, JAX, CuPy and vLLM in O(pip).
      - V(none) solves for no GPU.
    type: str
  capabilities:
    description:
      - The compute capabilities to solve for, in place of those of the host's GPUs. Old GPUs limit CUDA and cuDNN.
      - The wheels of torch, JAX, CuPy and vLLM must have kernels for each.
      - An empty list removes the limits.
    type: list
    elements: str
  via:
    description: Who can reach the conda channels. With V(host), their indexes and packages are read through the host.
    type: str
    choices: [controller, host]
    default: controller
  executable:
    description: The conda, mamba or micromamba on the host among whose environments O(name) is looked up.
    type: str
  in_place:
    description:
      - V(true) keeps the environment a plain directory that is updated in place, which disturbs running jobs.
        It has no effect once the environment has generations.
      - V(false) gives generations also to another tool's environment, and to a directory on a network file system.
      - A base installation, a symlink and a directory with a mount are always updated in place.
    type: bool
  owner:
    description: The name or ID of the user who owns the environment, and may add packages to it.
    type: str
  group:
    description: The name or ID of the environment's group.
    type: str
  mode:
    description:
      - The octal permissions of the environment's directory, such as V("0750"). They restrict all its generations.
      - If other users cannot read it, what is built for it is private in the store too.
    type: raw
"""

EXAMPLES = r"""
- name: Keep an analysis environment on every host
  gpufleet.stack.conda_env:
    prefix: /opt/envs/analysis
    packages: [python=3.12, numpy, pandas>=2]
    pip: [tabulate]
    verify:
      - python -c 'import numpy, pandas, tabulate'

- name: Follow a project's file exactly, with its lock in version control
  gpufleet.stack.conda_env:
    file: environment.yml
    prune: true
    lock_dir: locks

- name: Install a project as its lock has it, without its development tools
  gpufleet.stack.conda_env:
    name: vision
    file: vision/uv.lock
    extras: [train]
    dependency_groups: []

- name: Remove an environment
  gpufleet.stack.conda_env:
    name: old-experiment
    state: absent
"""

RETURN = r"""
prefix:
  description: The environment's directory.
  returned: success
  type: str
  sample: /opt/envs/analysis
packages:
  description: The version of each conda package. In check mode, as it would be.
  returned: success
  type: dict
  sample: {numpy: 2.1.3, python: 3.12.7}
pip_packages:
  description: The version of each pip package that was requested, and of its pip dependencies.
  returned: success
  type: dict
  sample: {tabulate: 0.9.0}
backups:
  description: The backup of each file that was added or modified by hand and that the change displaced, by its path.
  returned: success
  type: dict
  sample: {/opt/envs/analysis/bin/train: /opt/envs/.analysis.gpufleet/.gpufleet-backup/1/bin/train}
"""
