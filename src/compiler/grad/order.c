/* Finds the loops whose turns can be gone back through in their own order, and so need no checkpoints.
 *
 *     while j >= 0:                       Every turn's `total` has the gradient that the last one's has. So
 * no total += f(x[j])                turn needs anything from a later one, and `j` is simply walked j =
 * following[j]                again.
 */
#include "compiler/analysis/accesses.h"
#include "compiler/grad/reverse.h"

/* Whether `inst` is one of the values in `sums` plus something that is not. */
static bool adds_to(const hd_inst *inst, const bool *sums)
{
    int among = 0;
    for (int i = 0; i < inst->count; i++)
        among |= i < 3 && sums[inst->args[i]->id] ? 1 << i : 0;
    switch (inst->op) {
    case HD_OP_ADD: return among == 1 || among == 2;
    case HD_OP_SUBTRACT:
    case HD_OP_CONVERT: return among == 1;
    case HD_OP_FMA: return among == 4;
    case HD_OP_SELECT: return among == 6;
    case HD_OP_PHI:
        for (int i = 0; i < inst->count; i++)
            if (!sums[inst->args[i]->id])
                return false;
        return true;
    default: return false;
    }
}

static bool uses_any(const hd_inst *inst, const bool *values)
{
    for (int i = 0; i < inst->count; i++)
        if (values[inst->args[i]->id])
            return true;
    return false;
}

/* Whether the loop only adds to `phi`, as far as gradients go. */
static bool is_sum(const hd_reverser *r, const hd_ir_loop *loop, const hd_inst *phi)
{
    const hd_function *f = r->survey->f;
    bool *sums = HD_NEW(r->arena, bool, f->inst_count);
    sums[phi->id] = true;
    HD_EACH_IN_LOOP (inst, f, loop)
        sums[inst->id] |= r->active[inst->id] && uses_any(inst, sums);
    HD_EACH_IN_LOOP (inst, f, loop) {
        bool matters = r->active[inst->id] || hd_has(inst, HD_ACTS) || inst->op == HD_OP_DERIVED;
        if (inst != phi && matters && uses_any(inst, sums) && !(sums[inst->id] && adds_to(inst, sums)))
            return false;
    }
    return sums[phi->args[HD_RETURNING]->id];
}

static bool is_length(const hd_survey *s, const hd_inst *value)
{
    HD_EACH (array, s->program->arrays)
        if (value->op == HD_OP_PARAM && value->number >= array.slot + HD_ARRAY_SHAPE &&
            value->number < hd_stride_slot(&array, 0))
            return true;
    return value->op == HD_OP_BLOCK_DIM || value->op == HD_OP_GRID_DIM;
}

/* An index that overflows lies outside its array in any case. */
static bool is_natural(const hd_survey *s, const hd_inst *value)
{
    hd_induction counter;
    value = hd_unconverted(value);
    if (hd_find_induction(value, &counter))
        return !counter.subtracts && is_natural(s, counter.start) && is_natural(s, counter.step);
    if (value->op == HD_OP_ADD || value->op == HD_OP_MULTIPLY)
        return is_natural(s, value->args[0]) && is_natural(s, value->args[1]);
    return hd_is_const(value)
               ? value->number >= 0
               : value->op == HD_OP_THREAD_INDEX || value->op == HD_OP_BLOCK_INDEX || is_length(s, value);
}

static bool is_positive(const hd_inst *value)
{
    value = hd_unconverted(value);
    return hd_is_const(value) ? value->number > 0
                              : value->op == HD_OP_BLOCK_DIM || hd_grid_size_axis(value, NULL) >= 0;
}

/* Whether `index` grows with each turn, and never counts from the end. */
static bool grows(const hd_survey *s, const hd_ir_loop *loop, const hd_inst *index)
{
    index = hd_unconverted(index);
    for (int side = 0; side < 2 && index->op == HD_OP_ADD; side++)
        if (hd_is_invariant(loop, index->args[side]))
            return is_natural(s, index->args[side]) && grows(s, loop, index->args[!side]);
    for (int side = 0; side < 2 && index->op == HD_OP_MULTIPLY; side++)
        if (is_positive(index->args[side]))
            return grows(s, loop, index->args[!side]);
    hd_induction counter;
    return index->block == loop->header && hd_find_induction(index, &counter) && is_positive(counter.step) &&
           is_natural(s, index);
}

