/* The parts of cuda_source.h that need NVRTC: users' CUDA C, with their options and NVIDIA's headers. */
#include "backends/cuda/driver.h"
#include "backends/cuda/nvrtc_library.h"
#include "base/shelter.h"
#include "runtime/cuda_source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool names_an_arch(const char *option)
{
    return strncmp(option, "-arch", strlen("-arch")) == 0 ||
           strncmp(option, "--gpu-architecture", strlen("--gpu-architecture")) == 0;
}

/* The compiler's own words would leave the user wondering why a header that is installed was not found. */
static void explain_missing_header(const hd_nvrtc *nvrtc, const char *passed_over, hd_blob *log)
{
    char *longer;
    int major = nvrtc->version / 1000;
    if (!*passed_over || !strstr(log->data, "open source file") ||
        asprintf(
            &longer,
            "%snote: the headers in %s were left out, since they are not CUDA %d's, as NVRTC is. Install "
            "heddle's `cu%d` extra, or point CUDA_HOME at a CUDA %d toolkit.\n",
            log->data, passed_over, major, major, major) < 0)
        return;
    free(log->data);
    *log = (hd_blob){longer, strlen(longer) + 1};
}

/* If `replaces_arch`, the architecture that the options name is not used. */
static hd_status run_program(const hd_nvrtc *nvrtc, hd_nvrtc_program program, const hd_cuda_source *source,
                             bool replaces_arch, hd_cuda_output *output, hd_error *err)
{
    for (int i = 0; i < source->expression_count; i++)
        if (nvrtc->nvrtcAddNameExpression(program, source->expressions[i]))
            return hd_fail(err, HD_ERR_VALUE, "NVRTC refuses the name expression '%s'",
                           source->expressions[i]);
    const char **texts =
        (const char **)calloc((size_t)source->option_count + 1 + HD_MOST_HEADER_FOLDERS, sizeof *texts);
    if (!texts)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
    int count = 0;
    bool has_arch = false;
    for (int i = 0; i < source->option_count; i++) {
        if (replaces_arch && names_an_arch(source->options[i]))
            continue;
        has_arch |= names_an_arch(source->options[i]);
        texts[count++] = source->options[i];
    }
    char arch[48], headers[HD_MOST_HEADER_FOLDERS][HD_PATH_SIZE], passed_over[HD_PATH_SIZE];
    bool ptx = source->wanted == HD_CODE_PTX;
    snprintf(arch, sizeof arch, "--gpu-architecture=%s_%d", ptx ? "compute" : "sm",
             ptx ? hd_nvrtc_nearest_arch(nvrtc, source->arch) : source->arch);
    if (!has_arch)
        texts[count++] = arch;
    int header_count = hd_nvrtc_find_headers(nvrtc, headers, passed_over);
    for (int i = 0; i < header_count; i++)
        texts[count++] = headers[i];
    hd_nvrtc_result result;
    hd_status status = hd_nvrtc_run(nvrtc, program, count, texts, true, &result, err);
    free((void *)texts);
    HD_TRY(status);
    HD_TRY(
        hd_nvrtc_fetch(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &output->log, err));
    if (result == 0)
        return HD_OK;
    explain_missing_header(nvrtc, passed_over, &output->log);
    return hd_fail(err, HD_ERR_TOOLCHAIN, "NVRTC cannot compile %s:\n%s", source->name, output->log.data);
}

