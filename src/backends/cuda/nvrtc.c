#include "backends/cuda/nvrtc.h"

#include "backends/cuda/api.h"
#include "backends/cuda/driver.h"
#include "runtime/program.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* heddle fuses multiply-adds itself, so that every variant of a kernel, and the CPU, give the same bits.
 * --fmad comes after --use_fast_math, which would turn it on. */
static const hd_option options[] = {
    {HD_IF_FASTMATH, "--use_fast_math"},
    {HD_ALWAYS, "--fmad=false"},
    {HD_ALWAYS, "--disable-warnings"},
    {HD_IF_LINEINFO, "--generate-line-info"},
    {HD_IF_UNOPTIMIZED, "--ptxas-options=-O0"},
    {HD_IF_RELOCATABLE, "--relocatable-device-code=true"},
    {HD_IF_LTO, "--dlink-time-opt"},
};

/* These save time and leave the code as it is. NVRTC's own cache would only repeat ours, and starts the
 * driver. */
static const struct {
    int since;
    const char *text;
} shortcuts[] = {{12040, "--minimal"}, {12090, "--no-cache"}};

enum { MAX_ARCHS = 128 };

#define AS_FIELD(name, suffix, parameters) hd_nvrtc_result(*name) parameters;
typedef struct library {
    HD_NVRTC_FUNCTIONS(AS_FIELD)
    const char *path;
    int version; /* as the driver spells it */
    int arch_count, archs[MAX_ARCHS];
    struct library *next;
} library;

static library *_Atomic libraries;

/* NVRTC opens its builtins by bare name in the middle of a compile, and not every copy has a RUNPATH. */
static void preload_builtins(const char *nvrtc_path, int major, int minor)
{
    char path[HD_PATH_SIZE];
    const char *slash = strrchr(nvrtc_path, '/');
    if (slash && hd_path_format(path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - nvrtc_path),
                                nvrtc_path, major, minor))
        dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static hd_status open_library(library *nvrtc, hd_error *err)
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
    int major, minor;
    if (nvrtc->nvrtcVersion(&major, &minor) || nvrtc->nvrtcGetNumSupportedArchs(&nvrtc->arch_count) ||
        nvrtc->arch_count > MAX_ARCHS || nvrtc->nvrtcGetSupportedArchs(nvrtc->archs))
        return hd_fail(err, HD_ERR_TOOLCHAIN, "%s does not say what it supports", nvrtc->path);
    nvrtc->version = major * 1000 + minor * 10;
    preload_builtins(nvrtc->path, major, minor);
    return HD_OK;
}

