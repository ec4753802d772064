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

void hd_plan_interrupts(hd_emitter *e)
{
    HD_EACH_INST (inst, e->f)
        e->prints |= inst->op == HD_OP_PRINT;
}

typedef enum { NEVER, AFTERWARDS, EACH_TURN } frequency;

static frequency looks_in(const hd_emitter *e, const hd_ir_loop *loop)
{
    hd_counted_loop counted;
    if (e->prints || !hd_find_counted_loop(loop, &counted))
        return EACH_TURN;
    const hd_induction *counter = &counted.counter;
    if (counted.trips >= 0 && counted.trips <= MOST_TINY_TRIPS)
        return NEVER;
    bool ends_soon = counter->phi->type == HD_I32 && counter->next->proved && hd_is_const(counter->step) &&
                     counter->step->bits;
    return ends_soon && loop->innermost ? AFTERWARDS : EACH_TURN;
}

void hd_emit_interrupt(hd_emitter *e)
{
    hd_text_format(&e->body, " if (__builtin_expect(*stop, 0)) return %d;", HD_BLOCK_ENDED);
}

void hd_emit_loop_interrupt(hd_emitter *e, const hd_block *header)
{
    if (looks_in(e, header->loop) == EACH_TURN)
        hd_emit_interrupt(e);
}

void hd_emit_thread_interrupt(hd_emitter *e)
{
    HD_EACH (loop, e->f->loops)
        if (looks_in(e, loop) == AFTERWARDS) {
            hd_emit_interrupt(e);
            return;
        }
}
