#include "backends/cuda/driver.h"

#include "runtime/device.h"

#include <dlfcn.h>
#include <glob.h>
#include <string.h>

/* The bare libcuda.so may be a toolkit's stub. */
#define LIBRARY "libcuda.so.1"
#define ADVICE ". Set HEDDLE_BACKEND=cpu to run without the GPU."

enum { OLDEST_VERSION = 12000 };

hd_driver_api hd_driver;
static bool initialised;

static void after_fork_in_child(void)
{
    hd_driver.left_in_parent = initialised;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static bool is_sticky(hd_cu_result result)
{
    return result == 226 || result == 700 || result == 702 || result == 710 ||
           (result >= 714 && result <= 719) || result == 721 || result == 810 || result == 911;
}

static hd_status fail_as(hd_status status, const char *preface, hd_cu_result result, const char *call,
                         const char *advice, hd_error *err)
{
    const char *name = NULL, *meaning = NULL;
    hd_driver.cuGetErrorName(result, &name);
    hd_driver.cuGetErrorString(result, &meaning);
    hd_fail(err, status, "%s%s gave %s (%s)%s", preface, call, name ? name : "an unknown error",
            meaning ? meaning : "no description", advice);
    err->code = result;
    return status;
}

hd_status hd_driver_fail(hd_cu_result result, const char *call, hd_error *err)
{
    const char *advice = is_sticky(result)
                             ? ". The cause may be any earlier kernel, and the GPU cannot be used "
                               "again until the process restarts."
                             : "";
    return fail_as(result == HD_CUDA_ERROR_OUT_OF_MEMORY ? HD_ERR_MEMORY : HD_ERR_DRIVER, "", result, call,
                   advice, err);
}

static bool machine_has_gpu(void)
{
    glob_t nodes;
    bool found = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, NULL, &nodes) == 0;
    globfree(&nodes);
    return found;
}

static hd_status explain_missing_library(const char *reason, hd_error *err)
{
    /* The loader names a library by its path once it has found the file. */
    if (strncmp(reason, LIBRARY ":", strlen(LIBRARY ":")) != 0)
        return hd_fail(err, HD_ERR_SUPPORT, "NVIDIA's driver (" LIBRARY ") cannot be loaded: %s" ADVICE,
                       reason);
    if (machine_has_gpu())
        return hd_fail(err, HD_ERR_SUPPORT,
                       "this machine has an NVIDIA GPU, but not the driver's library: %s" ADVICE, reason);
    hd_fail(err, HD_ERR_SUPPORT, "NVIDIA's driver (" LIBRARY ") is not installed");
    return HD_OK;
}

static hd_status find_functions(void *library, hd_error *err)
{
#define AS_ROW(name, suffix, parameters) {#name #suffix, &hd_driver.name},
    static const struct {
        const char *symbol;
        void *field;
    } functions[] = {HD_DRIVER_FUNCTIONS(AS_ROW) HD_UNCHECKED_DRIVER_FUNCTIONS(AS_ROW)};
    for (int i = 0; i < HD_COUNT(functions); i++) {
        void *function = dlsym(library, functions[i].symbol);
        if (!function)
            return hd_fail(err, HD_ERR_SUPPORT, "NVIDIA's driver is damaged or too old: it has no %s" ADVICE,
                           functions[i].symbol);
        memcpy(functions[i].field, &function, sizeof function);
    }
    void *optional = dlsym(library, "cuFuncGetParamInfo");
    memcpy((void *)&hd_driver.cuFuncGetParamInfo, (void *)&optional, sizeof optional);
    optional = dlsym(library, "cuGraphAddNode");
    memcpy((void *)&hd_driver.cuGraphAddNode, (void *)&optional, sizeof optional);
    optional = dlsym(library, "cuGraphConditionalHandleCreate");
    memcpy((void *)&hd_driver.cuGraphConditionalHandleCreate, (void *)&optional, sizeof optional);
    return HD_OK;
}

static bool find_green_contexts(void *library)
{
    static const struct {
        const char *symbol;
        void *field;
    } functions[] = {HD_GREEN_CONTEXT_FUNCTIONS(AS_ROW)};
    for (int i = 0; i < HD_COUNT(functions); i++) {
        void *function = dlsym(library, functions[i].symbol);
        if (!function)
            return false;
        memcpy(functions[i].field, &function, sizeof function);
    }
    return true;
}

hd_status hd_driver_start(int *device_count, hd_error *err)
{
    *device_count = 0;
    if (hd_driver.left_in_parent)
        return hd_fail_after_fork(err);
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return explain_missing_library(dlerror(), err);
    HD_TRY(find_functions(library, err));
    hd_driver.has_green_contexts = find_green_contexts(library);

    initialised = true; /* already, since another thread may fork while the driver starts */
    hd_cu_result result = hd_driver.cuInit(0);
    initialised = result == 0;
    if (result == HD_CUDA_ERROR_STUB_LIBRARY) {
        hd_fail(err, HD_ERR_SUPPORT, LIBRARY " is a toolkit's stub, not NVIDIA's driver");
        return HD_OK;
    }
    if (result && result != HD_CUDA_ERROR_NO_DEVICE)
        return fail_as(HD_ERR_SUPPORT, "NVIDIA's driver cannot start: ", result, "cuInit", ADVICE, err);
    result = initialised ? hd_driver.cuDeviceGetCount(device_count) : 0;
    if (result)
        return fail_as(HD_ERR_SUPPORT, "NVIDIA's driver cannot start: ", result, "cuDeviceGetCount", ADVICE,
                       err);
    if (*device_count == 0) {
        hd_fail(err, HD_ERR_SUPPORT, "NVIDIA's driver sees no device");
        return HD_OK;
    }
    hd_driver.cuDriverGetVersion(&hd_driver.version);
    if (hd_driver.version < OLDEST_VERSION)
        return hd_fail(
            err, HD_ERR_SUPPORT,
            "NVIDIA's driver is too old: it supports CUDA %d.%d, and heddle needs 12.0 (driver 525) or "
            "later" ADVICE,
            hd_driver.version / 1000, hd_driver.version % 1000 / 10);
    return HD_OK;
}

int hd_driver_find_gpu(int arch)
{
    hd_device_info info;
    hd_error past_the_last;
    for (int ordinal = 0; hd_driver.version && hd_device_survey(ordinal, &info, &past_the_last) == HD_OK;
         ordinal++)
        if (info.arch == arch)
            return ordinal;
    return -1;
}
