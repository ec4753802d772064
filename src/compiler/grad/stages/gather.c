/* The code of a gather. Each visit is a copy of the whole program, in which the counters are given, the loops
 * around the updates take one turn, and nothing is written. Pruning then leaves just what the sums need. */
#include "compiler/grad/stages/code.h"

#include "compiler/grad/reverse.h"

/* A load that is the same in all of a thread's turns, and so is done before them. */
typedef struct {
    const hd_visit *visit;
    const hd_inst *old;
    hd_inst *value;
} early_load;

typedef struct {
    hd_stage_writer w;
    const hd_gather *g;
    hd_inst *dimensions[HD_MOST_VARIABLES]; /* as int32 */
    hd_inst *last_chunk;                    /* whether the thread has that one */
    hd_memory *sums;                        /* each has an item for each of the kept owners' points */
    hd_inst *item;
    const hd_visit *visit;
    HD_LIST(early_load) early;
    hd_constraints assumed; /* of the dimensions, in the code that is being written */
} gatherer;

/* For a form in the dimensions. */
static hd_inst *write_form(gatherer *t, const hd_form *form, hd_scalar type)
{
    hd_function *f = t->w.f;
    hd_wide size = hd_magnitude(form->constant);
    HD_EACH_VARIABLE(d, hd_variables_in(form))
    size += (hd_wide)hd_magnitude(form->times[d]) *
            (hd_magnitude(t->g->box.low[d]) + hd_magnitude(t->g->box.high[d]) + 1);
    hd_scalar working = size <= INT32_MAX ? HD_I32 : HD_I64;
    hd_inst *sum = hd_integer(f, working, 0);
    for (int d = t->g->dimension_count - 1; d >= 0; d--) {
        if (!form->times[d])
            continue;
        hd_inst *term = hd_exact(f, HD_OP_MULTIPLY, hd_convert(f, t->dimensions[d], working),
                                 hd_stage_number(&t->w, working, hd_magnitude(form->times[d])));
        sum = hd_exact(f, form->times[d] < 0 ? HD_OP_SUBTRACT : HD_OP_ADD, sum, term);
    }
    sum = hd_exact(f, form->constant < 0 ? HD_OP_SUBTRACT : HD_OP_ADD, sum,
                   hd_stage_number(&t->w, working, hd_magnitude(form->constant)));
    return hd_convert(f, sum, type);
}

/* For a form in the nest's variables. */
static hd_inst *write_value(gatherer *t, const hd_form *form, hd_scalar type)
{
    hd_form changed = hd_substitute(form, t->visit->values);
    return write_form(t, &changed, type);
}

/* Goes on only if a constraint on the dimensions holds. A length stands alone, as the pass `interior`
 * expects. */
static void require(gatherer *t, hd_form constraint, hd_block *otherwise)
{
    if (hd_is_implied(&constraint, &t->g->box, t->assumed))
        return;
    hd_form terms = constraint;
    terms.constant = 0;
    bool is_upper = constraint.constant > 0;
    terms = hd_form_sum((hd_form){0}, is_upper ? -1 : 1, &terms);
    hd_inst *value = write_form(t, &terms, HD_I64);
    hd_inst *bound =
        hd_stage_number(&t->w, HD_I64, is_upper ? constraint.constant + 1 : -constraint.constant);
    hd_require(t->w.f,
               is_upper ? hd_op2(t->w.f, HD_OP_LESS, value, bound)
                        : hd_op2(t->w.f, HD_OP_LESS_EQUAL, bound, value),
               otherwise);
}

static bool holds_in_visit(const gatherer *t, const hd_form *constraint)
{
    hd_form changed = hd_substitute(constraint, t->visit->values);
    return hd_form_range(constraint, &t->visit->box).low >= 0 ||
           hd_is_implied(&changed, &t->g->box, t->assumed);
}

static hd_variable_set variables_of(const gatherer *t)
{
    return hd_domain_of(t->w.nest, t->visit->block)->variables;
}

/* The form of an integer, if it holds throughout the visit; else NULL. */
static const hd_form *form_in_visit(const gatherer *t, const hd_inst *old)
{
    hd_nest *nest = t->w.nest;
    const hd_form *form = hd_form_among(nest, old, variables_of(t));
    hd_constraints straight = form ? hd_straightness(nest, hd_find_bends(nest, old)) : (hd_constraints){0};
    HD_EACH (constraint, straight)
        if (hd_variables_in(&constraint) & ~variables_of(t) || !holds_in_visit(t, &constraint))
            return NULL;
    return form;
}

