#include "compiler/grad/stages/nest.h"

#include "compiler/ir/edit.h"
#include "compiler/passes/gpu/layout.h"

enum { AXES = 3, MOST_INSTRUCTIONS = 6000 };

/* The block after a loop, if only the header leads out. */
static hd_block *only_exit(const hd_function *f, const hd_ir_loop *loop)
{
    const hd_block *header = loop->header;
    if (hd_find_exits(f, loop).count != 1 || header->next_count != 2)
        return NULL;
    hd_block *after = header->next[hd_in_loop(loop, header->next[0])];
    return after->loop == loop->parent && after->preds.count == 1 && after->preds.at[0] == header ? after
                                                                                                  : NULL;
}

static hd_inst *copy_at_exit(hd_function *f, hd_block *exit, hd_inst *value)
{
    HD_EACH (inst, exit->insts)
        if (inst->op == HD_OP_EXIT_COPY && inst->args[0] == value)
            return inst;
    hd_insert_before(f, exit->insts.at[0]);
    return hd_op1(f, HD_OP_EXIT_COPY, value);
}

/* This gives a loop's result a place outside the loop, at which it can be saved. */
static void close_loops(hd_function *f)
{
    hd_insts users = {0};
    HD_EACH_INST (inst, f)
        HD_PUSH(f->arena, users, inst);
    HD_EACH (user, users)
        for (int i = 0; i < user->count; i++) {
            const hd_block *at = user->op == HD_OP_PHI ? user->block->preds.at[i] : user->block;
            const hd_ir_loop *loop = user->args[i]->block ? user->args[i]->block->loop : NULL;
            hd_block *exit = loop && !hd_in_loop(loop, at) ? only_exit(f, loop) : NULL;
            if (exit)
                user->args[i] = copy_at_exit(f, exit, user->args[i]);
        }
}

const hd_counter *hd_counter_of(const hd_nest *nest, const hd_ir_loop *loop)
{
    int number = 0;
    while (nest->f->loops.at[number] != loop)
        number++;
    return &nest->counters[AXES + number];
}

const hd_counter *hd_counter_along(const hd_nest *nest, const hd_block *block, int axis)
{
    for (const hd_ir_loop *loop = block->loop; loop; loop = loop->parent)
        if (hd_counter_of(nest, loop)->strided_axis == axis)
            return hd_counter_of(nest, loop);
    return &nest->counters[axis];
}

const hd_index *hd_index_of(hd_nest *nest, const hd_inst *value)
{
    if (!nest->indices[value->id]) {
        hd_index found = hd_work_out_index(nest, value);
        nest->indices[value->id] = hd_copy(nest->arena, &found, sizeof found);
    }
    return nest->indices[value->id];
}

const hd_form *hd_form_among(hd_nest *nest, const hd_inst *value, hd_variable_set variables)
{
    const hd_index *index = hd_index_of(nest, value);
    return index->is_linear && !(hd_variables_in(&index->form) & ~variables) ? &index->form : NULL;
}

static const hd_form *unbent_form(hd_nest *nest, const hd_inst *value, hd_variable_set variables)
{
    return hd_index_of(nest, value)->is_bent ? NULL : hd_form_among(nest, value, variables);
}

/* A flat axis needs no variable. */
static bool add_variables(hd_nest *nest, hd_counter *counter, int64_t count)
{
    if (count > HD_SMALL || nest->variable_count + counter->digits > HD_MOST_VARIABLES)
        return false;
    counter->count = count;
    bool is_flat = count == 1 && counter < nest->counters + AXES;
    for (int digit = 0; digit < counter->digits && !is_flat; digit++) {
        int64_t above = digit + 1 < counter->digits ? counter->scales[digit + 1] : count;
        nest->box.high[nest->variable_count] = hd_ceiling_quotient(above, counter->scales[digit]) - 1;
        counter->form.times[nest->variable_count++] = counter->scales[digit];
    }
    return true;
}

static void add_loop(hd_nest *nest, const hd_ir_loop *loop, hd_counter *counter)
{
    const hd_counted_loop *counted = &counter->loop;
    if (!only_exit(nest->f, loop) || !hd_find_counted_loop(loop, &counter->loop))
        return;
    const hd_form *start = unbent_form(nest, counted->counter.start, ~0U),
                  *limit = unbent_form(nest, counted->limit, ~0U),
                  *step = unbent_form(nest, counted->counter.step, 0);
    if (!start || !limit || !step)
        return;
    counter->step = counted->counter.subtracts ? -step->constant : step->constant;
    int64_t sign = counted->below ? 1 : -1, pace = sign * counter->step;
    hd_range ends = hd_form_range(limit, &nest->box);
    hd_range reach = {ends.low + (counted->below ? 0 : -pace), ends.high + (counted->below ? pace : 0)};
    if (pace <= 0 || !hd_range_within(reach, hd_type_range(counted->counter.phi->type)))
        return;
    int axis = hd_position_axis(counted->counter.start, NULL);
    bool strides = axis >= 0 && counter->step == nest->counters[axis].count && !hd_variables_in(limit) &&
                   hd_counter_along(nest, loop->header, axis) == &nest->counters[axis];
    hd_form span = hd_form_sum(*limit, strides ? 0 : -1, start);
    span = hd_form_sum(hd_constant_form(counted->inclusive), sign, &span);
    int64_t count = hd_ceiling_quotient((int64_t)hd_form_range(&span, &nest->box).high, strides ? 1 : pace);
    if (count > 0 && add_variables(nest, counter, count) && strides)
        counter->strided_axis = axis;
}

