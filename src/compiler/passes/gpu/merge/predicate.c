/* Predication: turns a kernel's branches into guards, so that threads which take different paths can go
 * through one list of steps together.
 *
 *     v = sh[t]                            v = sh[t]
 *     if t >= 4:                  ->       where t >= 4:  w = v + sh[t - 4]
 *         v += sh[t - 4]                   v = select(t >= 4, w, v)
 *
 * Loops stay loops. A thread that has left one may be carried along for further turns, so each value that it
 * needs afterwards is kept as it was at the thread's exit.
 */
#include "compiler/passes/gpu/merge/merge.h"

enum { TYPICAL_TURNS = 8 };

typedef struct {
    const hd_inst *old;
    hd_inst *phi;
} kept_value;

typedef struct {
    const hd_block *exiting; /* the block whose branch leaves the loop */
    int head;                /* the index of its first step */
    hd_inst *active;
    HD_LIST(kept_value) kept;
    double runs_outside;
} loop_state;

typedef struct {
    hd_merge_kernel *k;
    const hd_function *old;
    hd_function *f;
    hd_region_copy copy;
    const hd_guard **guards; /* by block */
    loop_state *loops;       /* by header */
    int *last_users;         /* by id: the last block that uses the value */
    hd_insts loads;          /* those whose items are sure to be unchanged */
    double runs;
} predication;

static hd_inst *copied(const predication *p, const hd_inst *old)
{
    return hd_copied(&p->copy, old, 0);
}

static void begin_step(predication *p, hd_merge_step_kind kind, const hd_guard *guard)
{
    p->f->block = hd_block_new(p->f);
    HD_PUSH(p->f->arena, p->k->steps, ((hd_merge_step){kind, guard, p->f->block, .runs = p->runs}));
}

static const hd_guard *new_guard(predication *p, const hd_guard *outer, hd_inst *test, bool in_loop)
{
    hd_guard *guard = hd_copy(p->f->arena, &(hd_guard){outer, test, .in_loop = in_loop}, sizeof *guard);
    HD_PUSH(p->f->arena, p->k->guards, guard);
    return guard;
}

static hd_inst *takes_side(const predication *p, const hd_block *from, int side)
{
    if (from->next_count == 1)
        return hd_integer(p->f, HD_BOOL, true);
    hd_inst *condition = copied(p, hd_condition(hd_terminator(from)));
    return side ? hd_op1(p->f, HD_OP_NOT, condition) : condition;
}

/* Whether a thread that has reached the dominator of `block` comes to it from `pred`. */
static hd_inst *arrives_from(const predication *p, const hd_block *block, const hd_block *pred)
{
    hd_inst *arrives = takes_side(p, pred, pred->next[0] != block);
    for (const hd_guard *guard = p->guards[pred->id]; guard != p->guards[block->dominator->id];
         guard = guard->outer)
        arrives = hd_op2(p->f, HD_OP_AND, guard->test, arrives);
    return arrives;
}

/* Whether every path from the dominator of `block` leads to it. */
static bool is_unavoidable(const predication *p, const hd_block *block)
{
    int first = block->dominator->id;
    bool *reached = HD_NEW(p->f->arena, bool, block->id - first + 1);
    reached[0] = true;
    for (int id = first; id < block->id; id++) {
        const hd_block *from = p->old->blocks.at[id];
        if (reached[id - first] && !from->next_count)
            return false;
        for (int side = 0; reached[id - first] && side < from->next_count; side++) {
            int to = from->next[side]->id;
            if (to > block->id)
                return false;
            reached[(to > id ? to : id) - first] = true;
        }
    }
    return true;
}

static const hd_guard *find_guard(predication *p, const hd_block *block)
{
    const hd_block *above = block->dominator;
    const hd_ir_loop *loop = above->loop;
    if (loop && p->loops[loop->header->id].exiting == above) /* test_loop has guarded the side that stays */
        return p->guards[hd_in_loop(loop, block) ? block->id : loop->header->dominator->id];
    if (is_unavoidable(p, block))
        return p->guards[above->id];
    hd_inst *arrives = hd_integer(p->f, HD_BOOL, false);
    HD_EACH (pred, block->preds)
        arrives = hd_op2(p->f, HD_OP_OR, arrives, arrives_from(p, block, pred));
    return new_guard(p, p->guards[above->id], arrives, block->loop);
}

