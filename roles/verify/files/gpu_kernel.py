"""Run a kernel on each GPU and check every number it wrote. The driver compiles the PTX, so no toolkit is needed."""

import ctypes
import json
import sys
from typing import Any

BLOCKS, THREADS = 256, 256
COUNT = BLOCKS * THREADS

# out[i] = i * i + seed
PTX = b"""
.version 3.2
.target sm_20
.address_size 64
.visible .entry squares(.param .u64 out, .param .u32 seed) {
    .reg .u32 %block, %width, %thread, %i, %seed, %value;
    .reg .u64 %base, %offset, %address;
    ld.param.u64 %base, [out];
    ld.param.u32 %seed, [seed];
    cvta.to.global.u64 %base, %base;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %i, %block, %width, %thread;
    mad.lo.u32 %value, %i, %i, %seed;
    mul.wide.u32 %offset, %i, 4;
    add.u64 %address, %base, %offset;
    st.global.u32 [%address], %value;
    ret;
}
"""

try:
    cuda = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    sys.exit(f"The driver's library does not load: {error}")


def call_cuda(function: str, *arguments: Any) -> None:
    status = getattr(cuda, function)(*arguments)
    if status:
        name = ctypes.c_char_p()
        cuda.cuGetErrorName(status, ctypes.byref(name))
        raise RuntimeError(f"{function} gave {(name.value or b'error').decode()} ({status})")


def run_kernel(index: int) -> str:
    """Run the kernel on GPU `index`, compare its results, and return the GPU's name."""
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    memory, seed, result = ctypes.c_uint64(), ctypes.c_uint32(index + 1), (ctypes.c_uint32 * COUNT)()
    size = ctypes.c_size_t(ctypes.sizeof(result))
    parameters = (ctypes.c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(seed))

    call_cuda("cuDeviceGet", ctypes.byref(device), index)
    call_cuda("cuDeviceGetName", name, len(name), device)
    call_cuda("cuCtxCreate_v2", ctypes.byref(context), 0, device)
    try:
        call_cuda("cuModuleLoadData", ctypes.byref(module), PTX)
        call_cuda("cuModuleGetFunction", ctypes.byref(kernel), module, b"squares")
        call_cuda("cuMemAlloc_v2", ctypes.byref(memory), size)
        call_cuda("cuLaunchKernel", kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, None, parameters, None)
        call_cuda("cuMemcpyDtoH_v2", result, memory, size)
    finally:
        cuda.cuCtxDestroy_v2(context)
    error_count = sum(value != i * i + seed.value for i, value in enumerate(result))
    if error_count:
        raise RuntimeError(f"{error_count} of {COUNT} results are wrong")
    return name.value.decode()


def main() -> None:
    count = ctypes.c_int()
    try:
        call_cuda("cuInit", 0)
        call_cuda("cuDeviceGetCount", ctypes.byref(count))
    except RuntimeError as error:
        sys.exit(f"CUDA does not start: {error}. On an NVSwitch host, check that Fabric Manager runs.")
    names, failures = [], []
    for index in range(count.value):
        try:
            names.append(run_kernel(index))
        except RuntimeError as error:
            failures.append(f"GPU {index}: {error}")
    if failures or not names:
        sys.exit("\n".join(failures) or "CUDA sees no GPU")
    models = ", ".join(f"{names.count(name)} x {name}" for name in sorted(set(names)))
    print(json.dumps({"summary": f"a kernel gave {COUNT} right results on {models}", "gpus": names}))


main()
