/* Flattens a loop's body into an hd_turn, by if-conversion.
 *
 *     if a[k] > best:                  x = a[k]
 *         best = a[k]          ->      p = best < x
 *         n += b[k]                    y = b[k], with the guard p
 *                                      best, n = select(p, x, best), select(p, n + y, n)
 */
#include "compiler/passes/gpu/rows/turn.h"

/* A longer body would not fit in a thread's registers several times over. */
enum { MOST_INSTRUCTIONS = 400, DEEPEST_UNIFORM = 6 };

typedef struct {
    const hd_kernel_plan *plan;
    hd_turn *t;
    hd_inst **nodes;  /* by the kernel's id */
    hd_inst **guards; /* by block: whether a turn that goes all the way round passes it */
    bool *in_store;   /* by the kernel's id: a store's offset depends on it */
    hd_insts accesses;
} flattening;

hd_node *hd_node_of(hd_turn *t, const hd_inst *node)
{
    while (t->nodes.count <= node->id)
        HD_PUSH(t->f->arena, t->nodes, NULL);
    if (t->nodes.at[node->id])
        return t->nodes.at[node->id];
    hd_node *info = t->nodes.at[node->id] = HD_NEW(t->f->arena, hd_node, 1);
    /* No pointer passes between threads, so each works out its own. */
    info->on_turn = node->op == HD_OP_ADDRESS;
    for (int i = 0; i < node->count; i++) {
        const hd_node *operand = hd_node_of(t, node->args[i]);
        info->on_row |= operand->on_row;
        info->on_turn |= operand->on_turn;
        info->on_load |= operand->on_load;
    }
    return info;
}

hd_inst *hd_new_input(hd_turn *t, hd_scalar type, const hd_inst *old)
{
    hd_inst *input = hd_phi(t->f, type, 1, NULL);
    input->args[0] = old ? (hd_inst *)old : input;
    *hd_node_of(t, input) = (hd_node){.old = old, .on_row = true};
    return input;
}

void hd_rely_on(hd_turn *t, hd_inst *condition)
{
    t->valid = hd_op2(t->f, HD_OP_AND, t->valid, condition);
}

/* Whether every thread can work `value` out for itself, from the launch's arguments. */
static bool is_uniform(const hd_inst *value, int depth)
{
    if (!value->block)
        return value->op != HD_OP_THREAD_INDEX && value->op != HD_OP_BLOCK_INDEX &&
               value->op != HD_OP_GRID_DIM;
    bool uniform = depth && value->op != HD_OP_PHI && hd_ops[value->op].effects == HD_PURE;
    for (int i = 0; uniform && i < value->count; i++)
        uniform = is_uniform(value->args[i], depth - 1);
    return uniform;
}

static hd_inst *node_for(flattening *m, const hd_inst *old);

static hd_inst model_of(flattening *m, const hd_inst *old)
{
    hd_inst model = *old;
    model.args = HD_NEW(m->plan->arena, hd_inst *, old->count);
    for (int i = 0; i < old->count; i++)
        model.args[i] = node_for(m, old->args[i]);
    return model;
}

/* Of the loop's own instructions, only a counter's step may be asked for before its turn. */
static hd_inst *node_for(flattening *m, const hd_inst *old)
{
    if (m->nodes[old->id])
        return m->nodes[old->id];
    if (old->op != HD_OP_ADDRESS && !hd_in_loop(m->t->loop, old->block) && !is_uniform(old, DEEPEST_UNIFORM))
        return m->nodes[old->id] = hd_new_input(m->t, old->type, old);
    hd_inst model = model_of(m, old);
    model.proved = false; /* the proof may rest on a branch that other threads do not take */
    return m->nodes[old->id] = hd_add(m->t->f, model);
}

/* The header's phis. */

/* An addition that saturates is linear only as long as the loop's own test holds it back. */
static bool is_counter(const hd_ir_loop *loop, const hd_inst *phi, hd_induction *found)
{
    hd_counted_loop counted;
    if (!hd_find_induction(phi, found) || hd_scalars[phi->type].size < 4)
        return false;
    return found->next->op != HD_OP_ADVANCE ||
           (hd_find_counted_loop(loop, &counted) && counted.counter.phi == phi && !counted.inclusive);
}

/* narrow.c leaves `k = int64(int32(k) + 1)` where only the loop's test shows that `k` is small, as it does
 * for a chunk from `i * n` on. That counts as it seems to, provided that `k` starts small. */
