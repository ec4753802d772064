/* The loops over blocks and gangs. Blocks are numbered with the lanes' axis fastest, as memory most likely
 * is. */
#include "compiler/gang/gang.h"

static const char round_start[] =
    "    const bool far_apart = (u64)gridDim.$0 * blockDim.$0 >= 2048;\n"
    "    for (bool fresh = 1, unfinished = 1, busy = 0; unfinished; fresh = 0) {\n"
    "    const bool held = busy; /* some gang has yet to reach the barrier */\n"
    "    struct frame *frame = frames - 1;\n"
    "    unfinished = busy = 0;\n";

/* A stream's rows are as long as can be, short of delaying Ctrl-C. Others keep the tiles of the user's
 * blocks. */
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

void hd_emit_gang_loops(hd_emitter *e, hd_text *out)
{
    const hd_gang *g = e->gang;
    static const char *const axes[][3] = {{"x", "y", "z"}, {"y", "x", "z"}, {"z", "y", "x"}};
    hd_filling filling = {.operands = axes[g->axis]};
    hd_emit_template(
        e, out,
        hd_format(e->arena,
                  "    const u64 most = %s;\n"
                  "    for (u64 blocks; first < end && !*stop; first += blocks) {\n"
                  "    const hd_xyz at = hd_nth_block(first, (hd_xyz){gridDim.$0, gridDim.$1, gridDim.$2});\n"
                  "    blockIdx = (hd_xyz){.$0 = at.x, .$1 = at.y, .$2 = at.z};\n"
                  "    blocks = hd_min_u64(hd_min_u64(end - first, gridDim.$0 - at.x), most);\n"
                  "    const i32 length = blocks * blockDim.$0;\n%s"
                  "    for (threadIdx.$2 = 0; threadIdx.$2 < blockDim.$2; threadIdx.$2++)\n"
                  "    for (threadIdx.$1 = 0; threadIdx.$1 < blockDim.$1; threadIdx.$1++)\n"
                  "    for (threadIdx.$0 = 0; threadIdx.$0 < length; threadIdx.$0 += LANES) {\n"
                  "    u32 on = hd_first_lanes(length - threadIdx.$0);\n",
                  most_blocks_spanned(g), g->stops ? round_start : ""),
        filling);
    hd_emit_gang_variables(e, out);
    if (g->stops)
        emit_resumption(e, out);
    hd_text_add(out, hd_text_string(&e->body));
    if (e->faults.count)
        hd_emit_template(e, out,
                         "    if (__builtin_expect(fault, 0)) {\n"
                         "    hd_xyz its_block = blockIdx, its_thread = threadIdx;\n"
                         "    its_block.$0 += (threadIdx.$0 + faulty) / blockDim.$0;\n"
                         "    its_thread.$0 = (threadIdx.$0 + faulty) % blockDim.$0;\n",
                         filling);
    hd_emit_fault_report(e, out, ", its_block, its_thread");
    hd_text_format(out, "%s%s    }\n", e->faults.count ? "    }\n" : "", g->stops ? "    }\n" : "");
}
