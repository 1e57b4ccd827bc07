# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Documentation of the options that wheel_build and bazel_bootstrap share."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  checksum:
    description: The checksum of the file in O(src), as V(sha256:<hex>).
    type: str
  patches:
    description: Patch files on the controller, or URLs. They are applied in order with C(patch -p1).
    type: list
    elements: str
    default: []
  env:
    description:
      - Variables for the build. They are part of its key. Values that may be secret are masked in the log.
      - Of the remote user's environment, a build sees only C(PATH), C(HOME), C(LANG), C(USER), proxies and CA settings.
    type: dict
    default: {}
  jobs:
    description:
      - How many compilers run at once. The default follows from the cores, the free memory and the cgroup's limits.
      - When memory runs out, the build continues with half as many.
    type: int
  memory_per_job_mb:
    description: The memory to allow for each job when O(jobs) is not given.
    type: int
    default: 1024
  scratch:
    description:
      - A directory on the host for source trees, logs and compiler caches. Keep it off NFS.
      - The default is the variable C(stack_build_dir), or else C(~/.cache/gpufleet/builds).
    type: str
  time_limit:
    description: The seconds after which a build is stopped.
    type: int
    default: 172800
notes:
  - Hosts with the same key share one build. The result is kept in the controller's store, so later hosts build nothing.
  - A build outlives the connection and the controller, and the next run re-attaches to it.
  - With C(delegate_to), the build runs on that host, and the result goes there and into the store.
"""