static bool is_narrowed_counter(flattening *m, const hd_inst *phi, hd_induction *found)
{
    const hd_inst *next = phi->args[HD_RETURNING], *sum = next->op == HD_OP_CONVERT ? next->args[0] : next;
    if (phi->type != HD_I64 || sum->type != HD_I32 || sum->op != HD_OP_ADD || !sum->proved ||
        sum->args[0]->op != HD_OP_CONVERT || sum->args[0]->args[0] != phi || !hd_is_const(sum->args[1]))
        return false;
    hd_function *f = m->t->f;
    hd_inst *start = node_for(m, phi->args[HD_ENTERING]);
    hd_rely_on(m->t, hd_op2(f, HD_OP_EQUAL, start, hd_convert(f, hd_convert(f, start, HD_I32), HD_I64)));
    *found = (hd_induction){phi, phi->args[HD_ENTERING], sum->args[1], .next = next};
    return true;
}

static hd_inst *counter_value(flattening *m, const hd_induction *counter)
{
    hd_function *f = m->t->f;
    hd_scalar type = counter->phi->type;
    hd_inst *step = hd_convert(f, node_for(m, counter->step), type),
            *number = hd_convert(f, m->t->number, type);
    step = counter->subtracts ? hd_op1(f, HD_OP_NEGATE, step) : step;
    hd_inst *start = node_for(m, counter->start), *way = hd_op2(f, HD_OP_MULTIPLY, number, step);
    bool exact = !counter->may_wrap && hd_is_constant(step, 1);
    return exact ? hd_exact(f, HD_OP_ADD, start, way) : hd_op2(f, HD_OP_ADD, start, way);
}

static void add_state(flattening *m, const hd_inst *phi)
{
    hd_turn *t = m->t;
    hd_state state = {phi, .start = node_for(m, phi->args[HD_ENTERING])};
    hd_induction counter;
    if (is_counter(t->loop, phi, &counter) || is_narrowed_counter(m, phi, &counter)) {
        state.value = counter_value(m, &counter);
        HD_PUSH(m->plan->arena, t->counters, state);
    } else {
        state.value = hd_new_input(t, phi->type, NULL);
        hd_node_of(t, state.value)->on_turn = hd_node_of(t, state.value)->ordered = true;
        HD_PUSH(m->plan->arena, t->states, state);
    }
    m->nodes[phi->id] = state.value;
}

/* Branches. */

static hd_inst *edge_guard(flattening *m, const hd_block *from, const hd_block *to)
{
    hd_function *f = m->t->f;
    if (from->next_count == 1 || from->next[0] == from->next[1] || hd_is_exit(m->t->loop, from))
        return m->guards[from->id];
    hd_inst *test = node_for(m, hd_condition(hd_terminator(from)));
    return hd_op2(f, HD_OP_AND, m->guards[from->id], from->next[0] == to ? test : hd_op1(f, HD_OP_NOT, test));
}

/* Whether each path from `from` to the latch passes `block`. */
static bool always_reaches(const flattening *m, const hd_block *from, const hd_block *block)
{
    bool *reached = HD_NEW(m->plan->arena, bool, m->plan->f->blocks.count);
    reached[from->id] = true;
    for (int id = from->id; id < block->id; id++) {
        const hd_block *each = m->plan->f->blocks.at[id];
        for (int side = 0; reached[id] && side < each->next_count; side++) {
            if (each->next[side]->id > block->id && hd_in_loop(m->t->loop, each->next[side]))
                return false;
            reached[each->next[side]->id] = true;
        }
    }
    return true;
}

static hd_inst *block_guard(flattening *m, const hd_block *block)
{
    if (always_reaches(m, block->dominator, block))
        return m->guards[block->dominator->id];
    hd_inst *guard = hd_integer(m->t->f, HD_BOOL, false);
    HD_EACH (pred, block->preds)
        guard = hd_op2(m->t->f, HD_OP_OR, guard, edge_guard(m, pred, block));
    return guard;
}