static hd_status fetch_output(const hd_nvrtc *nvrtc, hd_nvrtc_program program, const hd_cuda_source *source,
                              hd_cuda_output *output, hd_error *err)
{
    if (source->wanted == HD_CODE_PTX)
        HD_TRY(hd_nvrtc_fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, &output->code, err));
    else if (source->wanted == HD_CODE_LTOIR)
        HD_TRY(hd_nvrtc_fetch(program, nvrtc->nvrtcGetLTOIRSize, nvrtc->nvrtcGetLTOIR, &output->code, err));
    else
        HD_TRY(hd_nvrtc_fetch(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, &output->code, err));
    if (output->code.size == 0)
        return hd_fail(err, HD_ERR_VALUE,
                       "with these options NVRTC makes no such code: a cubin needs an sm_ architecture, and "
                       "LTO IR needs -dlto");
    output->lowered = (char **)calloc((size_t)source->expression_count + 1, sizeof *output->lowered);
    bool complete = output->lowered;
    for (int i = 0; complete && i < source->expression_count; i++) {
        const char *lowered;
        if (nvrtc->nvrtcGetLoweredName(program, source->expressions[i], &lowered))
            return hd_fail(err, HD_ERR_VALUE, "%s has no '%s'", source->name, source->expressions[i]);
        output->lowered[i] = strdup(lowered);
        complete = output->lowered[i];
    }
    return complete ? HD_OK : hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
}

static const hd_nvrtc *load_for(int arch, hd_error *err)
{
    return hd_nvrtc_load((hd_nvrtc_target){.arch = arch, .driver_version = hd_driver.version}, err);
}

static bool is_relocatable(const hd_cuda_source *source)
{
    for (int i = 0; i < source->option_count; i++)
        if (strcmp(source->options[i], "-rdc=true") == 0 ||
            strcmp(source->options[i], "--relocatable-device-code=true") == 0)
            return true;
    return false;
}

/* Replaces the PTX in `code` with the cubin that the driver makes of it. */
static hd_status assemble(int ordinal, const char *name, hd_blob *code, hd_error *err)
{
    hd_device *device;
    hd_blob cubin;
    HD_TRY(hd_device_get(ordinal, &device, err));
    HD_TRY(hd_cuda_link(device, &(hd_link_input){HD_CODE_PTX, name, *code}, 1, 0, &cubin, err));
    free(code->data);
    *code = cubin;
    return HD_OK;
}

typedef struct {
    const hd_cuda_source *source;
    hd_cuda_output *output;
} order;

static hd_status compile(void *context, hd_error *err)
{
    const hd_cuda_source *source = ((order *)context)->source;
    hd_cuda_output *output = ((order *)context)->output;
    const hd_nvrtc *nvrtc = load_for(source->arch, err);
    if (!nvrtc)
        return err->status;
    /* A GPU that is newer than NVRTC gets the PTX of an older one, which its driver can compile. */
    bool unknown = hd_nvrtc_nearest_arch(nvrtc, source->arch) != source->arch;
    int newer_gpu = unknown && source->wanted != HD_CODE_LTOIR ? hd_driver_find_gpu(source->arch) : -1;
    hd_cuda_source request = *source;
    request.wanted = newer_gpu >= 0 ? HD_CODE_PTX : source->wanted;

    hd_nvrtc_program program;
    if (nvrtc->nvrtcCreateProgram(&program, source->text, source->name, 0, NULL, NULL))
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
    hd_status status = run_program(nvrtc, program, &request, newer_gpu >= 0, output, err);
    if (status == HD_OK)
        status = fetch_output(nvrtc, program, &request, output, err);
    nvrtc->nvrtcDestroyProgram(&program);
    if (status != HD_OK || request.wanted == source->wanted || is_relocatable(source))
        return status;
    status = assemble(newer_gpu, source->name, &output->code, err);
    if (status != HD_OK) { /* callers would show NVRTC's log in place of the error */
        free(output->log.data);
        output->log = (hd_blob){0};
    }
    return status;
}

hd_status hd_cuda_compile(const hd_cuda_source *source, hd_cuda_output *output, hd_error *err)
{
    *output = (hd_cuda_output){0};
    return hd_shelter(HD_STACK_TO_COMPILE, compile, &(order){source, output}, err);
}

void hd_cuda_output_free(hd_cuda_output *output)
{
    for (char **name = output->lowered; name && *name; name++)
        free(*name);
    free((void *)output->lowered);
    free(output->code.data);
    free(output->log.data);
}

hd_status hd_cuda_compiler_version(int arch, int *version, hd_error *err)
{
    const hd_nvrtc *nvrtc = load_for(arch, err);
    *version = nvrtc ? nvrtc->version : 0;
    return nvrtc ? HD_OK : err->status;
}
