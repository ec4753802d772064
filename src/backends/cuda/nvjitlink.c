#include "backends/cuda/nvjitlink.h"

#include "backends/cuda/driver.h"
#include "base/shelter.h"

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

static hd_status run_linker(const hd_nvjitlink *library, void *linker, const hd_link_order *order,
                            hd_link_output *output, hd_error *err)
{
    static const int kinds[] = {[HD_CODE_CUBIN] = 1,  [HD_CODE_PTX] = 2,    [HD_CODE_LTOIR] = 3,
                                [HD_CODE_FATBIN] = 4, [HD_CODE_OBJECT] = 5, [HD_CODE_ARCHIVE] = 6};
    int result = 0;
    const char *refused = "";
    for (int i = 0; !result && i < order->input_count; i++) {
        const hd_link_input *input = &order->inputs[i];
        result = library->nvJitLinkAddData(linker, kinds[input->kind], input->code.data, input->code.size,
                                           input->name);
        refused = result ? input->name : "";
    }
    if (!result)
        result = library->nvJitLinkComplete(linker);
    HD_TRY(hd_nvrtc_fetch(linker, library->nvJitLinkGetInfoLogSize, library->nvJitLinkGetInfoLog,
                          &output->info_log, err));
    HD_TRY(hd_nvrtc_fetch(linker, library->nvJitLinkGetErrorLogSize, library->nvJitLinkGetErrorLog,
                          &output->error_log, err));
    if (result)
        return hd_fail(err, HD_ERR_TOOLCHAIN, "linking failed%s%s, with nvJitLink's error %d:\n%s",
                       *refused ? " at " : "", refused, result, output->error_log.data);
    bool ptx = order->wanted == HD_CODE_PTX;
    hd_nvrtc_size_getter get_size =
        ptx ? library->nvJitLinkGetLinkedPtxSize : library->nvJitLinkGetLinkedCubinSize;
    if (get_size(linker, &output->code.size) || output->code.size == 0)
        return hd_fail(
            err, HD_ERR_TOOLCHAIN,
            "nvJitLink made no %s: it makes PTX only of LTO IR, with the options -lto and -ptx, and "
            "otherwise a cubin",
            ptx ? "PTX" : "cubin");
    return hd_nvrtc_fetch(linker, get_size,
                          ptx ? library->nvJitLinkGetLinkedPtx : library->nvJitLinkGetLinkedCubin,
                          &output->code, err);
}

typedef struct {
    const hd_nvjitlink *library;
    const hd_link_order *order;
    hd_link_output *output;
} linking;

static hd_status link_all(void *context, hd_error *err)
{
    const linking *job = context;
    const hd_nvjitlink *library = job->library;
    void *linker = NULL;
    int result = library->nvJitLinkCreate(&linker, (unsigned)job->order->option_count,
                                          (const char **)job->order->options);
    hd_blob *log = &job->output->error_log;
    if (result && linker) /* it is made even so, to say which option was wrong */
        hd_nvrtc_fetch(linker, library->nvJitLinkGetErrorLogSize, library->nvJitLinkGetErrorLog, log, err);
    hd_status status =
        result ? hd_fail(err, HD_ERR_TOOLCHAIN, "nvJitLink refuses its options, with error %d:\n%s", result,
                         log->data ? log->data : "")
               : run_linker(library, linker, job->order, job->output, err);
    if (linker)
        library->nvJitLinkDestroy(&linker);
    return status;
}

hd_status hd_nvjitlink_link(const hd_nvjitlink *library, int arch, const hd_link_input *inputs, int count,
                            int max_registers, hd_blob *cubin, hd_error *err)
{
    char arch_option[32], registers_option[32];
    snprintf(arch_option, sizeof arch_option, "-arch=sm_%d", arch);
    snprintf(registers_option, sizeof registers_option, "-maxrregcount=%d", max_registers);
    const char *options[] = {arch_option, registers_option};
    hd_link_order order = {inputs, options, count, max_registers ? 2 : 1, HD_CODE_CUBIN};
    hd_link_output output = {0};
    hd_status status = link_all(&(linking){library, &order, &output}, err);
    *cubin = output.code;
    output.code.data = NULL;
    hd_link_output_free(&output);
    return status;
}

static bool load_for(int arch, hd_nvjitlink *library)
{
    hd_error ignored;
    const hd_nvrtc *nvrtc = hd_nvrtc_load((hd_nvrtc_target){arch, hd_driver.version}, &ignored);
    return nvrtc && hd_nvjitlink_load(nvrtc, library);
}

bool hd_cuda_has_link_library(int arch)
{
    hd_nvjitlink library;
    return load_for(arch, &library);
}

hd_status hd_cuda_link_with_library(int arch, const hd_link_order *order, hd_link_output *output,
                                    hd_error *err)
{
    *output = (hd_link_output){0};
    hd_nvjitlink library;
    if (!load_for(arch, &library))
        return hd_fail(err, HD_ERR_TOOLCHAIN, "there is no nvJitLink that is as new as NVRTC");
    return hd_shelter(HD_STACK_TO_COMPILE, link_all, &(linking){&library, order, output}, err);
}

void hd_link_output_free(hd_link_output *output)
{
    free(output->code.data);
    free(output->info_log.data);
    free(output->error_log.data);
}
