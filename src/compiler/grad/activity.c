/* Activity analysis: which values and arrays lie between a source of the gradient and a twin.
 *
 * An integer is active if it comes from the bits of an active float. No gradient passes through one, but this
 * is how it shows that a gradient would have had to.
 */
#include "compiler/grad/reverse.h"

void hd_refuse_gradient(const hd_reverser *r, const hd_inst *inst, const char *what, const char *hint)
{
    if (!r->planning)
        hd_arena_fail(r->arena, HD_ERR_GRADIENT,
                      "cannot differentiate %s\n  File \"%s\", line %d, in %s\n  hint: %s", what,
                      inst->place->file, inst->place->line, inst->place->function, hint);
}

void hd_refuse_bits(const hd_reverser *r, const hd_inst *inst)
{
    hd_refuse_gradient(r, inst, "a float that passes through an integer's bits",
                       "keep it as a float, or give the function heddle.custom_gradient");
}

static bool depends_on_source(const hd_reverser *r, const hd_inst *inst, const bool *varied)
{
    if (hd_is_access(inst)) {
        const hd_region *region = hd_region_of(r->survey, inst);
        const bool *holds = hd_is_float(inst->type) ? r->has_gradient : r->holds_bits;
        return inst->type != HD_VOID && !inst->opaque && holds[region->number];
    }
    bool is_float = hd_is_float(inst->type);
    if (inst->op == HD_OP_DERIVED || (!is_float && !hd_is_integer(inst->type)))
        return inst->op == HD_OP_DERIVED;
    for (int i = 0; i < inst->count; i++)
        if (varied[inst->args[i]->id] &&
            (is_float || !hd_is_float(inst->args[i]->type) || hd_is_bit_cast(inst)))
            return true;
    return false;
}

/* The floats of an array are open to a view that reads them as integers. A record's integers are its own. */
static bool holds_only_floats(const hd_reverser *r, const hd_region *region)
{
    if (region->array >= 0)
        return r->survey->program->arrays.at[region->array].type->element->scalar != HD_VOID;
    return region->base->op == HD_OP_STORAGE &&
           hd_is_float(((const hd_storage *)region->base->data)->element);
}

static bool set(bool *flag)
{
    bool was_clear = !*flag;
    *flag = true;
    return was_clear;
}

/* Returns whether anything changed. An argument has a gradient only if the caller says so. */
static bool note_write(hd_reverser *r, const hd_inst *write, const bool *varied)
{
    const hd_region *region = hd_region_of(r->survey, write);
    const hd_inst *value = write->args[write->count - 1];
    if (!varied[value->id] && !write->opaque)
        return false;
    bool is_bits = !hd_is_float(value->type) && varied[value->id];
    bool changed = is_bits && set(&r->holds_bits[region->number]);
    if (region->array >= 0 || !region->has_floats || !(is_bits || hd_is_float(value->type)))
        return changed;
    r->holds_bits[region->number] |= holds_only_floats(r, region);
    return set(&r->has_gradient[region->number]) || changed;
}

static bool *find_varied(hd_reverser *r)
{
    const hd_survey *s = r->survey;
    bool *varied = HD_NEW(r->arena, bool, s->f->inst_count);
    for (bool changed = true; changed;) {
        changed = false;
        HD_EACH_INST (inst, s->f) {
            if (s->in_derivative[inst->block->id])
                continue;
            changed |= depends_on_source(r, inst, varied) && set(&varied[inst->id]);
            changed |= hd_is_access(inst) && hd_has(inst, HD_WRITES) && note_write(r, inst, varied);
        }
    }
    return varied;
}

static void add_useful(hd_reverser *r, hd_insts *useful, hd_inst *value, const bool *varied)
{
    if (varied[value->id] && set(&r->active[value->id]))
        HD_PUSH(r->arena, *useful, value);
}

static void find_useful(hd_reverser *r, const bool *varied)
{
    const hd_survey *s = r->survey;
    hd_insts useful = {0};
    HD_EACH_INST (inst, s->f) {
        bool stores = hd_is_access(inst) && hd_has(inst, HD_WRITES) && !s->in_derivative[inst->block->id];
        if (stores && !inst->opaque && r->has_gradient[hd_region_of(s, inst)->number])
            add_useful(r, &useful, inst->args[inst->count - 1], varied);
        if (inst->op == HD_OP_ACCUMULATE)
            add_useful(r, &useful, inst->args[0], varied);
    }
    HD_EACH (value, useful)
        for (int i = 0; i < value->count && !hd_is_access(value) && value->op != HD_OP_DERIVED; i++)
            add_useful(r, &useful, value->args[i], varied);
}

static void check_linked_code(const hd_reverser *r, const bool *varied)
{
    HD_EACH_INST (inst, r->survey->f) {
        if (r->survey->in_derivative[inst->block->id] || inst->opaque)
            continue;
        bool gets_gradient =
            inst->op == HD_OP_EXPOSE && r->has_gradient[hd_region_of(r->survey, inst)->number];
        for (int i = 0; inst->op == HD_OP_FOREIGN_CALL && i < inst->count; i++)
            gets_gradient |= varied[inst->args[i]->id];
        if (gets_gradient)
            hd_refuse_gradient(r, inst, "a call of linked code",
                               "call it from a device function that has heddle.custom_gradient");
    }
}

/* Barriers can be run backwards, but an order that threads agree on as they run cannot. */
static void check_order_of_threads(hd_reverser *r)
{
    const hd_survey *s = r->survey;
    HD_EACH (region, s->regions) {
        if (!r->has_gradient[region->number] || region->own || !(region->written || region->aliased))
            continue;
        r->mirrors_barriers = true;
        const hd_inst *order = s->signal ? s->signal : region->array >= 0 ? s->drawn_ticket : NULL;
        bool is_read = false;
        HD_EACH (access, region->accesses)
            is_read |= r->active[access->id] && !hd_is_atomic(access);
        if (order && is_read)
            hd_refuse_gradient(r, order,
                               "threads that pass floats to each other by a lock, a fence or a counter",
                               "write the floats in one launch, and read them in the next");
    }
}

void hd_find_activity(hd_reverser *r)
{
    const hd_survey *s = r->survey;
    r->active = HD_NEW(r->arena, bool, s->f->inst_count);
    r->has_gradient = HD_NEW(r->arena, bool, s->regions.count);
    r->holds_bits = HD_NEW(r->arena, bool, s->regions.count);
    HD_EACH (region, s->regions) {
        if (region->array < 0 || !(r->gradients[region->array] & HD_ACTIVE) ||
            (r->counts_ties && !region->tied))
            continue;
        const hd_type *element = s->program->arrays.at[region->array].type->element;
        r->has_gradient[region->number] = region->has_floats || hd_may_hold_floats(element);
        r->holds_bits[region->number] = holds_only_floats(r, region);
    }
    if (r->counts_ties)
        return;
    const bool *varied = find_varied(r);
    find_useful(r, varied);
    check_linked_code(r, varied);
    check_order_of_threads(r);
}
