#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: wheel_build
short_description: Build a Python wheel from source, once for the fleet
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Reads the source on the controller, builds it on one of the hosts that need it, and gives the wheel to all of them.
  - The key of a build covers the source's content or commit, patches, flags, the Python ABI, the architecture, glibc,
    the compiler, Bazel, CUDA, cuDNN, NCCL and compute capabilities.
  - A project that derives its version from git, as with setuptools-scm, gets the version that pip gives it.
  - In O(env), O(args), O(configure), O(expect) and O(package), these placeholders expand to the build host's values.
    C(@python@), C(@python_version@), C(@prefix@), C(@cc@), C(@capabilities@), C(@cuda_home@), C(@cuda_version@),
    C(@cudnn_root@), C(@cudnn_version@), C(@cudnn_major@), C(@nccl_root@), C(@nccl_lib@), C(@nccl_major@).
  - C(@cuda_redist@) expands to a directory of symlinks to the toolkit, CUPTI, cuDNN and NCCL, in the layout that
    the hermetic CUDA rules of TensorFlow, XLA and JAX expect in C(LOCAL_CUDA_PATH).
extends_documentation_fragment:
  - gpufleet.stack.attributes
  - gpufleet.stack.build
options:
  src:
    description:
      - A git URL, an archive (a URL or a file on the controller), or a directory on the controller.
      - A directory is sent without its git history and the files that git ignores.
      - A C(.whl) file is installed without a build.
    type: str
    required: true
  ref:
    description: The branch, tag or full commit hash of a git O(src). The default is its C(HEAD). Submodules come along.
    type: str
  python:
    description: The interpreter on the host that the wheel is for. Nothing is installed into it.
    type: str
    default: python3
  dest:
    description:
      - The directory on the host for the wheel. The default is C(<stack_root>/wheels).
      - If a task with other options has a wheel of the same name there, this one goes into a subdirectory.
    type: str
  builder:
    description: V(pep517) calls the backend that C(pyproject.toml) names, or else setuptools.
    type: str
    choices: [pep517, bazel]
    default: pep517
  isolated:
    description:
      - Build in a temporary environment with the project's build requirements, which the controller resolves.
      - Otherwise the build uses the packages of O(python), and they are part of the key.
      - The default is true for V(pep517) and false for V(bazel). Python 2 cannot be isolated.
    type: bool
  requires:
    description: Pip requirements of an isolated build besides those in C(pyproject.toml), such as C(setup_requires).
    type: list
    elements: str
    default: []
  edits:
    description: Replacements in the source, made after O(patches). A file without a match for C(find) is no error.
    type: list
    elements: dict
    default: []
    suboptions:
      files:
        description: A glob, relative to the source. It must match a file.
        type: str
        required: true
      find:
        description: A regular expression.
        type: str
        required: true
      replace:
        description: Its replacement.
        type: str
        required: true
  configure:
    description: A command to run in the source before the build, with no input.
    type: list
    elements: str
    default: []
  expect:
    description: For each file name, a list of strings that the file must contain after O(configure).
    type: dict
    default: {}
  args:
    description: Options for C(bazel build). With V(pep517), arguments for C(setup.py), which is then called directly.
    type: list
    elements: str
    default: []
  config_settings:
    description: Settings for the PEP 517 backend. They cannot be combined with O(args) or V(bazel).
    type: dict
    default: {}
  bazel:
    description: The Bazel on the host, such as the C(path) that M(gpufleet.stack.bazel_bootstrap) returns.
    type: str
    default: bazel
  java_home:
    description: The JDK that runs a compiled Bazel, as M(gpufleet.stack.bazel_bootstrap) returns it.
    type: str
  targets:
    description: The Bazel targets.
    type: list
    elements: str
    default: [//...]
  package:
    description:
      - A command that creates the wheel from Bazel's output. The output directory becomes its last argument.
      - Without it, the targets must leave one wheel under C(bazel-bin).
    type: list
    elements: str
    default: []
  remote_cache:
    description: The URL of a Bazel remote cache, to use in place of the disk cache in O(scratch).
    type: str
  cuda_home:
    description: The CUDA toolkit. The default is C(/usr/local/cuda) if it has a compiler. V("") means no CUDA.
    type: str
  capabilities:
    description:
      - The compute capabilities to build for, such as V(7.0).
      - The default is those of all hosts with the same platform and CUDA,
        as far as M(gpufleet.stack.gpu_facts) has found them.
        A host then takes any build that covers its own GPUs.
    type: list
    elements: str
  bundle:
    description:
      - What a bundle must know of a wheel that was never built. It is no part of the build's key.
      - The name, version and dependencies count only where C(pyproject.toml) or C(PKG-INFO) does not fix them.
    type: dict
    suboptions:
      python:
        description: The series of O(python), such as V(3.12). An isolated build's requirements are resolved for it.
        type: str
      name:
        description: The wheel's name.
        type: str
      version:
        description: Its version. The default is the tag in O(ref).
        type: str
      dependencies:
        description: The pip requirements that it will have.
        type: list
        elements: str
  min_memory_mb:
    description: Fail before the build if there is less memory than this.
    type: int
    default: 256
  min_disk_mb:
    description: Fail before the build if there is less free space in O(scratch) than this.
    type: int
    default: 256
"""

EXAMPLES = r"""
- name: Build a CUDA extension from a tag
  gpufleet.stack.wheel_build:
    src: https://git.example.org/ml/kernels.git
    ref: v1.4.0
    python: /opt/envs/train/bin/python
    memory_per_job_mb: 4608
  register: kernels

- name: Build with Bazel on the build host
  gpufleet.stack.wheel_build:
    src: tokenizer-2.1.tar.gz
    builder: bazel
    bazel: /opt/bazel/6.5.0/bazel
    targets: [//python:wheel]
  delegate_to: builder
  register: tokenizer

- name: Install both
  gpufleet.stack.conda_env:
    prefix: /opt/envs/train
    packages: [python=3.12]
    pip: ["{{ kernels.stored }}", "{{ tokenizer.stored }}"]
"""

RETURN = r"""
wheel:
  description: The wheel on the host. In check mode it is null if the wheel is yet to be built.
  returned: success
  type: str
  sample: /home/ml/gpufleet/wheels/kernels-1.4.0-cp312-cp312-linux_ppc64le.whl
stored:
  description: The same wheel on the controller, for C(pip) in M(gpufleet.stack.conda_env) or as another task's O(src).
  returned: success
  type: str
cached:
  description: Whether the host or the store already had it, or another host built it.
  returned: success
  type: bool
capabilities:
  description: The compute capabilities that it was built for.
  returned: when there is a wheel
  type: list
  elements: str
log:
  description: The build's log on the host that built.
  returned: when this task built, or the build failed
  type: str
jobs:
  description: The number of jobs with which the build finished.
  returned: when this task built
  type: int
reattached:
  description: Whether an earlier run had started the build.
  returned: when this task built
  type: bool
"""
