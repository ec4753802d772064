#include "backends/cuda/nvrtc_library.h"

#include "base/deputy.h"
#include "base/interrupt.h"
#include "base/shelter.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static hd_nvrtc *_Atomic libraries;

bool hd_nvrtc_path_beside(const hd_nvrtc *nvrtc, const char *relative, char path[HD_PATH_SIZE])
{
    const char *slash = strrchr(nvrtc->path, '/');
    return slash && hd_path_format(path, "%.*s/%s", (int)(slash - nvrtc->path), nvrtc->path, relative);
}

/* NVRTC opens its builtins by bare name in the middle of a compile, and not every copy has a RUNPATH. */
static void preload_builtins(const hd_nvrtc *nvrtc, int major, int minor)
{
    char name[64], path[HD_PATH_SIZE];
    snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", major, minor);
    if (hd_nvrtc_path_beside(nvrtc, name, path))
        dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static hd_status open_library(hd_nvrtc *nvrtc, hd_error *err)
{
    void *handle = dlopen(nvrtc->path, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return hd_fail(err, HD_ERR_TOOLCHAIN, "NVRTC cannot be loaded: %s", dlerror());
#define AS_ROW(name, suffix, parameters) {#name #suffix, &nvrtc->name},
    const struct {
        const char *symbol;
        void *field;
    } functions[] = {HD_NVRTC_FUNCTIONS(AS_ROW)};
    for (int i = 0; i < HD_COUNT(functions); i++) {
        void *function = dlsym(handle, functions[i].symbol);
        if (!function)
            return hd_fail(err, HD_ERR_TOOLCHAIN, "%s is damaged: it has no %s", nvrtc->path,
                           functions[i].symbol);
        memcpy(functions[i].field, &function, sizeof function);
    }
    void *optional = dlsym(handle, "nvrtcSetFlowCallback");
    memcpy((void *)&nvrtc->set_flow_callback, (void *)&optional, sizeof optional);
    int major, minor;
    if (nvrtc->nvrtcVersion(&major, &minor) || nvrtc->nvrtcGetNumSupportedArchs(&nvrtc->arch_count) ||
        nvrtc->arch_count > HD_NVRTC_MAX_ARCHS || nvrtc->nvrtcGetSupportedArchs(nvrtc->archs))
        return hd_fail(err, HD_ERR_TOOLCHAIN, "%s does not say what it supports", nvrtc->path);
    nvrtc->version = major * 1000 + minor * 10;
    preload_builtins(nvrtc, major, minor);
    return HD_OK;
}

/* No lock, so nothing for a fork to strand. Threads that race add one entry each, which is harmless. */
const hd_nvrtc *hd_nvrtc_load(hd_nvrtc_target target, hd_error *err)
{
    const char *path;
    if (hd_nvrtc_find(target, &path, err) != HD_OK)
        return NULL;
    for (const hd_nvrtc *loaded = libraries; loaded; loaded = loaded->next)
        if (loaded->path == path)
            return loaded;
    hd_nvrtc *nvrtc = calloc(1, sizeof *nvrtc);
    if (!nvrtc) {
        hd_fail(err, HD_ERR_MEMORY, "out of host memory");
        return NULL;
    }
    nvrtc->path = path;
    if (open_library(nvrtc, err) != HD_OK) {
        free(nvrtc);
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&libraries, &nvrtc->next, nvrtc)) {
    }
    return nvrtc;
}

hd_status hd_nvrtc_fetch(hd_nvrtc_program program, hd_nvrtc_size_getter get_size,
                         hd_nvrtc_data_getter get_data, hd_blob *blob, hd_error *err)
{
    blob->data = get_size(program, &blob->size) == 0 ? calloc(blob->size + 1, 1) : NULL;
    if (blob->data && get_data(program, blob->data) == 0)
        return HD_OK;
    free(blob->data);
    blob->data = NULL;
    return hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
}

int hd_nvrtc_nearest_arch(const hd_nvrtc *nvrtc, int arch)
{
    int nearest = 0;
    for (int i = 0; i < nvrtc->arch_count; i++)
        if (nvrtc->archs[i] <= arch && nvrtc->archs[i] > nearest)
            nearest = nvrtc->archs[i];
    return nearest;
}

typedef struct {
    const hd_nvrtc *nvrtc;
    hd_nvrtc_program program;
    int count;
    const char *const *options;
    hd_nvrtc_result result;
} compilation;

static hd_status compile(void *context, hd_error *err)
{
    compilation *c = context;
    c->result = c->nvrtc->nvrtcCompileProgram(c->program, c->count, c->options);
    return HD_OK;
}

static int is_cancelled(void *stop, void *unused)
{
    return *(const volatile int *)stop;
}

/* The callback must not run signal handlers itself, since NVRTC may be holding its locks. */
hd_status hd_nvrtc_run(const hd_nvrtc *nvrtc, hd_nvrtc_program program, int count, const char *const *options,
                       bool may_take_long, hd_nvrtc_result *result, hd_error *err)
{
    compilation c = {nvrtc, program, count, .options = options};
    volatile int stop = 0;
    bool can_cancel = may_take_long && hd_can_be_interrupted() && nvrtc->set_flow_callback &&
                      nvrtc->set_flow_callback(program, is_cancelled, (void *)&stop) == 0;
    hd_status status =
        can_cancel ? hd_delegate(compile, &c, &stop, err) : hd_shelter(HD_STACK_TO_COMPILE, compile, &c, err);
    *result = c.result;
    return status;
}
