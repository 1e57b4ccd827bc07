"""The operation of cudnn_symlink."""

from ...module_utils._cudnn.linking import reconcile_links
from .._executor.host_operation import HostOperation


class CudnnSymlink(HostOperation):
    module = "cudnn_symlink"
    host_function = reconcile_links
