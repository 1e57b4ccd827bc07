#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)

DOCUMENTATION = r"""
module: cudnn_symlink
short_description: Link cuDNN's headers and libraries into a CUDA home
version_added: 0.1.0
author: The gpufleet.stack maintainers (@gpufleet)
description:
  - Finds cuDNN 6 to 9 from a deb, rpm, archive, pip or conda, and reads its version from the headers.
  - Links the headers and each library's whole chain of names (C(.so), the SONAME, the full version) into the CUDA home.
  - Switching versions removes the links that this module created before. A regular file is never overwritten.
    An unmanaged link is replaced, and restored when the managed one is removed.
extends_documentation_fragment:
  - gpufleet.stack.attributes
options:
  src:
    description:
      - A directory on the host to search, at any depth.
      - By default the system's directories, CUDA homes, conda environments and pip's directories are searched,
        except the environments that this collection manages.
    type: str
  cuda_home:
    description: The toolkit's directory. It must exist.
    type: str
    default: /usr/local/cuda
  include_dir:
    description:
      - Link the headers here too. The build of TensorFlow 1.12 needs V(/usr/include).
      - The directory is remembered, and follows later switches until O(state=absent).
      - If several CUDA homes share it, its links stay until the last of them is absent.
    type: str
  version:
    description:
      - Such as V(9), V(7.4) or V(8.9.7). The newest match that was built for the CUDA of O(cuda_home) is used.
      - Needed when several are found; the error names them.
    type: str
  state:
    description: V(absent) removes every link that this module created for O(cuda_home).
    type: str
    choices: [present, absent]
    default: present
"""

EXAMPLES = r"""
- name: Link the system's cuDNN into /usr/local/cuda
  gpufleet.stack.cudnn_symlink:
  become: true

- name: Prepare for a build of TensorFlow 1.12
  gpufleet.stack.cudnn_symlink:
    src: /opt/cudnn-9.2-linux-ppc64le-v7.4.2.24
    version: "7.4"
    cuda_home: /usr/local/cuda-9.2
    include_dir: /usr/include
  become: true
"""

RETURN = r"""
version:
  description: The version that is linked.
  returned: when O(state=present)
  type: str
  sample: 7.4.2
links:
  description: Each path at which cuDNN can now be found, and the file behind it.
  returned: success
  type: dict
  sample: {/usr/local/cuda-9.2/lib64/libcudnn.so.7: /usr/lib64/libcudnn.so.7}
"""