static hd_inst *write_position(gatherer *t, int axis)
{
    const hd_counter *counter = hd_counter_along(t->w.nest, t->visit->block, axis);
    hd_inst *value = write_value(t, &counter->form, HD_I32);
    return counter->strided_axis < 0 ? value
                                     : hd_divide_natural(t->w.f, HD_OP_MODULO, value,
                                                         hd_stage_number(&t->w, HD_I32, counter->step));
}

static hd_inst *replace_place_in_grid(gatherer *t, const hd_inst *old)
{
    const hd_stage_request *request = t->w.nest->request;
    int axis = hd_position_axis(old, NULL);
    if (axis >= 0)
        return hd_convert(t->w.f, write_position(t, axis), old->type);
    if (old->op == HD_OP_BLOCK_DIM || old->op == HD_OP_GRID_DIM)
        return hd_stage_number(&t->w, HD_I32,
                               (old->op == HD_OP_GRID_DIM ? request->grid : request->block)[old->number]);
    if (old->op != HD_OP_THREAD_INDEX && old->op != HD_OP_BLOCK_INDEX)
        return NULL;
    return hd_divide_natural(t->w.f, old->op == HD_OP_THREAD_INDEX ? HD_OP_MODULO : HD_OP_FLOOR_DIVIDE,
                             write_position(t, (int)old->number),
                             hd_stage_number(&t->w, HD_I32, request->block[old->number]));
}

/* Sums and products are copied as they are, since the passes know the arrays' own strides best. */
static hd_inst *simplify(gatherer *t, const hd_inst *old)
{
    hd_form constraint;
    for (int outcome = 0; outcome < 2; outcome++)
        if (hd_as_constraint(t->w.nest, old, outcome, variables_of(t), &constraint) &&
            holds_in_visit(t, &constraint))
            return hd_integer(t->w.f, HD_BOOL, outcome);
    bool is_costly = (old->op >= HD_OP_FLOOR_DIVIDE && old->op <= HD_OP_MAX) || old->op == HD_OP_WRAP_INDEX ||
                     old->op == HD_OP_PHI || old->op == HD_OP_THREAD_INDEX || old->op == HD_OP_BLOCK_INDEX;
    const hd_form *form = is_costly ? form_in_visit(t, old) : NULL;
    return form ? write_value(t, form, old->type) : replace_place_in_grid(t, old);
}

static bool is_around_visit(const gatherer *t, const hd_ir_loop *loop)
{
    return !loop || hd_in_loop(loop, t->visit->block);
}

static hd_inst *load_saved(gatherer *t, const hd_inst *old)
{
    hd_memory memory;
    if (!old->block || !is_around_visit(t, old->block->loop) || !hd_find_scratch(&t->w, old, &memory))
        return NULL;
    hd_scratch_layout layout = hd_lay_out_scratch(t->w.staging->updates, old);
    return hd_convert(t->w.f, hd_load_item(t->w.f, memory, write_value(t, &layout.offset, HD_I32)),
                      old->type);
}

static void add_summand(gatherer *t, const hd_region_copy *c, hd_summand summand)
{
    hd_function *f = t->w.f;
    hd_block *bent = hd_block_new(f);
    HD_EACH (constraint, summand.update->straight)
        if (!holds_in_visit(t, &constraint))
            require(t, hd_substitute(&constraint, t->visit->values), bent);
    hd_memory sum = t->sums[summand.sum];
    hd_add_to_item(f, sum, t->item, hd_copied(c, summand.update->amount, 0), true);
    hd_end_if(f, bent);
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    gatherer *t = c->context;
    HD_EACH (summand, t->visit->summands)
        if (summand.update->inst == old)
            add_summand(t, c, summand);
    HD_EACH (load, t->early)
        if (load.visit == t->visit && load.old == old)
            return load.value;
    hd_inst *saved = load_saved(t, old);
    if (saved)
        return saved;
    if (old->op == HD_OP_ATOMIC_EXCH) {
        hd_inst model = hd_copied_model(c, old, 0);
        model.op = HD_OP_LOAD;
        model.count = hd_ops[HD_OP_LOAD].arity;
        return hd_add(c->to, model);
    }
    if (hd_has(old, HD_ACTS))
        return hd_integer(c->to, old->type == HD_VOID ? HD_BOOL : old->type, 0);
    return old->block && !is_around_visit(t, old->block->loop) ? NULL : simplify(t, old);
}

