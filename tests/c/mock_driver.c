/* A libcuda.so.1 for test_backend_choice.py. It reports one GPU, on which no context can be made, or
 * MOCK_GPUS of them, which have contexts and nothing else.
 *
 * MOCK_INIT is what cuInit returns, and MOCK_VERSION the version of CUDA that it claims.
 */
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

/* The linker is told to make every other function a name for this one. */
int succeed(void)
{
    return 0;
}
