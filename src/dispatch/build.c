#include "dispatch/build.h"

#include "backends/cuda/api.h"
#include "base/shelter.h"
#include "runtime/attributes.h"

#include <stdlib.h>

hd_trial_settings hd_trial;

/* With no GPU, the model is an H100. `device` may be NULL. */
static hd_status describe_gpu(const hd_device *device, hd_gpu_model *model, hd_error *err)
{
    *model = (hd_gpu_model){132, 2048, 32, 228 << 10, 227 << 10, 90};
    if (device && hd_device_is_gpu(device)) {
        const hd_device_info *info = hd_device_describe(device);
        int ordinal = info->ordinal;
        HD_TRY(hd_device_attribute(ordinal, HD_ATTRIBUTE_MULTIPROCESSOR_COUNT, &model->multiprocessors, err));
        HD_TRY(hd_device_attribute(ordinal, HD_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                                   &model->resident_threads, err));
        HD_TRY(hd_device_attribute(ordinal, HD_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR,
                                   &model->resident_blocks, err));
        HD_TRY(hd_device_attribute(ordinal, HD_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
                                   &model->shared_bytes, err));
        model->block_shared_bytes = (int)info->max_shared_bytes;
        model->arch = info->arch;
    }
    if (hd_trial.magnification)
        model->multiprocessors = (model->multiprocessors - 1) / hd_trial.magnification + 1;
    if (hd_trial.shared_bytes)
        model->shared_bytes = model->block_shared_bytes = hd_trial.shared_bytes;
    return HD_OK;
}

hd_status hd_build_emit(hd_build *b, bool gpu, hd_error *err)
{
    const hd_program *program = b->program;
    b->lone_threads = !gpu && hd_device_needs_lone_threads(b->device);
    hd_target target = {.gpu = gpu,
                        .facts = b->options.specialize && !program->exported ? b->facts : NULL,
                        .limits = b->options.limits,
                        .fastmath = b->options.fastmath,
                        .deterministic = b->options.deterministic,
                        .lone_threads = b->lone_threads};
    if (target.facts && hd_facts_have_shape(program, target.facts))
        HD_TRY(describe_gpu(b->device, &target.model, err));
    HD_TRY(hd_program_emit(program, target, &b->arena, &b->emitted, err));
    b->source = (hd_source){
        .text = b->emitted.text,
        .entry = b->emitted.entry,
        .optimize = b->options.optimize,
        .bulky = b->emitted.bulky,
        .fastmath = b->options.fastmath,
        .cooperative = program->cooperative,
        .lineinfo = b->options.lineinfo,
        .relocatable = program->links || (program->exported && program->exported->abi != HD_KERNEL_ABI),
        .lto = b->lto,
        .links = b->links,
        .link_count = b->link_count,
        .max_registers = b->options.limits.most_registers,
    };
    return HD_OK;
}

typedef struct {
    const hd_source *source;
    int arch;
    char **ptx;
    hd_blob *cubin;
} gpu_request;

static hd_status run_nvrtc(void *context, hd_error *err)
{
    const gpu_request *r = context;
    return hd_source_compile_for_gpu(r->source, r->arch, r->ptx, r->cubin ? (void **)&r->cubin->data : NULL,
                                     r->cubin ? &r->cubin->size : NULL, err);
}

hd_status hd_build_for_gpu(hd_build *b, int arch, char **ptx, hd_blob *cubin, hd_error *err)
{
    HD_TRY(hd_build_emit(b, true, err));
    return hd_shelter(HD_STACK_TO_COMPILE, run_nvrtc, &(gpu_request){&b->source, arch, ptx, cubin}, err);
}

/* After a failure of the device's compiler. */
static bool should_try_lone_threads(const hd_build *b, const hd_error *err)
{
    return err->status == HD_ERR_TOOLCHAIN && !b->lone_threads && hd_device_needs_lone_threads(b->device);
}

hd_status hd_build_cpu_assembly(hd_build *b, char **text, hd_error *err)
{
    HD_TRY(hd_build_emit(b, false, err));
    if (hd_source_assembly(b->device, &b->source, text, err) != HD_OK)
        return should_try_lone_threads(b, err) ? hd_build_cpu_assembly(b, text, err) : err->status;
    return HD_OK;
}

hd_status hd_build_load(hd_build *b, hd_kernel **binary, hd_error *err)
{
    bool gpu = hd_device_is_gpu(b->device);
    if (b->options.checks_cuda && !gpu) {
        HD_TRY(hd_build_emit(b, true, err));
        HD_TRY(hd_source_check_for_gpu(b->device, &b->source, err));
    }
    HD_TRY(hd_build_emit(b, gpu, err));
    *binary = NULL;
    if (b->options.lifted && !b->emitted.shared_bytes && !b->emitted.mapping.shared_bytes)
        return HD_OK;
    if (hd_kernel_get(b->device, &b->source, binary, err) != HD_OK)
        return should_try_lone_threads(b, err) ? hd_build_load(b, binary, err) : err->status;
    if (!gpu || b->options.carveout < 0)
        return HD_OK;
    hd_status status = hd_kernel_set_attribute(*binary, HD_CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                               b->options.carveout, err);
    if (status != HD_OK)
        hd_kernel_release(*binary);
    return status;
}
