/* The text of the atomic additions that passes/cpu/tallies.c has found to need no lock. */
#include "compiler/emit/emit.h"

enum { ALL_TALLIES_BYTES = 16 << 10 };

static int tally_of(const hd_emitter *e, const hd_inst *base)
{
    HD_EACH (add, e->plan->tallies)
        if (hd_base(add) == base)
            return add_at;
    return -1;
}

const char *hd_unlocked_add(hd_emitter *e, const hd_inst *add)
{
    const hd_inst *base = hd_base(add);
    if (e->plan->unlocks && !hd_is_half(add->type) && (hd_is_shared(base) || hd_is_local(base)))
        return "hd_plain_add_$T($p, $3)";
    int tally = tally_of(e, base);
    return tally < 0 ? NULL
                     : hd_format(e->arena,
                                 "tallied%d ? hd_plain_add_$T(tally%d + $1, $3) : hd_atomic_add_$T($p, $3)",
                                 tally, tally);
}

void hd_emit_tallies(hd_emitter *e, hd_text *out)
{
    HD_EACH (add, e->plan->tallies) {
        int room = ALL_TALLIES_BYTES / e->plan->tallies.count / hd_scalars[add->type].size;
        const char *template = hd_format(e->arena,
                                         "    $T tally%d[%d];\n    const u64 tallied%d = $2 <= %d ? $2 : 0;\n"
                                         "    __builtin_memset(tally%d, 0, tallied%d * sizeof($T));\n",
                                         add_at, room, add_at, room, add_at, add_at);
        hd_emit_template(e, out, template, (hd_filling){add->type, .inst = add});
    }
}

void hd_emit_tally_totals(hd_emitter *e, hd_text *out)
{
    HD_EACH (add, e->plan->tallies) {
        const char *template = hd_format(e->arena,
                                         "    for (u64 i = 0; i < tallied%d; i++)\n        if (tally%d[i])\n"
                                         "            hd_atomic_add_$T(($T *)$0 + i, tally%d[i]);\n",
                                         add_at, add_at, add_at);
        hd_emit_template(e, out, template, (hd_filling){add->type, .inst = add});
    }
}
