/* The gradient of a function, as code in its caller. The function is made a kernel that loads its floats from
 * one array and stores its results in another, and that kernel's backward program is copied in.
 *
 *     load inputs[k]                     ->      the argument
 *     the twin of outputs[k]             ->      1
 *     atomic_add twin of inputs[k], g    ->      gradient k += g
 */
#include "compiler/grad/inline.h"

#include "compiler/grad/survey.h"
#include "compiler/pipeline.h"

enum { INPUTS, OUTPUTS, INPUT_TWINS, OUTPUT_TWINS, VECTOR_PARTS = HD_ARRAY_SHAPE + 2 };

static int slot_of(const hd_inlined_gradient *g, int array)
{
    return g->arguments->part_count + array * VECTOR_PARTS;
}

static hd_memory memory_of(const hd_inlined_gradient *g, int array, hd_scalar type)
{
    return (hd_memory){hd_unpinned(g->f, HD_OP_PARAM, HD_PTR, (uint64_t)slot_of(g, array)),
                       hd_integer(g->f, HD_I64, HD_MAX_PARTS), type};
}

hd_inst **hd_begin_inlined_gradient(hd_inlined_gradient *g)
{
    hd_function *f = g->f = hd_function_new(g->caller->arena);
    f->place = g->caller->place;
    hd_block_start(f, hd_block_new(f));
    hd_inst **parts = HD_NEW(f->arena, hd_inst *, g->arguments->part_count);
    for (int i = 0; i < g->arguments->part_count; i++) {
        const hd_inst *given = g->parts[i];
        parts[i] = hd_is_float(given->type)
                       ? hd_load_item(f, memory_of(g, INPUTS, given->type), hd_integer(f, HD_I64, i))
                   : hd_is_const(given) ? hd_unpinned(f, HD_OP_CONST, given->type, given->bits)
                                        : hd_unpinned(f, HD_OP_PARAM, given->type, (uint64_t)i);
    }
    return parts;
}

static const hd_program *make_kernel(const hd_inlined_gradient *g, int count, hd_inst *const *results)
{
    static const hd_type any_float = {HD_RECORD, HD_VOID, .size = sizeof(double)};
    hd_function *f = g->f;
    hd_arena *arena = f->arena;
    for (int i = 0; f->block && i < count; i++)
        if (hd_is_float(results[i]->type))
            hd_store_item(f, memory_of(g, OUTPUTS, results[i]->type), hd_integer(f, HD_I64, i), results[i]);
    if (f->block)
        hd_add(f, (hd_inst){HD_OP_RETURN, .type = HD_VOID});
    hd_function_analyze(f);
    const hd_type *floats = hd_array_type(arena, &any_float, 1, 'C', false);
    const hd_type *parameters =
        hd_compound_type(arena, HD_TUPLE, 3, (const hd_type *[]){g->arguments, floats, floats});
    hd_program *program = HD_NEW(arena, hd_program, 1);
    *program = (hd_program){g->caller->place, .arguments = parameters, .parameters = parameters};
    hd_prepare_program(program, (hd_kernel_plan){arena, program, .own = f});
    return program;
}

static const hd_function *differentiate(const hd_program *kernel, hd_arena *arena)
{
    int count = kernel->arrays.count;
    uint8_t *flags = HD_NEW(arena, uint8_t, count);
    const hd_gradient_plan *plan =
        hd_plan_gradient(arena, kernel, (hd_launch_class){flags, .block_threads = 1, .is_inlined = true});
    bool writes = plan->tracer != NULL || plan->survey->divergent;
    for (int i = 0; i < count - 2; i++)
        writes |= kernel->arrays.at[i].written != NULL;
    if (writes)
        hd_arena_fail(
            arena, HD_ERR_GRADIENT,
            "cannot take the gradient, within a kernel, of a function that writes to arrays or waits for "
            "other threads\n  File \"%s\", line %d, in %s\n  hint: use a tape",
            kernel->place->file, kernel->place->line, kernel->place->function);
    flags[count - 2] = flags[count - 1] = HD_ACTIVE;
    return hd_differentiate(arena, plan, flags, false)->body;
}

typedef struct {
    const hd_inlined_gradient *g;
    hd_variable *totals; /* by part */
} inlining;

static hd_inst *bind(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const inlining *m = c->context;
    const hd_inlined_gradient *g = m->g;
    hd_function *f = c->to;
    if (old->op == HD_OP_PARAM)
        return g->parts[old->number];
    const hd_inst *base = hd_is_access(old) ? hd_base(old) : old;
    if (base->op != HD_OP_PARAM || base->number < slot_of(g, INPUTS))
        return NULL;
    int64_t part = hd_offset(old)->number;
    if (base->number == slot_of(g, INPUTS))
        return g->parts[part];
    if (base->number == slot_of(g, OUTPUT_TWINS))
        return hd_real(f, old->type, 1);
    hd_variable total = m->totals[part];
    hd_inst *amount = hd_convert(f, hd_copied(c, hd_stored(old), 0), total.type);
    hd_set(f, total, hd_op2(f, HD_OP_ADD, hd_get(f, total), amount));
    return amount;
}

hd_inst **hd_end_inlined_gradient(const hd_inlined_gradient *g, int count, hd_inst *const *results)
{
    hd_function *f = g->caller;
    const hd_place *place = f->place;
    const hd_function *backward = differentiate(make_kernel(g, count, results), f->arena);
    int part_count = g->arguments->part_count;
    inlining m = {g, HD_NEW(f->arena, hd_variable, part_count)};
    for (int i = 0; i < part_count; i++)
        if (hd_is_float(g->parts[i]->type))
            m.totals[i] = hd_variable_new(f, hd_real(f, g->parts[i]->type == HD_F64 ? HD_F64 : HD_F32, 0));
    hd_region_copy copy = {f, backward, 1, hd_block_new(f), &(hd_copy_rules){.replace = bind}, .context = &m};
    hd_start_copy(&copy);
    hd_copy_whole(&copy);
    hd_block_start(f, copy.end);
    f->place = place;
    f->rescales |= backward->rescales;
    hd_inst **gradients = HD_NEW(f->arena, hd_inst *, part_count);
    for (int i = 0; i < part_count; i++) {
        hd_scalar type = g->parts[i]->type;
        gradients[i] = m.totals[i].base ? hd_convert(f, hd_get(f, m.totals[i]), type)
                       : type == HD_PTR ? g->parts[i]
                                        : hd_integer(f, type, 0);
    }
    return gradients;
}
