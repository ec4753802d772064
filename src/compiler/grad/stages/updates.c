#include "compiler/grad/stages/updates.h"

#include "compiler/analysis/control.h"

enum { MOST_ACCESSES = 400, DEEPEST_OFFSET = 24 };

static const hd_variable_set unknown = ~0U;

static const hd_inst *array_of(const hd_inst *access)
{
    return hd_origin(hd_base(access));
}

static hd_insts list_accesses(const hd_nest *nest)
{
    bool *written = HD_NEW(nest->arena, bool, nest->f->inst_count);
    hd_insts found = {0};
    HD_EACH_INST (inst, nest->f)
        if (hd_has(inst, HD_WRITES))
            written[array_of(inst)->id] = !hd_is_local(array_of(inst));
    HD_EACH_INST (inst, nest->f)
        if (hd_is_access(inst) && written[array_of(inst)->id])
            HD_PUSH(nest->arena, found, inst);
    return found;
}

/* The load that `store` adds to, if nothing else uses it and the array is not written in between; or NULL. */
static const hd_inst *find_augend(const hd_inst *store, const int *uses)
{
    const hd_inst *sum = store->op == HD_OP_STORE ? hd_stored(store) : store;
    const hd_inst *load = sum->op == HD_OP_ADD && uses[sum->id] == 1 ? sum->args[0] : store;
    if (load->op != HD_OP_LOAD || uses[load->id] != 1 || load->block != store->block ||
        hd_base(load) != hd_base(store) || hd_offset(load) != hd_offset(store))
        return NULL;
    bool between = false;
    HD_EACH (inst, store->block->insts) {
        between = inst != store && (between || inst == load);
        if (between && hd_has(inst, HD_WRITES) && array_of(inst) == array_of(store))
            return NULL;
    }
    return load;
}

static hd_collision collide(hd_nest *nest, const hd_inst *a, const hd_inst *b, bool turns_too)
{
    if (array_of(a) != array_of(b))
        return HD_NEVER_MEET;
    const hd_domain *first = hd_domain_of(nest, a->block), *second = hd_domain_of(nest, b->block);
    const hd_form *x = hd_exact_form(nest, hd_offset(a), first),
                  *y = hd_exact_form(nest, hd_offset(b), second);
    if (!x || !y || hd_base(a) != array_of(a) || hd_base(b) != array_of(b) || hd_counts_bytes(a) ||
        hd_counts_bytes(b) || hd_accessed_type(a) != hd_accessed_type(b))
        return HD_MAY_MEET;
    hd_variable_set steps = first->threads | second->threads;
    bool knows_turns = true;
    for (const hd_ir_loop *loop = a->block->loop; turns_too && loop; loop = loop->parent)
        if (hd_in_loop(loop, b->block)) {
            steps |= hd_variables_in(&hd_counter_of(nest, loop)->form);
            knows_turns &=
                hd_counter_of(nest, loop)->count && a->block != loop->header && b->block != loop->header;
        }
    hd_collision found = hd_find_collision(x, &first->box, y, &second->box, steps);
    return found == HD_MEET_IN_STEP && (first->threads != second->threads || !knows_turns) ? HD_MAY_MEET
                                                                                           : found;
}

bool hd_is_own_element(const hd_updates *u, const hd_inst *access)
{
    HD_EACH (other, u->accesses)
        if (collide(u->nest, access, other, false) == HD_MAY_MEET)
            return false;
    return true;
}

/* Whether the access at this place in the list reads what the element held before the launch. */
static bool reads_first(const hd_updates *u, int at)
{
    const hd_inst *read = u->accesses.at[at];
    HD_EACH (other, u->accesses) {
        hd_collision found = hd_has(other, HD_WRITES) ? collide(u->nest, read, other, true) : HD_NEVER_MEET;
        if (found == HD_MAY_MEET || (found == HD_MEET_IN_STEP && other_at < at))
            return false;
    }
    return read->op == HD_OP_LOAD || read->op == HD_OP_ATOMIC_EXCH;
}

static bool is_counter(const hd_nest *nest, const hd_inst *value)
{
    const hd_counter *counter =
        value->op == HD_OP_PHI && value->block->is_header ? hd_counter_of(nest, value->block->loop) : NULL;
    return counter && counter->count && counter->loop.counter.phi == value;
}

static bool comes_out_of_loop(const hd_block *from, const hd_block *to)
{
    return from && from->loop && !hd_in_loop(from->loop, to);
}

