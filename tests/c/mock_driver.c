/* A libcuda.so.1 for test_backend_choice.py. It reports one GPU, on which no context can be made.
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
    *count = 1;
    return 0;
}

int cuGetErrorName(int result, const char **name)
{
    *name = "CUDA_ERROR_MOCK";
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int gpu)
{
    return 46; /* CUDA_ERROR_DEVICE_UNAVAILABLE */
}

/* The linker is told to make every other function a name for this one. */
int succeed(void)
{
    return 0;
}
