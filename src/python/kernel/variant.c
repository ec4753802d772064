/* A program's binaries: one for each device and each pattern of facts, up to a limit. */
#include "python/kernel/kernel.h"

#include "backends/cuda/api.h"
#include "base/file.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Past this many on one device, new shapes are left out of the facts; past as many more, so is everything. */
enum { MOST_VARIANTS = 8 };

bool hd_py_tries_mappings;

/* One trip from a program to a compiler. All of it runs without the GIL. */
typedef struct {
    const hd_py_kernel *kernel;
    const hd_program *typed;
    hd_device *device;
    const uint8_t *facts;
    bool lone_threads;
    hd_py_links links;
    hd_arena arena;
    hd_variant emitted;
    hd_source source;
    hd_error err;
} build;

static hd_status emit(build *b, bool gpu)
{
    b->lone_threads = !gpu && hd_device_needs_lone_threads(b->device);
    hd_target target = {.gpu = gpu,
                        .lone_threads = b->lone_threads,
                        .facts = b->kernel->specialize && !b->typed->exported ? b->facts : NULL,
                        .limits = b->kernel->limits};
    HD_TRY(hd_program_emit(b->typed, target, &b->arena, &b->emitted, &b->err));
    b->source = (hd_source){.text = b->emitted.text,
                            .entry = b->emitted.entry,
                            .optimize = b->kernel->optimize,
                            .hurry = b->emitted.bulky,
                            .fastmath = b->kernel->fastmath,
                            .cooperative = b->typed->cooperative,
                            .lineinfo = b->kernel->lineinfo,
                            .relocatable = b->typed->links ||
                                           (b->typed->exported && b->typed->exported->abi != HD_KERNEL_ABI),
                            .lto = b->source.lto,
                            .links = b->links.inputs,
                            .link_count = b->links.count,
                            .max_registers = b->kernel->limits.most_registers};
    return HD_OK;
}

/* Needs no GPU. The caller frees both results; `cubin` may be NULL. */
static hd_status compile_for_gpu(build *b, int arch, char **ptx, void **cubin, size_t *size)
{
    HD_TRY(emit(b, true));
    return hd_source_compile_for_gpu(&b->source, arch, ptx, cubin, size, &b->err);
}

static hd_status check_with_nvrtc(build *b)
{
    char *ptx;
    void *cubin;
    size_t size;
    HD_TRY(compile_for_gpu(b, hd_device_describe(b->device)->arch, &ptx, &cubin, &size));
    free(ptx);
    free(cubin);
    return HD_OK;
}

/* After a failure of the device's compiler. */
static bool should_try_lone_threads(const build *b)
{
    return b->err.status == HD_ERR_TOOLCHAIN && !b->lone_threads && hd_device_needs_lone_threads(b->device);
}

static hd_status load(build *b, hd_py_variant *loaded)
{
    bool gpu = hd_device_is_gpu(b->device);
    if (b->kernel->checks_cuda && !gpu)
        HD_TRY(check_with_nvrtc(b));
    HD_TRY(emit(b, gpu));
    if (b->emitted.needs_faults)
        HD_TRY(hd_device_faults(b->device, &loaded->faults, &b->err));
    if (hd_kernel_get(b->device, &b->source, &loaded->binary, &b->err) != HD_OK)
        return should_try_lone_threads(b) ? load(b, loaded) : b->err.status;
    if (!gpu || b->kernel->carveout < 0)
        return HD_OK;
    hd_status status = hd_kernel_set_attribute(
        loaded->binary, HD_CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, b->kernel->carveout, &b->err);
    if (status != HD_OK)
        hd_kernel_release(loaded->binary);
    return status;
}

static const hd_py_variant *find(const hd_py_program *program, const hd_device *device, const uint8_t *facts)
{
    const hd_py_variant *variant = program->variants;
    size_t size = (size_t)program->typed->fact_bytes;
    while (variant && (variant->device != device || memcmp(variant->facts, facts, size) != 0))
        variant = variant->next;
    return variant;
}

