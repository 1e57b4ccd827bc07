#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: bazel_bootstrap
short_description: Install a Bazel release, compiling it once for the fleet where there is no official binary
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Installs the official binary on x86_64 and aarch64. Elsewhere, or when asked, runs C(compile.sh) of the dist archive
    with the JDK, flags and fixes of that release.
  - The binary is run on each host before it is installed. Versions sit side by side.
  - Compiling needs bash, zip, unzip, Python, a C++ compiler and a JDK. A compiled Bazel needs a JDK wherever it runs.
extends_documentation_fragment:
  - gpufleet.stack.attributes
  - gpufleet.stack.build
options:
  version:
    description: The release, such as V(0.15.0) or V(7.4.1).
    type: str
    required: true
  src:
    description:
      - A URL, or a file on the controller, to use in place of the release's own download.
      - An archive is compiled, and any other file is taken as a finished binary.
      - A URL without O(checksum) must have the checksum in the catalog, or a C(.sha256) file beside it.
    type: str
  compile:
    description: Compile even where an official binary exists.
    type: bool
    default: false
  dest:
    description: The binary becomes C(<dest>/<version>/bazel). The default is C(<stack_root>/bazel).
    type: str
  java_home:
    description: The JDK. The default is one that suits the release, from C(JAVA_HOME), C(PATH) or C(/usr/lib/jvm).
    type: str
  min_memory_mb:
    description: Fail before compiling if there is less memory than this.
    type: int
    default: 2048
  min_disk_mb:
    description: Fail before compiling if there is less free space in O(scratch) than this.
    type: int
    default: 3072
"""

EXAMPLES = r"""
- name: Install the Bazel of TensorFlow 1.12
  gpufleet.stack.bazel_bootstrap:
    version: 0.15.0
  register: bazel

- name: Compile Bazel from a local archive with a chosen JDK
  gpufleet.stack.bazel_bootstrap:
    version: 6.5.0
    src: bazel-6.5.0-dist.zip
    checksum: sha256:fc89da919415289f29e4ff18a5e01270ece9a6fe83cb60967218bac4a3bb3ed2
    java_home: /usr/lib/jvm/java-11-openjdk
    dest: /opt/bazel
"""

RETURN = r"""
path:
  description: The binary on the host.
  returned: success
  type: str
  sample: /home/ml/gpufleet/bazel/0.15.0/bazel
version:
  description: Its version.
  returned: success
  type: str
  sample: 0.15.0
java_home:
  description: The JDK that a compiled Bazel needs as C(JAVA_HOME).
  returned: success
  type: str
cached:
  description: Whether the host or the store already had it, so that this task neither compiled nor downloaded.
  returned: success
  type: bool
log:
  description: The build's log on the host that compiled.
  returned: when this task compiled, or the build failed
  type: str
jobs:
  description: The number of jobs with which the build finished.
  returned: when this task compiled
  type: int
reattached:
  description: Whether an earlier run had started the build.
  returned: when this task compiled
  type: bool
"""
