/* A program's variants, as Python asks for them: to launch, to read, and to measure. */
#include "python/kernel/kernel.h"

#include "backends/cuda/api.h"

#include <stdlib.h>
#include <string.h>

hd_build_options hd_py_build_options(const hd_py_kernel *kernel)
{
    return (hd_build_options){.optimize = kernel->optimize,
                              .fastmath = kernel->fastmath,
                              .lineinfo = kernel->lineinfo,
                              .deterministic = kernel->deterministic,
                              .specialize = kernel->specialize,
                              .checks_cuda = kernel->checks_cuda,
                              .limits = kernel->limits,
                              .carveout = kernel->carveout};
}

static const hd_loaded_variant *add(hd_py_program *program, hd_device *device, const uint8_t *facts,
                                    uint32_t threads)
{
    hd_py_links links = {0};
    const hd_loaded_variant *variant = NULL;
    if (!program->typed->links || !hd_device_is_gpu(device) ||
        hd_py_links_open(&links, program->links, hd_device_describe(device)->arch,
                         program->variants.options.limits.most_registers) == 0) {
        hd_error err;
        hd_status status;
        HD_WITHOUT_GIL(status, hd_variants_add(&program->variants, device, facts, threads, links.inputs,
                                               links.count, &variant, &err));
        if (status != HD_OK)
            hd_py_raise(&err);
    }
    hd_py_links_close(&links);
    return variant;
}

const hd_loaded_variant *hd_py_variant_for(hd_py_program *program, hd_device *device,
                                           const hd_launch_shape *shape, const uint64_t *slots)
{
    uint8_t facts[program->typed->fact_bytes + 1];
    const hd_loaded_variant *variant = hd_variants_find(&program->variants, device, shape, slots, facts);
    return program->latest = variant ? variant : add(program, device, facts, hd_block_threads(shape));
}

/* `facts` has room for the program's. */
static hd_build latest_build(const hd_py_kernel *kernel, const hd_py_program *program, uint8_t *facts)
{
    hd_facts_assume(program->typed, facts);
    if (program->latest)
        memcpy(facts, program->latest->facts, (size_t)program->typed->fact_bytes);
    return (hd_build){program->typed, hd_py_build_options(kernel), .facts = facts};
}

static hd_status make_code(hd_build *b, int arch, hd_py_code_form form, char **text, hd_blob *cubin,
                           hd_error *err)
{
    if (form == HD_PY_SOURCE || form == HD_PY_REMARKS)
        return hd_build_emit(b, arch != 0, err);
    if (arch)
        return hd_build_for_gpu(b, arch, text, form != HD_PY_ASSEMBLY ? cubin : NULL, err);
    if (hd_device_is_gpu(b->device))
        return hd_fail(err, HD_ERR_VALUE, "the CPU's assembly needs the CPU backend: set HEDDLE_BACKEND=cpu");
    return hd_build_cpu_assembly(b, text, err);
}

/* A list of tuples: whether it was done, the file or None, the line, and the text. */
static PyObject *list_remarks(hd_remarks remarks)
{
    PyObject *list = PyList_New(remarks.count);
    for (int i = 0; list && i < remarks.count; i++) {
        hd_remark remark = remarks.at[i];
        PyObject *item =
            Py_BuildValue("Nzis", PyBool_FromLong(remark.done), remark.place ? remark.place->file : NULL,
                          remark.place ? remark.place->line : 0, remark.text);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *hd_py_variant_code(const hd_py_kernel *kernel, const hd_py_program *program, int arch,
                             hd_py_code_form form)
{
    uint8_t facts[program->typed->fact_bytes + 1];
    hd_build b = latest_build(kernel, program, facts);
    b.lto = form == HD_PY_LTOIR;
    b.device = !arch ? hd_py_current_device() : program->latest ? program->latest->device : NULL;
    if (!arch && !b.device)
        return NULL;
    char *text = NULL;
    hd_blob cubin = {0};
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, make_code(&b, arch, form, &text, &cubin, &err));
    PyObject *code = status != HD_OK         ? hd_py_raise(&err)
                     : form == HD_PY_REMARKS ? list_remarks(b.emitted.remarks)
                     : cubin.data            ? PyBytes_FromStringAndSize(cubin.data, (Py_ssize_t)cubin.size)
                                             : PyUnicode_FromFormat("%s", text ? text : b.source.text);
    free(text);
    free(cubin.data);
    hd_arena_free(&b.arena);
    return code;
}

/* By CUfunction_attribute. */
typedef int resources[HD_CU_FUNC_ATTRIBUTE_NUM_REGS + 1];

static int measure_on_gpu(const hd_build *b, hd_py_program *program, resources values)
{
    const hd_loaded_variant *variant = add(program, b->device, b->facts, 0);
    hd_error err;
    for (int i = 0; variant && i <= HD_CU_FUNC_ATTRIBUTE_NUM_REGS; i++)
        if (hd_kernel_attribute(variant->binary, i, &values[i], &err) != HD_OK)
            return hd_py_fail(&err);
    return variant ? 0 : -1;
}

static int measure_on_cpu(hd_build *b, resources values)
{
    hd_error err;
    if (hd_build_emit(b, false, &err) != HD_OK)
        return hd_py_fail(&err);
    int bound = b->options.limits.most_threads;
    values[HD_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = bound && bound < 1024 ? bound : 1024;
    values[HD_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)b->emitted.shared_bytes;
    values[HD_CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = (int)b->emitted.local_bytes;
    return 0;
}

PyObject *hd_py_variant_resources(const hd_py_kernel *kernel, hd_py_program *program)
{
    uint8_t facts[program->typed->fact_bytes + 1];
    hd_build b = latest_build(kernel, program, facts);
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
    hd_build b = latest_build(kernel, program, facts);
    hd_facts_drop_shape(program->typed, facts); /* the answer is for any launch */
    hd_device *device = hd_py_current_device();
    const hd_loaded_variant *variant =
        device ? add(program, device, b.facts, threads <= HD_MAX_BLOCK_THREADS ? threads : 0) : NULL;
    uint32_t blocks;
    hd_error err;
    if (!variant)
        return NULL;
    return hd_kernel_resident_blocks(variant->binary, threads, shared_bytes, &blocks, &err) == HD_OK
               ? PyLong_FromUnsignedLong(blocks)
               : hd_py_raise(&err);
}