static void enter_block(const hd_region_copy *c, const hd_block *old)
{
    for (int i = 0; i < hd_phi_count(old); i++) {
        hd_inst *given = replace(c, old->insts.at[i], 0);
        if (given)
            hd_set_copied(c, old->insts.at[i], 0, given);
    }
}

static hd_block *follow_edge(const hd_region_copy *c, const hd_block *old, int side)
{
    const hd_block *target = old->next[side];
    bool ends_turn = old->loop && is_around_visit(c->context, old->loop) &&
                     (target == old->loop->header || !hd_in_loop(old->loop, target));
    return ends_turn ? c->end : NULL;
}

static void require_inside(gatherer *t, hd_block *otherwise)
{
    const hd_visit *visit = t->visit;
    HD_EACH_VARIABLE(v, variables_of(t))
    {
        require(t, hd_form_sum(hd_constant_form(-visit->box.low[v]), 1, &visit->values[v]), otherwise);
        require(t, hd_form_sum(hd_constant_form(visit->box.high[v]), -1, &visit->values[v]), otherwise);
    }
    for (int axis = 0; axis < 3; axis++) {
        const hd_counter *counter = hd_counter_along(t->w.nest, visit->block, axis);
        hd_form room = hd_form_sum(hd_constant_form(counter->count - 1), -1, &counter->form);
        if (!holds_in_visit(t, &room))
            require(t, hd_substitute(&room, visit->values), otherwise);
    }
}

static hd_region_copy start_copy(gatherer *t)
{
    static const hd_copy_rules rules = {.replace = replace, .divert = follow_edge, .entered = enter_block};
    hd_region_copy c = {t->w.f, t->w.nest->f, 1, hd_block_new(t->w.f), &rules, .context = t};
    hd_start_copy(&c);
    return c;
}

/* Gives the offset in the dimensions, if that has only owners, and lies inside the array for all of them. */
static bool may_load_early(const gatherer *t, const hd_inst *load, hd_form *offset)
{
    if (load->op != HD_OP_LOAD || t->w.staging->updates->is_fleeting[load->id] ||
        hd_base(load)->op != HD_OP_PARAM)
        return false;
    const hd_form *form = form_in_visit(t, hd_offset(load)), *extent = form_in_visit(t, hd_extent(load));
    if (!form || !extent || hd_counts_bytes(load) || !hd_depends_only_on_arguments(hd_extent(load)))
        return false;
    *offset = hd_substitute(form, t->visit->values);
    return !(hd_variables_in(offset) & ~hd_owners_of(t->g)) &&
           hd_range_within(hd_form_range(offset, &t->g->box), (hd_range){0, extent->constant - 1});
}

/* A C compiler does not move a load that is guarded, or that an atomic might overwrite. */
static void load_early(gatherer *t, const hd_visit *visit)
{
    t->visit = visit;
    hd_insts needs = hd_list_needs(t->w.nest, visit);
    HD_EACH (old, needs) {
        hd_form offset;
        if (!may_load_early(t, old, &offset))
            continue;
        hd_region_copy c = start_copy(t);
        hd_memory memory = {hd_copy_slice(&c, hd_base(old), 0), hd_copy_slice(&c, hd_extent(old), 0),
                            old->type};
        early_load made = {visit, old, hd_load_item(t->w.f, memory, write_form(t, &offset, HD_I64))};
        HD_PUSH(t->w.nest->arena, t->early, made);
    }
}

static void write_visit(gatherer *t, const hd_visit *visit)
{
    t->visit = visit;
    hd_region_copy c = start_copy(t);
    require_inside(t, c.end);
    hd_copy_whole(&c);
    hd_block_start(t->w.f, c.end);
}

/* An element that nothing was added to need not exist. */
static void write_sums(gatherer *t)
{
    hd_function *f = t->w.f;
    HD_EACH (visit, t->g->visits)
        HD_EACH (summand, visit->summands) {
            const hd_sum *sum = &t->g->sums.at[summand.sum];
            const hd_inst *old = summand.update->inst;
            if (sum->first != summand.update)
                continue;
            t->visit = visit;
            f->place = old->place;
            hd_region_copy c = start_copy(t);
            hd_inst *total = hd_load_item(f, t->sums[summand.sum], t->item);
            hd_require(f, hd_op2(f, HD_OP_NOT_EQUAL, total, hd_real(f, total->type, 0)), c.end);
            hd_memory target = {hd_copy_slice(&c, hd_base(old), 0), hd_copy_slice(&c, hd_extent(old), 0),
                                hd_accessed_type(old)};
            hd_inst *offset = sum->first->offset ? write_form(t, &sum->offset, HD_I64)
                                                 : hd_copy_slice(&c, hd_offset(old), 0);
            hd_add_to_item(f, target, offset, total, t->g->is_plain);
            hd_end_if(f, c.end);
        }
}

