#include "backends/cuda/nvjitlink.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool open_library(const char *path, int oldest_version, hd_nvjitlink *library)
{
    void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return false;
#define AS_ROW(name, suffix, parameters) {#name #suffix, &library->name},
    const struct {
        const char *symbol;
        void *field;
    } functions[] = {HD_NVJITLINK_FUNCTIONS(AS_ROW)};
    for (int i = 0; i < HD_COUNT(functions); i++) {
        void *function = dlsym(handle, functions[i].symbol);
        if (!function)
            return false;
        memcpy(functions[i].field, &function, sizeof function);
    }
    unsigned major, minor;
    return library->nvJitLinkVersion(&major, &minor) == 0 &&
           (int)(major * 1000 + minor * 10) >= oldest_version;
}

bool hd_nvjitlink_load(const hd_nvrtc *nvrtc, hd_nvjitlink *library)
{
    /* It lies beside NVRTC, except that each of CUDA 12's wheels has a folder of its own. */
    static const char *const folders[] = {".", "../../nvjitlink/lib"};
    char name[32], relative[64], path[HD_PATH_SIZE];
    snprintf(name, sizeof name, "libnvJitLink.so.%d", nvrtc->version / 1000);
    for (int i = 0; i < HD_COUNT(folders); i++) {
        snprintf(relative, sizeof relative, "%s/%s", folders[i], name);
        if (hd_nvrtc_path_beside(nvrtc, relative, path) && open_library(path, nvrtc->version, library))
            return true;
    }
    return open_library(name, nvrtc->version, library);
}

static hd_status run_linker(const hd_nvjitlink *library, void *linker, const hd_link_input *inputs, int count,
                            hd_blob *cubin, hd_error *err)
{
    static const int kinds[] = {[HD_CODE_CUBIN] = 1,
                                [HD_CODE_PTX] = 2,
                                [HD_CODE_FATBIN] = 4,
                                [HD_CODE_OBJECT] = 5,
                                [HD_CODE_ARCHIVE] = 6};
    int result = 0;
    const char *refused = "";
    for (const hd_link_input *input = inputs; !result && input < inputs + count; input++) {
        result = library->nvJitLinkAddData(linker, kinds[input->kind], input->code.data, input->code.size,
                                           input->name);
        refused = result ? input->name : "";
    }
    if (!result)
        result = library->nvJitLinkComplete(linker);
    if (!result)
        return hd_nvrtc_fetch(linker, library->nvJitLinkGetLinkedCubinSize, library->nvJitLinkGetLinkedCubin,
                              cubin, err);
    hd_blob log;
    HD_TRY(
        hd_nvrtc_fetch(linker, library->nvJitLinkGetErrorLogSize, library->nvJitLinkGetErrorLog, &log, err));
    hd_fail(err, HD_ERR_TOOLCHAIN, "linking failed%s%s, with nvJitLink's error %d:\n%s",
            *refused ? " at " : "", refused, result, log.data);
    free(log.data);
    return HD_ERR_TOOLCHAIN;
}

hd_status hd_nvjitlink_link(const hd_nvjitlink *library, int arch, const hd_link_input *inputs, int count,
                            int max_registers, hd_blob *cubin, hd_error *err)
{
    char arch_option[32], registers_option[32];
    snprintf(arch_option, sizeof arch_option, "-arch=sm_%d", arch);
    snprintf(registers_option, sizeof registers_option, "-maxrregcount=%d", max_registers);
    const char *options[] = {arch_option, registers_option};
    void *linker = NULL;
    int result = library->nvJitLinkCreate(&linker, max_registers ? 2 : 1, options);
    hd_status status =
        result ? hd_fail(err, HD_ERR_TOOLCHAIN, "nvJitLink gave error %d for %s", result, arch_option)
               : run_linker(library, linker, inputs, count, cubin, err);
    if (linker)
        library->nvJitLinkDestroy(&linker);
    return status;
}