/* The index along an axis, but `3 * i` for `3 * i + 1`, since both tell the same turns apart. */
static const hd_inst *index_along(const hd_access_info *access, int axis)
{
    const hd_inst *index = access->indices ? access->indices[axis] : NULL;
    index = index ? hd_unconverted(index->op == HD_OP_WRAP_INDEX ? index->args[0] : index) : NULL;
    if (!index || index->op != HD_OP_ADD || !hd_is_const(index->args[1]) ||
        index->args[0]->op != HD_OP_MULTIPLY)
        return index;
    int64_t part = index->args[1]->number;
    for (hd_inst *const *factor = index->args[0]->args; factor < index->args[0]->args + 2; factor++)
        if (hd_is_const(*factor) && 0 <= part && part < (*factor)->number)
            return index->args[0];
    return index;
}

/* The index that all the loop's accesses have along an axis, or NULL. */
static const hd_inst *common_index(const hd_access_info *found, const hd_ir_loop *loop,
                                   const hd_region *region, int axis)
{
    const hd_inst *common = NULL;
    HD_EACH (access, region->accesses) {
        if (!hd_in_loop(loop, access->block))
            continue;
        const hd_inst *index = index_along(&found[access->id], axis);
        if (!index || (common && index != common))
            return NULL;
        common = index;
    }
    return common;
}

/* Whether `a` and `b` are a quotient and its remainder, which together tell the number that was divided. */
static bool tell_dividend(const hd_ir_loop *loop, const hd_inst *a, const hd_inst *b)
{
    bool are_pair = (a->op == HD_OP_FLOOR_DIVIDE && b->op == HD_OP_MODULO) ||
                    (a->op == HD_OP_QUOTIENT && b->op == HD_OP_REST);
    return are_pair && a->args[0] == b->args[0] && a->args[1] == b->args[1] &&
           hd_is_invariant(loop, a->args[1]);
}

/* Whether no two turns reach one element of the region. */
static bool has_elements_for_each_turn(const hd_reverser *r, const hd_ir_loop *loop, const hd_region *region)
{
    const hd_survey *s = r->survey;
    const hd_access_info *found = hd_find_accesses(r->arena, s->program, s->f);
    HD_LIST(const hd_inst *) known = {0};
    for (int axis = 0; region->array >= 0 && axis < s->program->arrays.at[region->array].type->count; axis++)
        if (common_index(found, loop, region, axis))
            HD_PUSH(r->arena, known, common_index(found, loop, region, axis));
    HD_EACH (value, known) {
        if (grows(s, loop, value))
            return true;
        for (int i = 0; i < value_at; i++)
            if (tell_dividend(loop, value, known.at[i]) || tell_dividend(loop, known.at[i], value))
                HD_PUSH(r->arena, known, hd_unconverted(value->args[0]));
    }
    return false;
}

/* Whether what the turns do to the region's twin comes to the same in any order. */
static bool suits_any_order(const hd_reverser *r, const hd_ir_loop *loop, const hd_region *region)
{
    bool writes = false, only_adds = true;
    HD_EACH (access, region->accesses)
        if (hd_in_loop(loop, access->block)) {
            writes |= hd_has(access, HD_WRITES);
            only_adds &= access->op == HD_OP_ATOMIC_ADD;
        }
    if (!r->twins[region->number] || (!writes && !region->extremum))
        return true;
    bool overlaps = region->aliased || (region->array >= 0 && r->gradients[region->array] & HD_CONTESTED);
    return !overlaps && !region->extremum && (only_adds || has_elements_for_each_turn(r, loop, region));
}

bool hd_may_keep_order(const hd_reverser *r, const hd_ir_loop *loop)
{
    const hd_survey *s = r->survey;
    HD_EACH_INST (inst, s->f) {
        bool meets = hd_has(inst, HD_YIELDS) && inst->op != HD_OP_POLL && hd_in_loop(loop, inst->block);
        if (meets || inst->op == HD_OP_TWIN)
            return false;
    }
    for (int i = 0; i < hd_phi_count(loop->header); i++) {
        const hd_inst *phi = loop->header->insts.at[i];
        if (r->active[phi->id] && !(hd_is_float(phi->type) && is_sum(r, loop, phi)))
            return false;
    }
    HD_EACH (region, s->regions)
        if (!suits_any_order(r, loop, region))
            return false;
    return true;
}