static void write_visits(gatherer *t)
{
    HD_EACH (visit, t->g->visits)
        write_visit(t, visit);
}

static void clear_sums(gatherer *t)
{
    for (int i = 0; i < t->g->sums.count; i++)
        hd_store_item(t->w.f, t->sums[i], t->item, hd_real(t->w.f, t->sums[i].type, 0));
}

static void add_part(gatherer *t, hd_part part, hd_inst *number)
{
    hd_inst *distance = hd_exact(t->w.f, HD_OP_MULTIPLY, number, hd_stage_number(&t->w, HD_I32, part.scale));
    t->dimensions[part.dimension] = hd_exact(t->w.f, HD_OP_ADD, t->dimensions[part.dimension], distance);
}

/* Runs `body` for each point of the first `count` of the kept owners. */
static void for_kept(gatherer *t, int count, void (*body)(gatherer *))
{
    if (!count) {
        body(t);
        return;
    }
    hd_function *f = t->w.f;
    hd_part part = t->g->kept.at[count - 1];
    hd_inst *item = t->item, *start = t->dimensions[part.dimension];
    hd_for each = hd_begin_for(f, hd_i32(f, 0), hd_i32(f, (int)part.count), hd_i32(f, 1));
    t->item = hd_scaled(f, item, (int)part.count, each.counter);
    add_part(t, part, each.counter);
    for_kept(t, count - 1, body);
    hd_end_for(f, each);
    t->item = item;
    t->dimensions[part.dimension] = start;
}

/* Goes on only if the constraint holds for all of the kept owners' points, and assumes it from then on. */
static void require_for_all_kept(gatherer *t, const hd_form *constraint, hd_block *otherwise)
{
    hd_form worst = hd_substitute(constraint, t->visit->values);
    HD_EACH_VARIABLE(d, hd_owners_of(t->g))
    {
        worst.constant += worst.times[d] * (worst.times[d] < 0 ? t->g->box.high : t->g->box.low)[d];
        worst.times[d] = 0;
    }
    if (hd_is_implied(&worst, &t->g->box, t->assumed) || hd_form_range(&worst, &t->g->box).high < 0)
        return;
    require(t, worst, otherwise);
    HD_PUSH(t->w.nest->arena, t->assumed, worst);
}

/* Away from the edges, a window needs none of its tests. Its loads are then all in flight together. */
static void write_window(gatherer *t)
{
    hd_block *near_edge = hd_block_new(t->w.f);
    HD_EACH (visit, t->g->visits)
        HD_EACH (summand, visit->summands) {
            t->visit = visit;
            HD_EACH (constraint, summand.update->domain->constraints)
                require_for_all_kept(t, &constraint, near_edge);
        }
    for_kept(t, t->g->kept.count, write_visits);
    if (!t->assumed.count)
        return;
    t->assumed = (hd_constraints){0};
    hd_block *after = hd_begin_else(t->w.f, near_edge);
    for_kept(t, t->g->kept.count, write_visits);
    hd_end_if(t->w.f, after);
}

/* Where lanes take turns along a dimension, the last turn may pass its end. */
static void write_turn(gatherer *t)
{
    hd_function *f = t->w.f;
    hd_block *beyond = hd_block_new(f);
    hd_part lanes = t->g->axes[0].count ? t->g->axes[0].at[0] : (hd_part){.count = 1};
    if (hd_length_along(&t->g->box, lanes.dimension) % lanes.count)
        hd_require(f,
                   hd_op2(f, HD_OP_LESS, t->dimensions[lanes.dimension],
                          hd_stage_number(&t->w, HD_I32, t->g->box.high[lanes.dimension] + 1)),
                   beyond);
    (t->g->kept.count ? write_window : write_visits)(t);
    hd_end_if(f, beyond);
}

static void write_loops(gatherer *t, int count)
{
    if (!count) {
        write_turn(t);
        return;
    }
    hd_function *f = t->w.f;
    hd_part part = t->g->loops.at[count - 1];
    hd_inst *start = t->dimensions[part.dimension], *limit = hd_stage_number(&t->w, HD_I32, part.count);
    if (part.last_count)
        limit = hd_select(f, t->last_chunk, hd_stage_number(&t->w, HD_I32, part.last_count), limit);
    hd_for each = hd_begin_for(f, hd_i32(f, 0), limit, hd_i32(f, 1));
    add_part(t, part, each.counter);
    write_loops(t, count - 1);
    hd_end_for(f, each);
    t->dimensions[part.dimension] = start;
}