/* A state that stays as it was is the default, so that each select tests for a change. */
static hd_inst *flatten_phi(flattening *m, const hd_inst *phi)
{
    const hd_inst *usual = phi->args[0];
    for (int i = 0; i < phi->count; i++)
        usual =
            phi->args[i]->op == HD_OP_PHI && phi->args[i]->block == m->t->loop->header ? phi->args[i] : usual;
    hd_inst *value = node_for(m, usual);
    HD_EACH (pred, phi->block->preds)
        if (phi->args[pred_at] != usual)
            value =
                hd_select(m->t->f, edge_guard(m, pred, phi->block), node_for(m, phi->args[pred_at]), value);
    return value;
}

/* Only the first exit's loads are sure to happen, so only they may be done before the trips are known. */
static bool flatten_exit(flattening *m, const hd_block *block)
{
    hd_turn *t = m->t;
    hd_inst *test = node_for(m, hd_condition(hd_terminator(block)));
    if (!hd_is_constant(m->guards[block->id], true) || (t->trips && hd_node_of(t, test)->on_load))
        return false;
    return hd_limit_trips(m->plan->assumed, t, test, hd_in_loop(t->loop, block->next[0]));
}

/* Accesses. */

static bool is_written_in_loop(const flattening *m, const hd_inst *access)
{
    HD_EACH_IN_LOOP (inst, m->plan->f, m->t->loop)
        if (hd_has(inst, HD_WRITES) && hd_origin(hd_base(inst)) == hd_origin(hd_base(access)))
            return true;
    return false;
}

/* The value that an earlier access of this turn found or left where `load` reads, or NULL. */
static hd_inst *find_known_item(flattening *m, const hd_inst *old, const hd_inst *load)
{
    for (int i = m->accesses.count - 1; i >= 0; i--) {
        hd_inst *earlier = m->accesses.at[i];
        if (hd_origin(hd_base(earlier)) != hd_origin(hd_base(load)))
            continue;
        bool same = hd_base(earlier) == hd_base(load) && hd_offset(earlier) == hd_offset(load) &&
                    hd_accessed_type(earlier) == load->type && earlier->number == load->number &&
                    hd_dominates(hd_node_of(m->t, earlier)->old->block, old->block);
        if (same && (earlier->op == HD_OP_LOAD || earlier->op == HD_OP_STORE))
            return earlier->op == HD_OP_LOAD ? earlier : hd_stored(earlier);
        if (hd_has(earlier, HD_WRITES))
            break;
    }
    return NULL;
}

static hd_inst *flatten_access(flattening *m, const hd_inst *old)
{
    hd_turn *t = m->t;
    hd_inst model = model_of(m, old), *guard = m->guards[old->block->id];
    bool read_only = hd_is_read_only(m->plan, old);
    bool traced = read_only || (hd_is_unaliased(m->plan, old) && !hd_is_local(hd_origin(hd_base(old))));
    hd_inst *known = traced && old->op == HD_OP_LOAD ? find_known_item(m, old, &model) : NULL;
    if (known)
        return known;
    model.proved = false;
    hd_inst *access = hd_add(t->f, model);
    hd_node *info = hd_node_of(t, access);
    info->old = old;
    info->guard = guard;
    info->on_load = true;
    info->ordered = !read_only && (!traced || old->op != HD_OP_LOAD || is_written_in_loop(m, old));
    info->on_turn |= info->ordered || hd_node_of(t, guard)->on_turn;
    info->on_row |= info->ordered || !info->on_turn || hd_node_of(t, guard)->on_row;
    HD_PUSH(m->plan->arena, m->accesses, access);
    if (hd_has(access, HD_WRITES))
        HD_PUSH(m->plan->arena, t->effects, access);
    return access;
}

static void mark_in_store(flattening *m, const hd_inst *value)
{
    if (m->in_store[value->id] || !hd_in_loop(m->t->loop, value->block) || value->op == HD_OP_PHI)
        return;
    m->in_store[value->id] = true;
    for (int i = 0; i < value->count; i++)
        mark_in_store(m, value->args[i]);
}

static void rely_on_natural(hd_turn *t, hd_inst *value)
{
    hd_rely_on(t, hd_op2(t->f, HD_OP_LESS_EQUAL, hd_integer(t->f, value->type, 0), value));
}

/* A linear index counts from the end only if its first or its last value does. That is rare for the counter
 * itself, and for a store; but `a[k - 1]` may well mean to. */
