/* The parts of program.h that need NVRTC: users' CUDA C, with their options and NVIDIA's headers. */
#include "backends/cuda/driver.h"
#include "backends/cuda/nvrtc_library.h"
#include "runtime/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The toolkit or wheel that holds this NVRTC has its headers beside its library folder. */
static bool find_headers(const hd_nvrtc *nvrtc, char option[HD_PATH_SIZE])
{
    static const char *const places[] = {"../include", "../../cuda_runtime/include",
                                         "../targets/x86_64-linux/include", "../targets/sbsa-linux/include"};
    const char *slash = strrchr(nvrtc->path, '/');
    char header[HD_PATH_SIZE];
    for (int i = 0; slash && i < HD_COUNT(places); i++)
        if (hd_path_format(option, "-I%.*s/%s", (int)(slash - nvrtc->path), nvrtc->path, places[i]) &&
            hd_path_format(header, "%s/cuda_fp16.h", option + 2) && access(header, R_OK) == 0)
            return true;
    return false;
}

/* Few environments have all of NVIDIA's wheels of headers, so a toolkit fills in. */
static bool find_toolkit_headers(char option[HD_PATH_SIZE])
{
    static const char sample[] = "include/cuda_fp16.h";
    char found[HD_PATH_SIZE];
    return (hd_path_search(getenv("CUDA_HOME"), sample, R_OK, found) ||
            hd_path_search(getenv("CUDA_PATH"), sample, R_OK, found) ||
            hd_path_search("/usr/local/cuda:/opt/cuda", sample, R_OK, found) ||
            hd_path_search(getenv("PATH"), "../include/cuda_fp16.h", R_OK, found)) &&
           hd_path_format(option, "-I%.*s", (int)(strrchr(found, '/') - found), found);
}

static bool names_an_arch(const char *option)
{
    return strncmp(option, "-arch", strlen("-arch")) == 0 ||
           strncmp(option, "--gpu-architecture", strlen("--gpu-architecture")) == 0;
}

static hd_status run_program(const hd_nvrtc *nvrtc, hd_nvrtc_program program, const hd_cuda_source *source,
                             hd_cuda_output *output, hd_error *err)
{
    for (int i = 0; i < source->expression_count; i++)
        if (nvrtc->nvrtcAddNameExpression(program, source->expressions[i]))
            return hd_fail(err, HD_ERR_VALUE, "NVRTC refuses the name expression '%s'",
                           source->expressions[i]);
    const char **texts = (const char **)calloc((size_t)source->option_count + 6, sizeof *texts);
    if (!texts)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
    int count = 0;
    bool has_arch = false;
    for (; count < source->option_count; count++) {
        texts[count] = source->options[count];
        has_arch |= names_an_arch(texts[count]);
    }
    char arch[48], headers[2][HD_PATH_SIZE], cccl[2][HD_PATH_SIZE];
    bool ptx = source->wanted == HD_CODE_PTX;
    snprintf(arch, sizeof arch, "--gpu-architecture=%s_%d", ptx ? "compute" : "sm",
             ptx ? hd_nvrtc_nearest_arch(nvrtc, source->arch) : source->arch);
    if (!has_arch)
        texts[count++] = arch;
    const bool found[] = {find_headers(nvrtc, headers[0]), find_toolkit_headers(headers[1])};
    for (int i = 0; i < HD_COUNT(found); i++)
        if (found[i] && hd_path_format(cccl[i], "%s/cccl", headers[i])) {
            texts[count++] = headers[i];
            texts[count++] = cccl[i];
        }
    hd_nvrtc_result result = nvrtc->nvrtcCompileProgram(program, count, texts);
    free((void *)texts);
    HD_TRY(
        hd_nvrtc_fetch(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &output->log, err));
    if (result)
        return hd_fail(err, HD_ERR_TOOLCHAIN, "NVRTC cannot compile %s:\n%s", source->name, output->log.data);
    return HD_OK;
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

hd_status hd_cuda_compile(const hd_cuda_source *source, hd_cuda_output *output, hd_error *err)
{
    *output = (hd_cuda_output){0};
    const hd_nvrtc *nvrtc = load_for(source->arch, err);
    if (!nvrtc)
        return err->status;
    hd_nvrtc_program program;
    if (nvrtc->nvrtcCreateProgram(&program, source->text, source->name, 0, NULL, NULL))
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
    hd_status status = run_program(nvrtc, program, source, output, err);
    if (status == HD_OK)
        status = fetch_output(nvrtc, program, source, output, err);
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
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