/* Returns false if the grid is too large. The counters keep their digits from earlier tries. */
static bool add_axes(hd_nest *nest)
{
    nest->variable_count = 0;
    nest->box = (hd_box){0};
    nest->may_split = nest->has_split = false;
    for (hd_counter *c = nest->counters; c < nest->counters + nest->counter_count; c++) {
        c->count = 0;
        c->form = (hd_form){0};
        c->strided_axis = -1;
        c->digits += !c->digits;
        c->scales[0] = 1;
    }
    for (int axis = 0; axis < AXES; axis++)
        if (!add_variables(nest, &nest->counters[axis],
                           (int64_t)nest->request->grid[axis] * nest->request->block[axis]))
            return false;
    nest->indices = HD_NEW(nest->arena, hd_index *, nest->f->inst_count);
    return true;
}

/* A loop's start is looked at too, since the loop may join the nest once that is linear. */
static void split_for_writes(hd_nest *nest)
{
    nest->indices = HD_NEW(nest->arena, hd_index *, nest->f->inst_count);
    nest->may_split = true;
    HD_EACH_INST (inst, nest->f) {
        if (hd_has(inst, HD_WRITES) && !hd_is_local(hd_base(inst)))
            hd_index_of(nest, hd_offset(inst));
        if (inst->op == HD_OP_PHI && inst->block->is_header)
            hd_index_of(nest, inst->args[HD_ENTERING]);
    }
    nest->may_split = false;
}

static bool has_plain_pointers(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (inst->type == HD_PTR && inst->op != HD_OP_ADDRESS)
            return false;
    return true;
}

static hd_inst *decide_test(hd_rewriter *r, const hd_inst *old)
{
    hd_nest *nest = *(hd_nest *const *)r->rules.context;
    if (hd_ops[old->op].rule != HD_TEST)
        return NULL;
    const hd_form *a = unbent_form(nest, old->args[0], 0), *b = unbent_form(nest, old->args[1], 0);
    return a && b ? hd_op2(r->to, old->op, hd_integer(r->to, HD_I64, a->constant),
                           hd_integer(r->to, HD_I64, b->constant))
                  : NULL;
}

static bool start_nest(hd_nest *nest, const hd_function *f)
{
    int count = AXES + f->loops.count;
    *nest = (hd_nest){nest->arena, nest->request,
                      f,           HD_NEW(nest->arena, hd_counter, count),
                      count,       .domains = HD_NEW(nest->arena, hd_domain *, f->blocks.count)};
    return add_axes(nest);
}

/* The tests that are the same for the whole launch are decided first, such as that of a range's direction. */
bool hd_find_nest(hd_arena *arena, const hd_stage_request *request, hd_nest *nest)
{
    const hd_function *body = request->program->body;
    if (body->inst_count > MOST_INSTRUCTIONS || hd_find_meeting(body) || !has_plain_pointers(body))
        return false;
    *nest = (hd_nest){arena, .request = request};
    if (!start_nest(nest, body))
        return false;
    hd_function *f = hd_rewrite(arena, body, (hd_rewrite_rules){decide_test, .context = &nest});
    f = hd_rewrite(arena, f, (hd_rewrite_rules){.joins_blocks = true});
    close_loops(f);
    for (bool fits = start_nest(nest, f); fits; fits = add_axes(nest)) {
        HD_EACH (loop, f->loops)
            add_loop(nest, loop, &nest->counters[AXES + loop_at]);
        split_for_writes(nest);
        if (!nest->has_split)
            return true;
    }
    return false;
}

static void add_bends(hd_nest *nest, const hd_inst *value, hd_insts *bends)
{
    const hd_index *index = hd_index_of(nest, value);
    HD_EACH (known, *bends)
        if (known == value)
            return;
    for (int i = 0; index->is_bent && i < value->count; i++)
        add_bends(nest, value->args[i], bends);
    if (index->bend.is_bend)
        HD_PUSH(nest->arena, *bends, (hd_inst *)value);
}

hd_insts hd_find_bends(hd_nest *nest, const hd_inst *value)
{
    hd_insts bends = {0};
    add_bends(nest, value, &bends);
    return bends;
}

