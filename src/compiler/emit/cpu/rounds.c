/* How the threads of a block take turns on the CPU, in a kernel where they may wait for each other.
 *
 * In each round every thread that is free to move runs to its next stop. Between rounds the lanes of each
 * warp meet. A barrier opens once every thread has reached one or ended, whichever barrier each is at. A
 * block that keeps polling, or has reached a grid barrier, pauses: backends/cpu/resident.c then runs the
 * others.
 */
#include "compiler/emit/emit.h"

#include "base/kernel_abi.h"

/* Enough that a short wait within a block costs no pause, few enough that a long one wastes little. */
enum { ROUNDS_OF_POLLING = 32 };

static bool stops_at(const hd_emitter *e, hd_op op)
{
    HD_EACH (yield, e->yields)
        if (yield->op == op)
            return true;
    return false;
}

static bool has_warps(const hd_emitter *e)
{
    HD_EACH (yield, e->yields)
        if (hd_has(yield, HD_MEETS))
            return true;
    return false;
}

bool hd_may_pause(const hd_emitter *e)
{
    /* A gang's POLL waits only for the other gangs of its block. */
    return !e->gang && (stops_at(e, HD_OP_POLL) || stops_at(e, HD_OP_GRID_BARRIER));
}

void hd_emit_frame_type(hd_emitter *e, hd_text *out, const char *members)
{
    hd_text_format(out, "struct frame {\n    %si32 resume;\n%s%s};\n", has_warps(e) ? "_Alignas(8) " : "",
                   stops_at(e, HD_OP_BARRIER_COUNT) ? "    bool vote;\n" : "", members);
    hd_emit_text(e, out,
                 has_warps(e) ? "enum { FRAME_BYTES = sizeof(struct frame) + sizeof(hd_lane) };\n\n"
                              : "enum { FRAME_BYTES = sizeof(struct frame) };\n\n");
}

void hd_emit_round_start(hd_emitter *e, hd_text *out)
{
    if (has_warps(e))
        hd_text_add(out, "    hd_lane *const lanes = (hd_lane *)(frames + threads);\n");
    hd_text_format(out,
                   "    for (u64 i = 0; state == %d && i < threads; i++)\n        frames[i].resume = 0%s%s;\n"
                   "    i32 votes = 0, patience = %d;\n"
                   "    bool busy = state == %d, grid_open = state == %d;\n",
                   HD_BLOCK_NEW, stops_at(e, HD_OP_BARRIER_COUNT) ? ", frames[i].vote = 0" : "",
                   has_warps(e) ? ", lanes[i].waits_in = LANE_FREE" : "", ROUNDS_OF_POLLING, HD_BLOCK_POLLING,
                   HD_BLOCK_AT_GRID_BARRIER);
    hd_text_add(out, "    for (bool unfinished = 1; unfinished; grid_open = 0) {\n"
                     "    const bool held = busy; /* some thread has yet to reach the barrier */\n"
                     "    bool polling = 0, at_grid_barrier = 0;\n"
                     "    unfinished = busy = 0;\n"
                     "    struct frame *frame = frames - 1;\n"
                     "    u32 thread = -1;\n");
}

/* What keeps a thread at its stop for another round. */
static const char *hindrance(const hd_inst *yield)
{
    if (hd_has(yield, HD_MEETS))
        return " if (warp[lane].waits_in) { unfinished = busy = 1; continue; }";
    if (yield->op == HD_OP_GRID_BARRIER)
        return " if (!grid_open) { at_grid_barrier = 1; continue; }";
    return yield->op == HD_OP_POLL ? "" : " if (held) { unfinished = 1; continue; }";
}

void hd_emit_resumption(hd_emitter *e, hd_text *out)
{
    if (has_warps(e))
        hd_text_add(out, "    const u32 lane = ++thread % 32;\n"
                         "    hd_lane *const warp = lanes + (thread - lane);\n");
    hd_text_add(out, "    switch (frame->resume) {\n    case 0: frame->resume = -1; break;\n");
    HD_EACH (yield, e->yields)
        hd_text_format(out, "    case %d:%s frame->resume = -1; goto r%d;\n", yield->id + 1, hindrance(yield),
                       yield->id + 1);
    hd_text_add(out, "    default: continue;\n    }\n");
}

const char *hd_stop_text(hd_emitter *e, const hd_inst *yield)
{
    if (yield->op == HD_OP_ACTIVE_LANES)
        return hd_format(e->arena,
                         "unfinished = busy = 1; warp[lane].waits_in = LANE_ASKS_WHO_IS_ACTIVE; "
                         "warp[lane].mask = %d;",
                         e->position[yield->id]);
    if (hd_has(yield, HD_MEETS))
        return hd_format(e->arena, "unfinished = busy = 1; warp[lane].waits_in = %d; warp[lane].mask = $0;%s",
                         yield->op, yield->count > 1 ? " warp[lane].offered = $1;" : "");
    switch (yield->op) {
    case HD_OP_POLL: return "unfinished = busy = polling = 1;";
    case HD_OP_GRID_BARRIER: return "at_grid_barrier = 1;";
    case HD_OP_BARRIER_COUNT: return "unfinished = 1; frame->vote = $0;";
    default: return "unfinished = 1;";
    }
}

void hd_emit_round_end(hd_emitter *e, hd_text *out)
{
    if (has_warps(e))
        hd_emit_text(e, out,
                     "    if (frame->resume < 0)\n        warp[lane].waits_in = LANE_ENDED;\n    }\n"
                     "    for (u32 i = 0; busy && i < threads; i += 32)\n"
                     "        hd_meet(lanes + i, threads - i < 32 ? threads - i : 32, polling);\n");
    else
        hd_text_add(out, "    }\n");
    if (stops_at(e, HD_OP_BARRIER_COUNT))
        hd_text_add(out, "    votes = 0;\n    for (u64 i = 0; !busy && i < threads; i++)\n"
                         "        votes += frames[i].vote, frames[i].vote = 0;\n");
    if (hd_may_pause(e))
        hd_text_format(out,
                       "    if (polling && !--patience)\n        return %d;\n"
                       "    if (at_grid_barrier && !unfinished)\n        return %d;\n",
                       HD_BLOCK_POLLING, HD_BLOCK_AT_GRID_BARRIER);
    hd_text_add(out, "    }\n");
}