/* Takes over the binary. */
static const hd_py_variant *keep(hd_py_program *program, const build *b, const hd_py_variant *loaded)
{
    size_t fact_bytes = (size_t)b->typed->fact_bytes,
           slot_bytes = (size_t)b->emitted.slots.count * sizeof(int);
    hd_py_variant *variant = PyMem_Malloc(sizeof *variant + slot_bytes + fact_bytes);
    if (!variant) {
        hd_kernel_release(loaded->binary);
        return (hd_py_variant *)PyErr_NoMemory();
    }
    *variant = *loaded;
    variant->next = program->variants;
    variant->mapping = b->emitted.mapping;
    variant->parameter_count = b->emitted.slots.count;
    variant->facts = memcpy((char *)variant->slots + slot_bytes, b->facts, fact_bytes);
    HD_EACH (slot, b->emitted.slots)
        variant->slots[slot_at] = slot;
    return program->variants = variant;
}

/* Not a lock, which a fork would leave held for ever, and which Ctrl-C could not interrupt. */
static int wait_for_builder(const hd_py_program *program)
{
    while (program->builder == getpid()) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        PyEval_RestoreThread(thread);
        if (PyErr_CheckSignals() < 0)
            return -1;
    }
    return 0;
}

static const hd_py_variant *build_once(build *b, hd_py_program *program)
{
    if (wait_for_builder(program) < 0)
        return NULL;
    const hd_py_variant *built = find(program, b->device, b->facts);
    if (built)
        return built;
    hd_py_variant loaded = {.device = b->device};
    hd_status status;
    program->builder = getpid();
    HD_WITHOUT_GIL(status, load(b, &loaded));
    program->builder = 0;
    return status == HD_OK ? keep(program, b, &loaded) : (hd_py_variant *)hd_py_raise(&b->err);
}

static const hd_py_variant *add(const hd_py_kernel *kernel, hd_py_program *program, hd_device *device,
                                const uint8_t *facts)
{
    build b = {.kernel = kernel, .typed = program->typed, .device = device, .facts = facts};
    bool ready = !program->typed->links || !hd_device_is_gpu(device) ||
                 hd_py_links_open(&b.links, program->links, hd_device_describe(device)->arch,
                                  kernel->limits.most_registers) == 0;
    const hd_py_variant *variant = ready ? build_once(&b, program) : NULL;
    hd_py_links_close(&b.links);
    hd_arena_free(&b.arena);
    return variant;
}

static bool is_full(const hd_py_program *program, const hd_device *device, bool shaped)
{
    int count = 0;
    for (const hd_py_variant *variant = program->variants; variant; variant = variant->next)
        count += variant->device == device && hd_facts_have_shape(program->typed, variant->facts) == shaped;
    return count >= MOST_VARIANTS;
}

const hd_py_variant *hd_py_variant_for(const hd_py_kernel *kernel, hd_py_program *program, hd_device *device,
                                       const hd_launch_shape *shape, const uint64_t *slots)
{
    const hd_program *typed = program->typed;
    uint8_t facts[typed->fact_bytes + 1];
    if (kernel->specialize)
        hd_facts_find(typed, slots, shape->grid, shape->block, facts);
    else
        memset(facts, 0, sizeof facts);
    if (kernel->specialize && (hd_device_is_gpu(device) || hd_py_tries_mappings))
        hd_facts_find_shape(typed, slots, shape->grid, shape->block, facts);
    const hd_py_variant *variant = find(program, device, facts);
    if (!variant && hd_facts_have_shape(typed, facts) && is_full(program, device, true)) {
        hd_facts_drop_shape(typed, facts);
        variant = find(program, device, facts);
    }
    if (!variant && !hd_facts_have_shape(typed, facts) && is_full(program, device, false)) {
        memset(facts, 0, sizeof facts);
        variant = find(program, device, facts);
    }
    return program->latest = variant ? variant : add(kernel, program, device, facts);
}

/* `facts` has room for the program's. */
static build latest_build(const hd_py_kernel *kernel, const hd_py_program *program, uint8_t *facts)
{
    hd_facts_assume(program->typed, facts);
    if (program->latest)
        memcpy(facts, program->latest->facts, (size_t)program->typed->fact_bytes);
    return (build){kernel, program->typed, .facts = facts};
}

