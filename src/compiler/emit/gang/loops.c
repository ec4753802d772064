/* The loops over blocks and gangs. Blocks are numbered with the lanes' axis fastest, as memory most likely
 * is.
 *
 * In the text, $0 is the lanes' axis, and $1 and $2 are the others.
 */
#include "compiler/emit/gang/gang_text.h"

static const char each_row_of_blocks[] =
    "    for (u64 blocks; first < end && !*stop; first += blocks) {\n"
    "    const hd_xyz at = hd_nth_block(first, (hd_xyz){gridDim.$0, gridDim.$1, gridDim.$2});\n"
    "    blockIdx = (hd_xyz){.$0 = at.x, .$1 = at.y, .$2 = at.z};\n"
    "    blocks = hd_min_u64(hd_min_u64(end - first, gridDim.$0 - at.x), most);\n"
    "    const i32 length = blocks * blockDim.$0;\n";

static const char each_round[] =
    "    for (bool fresh = 1, unfinished = 1, busy = 0; unfinished; fresh = 0) {\n"
    "    const bool held = busy; /* some gang has yet to reach the barrier */\n"
    "    struct frame *frame = frames - 1;\n"
    "    unfinished = busy = 0;\n";

static const char each_row[] = "    for (threadIdx.$2 = 0; threadIdx.$2 < blockDim.$2; threadIdx.$2++)\n"
                               "    for (threadIdx.$1 = 0; threadIdx.$1 < blockDim.$1; threadIdx.$1++) {\n";

/* The search for a row's interior. It starts from the ends of the previous row's interior and moves inwards.
 * It soon gives up on a row that is short, or has no interior near its start. */
static const char search_start[] =
    "    if (from >= to)\n        from = 0, to = length < 6 * LANES ? 0 : length / LANES * LANES;\n"
    "    for (bool begun = 0; from < to;) {\n"
    "    bool passes = 1;\n"
    "    threadIdx.$0 = begun ? to - LANES : from;\n";

static const char search_end[] = "\n    if (passes && begun)\n        break;\n"
                                 "    if (begun)\n        to -= LANES;\n"
                                 "    else if (passes)\n        begun = 1;\n"
                                 "    else if ((from += LANES) >= 4 * LANES)\n        to = 0;\n"
                                 "    }\n";

static const char reporter_start[] =
    "__attribute__((cold, noinline)) static void report(const hd_launch *shape, hd_fault *faults, i32 "
    "fault,\n"
    "    const i64 *numbers, hd_xyz its_block, hd_xyz its_thread, u32 lane)\n{\n"
    "    its_block.$0 += (its_thread.$0 + lane) / shape->block.$0;\n"
    "    its_thread.$0 = (its_thread.$0 + lane) % shape->block.$0;\n";

void hd_emit_along_axes(hd_emitter *e, hd_text *out, const char *template)
{
    static const char *const axes[][3] = {{"x", "y", "z"}, {"y", "x", "z"}, {"z", "y", "x"}};
    hd_emit_template(e, out, template, (hd_filling){.operands = axes[e->gang->axis]});
}

void hd_emit_each_row(hd_emitter *e, hd_text *out)
{
    hd_emit_along_axes(e, out, each_row);
}

static void define_reporter(hd_emitter *e)
{
    hd_text text = {.arena = e->arena};
    hd_emit_along_axes(e, &text, reporter_start);
    hd_emit_fault_report(e, &text, hd_culprit_text(e, "its_block", "its_thread"));
    hd_text_format(&e->prelude, "%s}\n\n", hd_text_string(&text));
}

void hd_emit_gang_report(hd_emitter *e, hd_text *out)
{
    if (e->faults.count)
        hd_text_format(out,
                       "    if (__builtin_expect(fault, 0))\n"
                       "        report(shape, faults, fault, %s, blockIdx, threadIdx, faulty %% LANES);\n",
                       e->fault_numbers ? "numbers" : "0");
}

/* How many blocks are joined into one row. A kernel that streams through memory gets the longest rows that do
 * not delay Ctrl-C. Any other keeps the user's blocks where it can, since they tile the memory. */
static const char *most_blocks_spanned(const hd_gang *g)
{
    if (g->spans && g->pauses) /* there is a frame for each thread of one block */
        return "LANES";
    return !g->spans ? "1" : g->streams ? "65536 / blockDim.$0" : "blockDim.$0 % LANES ? LANES : 1";
}

static void emit_resumption(hd_emitter *e, hd_text *out)
{
    hd_text_add(out, "    frame++;\n    switch (fresh ? 0 : frame->resume) {\n    case 0: break;\n");
    HD_EACH (stop, e->yields)
        hd_text_format(out, "    case %d:%s goto r%d;\n", stop->id + 1,
                       stop->op == HD_OP_BARRIER ? " if (held) { unfinished = 1; continue; }" : "",
                       stop->id + 1);
    hd_text_add(out, "    default: continue;\n    }\n");
}

static void emit_gang(hd_emitter *e, hd_text *out, bool interior)
{
    hd_text_add(out, "    {\n    __label__ done");
    for (int i = 0; i < e->gang->schedule.stations.count; i++)
        if (!e->gang->schedule.idle[e->gang->schedule.stations.at[i].block->id])
            hd_text_format(out, ", b%d", i);
    hd_text_format(out, ";\n    enum { interior = %d };\n", interior);
    hd_emit_along_axes(e, out, "    u32 on = hd_first_lanes(interior ? LANES : length - threadIdx.$0);\n");
    hd_emit_gang_variables(e, out, NULL);
    if (e->gang->stops)
        emit_resumption(e, out);
    hd_text_add(out, hd_text_string(&e->body));
    hd_emit_gang_report(e, out);
    hd_text_add(out, "    }\n");
}

void hd_emit_gang_loops(hd_emitter *e, hd_text *out)
{
    const hd_gang *g = e->gang;
    hd_emit_along_axes(e, out, hd_format(e->arena, "    const u64 most = %s;\n", most_blocks_spanned(g)));
    if (g->pauses)
        hd_emit_along_axes(e, out, "    const bool far_apart = (u64)gridDim.$0 * blockDim.$0 >= 2048;\n");
    hd_emit_along_axes(e, out, each_row_of_blocks);
    if (g->spans && g->has_rows && g->streams)
        hd_text_format(&e->prelude, "const int kernel_row_axis = %d;\n\n", g->axis);
    if (e->faults.count)
        define_reporter(e);
    if (g->phases.count) {
        hd_text_add(out, hd_text_string(&e->body));
        return;
    }
    hd_emit_along_axes(e, out, g->stops ? each_round : g->has_interior ? "    i32 from = 0, to = 0;\n" : "");
    hd_emit_along_axes(e, out, each_row);
    if (g->has_interior) {
        hd_emit_along_axes(e, out, search_start);
        hd_emit_gang_variables(e, out, NULL);
        hd_text_add(out, hd_interior_test(e));
        hd_emit_along_axes(e, out, search_end);
    }
    hd_emit_along_axes(e, out,
                       "    for (threadIdx.$0 = 0; threadIdx.$0 < length; threadIdx.$0 += LANES) {\n");
    if (g->has_interior) {
        hd_emit_along_axes(
            e, out,
            "    for (bool inside = threadIdx.$0 == from; inside && threadIdx.$0 < to; threadIdx.$0 += "
            "LANES)\n");
        emit_gang(e, out, true);
        hd_emit_along_axes(e, out, "    if (threadIdx.$0 < length)\n");
    }
    emit_gang(e, out, false);
    hd_text_add(out, g->stops ? "    }\n    }\n    }\n" : "    }\n    }\n");
}
