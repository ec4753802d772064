/* The entries: deciding what to log, and making programs of the tracer and of the backward function. */
#include "compiler/grad/reverse.h"

static hd_extra_parameters list_parameters(hd_arena *arena, const hd_survey *s, const uint8_t *gradients)
{
    const hd_argument *named = hd_name_arguments(arena, s->program);
    hd_extra_parameters list = {0};
    HD_EACH (name, s->program->captured_names)
        HD_PUSH(arena, list, ((hd_argument){s->program->parameters->items[1 + name_at], name}));
    hd_list_log_parameters(arena, s, &list);
    HD_EACH (array, s->program->arrays) {
        if (!gradients || !(gradients[array_at] & HD_ACTIVE))
            continue;
        const hd_type *type = array.type;
        if (gradients[array_at] & HD_WIDE)
            type = hd_array_type(arena, hd_number_type(HD_F32), type->count, type->layout, false);
        HD_PUSH(arena, list, ((hd_argument){type, hd_format(arena, "%s.gradient", named[array.slot].name)}));
    }
    return list;
}

/* The log and the twins follow the captured arrays, and are named as those are. `gradients` may be NULL. */
static hd_program *make_program(hd_arena *arena, const hd_survey *s, const uint8_t *gradients,
                                const hd_function *body, const char *suffix)
{
    hd_place *place = hd_copy(arena, s->program->place, sizeof *place);
    place->function = hd_format(arena, "%s_%s", place->function, suffix);
    hd_program *program = HD_NEW(arena, hd_program, 1);
    *program = (hd_program){place, s->program->code, s->program->arguments, .body = body};
    hd_extra_parameters extra = list_parameters(arena, s, gradients);
    const hd_type **types = HD_NEW(arena, const hd_type *, 1 + extra.count);
    types[0] = program->arguments;
    HD_EACH (parameter, extra) {
        types[1 + parameter_at] = parameter.type;
        HD_PUSH(arena, program->captured_names, parameter.name);
    }
    program->parameters = hd_compound_type(arena, HD_TUPLE, 1 + extra.count, types);
    hd_find_effects(arena, program);
    return program;
}

/* The fleeting values that `backward` needs, and that are not in the log yet. */
static hd_insts find_recalled(hd_arena *arena, const hd_survey *s, const hd_function *backward)
{
    bool *recalled = HD_NEW(arena, bool, s->f->inst_count);
    HD_EACH_INST (inst, backward)
        for (int i = 0; i < inst->count; i++)
            if (inst->args[i]->op == HD_OP_RECALL)
                recalled[inst->args[i]->number] = true;
    hd_insts found = {0};
    HD_EACH_INST (inst, s->f)
        if (recalled[inst->id])
            HD_PUSH(arena, found, inst);
    return found;
}

static void add_to_log(hd_gradient_plan *plan, hd_survey *s, const hd_inst *value)
{
    int bytes = hd_scalars[value->type].size == 8 ? 8 : 4;
    if (!value->block->loop) {
        s->log[value->id] =
            (hd_log_entry){HD_IN_COLUMN, bytes == 8 ? plan->wide_columns++ : plan->narrow_columns++};
        return;
    }
    s->log[value->id].part = HD_IN_CHUNKS;
    plan->chunk_word_bytes = bytes > plan->chunk_word_bytes ? bytes : plan->chunk_word_bytes;
}

/* A loop's loads of shared memory would make the log grow with its turns, and a tree's are many. So that
 * memory is replayed if it can be. Returns whether the choice has changed. */
static bool choose_replays(const hd_survey *s, hd_insts recalled)
{
    enum { MANY_WORDS = 6 };
    bool changed = false;
    HD_EACH (region, s->regions) {
        int words = 0;
        HD_EACH (value, recalled)
            if (value->op == HD_OP_LOAD && hd_region_of(s, value) == region)
                words += value->block->loop ? MANY_WORDS : 1;
        bool wanted = region->replayed || words >= MANY_WORDS;
        changed |= region->replayed != (wanted && region->replayable);
        region->replayed = wanted && region->replayable;
    }
    return changed;
}

static void empty_log(hd_arena *arena, hd_gradient_plan *plan, hd_survey *s)
{
    s->log = HD_NEW(arena, hd_log_entry, s->f->inst_count);
    plan->narrow_columns = plan->wide_columns = plan->chunk_word_bytes = 0;
}

/* Reading the log's chunks in order takes the branches that lead to them, which may need more of the log. */
static const hd_function *settle_log(hd_arena *arena, hd_gradient_plan *plan, hd_reverser *r)
{
    hd_survey *s = r->survey;
    for (hd_reverser fresh = *r;; *r = fresh) {
        const hd_function *backward = hd_write_backward(r);
        hd_insts recalled = find_recalled(arena, s, backward);
        if (choose_replays(s, recalled))
            empty_log(arena, plan, s);
        else if (!recalled.count)
            return backward;
        else
            HD_EACH (value, recalled)
                add_to_log(plan, s, value);
    }
}

static bool may_widen(const hd_survey *s, const hd_region *region, const hd_type *element)
{
    bool may = hd_is_half(element->scalar) && !region->written && !region->own;
    HD_EACH (access, region->accesses)
        may &= hd_base(access) == region->base && !hd_counts_bytes(access);
    HD_EACH_INST (inst, s->f)
        may &= inst->op != HD_OP_TWIN || hd_origin(inst->args[0]) != region->base;
    return may;
}