static void select_phis(predication *p, const hd_block *block)
{
    for (int i = 0, count = hd_phi_count(block); i < count; i++) {
        const hd_inst *phi = block->insts.at[i];
        hd_inst *value = copied(p, phi->args[phi->count - 1]);
        for (int way = phi->count - 2; way >= 0; way--)
            value = hd_select(p->f, arrives_from(p, block, block->preds.at[way]), copied(p, phi->args[way]),
                              value);
        hd_set_copied(&p->copy, phi, 0, value);
    }
}

/* NVRTC would find a repeated load itself, but not once each has a branch of its own. */
static const hd_inst *find_earlier_load(const predication *p, const hd_inst *load)
{
    HD_EACH (other, p->loads)
        if (hd_base(other) == hd_base(load) && hd_offset(other) == hd_offset(load) &&
            other->type == load->type && hd_counts_bytes(other) == hd_counts_bytes(load) &&
            hd_dominates(other->block, load->block))
            return other;
    return NULL;
}

/* Keeps only the loads of other memory than `write` reaches, or with NULL none at all. */
static void forget_loads(predication *p, const hd_inst *write)
{
    int kept = 0;
    HD_EACH (load, p->loads)
        if (write && !hd_may_reach_same(p->k, load, write))
            p->loads.at[kept++] = load;
    p->loads.count = kept;
}

static void copy_inst(predication *p, hd_inst *old)
{
    const hd_inst *earlier = old->op == HD_OP_LOAD ? find_earlier_load(p, old) : NULL;
    p->f->place = old->place;
    hd_set_copied(&p->copy, old, 0, copied(p, earlier ? earlier : old));
    if (old->op == HD_OP_LOAD && !earlier)
        HD_PUSH(p->f->arena, p->loads, old);
    else if (hd_has(old, HD_ACTS))
        forget_loads(p, hd_is_access(old) ? old : NULL);
}

static hd_inst *new_phi(predication *p, hd_inst *entering)
{
    hd_inst *phi = hd_phi(p->f, entering->type, 2, NULL);
    phi->args[HD_ENTERING] = phi->args[HD_RETURNING] = entering;
    phi->count = 2;
    return phi;
}

static const hd_guard *begin_loop(predication *p, const hd_ir_loop *loop)
{
    loop_state *state = &p->loops[loop->header->id];
    int64_t trips = hd_estimate_trips(p->k->plan->assumed, loop);
    forget_loads(p, NULL);
    state->runs_outside = p->runs;
    state->head = p->k->steps.count;
    p->runs *= trips < 0 ? TYPICAL_TURNS : trips ? (double)trips : 1;
    begin_step(p, HD_LOOP_HEAD, NULL);
    hd_counted_loop counted;
    if (hd_find_counted_loop(loop, &counted) && counted.trips > 0)
        p->k->steps.at[state->head].trips = counted.trips;
    state->active = new_phi(p, hd_integer(p->f, HD_BOOL, true));
    for (int i = 0, count = hd_phi_count(loop->header); i < count; i++) {
        const hd_inst *phi = loop->header->insts.at[i];
        hd_set_copied(&p->copy, phi, 0, new_phi(p, copied(p, phi->args[HD_ENTERING])));
    }
    HD_EACH_IN_LOOP (inst, p->old, loop)
        if (p->last_users[inst->id] > loop->latch->id)
            HD_PUSH(p->f->arena, state->kept,
                    ((kept_value){inst, new_phi(p, hd_unpinned(p->f, HD_OP_CONST, inst->type, 0))}));
    return new_guard(p, p->guards[loop->header->dominator->id], state->active, true);
}

static void test_loop(predication *p, const hd_ir_loop *loop)
{
    loop_state *state = &p->loops[loop->header->id];
    int side = !hd_in_loop(loop, state->exiting->next[0]);
    begin_step(p, HD_PLAIN_STEP, NULL);
    HD_EACH (kept, state->kept)
        kept.phi->args[HD_RETURNING] = hd_select(p->f, state->active, copied(p, kept.old), kept.phi);
    hd_inst *stays = hd_op2(p->f, HD_OP_AND, state->active, takes_side(p, state->exiting, side));
    state->active->args[HD_RETURNING] = stays;
    const hd_guard *guard = new_guard(p, p->guards[loop->header->dominator->id], stays, true);
    p->guards[state->exiting->next[side]->id] = guard;
    begin_step(p, HD_LOOP_TEST, guard);
    p->k->steps.at[p->k->steps.count - 1].other_end = state->head;
}