static bool is_result_or_state(const hd_nest *nest, const hd_control *control, const hd_inst *value)
{
    if (value->op != HD_OP_PHI)
        return value->op == HD_OP_EXIT_COPY || (hd_has(value, HD_READS) && hd_is_local(array_of(value)));
    bool found = value->block->is_header && !is_counter(nest, value);
    for (int i = 0; !value->block->is_header && i < value->count; i++) {
        found |= comes_out_of_loop(value->args[i]->block, value->block);
        HD_EACH (branch, control[value->block->preds.at[i]->id].deciders)
            found |= comes_out_of_loop(branch->block, value->block);
    }
    return found;
}

/* A loop of the program computes such a value once, but a gather might do so in every turn. */
static void add_costly_invariants(hd_updates *u)
{
    enum { COSTLY = 16 };
    hd_nest *nest = u->nest;
    int *costs = HD_NEW(nest->arena, int, nest->f->inst_count);
    HD_EACH_INST (inst, nest->f) {
        int cost = u->is_fleeting[inst->id] ? COSTLY : 0;
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            cost = costs[arg->id] > cost ? costs[arg->id] : cost;
            if (costs[arg->id] >= COSTLY && hd_is_float(arg->type) && inst->op != HD_OP_PHI &&
                comes_out_of_loop(inst->block, arg->block) && !hd_depends_only_on_arguments(arg) &&
                hd_domain_of(nest, arg->block)->threads == hd_domain_of(nest, inst->block)->threads)
                u->is_fleeting[arg->id] = true;
        }
        costs[inst->id] = cost + (hd_is_float(inst->type) && cost < COSTLY ? hd_cost_of(inst) : 0);
    }
}

static void find_fleeting(hd_updates *u, const hd_control *control, const int *uses, const bool *adds)
{
    HD_EACH (access, u->accesses)
        u->remainder_saves |= uses[access->id] && !adds[access->id] && !reads_first(u, access_at);
    HD_EACH (access, u->accesses)
        u->is_fleeting[access->id] = u->remainder_saves;
    HD_EACH_INST (inst, u->nest->f)
        u->is_fleeting[inst->id] |= is_result_or_state(u->nest, control, inst);
    add_costly_invariants(u);
}

static hd_variable_set variables_behind(hd_nest *nest, const hd_inst *value, int depth)
{
    const hd_index *index = hd_index_of(nest, value);
    if (index->is_linear && !index->is_bent)
        return hd_variables_in(&index->form);
    if (value->op == HD_OP_THREAD_INDEX || value->op == HD_OP_BLOCK_INDEX)
        return hd_variables_in(&nest->counters[value->number].form);
    hd_variable_set found = !depth || value->op == HD_OP_PHI || value->op == HD_OP_EXIT_COPY ? unknown : 0;
    for (int i = 0; found != unknown && i < value->count; i++)
        found |= variables_behind(nest, value->args[i], depth - 1);
    return found;
}

hd_form hd_guess_form(hd_nest *nest, const hd_inst *offset, hd_variable_set variables)
{
    enum { FAR = 1 << 10 };
    const hd_form *linear = hd_form_among(nest, offset, variables);
    if (linear)
        return *linear;
    if (offset->op == HD_OP_WRAP_INDEX ||
        (offset->op == HD_OP_CONVERT && hd_is_integer(offset->args[0]->type)))
        return hd_guess_form(nest, offset->args[0], variables);
    const hd_form *stride =
        offset->op == HD_OP_OFFSET ? hd_form_among(nest, offset->args[HD_OFFSET_STRIDE], 0) : NULL;
    if (offset->op == HD_OP_ADD || (stride && hd_magnitude(stride->constant) <= FAR)) {
        hd_form first = hd_guess_form(nest, offset->args[0], variables),
                second = hd_guess_form(nest, offset->args[1], variables);
        HD_EACH_VARIABLE(v, variables)
        second.times[v] = hd_magnitude(second.times[v]) < FAR ? second.times[v] : FAR + v;
        second.constant = 0;
        return hd_form_sum(first, stride ? stride->constant : 1, &second);
    }
    hd_form guess = stride ? hd_guess_form(nest, offset->args[HD_OFFSET_START], variables) : (hd_form){0};
    const hd_inst *irregular = stride ? offset->args[HD_OFFSET_INDEX] : offset;
    HD_EACH_VARIABLE(v, variables & variables_behind(nest, irregular, DEEPEST_OFFSET))
    guess.times[v] = FAR + v;
    return guess;
}

typedef struct {
    const hd_updates *u;
    hd_update *update;
    bool *seen;
} slice;

