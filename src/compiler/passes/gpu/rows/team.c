/* Rebuilds a kernel so that every thread of a team reaches each shared loop, wherever its own row has gone.
 *
 * The blocks are cut into stretches before each shared loop. An owner runs a stretch only if its `next` block
 * is in it, and leaves it by setting `next` again. Values that pass between stretches are variables.
 *
 *     if row < n:                      next = LOOP if it is an owner and row < n else END
 *         for k in range(m):    ->     the team takes what turns it can of each row whose `next` is LOOP
 *             total += a[row, k]       if next == LOOP:
 *         y[row] = total                   for k in range(taken, m): total += a[row, k]
 *                                          y[row] = total
 *
 * So the kernel's own loop stays, for the last few turns and for any row that the team cannot take. A loop
 * around a shared one goes round for as long as any owner wants it to.
 */
#include "compiler/passes/gpu/rows/rows.h"

enum { NO_BLOCK = -1 };

typedef struct {
    const hd_kernel_plan *plan;
    hd_team team;
    hd_inst *position[3];
    hd_variable next;
    /* These four are by the kernel's block. */
    const hd_shared_loop **shared; /* the shared loop that it heads */
    bool *together;                /* it heads a loop around a shared one */
    int *stretch;                  /* the first block of its stretch */
    hd_block **blocks;
    /* These three are by the kernel's instruction. */
    hd_inst **values;
    hd_variable *arriving; /* for a phi: what the edge that is being taken brings */
    hd_variable *kept;     /* if another stretch uses it */
    int open;              /* the stretch that is being written */
    hd_block *end;         /* of that stretch */
} building;

void hd_team_barrier(const hd_team *team)
{
    (team->shape.threads == HD_WARP ? hd_warp_barrier : hd_barrier)(team->f);
}

hd_inst *hd_team_any(const hd_team *team, hd_inst *vote)
{
    hd_function *f = team->f;
    if (team->shape.threads == HD_WARP) {
        hd_inst *args[] = {hd_integer(f, HD_U32, UINT32_MAX), vote};
        hd_warp_barrier(f);
        return hd_add(f, (hd_inst){.op = HD_OP_VOTE_ANY, .type = HD_BOOL, .count = 2, .args = args});
    }
    hd_inst *count =
        hd_add(f, (hd_inst){.op = HD_OP_BARRIER_COUNT, .type = HD_I32, .count = 1, .args = &vote});
    return hd_op2(f, HD_OP_LESS, hd_i32(f, 0), count);
}

static hd_inst *value_of(building *m, const hd_inst *old);

static hd_inst *copy_inst(building *m, const hd_inst *old)
{
    hd_inst *found = hd_at_position(m->plan, m->team.f, old, m->position), model = *old;
    if (found)
        return found;
    model.args = HD_NEW(m->plan->arena, hd_inst *, old->count);
    for (int i = 0; i < old->count; i++)
        model.args[i] = value_of(m, old->args[i]);
    return hd_add(m->team.f, model);
}

/* A pointer is worked out again, so that it can still be followed to its array. */
static hd_inst *value_of(building *m, const hd_inst *old)
{
    if (!old->block || old->op == HD_OP_ADDRESS)
        return copy_inst(m, old);
    return m->stretch[old->block->id] == m->open ? m->values[old->id] : hd_get(m->team.f, m->kept[old->id]);
}

/* Shared loops. */

static void fix(const hd_walk *walk, const hd_batch *own, const hd_inst *node)
{
    hd_values_of(own, node);
    HD_EACH_INST (each, walk->loop->turn->f)
        if (own->values[each->id])
            walk->fixed[each->id] = *own->values[each->id];
    walk->fixed[node->id] = *own->values[node->id];
}

