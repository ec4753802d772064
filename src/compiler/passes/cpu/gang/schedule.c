/* Where lanes may be waiting at each point, after Moll and Hack's partial linearization.
 *
 * The gang always goes to the first station that has lanes. So a branch on which the lanes agree stays a
 * jump, unless that would pass some that wait.
 */
#include "compiler/passes/cpu/gang/gang.h"

static void find_idle_blocks(const hd_gang *g, bool *idle)
{
    for (int id = g->f->blocks.count - 1; id >= 0; id--) {
        const hd_block *block = g->f->blocks.at[id];
        bool quiet = hd_terminator(block)->op != HD_OP_RAISE;
        HD_EACH (inst, block->insts)
            quiet &= hd_has(inst, HD_ENDS) || !hd_has(inst, HD_ACTS | HD_READS);
        for (int side = 0; side < block->next_count; side++)
            quiet &= idle[block->next[side]->id];
        idle[id] = quiet;
    }
}

static bool only_raises(const hd_block *block)
{
    while (block->preds.count == 1 && block->next_count == 1)
        block = block->next[0];
    return block->preds.count == 1 && hd_terminator(block)->op == HD_OP_RAISE;
}

/* Whether `exit` is the code before a `break` or a `return` in `loop`, and works on that turn's values. Its
 * lanes then do better to run it at once than to keep a copy of those values on every turn. */
static bool finishes_turn(const hd_ir_loop *loop, const hd_block *exit)
{
    if (!loop || hd_in_loop(loop, exit) || exit->preds.count != 1 || exit->next_count == 2 ||
        (exit->next_count && exit->next[0]->is_header) ||
        hd_terminator(exit)->source_order > hd_terminator(loop->latch)->source_order)
        return false;
    bool uses_turn = false;
    HD_EACH (inst, exit->insts) {
        if (hd_has(inst, HD_YIELDS))
            return false;
        for (int i = 0; i < inst->count; i++)
            uses_turn |= hd_in_loop(loop, inst->args[i]->block);
    }
    for (int i = 0; exit->next_count && i < hd_phi_count(exit->next[0]); i++)
        uses_turn |= hd_in_loop(loop, exit->next[0]->insts.at[i]->args[exit->next_slot[0]]->block);
    return uses_turn;
}

/* Lists `block`, and with it the ways out of its loop that are better taken at once. Lanes that raise take
 * theirs at once too: if they waited for the loop's end, they would count as missing its barriers. */
static void add_station(const hd_gang *g, hd_schedule *s, const hd_block *block, bool *listed)
{
    listed[block->id] = true;
    s->station_of[block->id] = s->stations.count;
    HD_PUSH(g->arena, s->stations, ((hd_station){.block = block}));
    for (int side = 0; side < block->next_count; side++) {
        const hd_block *next = block->next[side];
        bool raises = !next->loop && (block->loop || only_raises(block)) && only_raises(next);
        if (raises || finishes_turn(block->loop, next))
            add_station(g, s, next, listed);
    }
}

static void list_stations(const hd_gang *g, hd_schedule *s)
{
    bool *listed = HD_NEW(g->arena, bool, g->f->blocks.count);
    HD_EACH (block, g->f->blocks) {
        if (!listed[block->id])
            add_station(g, s, block, listed);
        if (block->loop && block->loop->latch == block) {
            s->end_of[block->loop->header->id] = s->stations.count;
            HD_PUSH(g->arena, s->stations, ((hd_station){block->loop->header, .ends_loop = true}));
        }
    }
    for (int i = 0; i < s->stations.count; i++)
        s->stations.at[i].waiting = HD_NEW(g->arena, bool, s->stations.count);
}

int hd_edge_station(const hd_schedule *s, const hd_block *from, int side)
{
    int to = from->next[side]->id;
    return s->idle[to] ? -1 : to <= from->id ? s->end_of[to] : s->station_of[to];
}

int hd_first_waiting(const hd_schedule *s, const hd_station *at)
{
    int first = (int)(at - s->stations.at) + 1;
    while (first < s->stations.count && !at->waiting[first])
        first++;
    return first;
}

bool hd_leaves_lanes_behind(const hd_schedule *s, const hd_block *block)
{
    return hd_first_waiting(s, &s->stations.at[s->station_of[block->id]]) < s->stations.count;
}

/* Lanes that wait beyond `to` while the gang is at `from` still wait when it is at `to`. True if `to` did
 * not know that yet. */
static bool carry(hd_schedule *s, const hd_station *from, int to)
{
    bool grew = false;
    for (int i = to + 1; i < s->stations.count; i++) {
        grew |= from->waiting[i] && !s->stations.at[to].waiting[i];
        s->stations.at[to].waiting[i] |= from->waiting[i];
    }
    return grew;
}

/* The gang goes from station `from` to `next`, while some lanes wait at `later`. */
static void postpone(hd_schedule *s, int from, int next, int later)
{
    s->stations.at[later].awaited = s->stations.at[next].waiting[later] = true;
    for (int i = next; i < later; i++) {
        hd_station *end = &s->stations.at[i];
        end->leaks |= end->ends_loop && s->station_of[end->block->id] <= from;
    }
}

/* Lanes set off for both `one` and `other`; either may be -1. */
static void depart(hd_schedule *s, int from, int one, int other)
{
    const hd_station *at = &s->stations.at[from];
    int targets[] = {one, other}, next = hd_first_waiting(s, at);
    for (int i = 0; i < 2; i++)
        next = targets[i] >= 0 && targets[i] < next ? targets[i] : next;
    carry(s, at, next);
    for (int i = 0; i < 2; i++) {
        if (targets[i] < 0)
            continue;
        s->stations.at[targets[i]].joins |= at->waiting[targets[i]];
        if (targets[i] > next)
            postpone(s, from, next, targets[i]);
    }
}

/* Follows the ways out of one station. True if more lanes may now be waiting at a loop's header, so that the
 * loop must be visited again. */
static bool visit(const hd_gang *g, hd_schedule *s, int index)
{
    const hd_station *at = &s->stations.at[index];
    const hd_block *block = at->block;
    if (s->idle[block->id])
        return false;
    if (at->awaited || (!at->ends_loop && !block->next_count)) /* it may have no lanes, or end them */
        depart(s, index, -1, -1);
    if (at->ends_loop)
        return carry(s, at, s->station_of[block->id]);
    if (block->next_count == 2 && hd_form_of(g, hd_condition(hd_terminator(block)))->varies) {
        int sides[] = {hd_edge_station(s, block, 0), hd_edge_station(s, block, 1)};
        for (int side = 0; side < 2; side++)
            if (sides[side] >= 0)
                s->stations.at[sides[side]].awaited = true;
        depart(s, index, sides[0], sides[1]);
        return false;
    }
    for (int side = 0; side < block->next_count; side++)
        depart(s, index, hd_edge_station(s, block, side), -1);
    return false;
}

void hd_schedule_gang(hd_gang *g)
{
    int count = g->f->blocks.count;
    hd_schedule *s = &g->schedule;
    *s = (hd_schedule){.station_of = HD_NEW(g->arena, int, count),
                       .end_of = HD_NEW(g->arena, int, count),
                       .idle = HD_NEW(g->arena, bool, count)};
    find_idle_blocks(g, s->idle);
    list_stations(g, s);
    for (bool again = true; again;) {
        again = false;
        for (int i = 0; i < s->stations.count; i++)
            again |= visit(g, s, i);
    }
}