static void need(slice *s, const hd_inst *value)
{
    if (value->block && !s->seen[value->id])
        HD_PUSH(s->u->nest->arena, s->update->needs, (hd_inst *)value);
    s->seen[value->id] = true;
}

static void need_deciders(slice *s, const hd_control *control, const hd_block *block)
{
    HD_EACH (branch, control[block->id].deciders)
        need(s, branch);
}

/* Fills in `needs`. Returns false if that takes a value from the middle of some other loop, or a saved one
 * from outside a grid-stride loop. */
static bool find_needs(const hd_updates *u, const hd_control *control, hd_update *update)
{
    slice s = {u, update, HD_NEW(u->nest->arena, bool, u->nest->f->inst_count)};
    need(&s, update->amount);
    need_deciders(&s, control, update->inst->block);
    HD_EACH (value, update->needs) {
        bool is_given = u->is_fleeting[value->id] || is_counter(u->nest, value);
        bool has_other_threads = u->is_fleeting[value->id] &&
                                 hd_domain_of(u->nest, value->block)->threads != update->domain->threads;
        if (comes_out_of_loop(value->block, update->inst->block) || has_other_threads)
            return false;
        need_deciders(&s, control, value->block);
        for (int i = 0; !is_given && i < value->count; i++) {
            need(&s, value->args[i]);
            if (value->op == HD_OP_PHI)
                need(&s, hd_terminator(value->block->preds.at[i]));
        }
    }
    return true;
}

/* Whether `value` can be computed anywhere, from the counters and from arrays that do not change. */
static bool is_steady(const hd_updates *u, const hd_inst *value)
{
    bool steady = !u->is_fleeting[value->id] && !hd_has(value, HD_WRITES);
    const hd_index *index = hd_index_of(u->nest, value);
    for (int i = 0; steady && (!index->is_linear || index->is_bent) && i < value->count; i++)
        steady = is_steady(u, value->args[i]);
    return steady;
}

static bool describe_target(const hd_updates *u, hd_update *update)
{
    hd_nest *nest = u->nest;
    const hd_inst *offset = hd_offset(update->inst);
    hd_variable_set foreign = ~update->domain->variables;
    update->offset = hd_form_among(nest, offset, ~foreign);
    update->owners = variables_behind(nest, offset, DEEPEST_OFFSET);
    if (update->offset && !hd_exact_form(nest, offset, update->domain)) {
        update->bends = hd_find_bends(nest, offset);
        update->straight = hd_straightness(nest, update->bends);
    }
    return !(update->owners & foreign) && is_steady(u, offset) && !hd_counts_bytes(update->inst) &&
           hd_base(update->inst)->op == HD_OP_PARAM && hd_depends_only_on_arguments(hd_extent(update->inst));
}

/* Additions commute with each other, but with nothing else that reaches their elements. */
static bool commutes(const hd_updates *u, const hd_inst *update, const bool *adds)
{
    HD_EACH (other, u->accesses) {
        bool alike = adds[other->id] && hd_accessed_type(other) == hd_accessed_type(update);
        if (!alike && collide(u->nest, update, other, false) != HD_NEVER_MEET)
            return false;
    }
    return true;
}

hd_updates hd_find_updates(hd_nest *nest)
{
    hd_arena *arena = nest->arena;
    hd_updates u = {nest, list_accesses(nest), .is_fleeting = HD_NEW(arena, bool, nest->f->inst_count)};
    if (u.accesses.count > MOST_ACCESSES)
        return (hd_updates){.nest = nest};
    const int *uses = hd_count_uses(arena, nest->f);
    const hd_control *control = hd_find_control(arena, nest->f);
    bool *adds = HD_NEW(arena, bool, nest->f->inst_count);
    HD_EACH (access, u.accesses) {
        const hd_inst *load = find_augend(access, uses);
        adds[access->id] = load || (access->op == HD_OP_ATOMIC_ADD && !uses[access->id]);
        if (load)
            adds[load->id] = true;
    }
    find_fleeting(&u, control, uses, adds);
    HD_EACH (inst, u.accesses) {
        if (!adds[inst->id] || inst->op == HD_OP_LOAD || !hd_is_float(hd_accessed_type(inst)))
            continue;
        hd_update update = {inst, inst->op == HD_OP_STORE ? hd_stored(inst)->args[1] : hd_stored(inst),
                            .domain = hd_domain_of(nest, inst->block)};
        if (hd_is_in_nest(nest, inst->block) && describe_target(&u, &update) && commutes(&u, inst, adds) &&
            find_needs(&u, control, &update))
            HD_PUSH(arena, u.movable, update);
    }
    return u;
}
