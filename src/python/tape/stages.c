/* A backward program's stages (compiler/grad/stages/stages.h), as Python sees them. */
#include "compiler/grad/stages/stages.h"

#include "python/tape/launch.h"

#include <string.h>

/* While a test magnifies launches, every gather is taken. Past a factor of 1, the CPU lays them out as a GPU
 * would. */
static hd_stage_request request_for(const hd_py_taped_launch *launch, hd_stream *stream)
{
    hd_stage_request request = {.gpu =
                                    hd_trial.magnification > 1 || hd_device_is_gpu(hd_stream_device(stream)),
                                .is_trial = hd_trial.magnification};
    memcpy(request.grid, launch->shape.grid, sizeof request.grid);
    memcpy(request.block, launch->shape.block, sizeof request.block);
    return request;
}

PyObject *hd_py_schedule_key(hd_py_taped_launch *launch, PyObject *native)
{
    hd_stream *stream = hd_py_stream_or_host(native);
    if (!stream)
        return NULL;
    hd_stage_request request = request_for(launch, stream);
    uint64_t words[Py_SIZE(launch) + 8], *at = words;
    *at++ = request.gpu;
    *at++ = request.is_trial;
    for (int axis = 0; axis < 3; axis++) {
        *at++ = request.grid[axis];
        *at++ = request.block[axis];
    }
    for (int slot = 0; slot < Py_SIZE(launch); slot++)
        if (hd_is_integer(launch->program->typed->parameters->parts[slot]))
            *at++ = launch->slots[slot];
    return PyBytes_FromStringAndSize((const char *)words, (at - words) * (Py_ssize_t)sizeof *words);
}

typedef struct {
    hd_arena *arena;
    hd_stage_request request;
    hd_schedule schedule;
} job;

static void schedule(void *context)
{
    job *j = context;
    j->schedule = hd_schedule_stages(j->arena, &j->request);
}

static PyObject *list_numbers(const hd_stage *stage)
{
    return PyBytes_FromStringAndSize((const char *)stage->numbers.at,
                                     stage->numbers.count * (Py_ssize_t)sizeof *stage->numbers.at);
}

static PyObject *describe_stage(hd_py_derived_program *owner, const hd_stage *stage)
{
    const uint32_t *grid = stage->grid, *block = stage->block;
    hd_py_derived_program *made = hd_py_derived_program_new((PyObject *)owner);
    if (!made)
        return NULL;
    made->program.typed = stage->program;
    made->program.variants = (hd_variants){stage->program, .options = owner->program.variants.options};
    return Py_BuildValue("Ny(IIIIII)N", made, stage->listing, grid[0], grid[1], grid[2], block[0], block[1],
                         block[2], list_numbers(stage));
}

static PyObject *describe(hd_py_derived_program *owner, const hd_schedule *made)
{
    PyObject *stages = PyTuple_New(made->stages.count), *scratch = PyTuple_New(made->scratch.count);
    for (int i = 0; stages && i < made->stages.count; i++) {
        PyObject *stage = describe_stage(owner, &made->stages.at[i]);
        if (!stage || PyTuple_SetItem(stages, i, stage) < 0)
            Py_CLEAR(stages);
    }
    for (int i = 0; stages && scratch && i < made->scratch.count; i++) {
        PyObject *array = Py_BuildValue("Li", (long long)made->scratch.at[i].count,
                                        (int)hd_scalars[made->scratch.at[i].type].size);
        if (!array || PyTuple_SetItem(scratch, i, array) < 0)
            Py_CLEAR(scratch);
    }
    return Py_BuildValue("NN", stages, scratch);
}

/* The stages' programs all lie in the arena of one more object, which is their parent. */
PyObject *hd_py_schedule(const hd_py_taped_launch *launch, hd_py_derived_program *backward, hd_stream *stream,
                         const uint64_t *slots)
{
    if (backward->program.variants.options.deterministic) /* a gather's atomics would be done by one thread */
        return Py_BuildValue("()()");
    hd_py_derived_program *owner = hd_py_derived_program_new((PyObject *)backward);
    if (!owner)
        return NULL;
    owner->program.variants.options = backward->program.variants.options;
    job j = {&owner->program.arena, .request = request_for(launch, stream)};
    j.request.program = backward->program.typed;
    j.request.slots = slots;
    hd_error err;
    PyObject *result =
        hd_arena_run(j.arena, schedule, &j, &err) == HD_OK ? describe(owner, &j.schedule) : hd_py_raise(&err);
    Py_DECREF(owner);
    return result;
}