/* The loads that the trips need are done by each row that is at the loop, and the others if it has a turn. */
static void fix_values(building *m, hd_walk *walk, hd_inst *active)
{
    hd_function *f = m->team.f;
    hd_turn *t = walk->loop->turn;
    HD_EACH_INST (node, t->f)
        if (node->op == HD_OP_PHI && hd_node_of(t, node)->old)
            walk->fixed[node->id] = value_of(m, hd_node_of(t, node)->old);
    hd_batch own = hd_new_batch(walk, 1, 1);
    own.live = &active;
    fix(walk, &own, t->trips);
    fix(walk, &own, t->valid);
    hd_inst *trips = hd_whole_groups(walk, walk->fixed[t->trips->id]);
    trips = hd_select(f, hd_op2(f, HD_OP_AND, active, walk->fixed[t->valid->id]), trips, hd_i32(f, 0));
    walk->trips = walk->loop->sharing == HD_END_TO_END ? hd_trips_end_to_end(walk, trips) : trips;
    active = hd_op2(f, HD_OP_LESS, hd_i32(f, 0), walk->trips);
    HD_EACH_INST (node, t->f)
        if (hd_stage_of(t, node) == HD_FIXED && hd_node_of(t, node)->used)
            fix(walk, &own, node);
}

/* Makes the kernel's own loop go on from where the team stopped. */
static void hand_back(building *m, const hd_walk *walk)
{
    hd_function *f = m->team.f;
    hd_turn *t = walk->loop->turn;
    HD_EACH (state, t->states)
        if (state.phi)
            hd_set(f, m->arriving[state.phi->id], hd_get(f, walk->states[state_at]));
    hd_block *after = hd_begin_if(f, hd_op2(f, HD_OP_LESS, hd_i32(f, 0), walk->trips));
    hd_batch last = hd_new_batch(walk, 1, 1);
    *hd_given_values(&last, t->number) = hd_exact(f, HD_OP_SUBTRACT, walk->trips, hd_i32(f, 1));
    HD_EACH (counter, t->counters)
        hd_set(f, m->arriving[counter.phi->id], *hd_values_of(&last, counter.next));
    hd_end_if(f, after);
}

static hd_inst *is_next(building *m, const hd_block *old)
{
    return hd_op2(m->team.f, HD_OP_EQUAL, hd_get(m->team.f, m->next), hd_i32(m->team.f, old->id));
}

static void write_shared_loop(building *m, const hd_shared_loop *loop)
{
    static void (*const writers[])(const hd_walk *) = {[HD_IN_PIECES] = hd_walk_in_pieces,
                                                       [HD_SPREAD] = hd_walk_spread,
                                                       [HD_END_TO_END] = hd_walk_end_to_end};
    hd_function *f = m->team.f;
    hd_turn *t = loop->turn;
    hd_walk walk = {&m->team, loop, HD_NEW(f->arena, hd_inst *, t->f->inst_count),
                    .states = HD_NEW(f->arena, hd_variable, t->states.count)};
    f->place = hd_terminator(t->loop->header)->place;
    fix_values(m, &walk, is_next(m, t->loop->header));
    hd_batch own = hd_new_batch(&walk, 1, 1);
    HD_EACH (state, t->states)
        walk.states[state_at] = hd_variable_new(f, *hd_values_of(&own, state.start));
    writers[loop->sharing](&walk);
    hand_back(m, &walk);
}

/* Stretches. */

/* Going round a loop that the team goes round together leaves the stretch too. */
static bool crosses(const building *m, const hd_block *from, const hd_block *to)
{
    return m->stretch[from->id] != m->stretch[to->id] || m->together[to->id];
}

static void take_edge(building *m, const hd_block *from, int side)
{
    hd_function *f = m->team.f;
    const hd_block *to = from->next[side];
    for (int i = 0, count = hd_phi_count(to); i < count; i++)
        hd_set(f, m->arriving[to->insts.at[i]->id],
               value_of(m, to->insts.at[i]->args[from->next_slot[side]]));
    if (crosses(m, from, to))
        hd_set(f, m->next, hd_i32(f, to->id));
    hd_jump(f, crosses(m, from, to) ? m->end : m->blocks[to->id]);
}

static void copy_terminator(building *m, const hd_block *old)
{
    hd_function *f = m->team.f;
    if (!old->next_count) {
        hd_set(f, m->next, hd_i32(f, NO_BLOCK));
        hd_jump(f, m->end);
        return;
    }
    hd_block *otherwise =
        old->next_count == 2 ? hd_begin_if(f, value_of(m, hd_condition(hd_terminator(old)))) : NULL;
    take_edge(m, old, 0);
    if (otherwise) {
        hd_block_start(f, otherwise);
        take_edge(m, old, 1);
    }
}

