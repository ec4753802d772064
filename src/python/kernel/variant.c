/* A program's binaries: one for each device and each pattern of facts, up to a limit. */
#include "python/kernel/kernel.h"

#include <stdlib.h>
#include <string.h>

/* Past this many on one device, new patterns share the variant that assumes nothing. */
enum { MOST_VARIANTS = 8 };

/* One trip from a program to a compiler. All of it runs without the GIL. */
typedef struct {
    const hd_py_kernel *kernel;
    const hd_program *typed;
    hd_device *device;
    const uint8_t *facts;
    hd_arena arena;
    hd_variant emitted;
    hd_source source;
    hd_error err;
} build;

bool hd_py_setting_is(const char *name, const char *value)
{
    const char *setting = getenv(name);
    return setting && strcmp(setting, value) == 0;
}

static hd_status emit(build *b, bool gpu)
{
    hd_target target = {.gpu = gpu, .facts = b->kernel->specialize ? b->facts : NULL};
    HD_TRY(hd_program_emit(b->typed, target, &b->arena, &b->emitted, &b->err));
    b->source = (hd_source){.text = b->emitted.text,
                            .entry = b->emitted.entry,
                            .optimize = b->kernel->optimize,
                            .fastmath = b->kernel->fastmath,
                            .lineinfo = b->kernel->lineinfo};
    return HD_OK;
}

/* Goes all the way to a cubin, with or without a GPU. The caller frees `ptx`. */
static hd_status compile_for_gpu(build *b, char **ptx)
{
    void *cubin;
    size_t size;
    HD_TRY(emit(b, true));
    HD_TRY(hd_source_compile_for_gpu(&b->source, hd_device_describe(b->device)->arch, ptx, &cubin, &size,
                                     &b->err));
    free(cubin);
    return HD_OK;
}

static hd_status load(build *b, bool check_cuda, hd_py_variant *loaded)
{
    bool gpu = hd_device_is_gpu(b->device);
    if (check_cuda && !gpu) {
        char *ptx;
        HD_TRY(compile_for_gpu(b, &ptx));
        free(ptx);
    }
    HD_TRY(emit(b, gpu));
    if (b->emitted.needs_faults)
        HD_TRY(hd_device_faults(b->device, &loaded->faults, &b->err));
    return hd_kernel_get(b->device, &b->source, &loaded->binary, &b->err);
}

static const hd_py_variant *find(const hd_py_program *program, const hd_device *device, const uint8_t *facts)
{
    const hd_py_variant *variant = program->variants;
    size_t size = (size_t)program->typed->fact_bytes;
    while (variant && (variant->device != device || memcmp(variant->facts, facts, size) != 0))
        variant = variant->next;
    return variant;
}

/* Takes over the binary, unless another thread was quicker. */
static const hd_py_variant *keep(hd_py_program *program, const build *b, const hd_py_variant *loaded)
{
    size_t fact_bytes = (size_t)b->typed->fact_bytes,
           slot_bytes = (size_t)b->emitted.slots.count * sizeof(int);
    const hd_py_variant *rival = find(program, b->device, b->facts);
    hd_py_variant *variant = rival ? NULL : PyMem_Malloc(sizeof *variant + slot_bytes + fact_bytes);
    if (!variant) {
        hd_kernel_release(loaded->binary);
        return rival ? rival : (hd_py_variant *)PyErr_NoMemory();
    }
    *variant = *loaded;
    variant->next = program->variants;
    variant->parameter_count = b->emitted.slots.count;
    variant->facts = memcpy((char *)variant->slots + slot_bytes, b->facts, fact_bytes);
    HD_EACH (slot, b->emitted.slots)
        variant->slots[slot_at] = slot;
    return program->variants = variant;
}

static const hd_py_variant *add(const hd_py_kernel *kernel, hd_py_program *program, hd_device *device,
                                const uint8_t *facts)
{
    build b = {.kernel = kernel, .typed = program->typed, .device = device, .facts = facts};
    hd_py_variant loaded = {.device = device};
    bool check_cuda = hd_py_setting_is("HEDDLE_CHECK_CUDA", "1");
    hd_status status;
    HD_WITHOUT_GIL(status, load(&b, check_cuda, &loaded));
    const hd_py_variant *variant =
        status == HD_OK ? keep(program, &b, &loaded) : (hd_py_variant *)hd_py_raise(&b.err);
    hd_arena_free(&b.arena);
    return variant;
}

static bool is_full(const hd_py_program *program, const hd_device *device)
{
    int count = 0;
    for (const hd_py_variant *variant = program->variants; variant; variant = variant->next)
        count += variant->device == device;
    return count >= MOST_VARIANTS;
}

const hd_py_variant *hd_py_variant_for(const hd_py_kernel *kernel, hd_py_program *program, hd_device *device,
                                       const hd_launch_shape *shape, const uint64_t *slots)
{
    uint8_t facts[program->typed->fact_bytes + 1];
    if (kernel->specialize)
        hd_facts_find(program->typed, slots, shape->grid, shape->block, facts);
    else
        memset(facts, 0, sizeof facts);
    const hd_py_variant *variant = find(program, device, facts);
    if (!variant && is_full(program, device)) {
        memset(facts, 0, sizeof facts);
        variant = find(program, device, facts);
    }
    return program->latest = variant ? variant : add(kernel, program, device, facts);
}

static hd_status assemble(build *b, bool gpu, char **text)
{
    if (gpu)
        return compile_for_gpu(b, text);
    if (hd_device_is_gpu(b->device))
        return hd_fail(&b->err, HD_ERR_VALUE,
                       "the CPU's assembly needs the CPU backend: set HEDDLE_BACKEND=cpu");
    HD_TRY(emit(b, false));
    return hd_source_assembly(b->device, &b->source, text, &b->err);
}

PyObject *hd_py_variant_text(const hd_py_kernel *kernel, const hd_py_program *program, hd_device *device,
                             bool gpu, bool assembly)
{
    uint8_t assumed[program->typed->fact_bytes + 1];
    hd_facts_assume(program->typed, assumed);
    const uint8_t *facts = program->latest ? program->latest->facts : assumed;
    build b = {.kernel = kernel, .typed = program->typed, .device = device, .facts = facts};
    char *assembled = NULL;
    hd_status status;
    HD_WITHOUT_GIL(status, assembly ? assemble(&b, gpu, &assembled) : emit(&b, gpu));
    PyObject *text = status == HD_OK ? PyUnicode_FromFormat("%s", assembly ? assembled : b.source.text)
                                     : hd_py_raise(&b.err);
    free(assembled);
    hd_arena_free(&b.arena);
    return text;
}

void hd_py_variants_free(hd_py_program *program)
{
    while (program->variants) {
        hd_py_variant *variant = program->variants;
        program->variants = variant->next;
        hd_kernel_release(variant->binary);
        PyMem_Free(variant);
    }
}
