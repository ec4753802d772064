/* A libcuda.so.1 for the Python tests. It reports one GPU, on which no context can be made, or
 * MOCK_GPUS of them, which have contexts and no memory.
 *
 * MOCK_INIT is what cuInit returns, and MOCK_VERSION the version of CUDA that it claims. MOCK_WAIT is what
 * a wait for the device returns.
 */
#include <sched.h>
#include <stdlib.h>

static int setting(const char *name, int otherwise)
{
    const char *value = getenv(name);
    return value ? (int)strtol(value, NULL, 10) : otherwise;
}

int cuInit(unsigned flags)
{
    return setting("MOCK_INIT", 0);
}

int cuDriverGetVersion(int *version)
{
    *version = setting("MOCK_VERSION", 13000);
    return 0;
}

int cuDeviceGetCount(int *count)
{
    *count = setting("MOCK_GPUS", 1);
    return 0;
}

int cuGetErrorName(int result, const char **name)
{
    *name = "CUDA_ERROR_MOCK";
    return 0;
}

int cuDeviceGet(int *gpu, int ordinal)
{
    *gpu = ordinal;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int gpu)
{
    *value = 0;
    return 0;
}

static char contexts[8];
static _Thread_local char *current;

int cuDevicePrimaryCtxRetain(void **context, int gpu)
{
    *context = &contexts[gpu];
    return setting("MOCK_GPUS", 0) ? 0 : 46; /* CUDA_ERROR_DEVICE_UNAVAILABLE */
}

int cuCtxSetCurrent(void *context)
{
    current = context;
    return 0;
}

int cuCtxGetCurrent(void **context)
{
    *context = current;
    return 0;
}

int cuCtxGetDevice(int *gpu)
{
    *gpu = current ? (int)(current - contexts) : -1;
    return current ? 0 : 201; /* CUDA_ERROR_INVALID_CONTEXT */
}

enum { OUT_OF_MEMORY = 2 };

int cuMemAlloc_v2(void)
{
    return OUT_OF_MEMORY;
}

int cuMemAllocManaged(void)
{
    return OUT_OF_MEMORY;
}

int cuMemHostAlloc(void)
{
    return OUT_OF_MEMORY;
}

/* A test that sets this to 1 makes the next wait set it to 2, and last until it is 0 again. */
_Atomic int mock_gate;

int cuCtxSynchronize(void)
{
    mock_gate = 2 * mock_gate;
    while (mock_gate)
        sched_yield();
    return setting("MOCK_WAIT", 0);
}

/* The linker is told to make every other function a name for this one. */
int succeed(void)
{
    return 0;
}