static void end_loop(predication *p, const hd_ir_loop *loop)
{
    const loop_state *state = &p->loops[loop->header->id];
    for (int i = 0, count = hd_phi_count(loop->header); i < count; i++) {
        const hd_inst *phi = loop->header->insts.at[i];
        copied(p, phi)->args[HD_RETURNING] = copied(p, phi->args[HD_RETURNING]);
    }
    HD_EACH (kept, state->kept)
        hd_set_copied(&p->copy, kept.old, 0, kept.phi->args[HD_RETURNING]);
    p->k->steps.at[state->head].other_end = p->k->steps.count;
    begin_step(p, HD_LOOP_TAIL, NULL);
    p->k->steps.at[p->k->steps.count - 1].other_end = state->head;
    p->runs = state->runs_outside;
    forget_loads(p, NULL);
}

static void predicate_block(predication *p, const hd_block *block)
{
    p->f->place = block->insts.at[0]->place;
    if (block->is_header) {
        p->guards[block->id] = begin_loop(p, block->loop);
    } else if (block->dominator) {
        begin_step(p, HD_PLAIN_STEP, NULL);
        p->guards[block->id] = find_guard(p, block);
        select_phis(p, block);
    }
    begin_step(p, HD_PLAIN_STEP, p->guards[block->id]);
    for (int i = hd_phi_count(block); i < block->insts.count - 1; i++)
        copy_inst(p, block->insts.at[i]);
    if (block->loop && p->loops[block->loop->header->id].exiting == block)
        test_loop(p, block->loop);
    if (block->loop && block->loop->latch == block)
        end_loop(p, block->loop);
}

/* The loop's only exit, if every turn comes to it; else NULL. */
static const hd_block *find_exiting(const hd_function *f, const hd_ir_loop *loop)
{
    const hd_block *exiting = NULL;
    int count = 0;
    for (int id = loop->header->id; id <= loop->latch->id; id++)
        for (int side = 0; side < f->blocks.at[id]->next_count; side++)
            if (!hd_in_loop(loop, f->blocks.at[id]->next[side])) {
                exiting = f->blocks.at[id];
                count++;
            }
    bool simple = count == 1 && exiting->loop == loop && hd_dominates(exiting, loop->latch) &&
                  exiting->next[0]->preds.count == 1 && exiting->next[1]->preds.count == 1;
    return simple ? exiting : NULL;
}

/* False if an address is needed after the loop that makes it, since keeping it would hide where it points. */
static bool find_last_users(predication *p)
{
    HD_EACH_INST (inst, p->old)
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            const hd_block *user = inst->op == HD_OP_PHI ? inst->block->preds.at[i] : inst->block;
            if (arg->type == HD_PTR && arg->block && arg->block->loop && !hd_in_loop(arg->block->loop, user))
                return false;
            p->last_users[arg->id] = user->id > p->last_users[arg->id] ? user->id : p->last_users[arg->id];
        }
    return true;
}

bool hd_predicate(hd_merge_kernel *k)
{
    hd_arena *arena = k->plan->arena;
    const hd_function *old = k->plan->f;
    k->f = hd_begin_function(arena, old);
    predication p = {k,
                     old,
                     k->f,
                     {k->f, old, 1, .rules = &(hd_copy_rules){0}},
                     HD_NEW(arena, const hd_guard *, old->blocks.count),
                     HD_NEW(arena, loop_state, old->blocks.count),
                     HD_NEW(arena, int, old->inst_count),
                     .runs = 1};
    HD_EACH (loop, old->loops)
        if (!(p.loops[loop->header->id].exiting = find_exiting(old, loop)))
            return false;
    if (!find_last_users(&p))
        return false;
    hd_start_copy(&p.copy);
    HD_EACH (block, old->blocks)
        predicate_block(&p, block);
    return true;
}
