/* Makes a kernel of a routine, so that the passes for large launches can work on a gufunc too, and so that a
 * tape can differentiate it.
 *
 *     def total(row, out):              def total(rows, outs):
 *         for item in row:      ->          i = cuda.grid(1)
 *             out[0] += item                if i < len(outs):
 *                                               for item in rows[i]: ...
 */
#include "compiler/analysis/analysis.h"
#include "compiler/ir/build.h"
#include "compiler/ir/edit.h"
#include "compiler/routine.h"

typedef struct {
    const hd_program *from;
    int axes;
    uint32_t by_value;
    hd_program *program;

    hd_function *f;
    hd_inst *position[HD_MOST_LIFTED_AXES];
    hd_inst *
        *values; /* by the routine's slot. For the base of an operand passed by value, it is that value. */
} lifting;

static bool is_base_of(const hd_inst *value, const hd_array_use *array)
{
    return value->op == HD_OP_PARAM && value->number == array->slot;
}

static bool is_only_loaded(const hd_function *f, const hd_array_use *array)
{
    const hd_type *element = array->type->element;
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++)
            if (is_base_of(inst->args[i], array) &&
                !(inst->op == HD_OP_LOAD && inst->type == element->parts[0] && hd_is_const(hd_offset(inst)) &&
                  hd_offset(inst)->number == 0))
                return false;
    return element->kind == HD_NUMBER;
}

static bool can_lift(const lifting *m)
{
    HD_EACH (array, m->from->arrays)
        if (array.type->unaligned || array.type->count + m->axes > HD_MAX_AXES ||
            (m->by_value >> array_at & 1 && !is_only_loaded(m->from->body, &array)))
            return false;
    return !(m->by_value & 1); /* the first gives the grid's extents */
}

static const hd_type *lifted_arguments(hd_arena *arena, const lifting *m)
{
    const hd_type **types = HD_NEW(arena, const hd_type *, m->from->arrays.count);
    HD_EACH (array, m->from->arrays)
        types[array_at] =
            m->by_value >> array_at & 1
                ? array.type->element
                : hd_array_type(arena, array.type->element, m->axes + array.type->count, 'A', false);
    return hd_compound_type(arena, HD_TUPLE, m->from->arrays.count, types);
}

static hd_inst *parameter(const lifting *m, int slot)
{
    return hd_unpinned(m->f, HD_OP_PARAM, m->program->parameters->parts[slot], (uint64_t)slot);
}

static hd_inst *of_grid(hd_function *f, hd_op op, int along)
{
    return hd_convert(f, hd_unpinned(f, op, HD_I32, (uint64_t)along), HD_I64);
}

static void find_position(lifting *m, hd_block *outside)
{
    hd_function *f = m->f;
    for (int axis = 0; axis < m->axes; axis++) {
        int along = m->axes - 1 - axis;
        hd_inst *start = hd_op2(f, HD_OP_MULTIPLY, of_grid(f, HD_OP_BLOCK_INDEX, along),
                                of_grid(f, HD_OP_BLOCK_DIM, along));
        m->position[axis] = hd_op2(f, HD_OP_ADD, start, of_grid(f, HD_OP_THREAD_INDEX, along));
        hd_require(f, hd_op2(f, HD_OP_LESS, m->position[axis], parameter(m, HD_ARRAY_SHAPE + axis)), outside);
    }
}

/* `slot` is the kernel's. The routine has constants for the offset and the extent of a single item, so that
 * gets a base of its own. */