static void describe_arrays(const hd_reverser *r, const hd_function *backward, uint8_t *flags)
{
    const hd_survey *s = r->survey;
    HD_EACH (region, s->regions) {
        if (region->array < 0)
            continue;
        const hd_type *element = s->program->arrays.at[region->array].type->element;
        bool leaked = region->written && !hd_may_hold_floats(element) &&
                      (r->holds_bits[region_at] || region->has_floats);
        flags[region->array] |= (region->loaded ? HD_LOADED : 0) | (region->tied ? HD_TIED : 0) |
                                (region->extremum && !region->tied ? HD_SCRIBBLED : 0) |
                                (leaked ? HD_LEAKED : 0) | (may_widen(s, region, element) ? HD_MAY_WIDEN : 0);
    }
    HD_EACH_INST (inst, backward) {
        const hd_inst *origin =
            hd_is_access(inst) || inst->op == HD_OP_EXPOSE ? hd_origin(hd_base(inst)) : inst;
        HD_EACH (array, s->program->arrays)
            flags[array_at] |= origin->op == HD_OP_PARAM && origin->number == array.slot ? HD_NEEDED : 0;
    }
}

/* A pointer that still depends on the path taken, or NULL. */
static const hd_inst *find_lost_pointer(const hd_survey *s)
{
    HD_EACH_INST (inst, s->f)
        if (inst->type == HD_PTR && inst->op != HD_OP_ADDRESS && inst->op != HD_OP_TWIN)
            return inst;
    return NULL;
}

const hd_gradient_plan *hd_plan_gradient(hd_arena *arena, const hd_program *program, hd_launch_class launch)
{
    launch.aliased = hd_copy(arena, launch.aliased, (size_t)program->arrays.count);
    hd_survey *s = hd_survey_kernel(arena, program, launch);
    hd_gradient_plan *plan = HD_NEW(arena, hd_gradient_plan, 1);
    uint8_t *flags = HD_NEW(arena, uint8_t, program->arrays.count),
            *all = HD_NEW(arena, uint8_t, program->arrays.count);
    *plan = (hd_gradient_plan){program->arrays.count, flags, .is_repeatable = s->is_repeatable, .survey = s};
    s->plan = plan;
    bool is_hopeless = s->recursion || find_lost_pointer(s);
    HD_EACH (array, program->arrays) {
        flags[array_at] = (array.written ? HD_WRITTEN : 0) | (array.used && is_hopeless ? HD_LOADED : 0);
        all[array_at] = hd_may_hold_floats(array.type->element) ? HD_ACTIVE : 0;
    }
    if (is_hopeless)
        return plan;
    HD_EACH (region, s->regions)
        if (region->array >= 0 && region->has_floats)
            all[region->array] = HD_ACTIVE;
    hd_reverser r = {arena, s, all, .planning = true};
    describe_arrays(&r, settle_log(arena, plan, &r), flags);
    if (!plan->narrow_columns && !plan->wide_columns && !plan->chunk_word_bytes)
        return plan;
    plan->rehearses = launch.has_run || (plan->chunk_word_bytes && s->is_repeatable);
    plan->has_waves = plan->rehearses && plan->chunk_word_bytes && !program->cooperative;
    plan->tracer = make_program(arena, s, NULL, hd_write_tracer(arena, s), "traced");
    return plan;
}

static void check_kernel(const hd_reverser *r)
{
    const hd_survey *s = r->survey;
    if (s->recursion)
        hd_refuse_gradient(r, s->recursion, "a function that calls itself", "write it as a loop");
    if (find_lost_pointer(s))
        hd_refuse_gradient(r, find_lost_pointer(s), "a derivative whose array depends on the path taken",
                           "call the function separately for each array");
    if (s->plan->tracer && s->plan->rehearses && !s->is_repeatable)
        hd_refuse_gradient(r,
                           s->drawn_ticket ? s->drawn_ticket
                           : s->signal     ? s->signal
                                           : hd_terminator(s->f->blocks.at[0]),
                           "a launch that is over, and whose results depended on the threads' order",
                           "record it on a tape");
}

const hd_program *hd_differentiate(hd_arena *arena, const hd_gradient_plan *plan, const uint8_t *gradients,
                                   bool counts_ties)
{
    hd_survey *s = (hd_survey *)plan->survey; /* only planning changes it */
    hd_reverser r = {arena, s, gradients, .counts_ties = counts_ties};
    check_kernel(&r);
    const hd_function *body = hd_write_backward(&r);
    hd_insts missing = find_recalled(arena, s, body);
    if (missing.count)
        hd_refuse_gradient(&r, missing.at[0], "a value that the forward pass did not keep",
                           "please report this");
    hd_program *program = make_program(arena, s, gradients, body, counts_ties ? "ties" : "backward");
    /* A twin is indexed by its array's strides and extent, so those must be among the facts. */
    for (int i = 0; i < plan->array_count; i++) {
        program->arrays.at[i].used |= gradients[i] & HD_ACTIVE;
        program->arrays.at[i].combined |= gradients[i] & HD_ACTIVE;
    }
    return program;
}
