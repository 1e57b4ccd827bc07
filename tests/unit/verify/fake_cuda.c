/* A mock of libcuda, libcudnn and libnccl with two GPUs. The one named in BAD_GPU gets one result wrong. */
#include <stdlib.h>
#include <string.h>

static int current;
static unsigned *memory;

int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Fake"); return 0; }
int cuCtxCreate_v2(void **context, int flags, int device) { current = device; return 0; }
int cuCtxDestroy_v2(void *context) { return 0; }
int cuModuleLoadData(void **module, char *ptx) { return 0; }
int cuModuleGetFunction(void **kernel, void *module, char *name) { return 0; }
int cuMemAlloc_v2(void **address, size_t size) { *address = memory = malloc(size); return 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }

int cuLaunchKernel(void *kernel, int blocks, int by, int bz, int threads, int ty, int tz, int shared, void *stream,
                   unsigned **parameters, void *extra) {
    for (unsigned i = 0; i < blocks * threads; i++) memory[i] = i * i + *parameters[1];
    if (getenv("BAD_GPU") && atoi(getenv("BAD_GPU")) == current) memory[77]++;
    return 0;
}

size_t cudnnGetVersion(void) { return 7402; }
int cudnnCreate(void **handle) { return 1; }
#ifndef OLD_NCCL
int ncclGetVersion(int *code) { *code = 22105; return 0; }
#endif