static void find_row(const lifting *m, const hd_array_use *array, int slot)
{
    hd_inst **parts = m->values + array->slot, *offset = parameter(m, slot + HD_ARRAY_OFFSET);
    int core_axes = array->type->count, shape = slot + HD_ARRAY_SHAPE, strides = shape + m->axes + core_axes;
    for (int axis = 0; axis < m->axes; axis++)
        offset = hd_op3(m->f, HD_OP_OFFSET, offset, m->position[axis], parameter(m, strides + axis));
    parts[HD_ARRAY_BASE] = parameter(m, slot);
    parts[HD_ARRAY_EXTENT] = parameter(m, slot + HD_ARRAY_EXTENT);
    parts[HD_ARRAY_OFFSET] = offset;
    for (int axis = 0; axis < core_axes; axis++) {
        parts[HD_ARRAY_SHAPE + axis] = parameter(m, shape + m->axes + axis);
        parts[HD_ARRAY_SHAPE + core_axes + axis] = parameter(m, strides + m->axes + axis);
    }
    hd_inst *args[] = {parts[HD_ARRAY_BASE], offset, parts[HD_ARRAY_EXTENT],
                       hd_integer(m->f, HD_I64, array->item_size)};
    if (!core_axes)
        parts[HD_ARRAY_BASE] =
            hd_add(m->f, (hd_inst){.op = HD_OP_ADDRESS, .type = HD_PTR, .count = 4, .args = args});
}

/* With one base for all threads, their accesses to single numbers can be joined into vectors. In a function
 * that loops, those are few beside the rows'. */
static hd_inst *reach_directly(const hd_region_copy *c, const hd_inst *old)
{
    const lifting *m = c->context;
    if (c->from->loops.count || !hd_is_access(old) || hd_counts_bytes(old) ||
        hd_base(old)->op != HD_OP_PARAM || !hd_is_const(hd_offset(old)) || hd_offset(old)->number != 0)
        return NULL;
    const hd_inst *item = m->values[hd_base(old)->number];
    if (item->op != HD_OP_ADDRESS ||
        item->args[HD_ACCESS_VALUE]->number != hd_scalars[hd_accessed_type(old)].size)
        return NULL;
    hd_inst model = hd_copied_model(c, old, 0);
    for (int i = HD_ACCESS_BASE; i < HD_ACCESS_VALUE; i++)
        model.args[i] = item->args[i];
    return hd_add(c->to, model);
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const lifting *m = c->context;
    if (old->op == HD_OP_PARAM)
        return m->values[old->number];
    hd_inst *base =
        old->op == HD_OP_LOAD && hd_base(old)->op == HD_OP_PARAM ? m->values[hd_base(old)->number] : NULL;
    return base && base->type != HD_PTR ? base : reach_directly(c, old);
}

static const hd_function *build(hd_arena *arena, lifting *m, const hd_function *body)
{
    hd_function *f = m->f = hd_begin_function(arena, body);
    hd_region_copy copy = {f, body, 1, hd_block_new(f), &(hd_copy_rules){.replace = replace}, .context = m};
    m->values = HD_NEW(arena, hd_inst *, m->from->parameters->part_count);
    find_position(m, copy.end);
    int slot = 0;
    HD_EACH (array, m->from->arrays) {
        if (m->by_value >> array_at & 1)
            m->values[array.slot] = parameter(m, slot);
        else
            find_row(m, &array, slot);
        slot += m->program->arguments->items[array_at]->part_count;
    }
    hd_start_copy(&copy);
    hd_copy_whole(&copy);
    hd_block_start(f, copy.end);
    hd_verify(hd_end_function(f), "lift");
    return f;
}

const hd_program *hd_lift_routine(hd_arena *arena, const hd_routine *routine, int axes, uint32_t by_value)
{
    lifting m = {routine->program, axes, by_value, .program = HD_NEW(arena, hd_program, 1)};
    if (!can_lift(&m))
        return NULL;
    m.program->place = m.from->place;
    m.program->widening = m.from->widening;
    m.program->arguments = m.program->parameters = lifted_arguments(arena, &m);
    m.program->body = build(arena, &m, m.from->body);
    m.program->marked = m.from->marked ? build(arena, &m, m.from->marked) : NULL;
    hd_find_effects(arena, m.program);
    return m.program;
}