static void copy_block(building *m, const hd_block *old)
{
    hd_function *f = m->team.f;
    hd_block_start(f, m->blocks[old->id]);
    HD_EACH (inst, old->insts) {
        f->place = inst->place ? inst->place : f->place;
        if (hd_has(inst, HD_ENDS))
            break;
        m->values[inst->id] = inst->op == HD_OP_PHI ? hd_get(f, m->arriving[inst->id]) : copy_inst(m, inst);
        if (m->kept[inst->id].base)
            hd_set(f, m->kept[inst->id], m->values[inst->id]);
    }
    copy_terminator(m, old);
}

/* The kernel's own loop is left only a few turns, so it is not worth unrolling. */
static void mark_rare(const building *m, const hd_shared_loop *loop)
{
    HD_EACH (counter, loop->turn->counters)
        m->values[counter.phi->args[HD_RETURNING]->id]->rare = true;
}

static bool is_entered(const building *m, const hd_block *old)
{
    bool entered = old->id == 0;
    HD_EACH (pred, old->preds)
        entered |= crosses(m, pred, old);
    return entered;
}

/* Returns the first block of the next stretch. */
static int write_stretch(building *m, int first)
{
    hd_function *f = m->team.f;
    const hd_function *old = m->plan->f;
    int end = first;
    for (; end < old->blocks.count && m->stretch[end] == first; end++) {
        m->blocks[end] = hd_block_new(f);
        if (!is_entered(m, old->blocks.at[end]))
            continue;
        hd_block *otherwise = hd_block_new(f);
        hd_branch(f, is_next(m, old->blocks.at[end]), m->blocks[end], otherwise);
        hd_block_start(f, otherwise);
    }
    m->open = first;
    m->end = hd_block_new(f);
    hd_jump(f, m->end);
    for (int id = first; id < end; id++)
        copy_block(m, old->blocks.at[id]);
    hd_block_start(f, m->end);
    m->open = NO_BLOCK;
    return end;
}

/* Writes the stretches from the block `first` to the block `last`, which are those of `around` if it is set.
 */
static void write_stretches(building *m, int first, int last, const hd_ir_loop *around)
{
    hd_function *f = m->team.f;
    for (int id = first; id <= last;) {
        const hd_ir_loop *loop = m->plan->f->blocks.at[id]->loop;
        if (m->shared[id])
            write_shared_loop(m, m->shared[id]);
        if (!m->together[id] || loop == around) {
            id = write_stretch(m, id);
            continue;
        }
        hd_block *again = hd_block_new(f), *after = hd_block_new(f);
        hd_jump(f, again);
        hd_block_start(f, again);
        hd_require(f, hd_team_any(&m->team, is_next(m, loop->header)), after);
        write_stretches(m, id, loop->latch->id, loop);
        hd_jump(f, again);
        hd_block_start(f, after);
        id = loop->latch->id + 1;
    }
}

static void cut_into_stretches(building *m, hd_shared_loops loops)
{
    const hd_function *old = m->plan->f;
    bool *starts = HD_NEW(m->plan->arena, bool, old->blocks.count + 1);
    HD_EACH (loop, loops) {
        const hd_ir_loop *own = loop.turn->loop;
        m->shared[own->header->id] = &loops.at[loop_at];
        starts[own->header->id] = true;
        for (const hd_ir_loop *around = own->parent; around; around = around->parent)
            m->together[around->header->id] = starts[around->header->id] = starts[around->latch->id + 1] =
                true;
    }
    for (int id = 1; id < old->blocks.count; id++)
        m->stretch[id] = starts[id] ? id : m->stretch[id - 1];
}

static hd_variable variable_for(hd_function *f, const hd_inst *old)
{
    return hd_variable_new(f, hd_unpinned(f, HD_OP_CONST, old->type, 0));
}