hd_constraints hd_straightness(hd_nest *nest, hd_insts bends)
{
    hd_constraints found = {0};
    HD_EACH (inst, bends) {
        const hd_index *index = hd_index_of(nest, inst);
        int64_t other = hd_index_of(nest, inst->args[!index->bend.side])->form.constant;
        if (inst->op != HD_OP_MIN)
            HD_PUSH(nest->arena, found,
                    hd_form_sum(hd_constant_form(inst->op == HD_OP_MAX ? -other : 0), 1, &index->form));
        if (inst->op != HD_OP_MAX && inst->op != HD_OP_WRAP_INDEX)
            HD_PUSH(nest->arena, found,
                    hd_form_sum(hd_constant_form(other - (inst->op != HD_OP_MIN)), -1, &index->form));
    }
    return found;
}

const hd_form *hd_exact_form(hd_nest *nest, const hd_inst *value, const hd_domain *domain)
{
    const hd_form *form = hd_form_among(nest, value, domain->variables);
    hd_constraints wanted = form ? hd_straightness(nest, hd_find_bends(nest, value)) : (hd_constraints){0};
    HD_EACH (constraint, wanted)
        if (hd_variables_in(&constraint) & ~domain->variables ||
            !hd_is_implied(&constraint, &domain->box, domain->constraints))
            return NULL;
    return form;
}

bool hd_as_constraint(hd_nest *nest, const hd_inst *test, bool outcome, hd_variable_set variables,
                      hd_form *constraint)
{
    if (test->op != HD_OP_LESS && test->op != HD_OP_LESS_EQUAL)
        return false;
    const hd_form *smaller = unbent_form(nest, test->args[!outcome], variables),
                  *larger = unbent_form(nest, test->args[outcome], variables);
    if (!smaller || !larger)
        return false;
    *constraint = hd_form_sum(*larger, -1, smaller);
    constraint->constant -= (test->op == HD_OP_LESS) == outcome;
    return true;
}

static void learn(hd_nest *nest, hd_domain *domain, const hd_inst *test, bool outcome)
{
    hd_form constraint;
    if (test->op == HD_OP_NOT) {
        learn(nest, domain, test->args[0], !outcome);
    } else if (test->op == (outcome ? HD_OP_AND : HD_OP_OR)) {
        learn(nest, domain, test->args[0], outcome);
        learn(nest, domain, test->args[1], outcome);
    } else if (test->op == (outcome ? HD_OP_EQUAL : HD_OP_NOT_EQUAL)) {
        hd_inst bound = *test;
        for (bound.op = HD_OP_LESS; bound.op <= HD_OP_LESS_EQUAL; bound.op++)
            learn(nest, domain, &bound, bound.op == HD_OP_LESS_EQUAL);
    } else if (hd_as_constraint(nest, test, outcome, domain->variables, &constraint)) {
        HD_PUSH(nest->arena, domain->constraints, constraint);
    }
}

static void add_counter(hd_nest *nest, hd_domain *domain, const hd_counter *counter)
{
    domain->variables |= hd_variables_in(&counter->form);
    if (counter->digits > 1)
        HD_PUSH(nest->arena, domain->constraints,
                hd_form_sum(hd_constant_form(counter->count - 1), -1, &counter->form));
}

/* A header runs once more than the loop's body, so it has none of that loop's variables. */
const hd_domain *hd_domain_of(hd_nest *nest, const hd_block *block)
{
    if (nest->domains[block->id])
        return nest->domains[block->id];
    hd_domain *domain = nest->domains[block->id] = HD_NEW(nest->arena, hd_domain, 1);
    for (int axis = 0; axis < AXES; axis++)
        add_counter(nest, domain, hd_counter_along(nest, block, axis));
    domain->threads = domain->variables;
    for (const hd_ir_loop *loop = block->loop; loop; loop = loop->parent)
        add_counter(nest, domain, hd_counter_of(nest, loop));
    if (block->is_header)
        domain->variables &= ~hd_variables_in(&hd_counter_of(nest, block->loop)->form);
    for (const hd_block *at = block; at->preds.count; at = at->dominator) {
        const hd_block *from = at->preds.at[0];
        bool is_current = !from->loop || hd_in_loop(from->loop, block);
        if (at->preds.count == 1 && from->next_count == 2 && is_current)
            learn(nest, domain, hd_condition(hd_terminator(from)), from->next[0] == at);
    }
    domain->box = nest->box;
    hd_tighten(&domain->box, domain->constraints);
    return domain;
}

bool hd_is_in_nest(hd_nest *nest, const hd_block *block)
{
    hd_variable_set variables = hd_domain_of(nest, block)->variables;
    for (const hd_ir_loop *loop = block->loop; loop; loop = loop->parent) {
        const hd_counter *counter = hd_counter_of(nest, loop);
        if (!counter->count || !hd_form_among(nest, counter->loop.counter.phi, variables))
            return false;
    }
    return !block->is_header;
}