static hd_status make_code(build *b, int arch, hd_py_code_form form, char **text, hd_blob *cubin)
{
    if (form == HD_PY_SOURCE)
        return emit(b, arch != 0);
    if (arch)
        return compile_for_gpu(b, arch, text, form != HD_PY_ASSEMBLY ? (void **)&cubin->data : NULL,
                               &cubin->size);
    if (hd_device_is_gpu(b->device))
        return hd_fail(&b->err, HD_ERR_VALUE,
                       "the CPU's assembly needs the CPU backend: set HEDDLE_BACKEND=cpu");
    HD_TRY(emit(b, false));
    if (hd_source_assembly(b->device, &b->source, text, &b->err) != HD_OK)
        return should_try_lone_threads(b) ? make_code(b, arch, form, text, cubin) : b->err.status;
    return HD_OK;
}

PyObject *hd_py_variant_code(const hd_py_kernel *kernel, const hd_py_program *program, int arch,
                             hd_py_code_form form)
{
    uint8_t facts[program->typed->fact_bytes + 1];
    build b = latest_build(kernel, program, facts);
    b.source.lto = form == HD_PY_LTOIR;
    b.device = arch ? NULL : hd_py_current_device();
    if (!arch && !b.device)
        return NULL;
    char *text = NULL;
    hd_blob cubin = {0};
    hd_status status;
    HD_WITHOUT_GIL(status, make_code(&b, arch, form, &text, &cubin));
    PyObject *code = status != HD_OK ? hd_py_raise(&b.err)
                     : cubin.data    ? PyBytes_FromStringAndSize(cubin.data, (Py_ssize_t)cubin.size)
                                     : PyUnicode_FromFormat("%s", text ? text : b.source.text);
    free(text);
    free(cubin.data);
    hd_arena_free(&b.arena);
    return code;
}

/* By CUfunction_attribute. */
typedef int resources[HD_CU_FUNC_ATTRIBUTE_NUM_REGS + 1];

static int measure_on_gpu(build *b, hd_py_program *program, resources values)
{
    const hd_py_variant *variant = add(b->kernel, program, b->device, b->facts);
    for (int i = 0; variant && i <= HD_CU_FUNC_ATTRIBUTE_NUM_REGS; i++)
        if (hd_kernel_attribute(variant->binary, i, &values[i], &b->err) != HD_OK)
            variant = (hd_py_variant *)hd_py_raise(&b->err);
    return variant ? 0 : -1;
}

static int measure_on_cpu(build *b, resources values)
{
    if (emit(b, false) != HD_OK) {
        hd_py_raise(&b->err);
        return -1;
    }
    int bound = b->kernel->limits.most_threads;
    values[HD_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = bound && bound < 1024 ? bound : 1024;
    values[HD_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)b->emitted.shared_bytes;
    values[HD_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = (int)b->emitted.local_bytes;
    return 0;
}

PyObject *hd_py_variant_resources(const hd_py_kernel *kernel, hd_py_program *program)
{
    uint8_t facts[program->typed->fact_bytes + 1];
    build b = latest_build(kernel, program, facts);
    hd_facts_drop_shape(program->typed, facts); /* the answer is for any launch */
    b.device = hd_py_current_device();
    resources values = {0};
    int status = !b.device                    ? -1
                 : hd_device_is_gpu(b.device) ? measure_on_gpu(&b, program, values)
                                              : measure_on_cpu(&b, values);
    hd_arena_free(&b.arena);
    return status < 0
               ? NULL
               : Py_BuildValue("{sisisisisi}", "threads", values[HD_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK],
                               "shared", values[HD_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES], "constant",
                               values[HD_CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES], "local",
                               values[HD_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES], "registers",
                               values[HD_CU_FUNC_ATTRIBUTE_NUM_REGS]);
}

PyObject *hd_py_variant_resident_blocks(const hd_py_kernel *kernel, hd_py_program *program, uint32_t threads,
                                        uint32_t shared_bytes)
{
    uint8_t facts[program->typed->fact_bytes + 1];
    build b = latest_build(kernel, program, facts);
    hd_facts_drop_shape(program->typed, facts); /* the answer is for any launch */
    hd_device *device = hd_py_current_device();
    const hd_py_variant *variant = device ? add(kernel, program, device, b.facts) : NULL;
    uint32_t blocks;
    if (!variant)
        return NULL;
    return hd_kernel_resident_blocks(variant->binary, threads, shared_bytes, &blocks, &b.err) == HD_OK
               ? PyLong_FromUnsignedLong(blocks)
               : hd_py_raise(&b.err);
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