static void keep(building *m, const hd_inst *old, int stretch)
{
    for (int i = 0; old->op == HD_OP_ADDRESS && i < old->count; i++)
        keep(m, old->args[i], stretch);
    if (old->block && old->op != HD_OP_ADDRESS && m->stretch[old->block->id] != stretch &&
        !m->kept[old->id].base)
        m->kept[old->id] = variable_for(m->team.f, old);
}

static void make_variables(building *m, hd_shared_loops loops)
{
    HD_EACH_INST (inst, m->plan->f) {
        bool is_phi = inst->op == HD_OP_PHI;
        if (is_phi)
            m->arriving[inst->id] = variable_for(m->team.f, inst);
        for (int i = 0; i < inst->count; i++)
            keep(m, inst->args[i], m->stretch[(is_phi ? inst->block->preds.at[i] : inst->block)->id]);
    }
    HD_EACH (loop, loops)
        HD_EACH_INST (node, loop.turn->f)
            if (node->op == HD_OP_PHI && hd_node_of(loop.turn, node)->old)
                keep(m, hd_node_of(loop.turn, node)->old, NO_BLOCK);
}

/* The team. */

static void seat_team(building *m, hd_shared_loops loops)
{
    hd_team *team = &m->team;
    hd_function *f = team->f;
    hd_team_shape shape = team->shape;
    hd_inst *thread = hd_real_index(f, HD_OP_THREAD_INDEX, 0), *threads = hd_i32(f, shape.threads);
    hd_inst *index =
        shape.per_block > 1 ? hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, thread, threads) : hd_i32(f, 0);
    team->seat = hd_divide_natural(f, HD_OP_MODULO, thread, threads);
    for (int size = 0; size < 2; size++) {
        int words = 0;
        HD_EACH (loop, loops)
            words = loop.words[size] > words ? loop.words[size] : words;
        team->starts[size] = hd_scaled(f, index, words, hd_i32(f, 0));
        if (words)
            team->memory[size] = hd_shared_memory(f, size ? HD_U64 : HD_U32, words * shape.per_block);
    }
    for (int along = 0; along < 3; along++) {
        int axis = along == 0 ? shape.axis : along == shape.axis ? 0 : along;
        bool flat = along && m->plan->assumed->extents[axis] == HD_FLAT_AXIS;
        m->position[axis] = flat ? hd_i32(f, 0) : hd_real_index(f, HD_OP_BLOCK_INDEX, along);
    }
    hd_inst **row = &m->position[shape.axis];
    *row = hd_scaled(f, hd_scaled(f, *row, shape.per_block, index), shape.rows, team->seat);
    hd_inst *owns = hd_op2(f, HD_OP_AND, hd_op2(f, HD_OP_LESS, team->seat, hd_i32(f, shape.rows)),
                           hd_op2(f, HD_OP_LESS, *row, hd_user_extent(m->plan, f, shape.axis)));
    m->next = hd_variable_new(f, hd_select(f, owns, hd_i32(f, 0), hd_i32(f, NO_BLOCK)));
}

hd_function *hd_build_teams(const hd_kernel_plan *plan, hd_team_shape shape, hd_shared_loops loops)
{
    hd_arena *arena = plan->arena;
    int blocks = plan->f->blocks.count, insts = plan->f->inst_count;
    building m = {plan,
                  {hd_begin_function(arena, plan->f), .shape = shape},
                  .shared = HD_NEW(arena, const hd_shared_loop *, blocks),
                  .together = HD_NEW(arena, bool, blocks),
                  .stretch = HD_NEW(arena, int, blocks),
                  .blocks = HD_NEW(arena, hd_block *, blocks),
                  .values = HD_NEW(arena, hd_inst *, insts),
                  .arriving = HD_NEW(arena, hd_variable, insts),
                  .kept = HD_NEW(arena, hd_variable, insts),
                  .open = NO_BLOCK};
    seat_team(&m, loops);
    cut_into_stretches(&m, loops);
    make_variables(&m, loops);
    write_stretches(&m, 0, blocks - 1, NULL);
    HD_EACH (loop, loops)
        if (loop.sharing != HD_END_TO_END)
            mark_rare(&m, &loop);
    return hd_end_function(m.team.f);
}