static hd_inst *sum_over_warp(hd_function *f, hd_inst *value)
{
    for (int distance = HD_WARP / 2; distance; distance /= 2)
        value = hd_op2(f, HD_OP_ADD, value, hd_shuffle(f, HD_OP_SHUFFLE_XOR, value, hd_i32(f, distance)));
    return value;
}

/* The lanes have sums for the same elements. So they add those up, and each then hands in one of the `count`
 * items from `first` on. */
static void write_sums_of_warp(gatherer *whole, int first, int count)
{
    gatherer t = *whole;
    hd_function *f = t.w.f;
    hd_inst *lane = hd_unpinned(f, HD_OP_LANE, HD_I32, 0),
            *item = hd_exact(f, HD_OP_ADD, lane, hd_i32(f, first));
    t.sums = hd_copy(f->arena, t.sums, (size_t)t.g->sums.count * sizeof *t.sums);
    for (hd_memory *sum = t.sums; sum < t.sums + t.g->sums.count; sum++) {
        hd_inst *own = hd_real(f, sum->type, 0);
        for (int i = 0; i < count; i++)
            own = hd_select(f, hd_op2(f, HD_OP_EQUAL, lane, hd_i32(f, i)),
                            sum_over_warp(f, hd_load_item(f, *sum, hd_i32(f, first + i))), own);
        *sum = hd_variable_new(f, own);
    }
    HD_EACH (part, t.g->kept) {
        add_part(&t, part, hd_divide_natural(f, HD_OP_MODULO, item, hd_i32(f, (int)part.count)));
        item = hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, item, hd_i32(f, (int)part.count));
    }
    write_sums(&t);
    whole->w = t.w;
}

/* The chunks are the last part of all. */
static void take_position(gatherer *t, int axis, hd_block *outside)
{
    hd_function *f = t->w.f;
    hd_parts parts = t->g->axes[axis];
    hd_inst *left = hd_stage_position(f, axis);
    int64_t count = 1;
    HD_EACH (part, parts)
        count *= part.count;
    if (t->g->block[axis] > 1)
        hd_require(f, hd_op2(f, HD_OP_LESS, left, hd_stage_number(&t->w, HD_I32, count)), outside);
    HD_EACH (part, parts) {
        hd_inst *length = hd_stage_number(&t->w, HD_I32, part.count);
        add_part(t, part, part_at + 1 < parts.count ? hd_op2(f, HD_OP_MODULO, left, length) : left);
        t->last_chunk = hd_op2(f, HD_OP_EQUAL, hd_exact(f, HD_OP_ADD, left, hd_i32(f, 1)), length);
        left = hd_op2(f, HD_OP_FLOOR_DIVIDE, left, length);
    }
}

hd_stage hd_write_gather(const hd_staging *staging, const hd_gather *g)
{
    gatherer t = {hd_begin_stage_code(staging, g->grid, g->block), .g = g};
    hd_function *f = t.w.f;
    f->place = g->sums.at[0].first->inst->place;
    int items = g->kept.count ? (int)hd_volume(&g->box, hd_owners_of(g)) : 1;
    t.item = hd_i32(f, 0);
    t.sums = HD_NEW(f->arena, hd_memory, g->sums.count);
    HD_EACH (sum, g->sums)
        t.sums[sum_at] = hd_local_memory(f, hd_adjoint_type(hd_accessed_type(sum.first->inst)), items);
    HD_EACH_VARIABLE(d, hd_dimensions_of(g))
    t.dimensions[d] = hd_stage_number(&t.w, HD_I32, g->box.low[d]);
    hd_block *outside = hd_block_new(f);
    for (int axis = 0; axis < 3; axis++)
        take_position(&t, axis, outside);
    for_kept(&t, g->kept.count, clear_sums);
    for (int i = 0; g->loops.count && !g->kept.count && i < g->visits.count; i++)
        load_early(&t, g->visits.at[i]);
    write_loops(&t, g->loops.count);
    bool sums_in_warp = t.w.nest->request->gpu && g->lanes_share_sums;
    for (int first = 0; sums_in_warp && first < items; first += HD_WARP)
        write_sums_of_warp(&t, first, items - first < HD_WARP ? items - first : HD_WARP);
    if (!sums_in_warp)
        for_kept(&t, g->kept.count, write_sums);
    hd_end_if(f, outside);
    return hd_end_stage_code(&t.w, "gather");
}
