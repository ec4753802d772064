/* Where a kernel on the CPU looks whether it should stop, so that Ctrl-C ends even an endless one.
 *
 * It looks before each block, at each recursive call, and on each turn of a loop. But a look would keep cc
 * from unrolling or vectorising, so a loop that is tiny has none, and an innermost one that counts in 32 bits
 * has one only after it. If such a loop is long, a signal ends it (base/preempt.h). That is not safe in a
 * kernel that prints, which may hold a lock, so there every loop looks on each turn.
 */
#include "compiler/emit/emit.h"

#include "base/kernel_abi.h"

enum { MOST_TINY_TRIPS = 64 };

/* The 32-bit counter that the loop compares, if it grows or shrinks on each turn and never wraps. */
static const hd_inst *counter_of(const hd_block *header, const hd_inst *test)
{
    for (int side = 0; side < test->count; side++) {
        const hd_inst *phi = test->args[side];
        bool counts = phi->op == HD_OP_PHI && phi->block == header && phi->type == HD_I32;
        for (int i = 0; counts && i < phi->count; i++) {
            const hd_inst *next = phi->args[i];
            if (header->preds.at[i]->id >= header->id)
                counts = (next->op == HD_OP_ADD || next->op == HD_OP_SUBTRACT) && next->proved &&
                         next->args[0] == phi && hd_is_const(next->args[1]) && next->args[1]->bits;
        }
        if (counts)
            return phi;
    }
    return NULL;
}

static bool is_innermost(const hd_function *f, const hd_block *header)
{
    for (int id = header->id + 1; id <= header->loop_end; id++)
        if (f->blocks.at[id]->loop_end >= 0)
            return false;
    return true;
}

void hd_plan_interrupts(hd_emitter *e)
{
    HD_EACH_INST (inst, e->f)
        e->prints |= inst->op == HD_OP_PRINT;
}

typedef enum { NEVER, AFTERWARDS, EACH_TURN } frequency;

static frequency looks_in(const hd_emitter *e, const hd_block *header)
{
    const hd_inst *last = hd_terminator(header);
    const hd_inst *counter = last->op == HD_OP_BRANCH ? counter_of(header, last->args[0]) : NULL;
    if (!counter || e->prints)
        return EACH_TURN;
    const hd_inst *first = counter->args[0], *limit = last->args[0]->args[last->args[0]->args[0] == counter];
    if (hd_is_const(first) && hd_is_const(limit) && limit->number - first->number <= MOST_TINY_TRIPS &&
        first->number - limit->number <= MOST_TINY_TRIPS)
        return NEVER;
    return is_innermost(e->f, header) ? AFTERWARDS : EACH_TURN;
}

void hd_emit_interrupt(hd_emitter *e)
{
    hd_text_format(&e->body, " if (__builtin_expect(*stop, 0)) return %d;", HD_BLOCK_ENDED);
}

void hd_emit_loop_interrupt(hd_emitter *e, const hd_block *header)
{
    if (looks_in(e, header) == EACH_TURN)
        hd_emit_interrupt(e);
}

void hd_emit_thread_interrupt(hd_emitter *e)
{
    HD_EACH (block, e->f->blocks)
        if (block->loop_end >= 0 && looks_in(e, block) == AFTERWARDS) {
            hd_emit_interrupt(e);
            return;
        }
}