static hd_inst *without_wrapping(flattening *m, const hd_inst *old)
{
    hd_turn *t = m->t;
    hd_inst *index = node_for(m, old->args[0]), *stride = hd_stride_of(t, index, false);
    bool of_counter = hd_unconverted(old->args[0])->op == HD_OP_PHI;
    bool of_store = m->in_store[old->id] && hd_is_constant(m->guards[old->block->id], true);
    if (!hd_is_short_stride(stride) || hd_node_of(t, index)->on_load)
        return NULL;
    hd_inst *first = hd_in_turn(t, index, 0);
    bool falls = stride->number < 0, as_given = hd_is_const(first) || hd_unconverted(first)->op == HD_OP_PHI;
    if ((hd_is_const(first) && first->number < 0) || (falls && !t->trips) ||
        !(of_store || (of_counter && as_given && !falls)))
        return NULL;
    rely_on_natural(t, first);
    if (falls) {
        hd_inst *steps = hd_convert(t->f, hd_op2(t->f, HD_OP_SUBTRACT, t->trips, hd_i32(t->f, 1)), HD_I64);
        hd_inst *way = hd_op2(t->f, HD_OP_MULTIPLY, steps, hd_convert(t->f, stride, HD_I64));
        rely_on_natural(t, hd_op2(t->f, HD_OP_ADD, hd_convert(t->f, first, HD_I64), way));
    }
    return index;
}

static hd_inst *flatten_inst(flattening *m, const hd_inst *old)
{
    if (old->op == HD_OP_PHI)
        return flatten_phi(m, old);
    if (hd_is_access(old))
        return flatten_access(m, old);
    if (hd_ops[old->op].effects != HD_PURE)
        return NULL;
    hd_inst *index = old->op == HD_OP_WRAP_INDEX ? without_wrapping(m, old) : NULL;
    if (index)
        return index;
    hd_inst model = model_of(m, old);
    model.proved &= hd_is_constant(m->guards[old->block->id], true);
    return hd_add(m->t->f, model);
}

static bool flatten_block(flattening *m, const hd_block *block)
{
    bool first = block == m->t->loop->header;
    m->guards[block->id] = first ? hd_integer(m->t->f, HD_BOOL, true) : block_guard(m, block);
    HD_EACH (old, block->insts) {
        m->t->f->place = old->place;
        m->t->guarded_cost +=
            hd_is_constant(m->guards[block->id], true) || hd_cost_of(old) == 1 ? 0 : hd_cost_of(old);
        if (first && old->op == HD_OP_PHI)
            add_state(m, old);
        else if (!hd_has(old, HD_ENDS) && !(m->nodes[old->id] = flatten_inst(m, old)))
            return false;
    }
    return !hd_is_exit(m->t->loop, block) || flatten_exit(m, block);
}

static hd_turn *new_turn(const hd_kernel_plan *plan, const hd_ir_loop *loop)
{
    hd_turn *t = HD_NEW(plan->arena, hd_turn, 1);
    t->loop = loop;
    t->f = hd_begin_function(plan->arena, plan->f);
    t->f->block->leave = 1; /* so the block dominates itself, and equal nodes are one */
    t->f->scope = t->f->block;
    t->number = hd_new_input(t, HD_I32, NULL);
    *hd_node_of(t, t->number) = (hd_node){.on_turn = true};
    t->valid = hd_integer(t->f, HD_BOOL, true);
    return t;
}

hd_turn *hd_flatten_turn(const hd_kernel_plan *plan, const hd_ir_loop *loop)
{
    const hd_function *f = plan->f;
    if (!loop->innermost)
        return NULL;
    flattening m = {plan, new_turn(plan, loop), HD_NEW(plan->arena, hd_inst *, f->inst_count),
                    HD_NEW(plan->arena, hd_inst *, f->blocks.count),
                    .in_store = HD_NEW(plan->arena, bool, f->inst_count)};
    int count = 0;
    HD_EACH_IN_LOOP (inst, f, loop) {
        if (++count > MOST_INSTRUCTIONS)
            return NULL;
        if (inst->op == HD_OP_STORE)
            mark_in_store(&m, hd_offset(inst));
    }
    for (int id = loop->header->id; id <= loop->latch->id; id++)
        if (!flatten_block(&m, f->blocks.at[id]))
            return NULL;
    HD_EACH (state, m.t->states)
        m.t->states.at[state_at].next = node_for(&m, state.phi->args[HD_RETURNING]);
    HD_EACH (counter, m.t->counters)
        m.t->counters.at[counter_at].next = node_for(&m, counter.phi->args[HD_RETURNING]);
    return m.t->trips ? m.t : NULL;
}
