/* Compiling the C that heddle generates. */
#include "backends/cuda/driver.h"
#include "backends/cuda/nvrtc_library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static hd_status run(const hd_nvrtc *nvrtc, hd_nvrtc_program program, const char *arch_option,
                     const hd_source *source, hd_error *err)
{
    const char *texts[1 + HD_COUNT(options) + HD_COUNT(shortcuts)] = {arch_option};
    int count = 1 + hd_options_select(options, HD_COUNT(options), source, texts + 1);
    for (int i = 0; i < HD_COUNT(shortcuts); i++)
        if (nvrtc->version >= shortcuts[i].since)
            texts[count++] = shortcuts[i].text;
    enum { LONGEST_QUICK_SOURCE = 16 << 10 };
    hd_nvrtc_result result;
    HD_TRY(hd_nvrtc_run(nvrtc, program, count, texts, strlen(source->text) > LONGEST_QUICK_SOURCE, &result,
                        err));
    if (result == 0)
        return HD_OK;
    hd_blob log;
    HD_TRY(hd_nvrtc_fetch(program, nvrtc->nvrtcGetProgramLogSize, nvrtc->nvrtcGetProgramLog, &log, err));
    if (strstr(log.data, "parameter space"))
        hd_fail(err, HD_ERR_TOOLCHAIN,
                "the kernel has too many arguments for this GPU: before compute capability 7.0 they may take "
                "4,096 bytes. Put some of them into an array.\n%s",
                log.data);
    else
        hd_fail(err, HD_ERR_TOOLCHAIN, "NVRTC (%s) failed with error %d:\n%s", nvrtc->path, result, log.data);
    free(log.data);
    return HD_ERR_TOOLCHAIN;
}

hd_status hd_nvrtc_compile(hd_nvrtc_target target, const hd_source *source, hd_blob *ptx, hd_blob *binary,
                           hd_error *err)
{
    const hd_nvrtc *nvrtc = hd_nvrtc_load(target, err);
    if (!nvrtc)
        return err->status;

    /* A cubin wherever possible: a driver refuses the PTX of an NVRTC that is newer than itself. */
    int arch = hd_nvrtc_nearest_arch(nvrtc, target.arch);
    bool cubin = arch == target.arch;
    /* An architecture that NVRTC does not know is a mistake, unless a GPU here has it. */
    if (!cubin && (!arch || (!target.driver_version && hd_driver_find_gpu(target.arch) < 0)))
        return hd_fail(err, HD_ERR_TOOLCHAIN, "%s cannot compile for compute capability %d.%d", nvrtc->path,
                       target.arch / 10, target.arch % 10);
    char arch_option[48];
    snprintf(arch_option, sizeof arch_option, "--gpu-architecture=%s_%d",
             cubin && (binary || !ptx) ? "sm" : "compute", arch);

    hd_nvrtc_program program;
    if (nvrtc->nvrtcCreateProgram(&program, source->text, "kernel.cu", 0, NULL, NULL))
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory while compiling");
    hd_status status = run(nvrtc, program, arch_option, source, err);
    if (status == HD_OK && ptx)
        status = hd_nvrtc_fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, ptx, err);
    if (status == HD_OK && binary) {
        status =
            source->lto ? hd_nvrtc_fetch(program, nvrtc->nvrtcGetLTOIRSize, nvrtc->nvrtcGetLTOIR, binary, err)
            : cubin     ? hd_nvrtc_fetch(program, nvrtc->nvrtcGetCUBINSize, nvrtc->nvrtcGetCUBIN, binary, err)
                        : hd_nvrtc_fetch(program, nvrtc->nvrtcGetPTXSize, nvrtc->nvrtcGetPTX, binary, err);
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
