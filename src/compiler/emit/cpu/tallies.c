/* Atomic additions that need no lock on the CPU, where one takes as long as twenty plain ones.
 *
 * One core runs a whole block, so shared memory needs none. And where a kernel only counts into a small
 * array, and never looks at it, each core counts in a tally of its own and adds that at the end. That is for
 * integers only, since it would round floats differently.
 */
#include "compiler/emit/emit.h"

enum { ALL_TALLIES_BYTES = 16 << 10 };

static bool is_only_counted(const hd_emitter *e, const hd_inst *add)
{
    const hd_inst *base = add->args[0];
    HD_EACH_INST (inst, e->f) {
        bool alike = inst->op == add->op && inst->type == add->type && inst->args[2] == add->args[2];
        if (inst->op == HD_OP_FENCE_SYSTEM) /* the host may be looking */
            return false;
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            if ((arg == base && !alike) || (arg->op == add->op && arg->args[0] == base))
                return false;
        }
    }
    return true;
}

static int tally_of(const hd_emitter *e, const hd_inst *base)
{
    HD_EACH (add, e->tallies)
        if (add->args[0] == base)
            return add_at;
    return -1;
}

void hd_plan_tallies(hd_emitter *e, const bool *alone)
{
    e->unlocks = true;
    if (e->program->polls || e->program->cooperative)
        return;
    HD_EACH_INST (add, e->f)
        if (add->op == HD_OP_ATOMIC_ADD && hd_is_integer(add->type) && add->args[0]->op == HD_OP_PARAM &&
            alone[add->args[0]->number] && !add->args[2]->block && tally_of(e, add->args[0]) < 0 &&
            is_only_counted(e, add))
            HD_PUSH(e->arena, e->tallies, add);
}

const char *hd_unlocked_add(hd_emitter *e, const hd_inst *add)
{
    const hd_inst *base = add->args[0];
    if (e->unlocks && !hd_is_half(add->type) &&
        (base->op == HD_OP_STORAGE || base->op == HD_OP_DYNAMIC_SHARED))
        return "hd_plain_add_$T($p, $3)";
    int tally = tally_of(e, base);
    return tally < 0 ? NULL
                     : hd_format(e->arena,
                                 "tallied%d ? hd_plain_add_$T(tally%d + $1, $3) : hd_atomic_add_$T($p, $3)",
                                 tally, tally);
}

void hd_emit_tallies(hd_emitter *e, hd_text *out)
{
    HD_EACH (add, e->tallies) {
        int room = ALL_TALLIES_BYTES / e->tallies.count / hd_scalars[add->type].size;
        const char *template = hd_format(e->arena,
                                         "    $T tally%d[%d];\n    const u64 tallied%d = $2 <= %d ? $2 : 0;\n"
                                         "    __builtin_memset(tally%d, 0, tallied%d * sizeof($T));\n",
                                         add_at, room, add_at, room, add_at, add_at);
        hd_emit_template(e, out, template, (hd_filling){add->type, .inst = add});
    }
}

void hd_emit_tally_totals(hd_emitter *e, hd_text *out)
{
    HD_EACH (add, e->tallies) {
        const char *template = hd_format(e->arena,
                                         "    for (u64 i = 0; i < tallied%d; i++)\n        if (tally%d[i])\n"
                                         "            hd_atomic_add_$T(($T *)$0 + i, tally%d[i]);\n",
                                         add_at, add_at, add_at);
        hd_emit_template(e, out, template, (hd_filling){add->type, .inst = add});
    }
}