/* No lock, so nothing for a fork to strand. Threads that race add one entry each, which is harmless. */
static const library *load(const char *path, hd_error *err)
{
    for (const library *loaded = libraries; loaded; loaded = loaded->next)
        if (loaded->path == path)
            return loaded;
    library *nvrtc = calloc(1, sizeof *nvrtc);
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

hd_status hd_nvrtc_identify(hd_nvrtc_target target, hd_hash *identity, hd_error *err)
{
    const char *path;
    HD_TRY(hd_nvrtc_find(target, &path, err));
    *identity = (hd_hash){0};
    hd_file_identify(path, identity);
    hd_hash_add(identity, &target.arch, sizeof target.arch);
    hd_options_identify(options, HD_COUNT(options), identity);
    return HD_OK;
}

typedef hd_nvrtc_result (*size_getter)(hd_nvrtc_program, size_t *);
typedef hd_nvrtc_result (*data_getter)(hd_nvrtc_program, char *);

static hd_status fetch(hd_nvrtc_program program, size_getter get_size, data_getter get_data, hd_blob *blob,
                       hd_error *err)
{
    blob->data = get_size(program, &blob->size) == 0 ? calloc(blob->size + 1, 1) : NULL;
    if (blob->data && get_data(program, blob->data) == 0)
        return HD_OK;
    free(blob->data);
    blob->data = NULL;
    return hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
}

/* The newest that NVRTC knows and the GPU can run, or 0. */
static int nearest_arch(const library *nvrtc, int arch)
{
    int nearest = 0;
    for (int i = 0; i < nvrtc->arch_count; i++)
        if (nvrtc->archs[i] <= arch && nvrtc->archs[i] > nearest)
            nearest = nvrtc->archs[i];
    return nearest;
}

static hd_status run(const library *nvrtc, hd_nvrtc_program program, const char *arch_option,
                     const hd_source *source, hd_error *err)
{
    const char *texts[1 + HD_COUNT(options) + HD_COUNT(shortcuts)] = {arch_option};
    int count = 1 + hd_options_select(options, HD_COUNT(options), source, texts + 1);
    for (int i = 0; i < HD_COUNT(shortcuts); i++)
        if (nvrtc->version >= shortcuts[i].since)
            texts[count++] = shortcuts[i].text;
    hd_nvrtc_result result = nvrtc->nvrtcCompileProgram(program, count, texts);
    if (result == 0)
        return HD_OK;
    hd_blob log;
    HD_TRY(fetch(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &log, err));
    hd_fail(err, HD_ERR_TOOLCHAIN, "NVRTC (%s) failed with error %d:\n%s", nvrtc->path, result, log.data);
    free(log.data);
    return HD_ERR_TOOLCHAIN;
}

hd_status hd_nvrtc_compile(hd_nvrtc_target target, const hd_source *source, hd_blob *ptx, hd_blob *binary,
                           hd_error *err)
{
    const char *path;
    HD_TRY(hd_nvrtc_find(target, &path, err));
    const library *nvrtc = load(path, err);
    if (!nvrtc)
        return err->status;

    /* A cubin wherever possible: a driver refuses the PTX of an NVRTC that is newer than itself. */
    int arch = nearest_arch(nvrtc, target.arch);
    bool cubin = arch == target.arch;
    if (!cubin && (!arch || !target.driver_version))
        return hd_fail(err, HD_ERR_TOOLCHAIN, "%s cannot compile for compute capability %d.%d", path,
                       target.arch / 10, target.arch % 10);
    char arch_option[48];
    snprintf(arch_option, sizeof arch_option, "--gpu-architecture=%s_%d",
             cubin && (binary || !ptx) ? "sm" : "compute", arch);

    hd_nvrtc_program program;
    if (nvrtc->nvrtcCreateProgram(&program, source->text, "kernel.cu", 0, NULL, NULL))
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
    hd_status status = run(nvrtc, program, arch_option, source, err);
    if (status == HD_OK && ptx)
        status = fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, ptx, err);
    if (status == HD_OK && binary) {
        status = source->lto ? fetch(program, nvrtc->nvrtcGetLTOIRSize, nvrtc->nvrtcGetLTOIR, binary, err)
                 : cubin     ? fetch(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, binary, err)
                             : fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, binary, err);
        if (status != HD_OK && ptx)
            free(ptx->data);
    }
    nvrtc->nvrtcDestroyProgram(&program);
    return status;
}

hd_status hd_source_compile_for_gpu(const hd_source *source, int arch, char **ptx, void **cubin,
                                    size_t *cubin_size, hd_error *err)
{
    hd_blob text = {0}, binary = {0};
    HD_TRY(hd_nvrtc_compile((hd_nvrtc_target){.arch = arch}, source, &text, cubin ? &binary : NULL, err));
    *ptx = text.data;
    if (cubin) {
        *cubin = binary.data;
        *cubin_size = binary.size;
    }
    return HD_OK;
}

/* The toolkit or wheel that holds this NVRTC has its headers beside its library folder. */
static bool find_headers(const library *nvrtc, char option[HD_PATH_SIZE])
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

static hd_status run_program(const library *nvrtc, hd_nvrtc_program program, const hd_cuda_source *source,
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
             ptx ? nearest_arch(nvrtc, source->arch) : source->arch);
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
    HD_TRY(fetch(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &output->log, err));
    if (result)
        return hd_fail(err, HD_ERR_TOOLCHAIN, "NVRTC cannot compile %s:\n%s", source->name, output->log.data);
    return HD_OK;
}

static hd_status fetch_output(const library *nvrtc, hd_nvrtc_program program, const hd_cuda_source *source,
                              hd_cuda_output *output, hd_error *err)
{
    if (source->wanted == HD_CODE_PTX)
        HD_TRY(fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, &output->code, err));
    else if (source->wanted == HD_CODE_LTOIR)
        HD_TRY(fetch(program, nvrtc->nvrtcGetLTOIRSize, nvrtc->nvrtcGetLTOIR, &output->code, err));
    else
        HD_TRY(fetch(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, &output->code, err));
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

static const library *load_for(int arch, hd_error *err)
{
    const char *path;
    hd_nvrtc_target target = {.arch = arch, .driver_version = hd_driver.version};
    return hd_nvrtc_find(target, &path, err) == HD_OK ? load(path, err) : NULL;
}

hd_status hd_cuda_compile(const hd_cuda_source *source, hd_cuda_output *output, hd_error *err)
{
    *output = (hd_cuda_output){0};
    const library *nvrtc = load_for(source->arch, err);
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
    const library *nvrtc = load_for(arch, err);
    *version = nvrtc ? nvrtc->version : 0;
    return nvrtc ? HD_OK : err->status;
}
