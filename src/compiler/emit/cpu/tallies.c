/* The text of the atomics that passes/tallies/tallies.c has found to need no lock. */
#include "compiler/passes/tallies/tallies.h"
#include "compiler/emit/emit.h"

#include <inttypes.h>

enum {
    ALL_TALLIES_BYTES = 96 << 10, /* each launch allocates them, which is slow from 128 KB on */
    TALLY_ALIGNMENT = 64,
    FEW_ITEMS = 256,      /* so many take no time to clear and to hand in */
    ITEMS_FOR_A_LOOP = 16 /* a thread that loops is taken to do so many updates */
};

static const char *const plain_names[HD_OP_COUNT] = {
    [HD_OP_ATOMIC_ADD] = "add",       [HD_OP_ATOMIC_AND] = "and",       [HD_OP_ATOMIC_OR] = "or",
    [HD_OP_ATOMIC_XOR] = "xor",       [HD_OP_ATOMIC_MIN] = "min",       [HD_OP_ATOMIC_MAX] = "max",
    [HD_OP_ATOMIC_NANMIN] = "nanmin", [HD_OP_ATOMIC_NANMAX] = "nanmax",
};

/* The plan's atomics may be those of an earlier form of the function, so only their slots are compared. */
static int tally_of(const hd_emitter *e, const hd_inst *update)
{
    HD_EACH (first, e->plan->tallies)
        if (first->op == update->op && hd_base(update)->op == HD_OP_PARAM &&
            hd_base(first)->number == hd_base(update)->number)
            return first_at;
    return -1;
}

/* One of the tally's atomics in the function that is being emitted, or NULL if none is left. */
static const hd_inst *update_of(const hd_emitter *e, int tally)
{
    HD_EACH_INST (inst, e->f)
        if (tally_of(e, inst) == tally)
            return inst;
    return NULL;
}

/* Whether the tally has the element at `$1`. The first form does not change in a loop, so it costs nothing.
 */
static const char *holds_element(hd_emitter *e, const hd_inst *update, int tally)
{
    return hd_format(e->arena, hd_extent(update)->block ? "(u64)$1 < tallied%d" : "tallied%d", tally);
}

const char *hd_unlocked_update(hd_emitter *e, const hd_inst *update)
{
    if (!e->plan->unlocks || !hd_is_update(update))
        return NULL;
    const char *plain = hd_format(e->arena, "hd_plain_%s_$T", plain_names[update->op]);
    if (hd_is_shared(hd_base(update)) || hd_is_local(hd_base(update)))
        return hd_format(e->arena, "%s($p, $3)", plain);
    int tally = tally_of(e, update);
    return tally < 0 ? NULL
                     : hd_format(e->arena, "%s ? %s(tally%d + $1, $3) : %s", holds_element(e, update, tally),
                                 plain, tally, hd_ops[update->op].text);
}

/* `how` is "plain" or "atomic". Few lanes have a new minimum or maximum, so the others are sifted out first.
 */
static const char *gang_update_at(hd_emitter *e, const hd_inst *update, const char *address, const char *how)
{
    bool counts = hd_is_const(hd_stored(update)) && hd_is_integer(update->type);
    if (update->op == HD_OP_ATOMIC_ADD)
        return hd_format(e->arena, "(void)hd_%s_add_$T(%s, %s)", how, address,
                         counts ? "($U)($3)[0] * __builtin_popcount(on)" : "hd_gang_sum_$T($3, on)");
    return hd_format(e->arena, "hd_gang_improve_$T(%s, $3, on, %c, hd_%s_%s_$T)", address,
                     update->op == HD_OP_ATOMIC_MIN ? '<' : '>', how, plain_names[update->op]);
}

const char *hd_gang_update(hd_emitter *e, const hd_inst *update)
{
    const char *locked = update->op == HD_OP_ATOMIC_ADD && hd_is_float(update->type)
                             ? "hd_gang_atomic_add_$T(($T *)$0 + $1, $3, on)"
                             : gang_update_at(e, update, "($T *)$0 + $1", "atomic");
    int tally = tally_of(e, update);
    return tally < 0
               ? locked
               : hd_format(e->arena, "%s ? %s : %s", holds_element(e, update, tally),
                           gang_update_at(e, update, hd_format(e->arena, "tally%d + $1", tally), "plain"),
                           locked);
}

int64_t hd_tally_bytes(const hd_emitter *e)
{
    return e->plan->tallies.count ? ALL_TALLIES_BYTES : 0;
}

/* An extent that the kernel works out is not known yet, so only the array's first elements are tallied. */
static const char *tallied_items(hd_emitter *e, const hd_inst *update, int room)
{
    if (hd_extent(update)->block)
        return hd_format(e->arena, "%d", room < FEW_ITEMS ? room : FEW_ITEMS);
    return hd_format(e->arena, "$2 <= %d && (u64)$2 <= %d + (end - first) * threads * %d ? $2 : 0", room,
                     FEW_ITEMS, e->f->loops.count ? ITEMS_FOR_A_LOOP : 1);
}

void hd_emit_tallies(hd_emitter *e, hd_text *out)
{
    static const char start[] = "    $T *const tally%d = ($T *)(scratch + %d);\n"
                                "    const $U identity%d = 0x%" PRIx64 "U;\n"
                                "    const u64 tallied%d = %s;\n"
                                "    for (u64 i = 0; i < tallied%d; i++)\n"
                                "        __builtin_memcpy(tally%d + i, &identity%d, sizeof($T));\n";
    for (int n = 0, count = e->plan->tallies.count; n < count; n++) {
        const hd_inst *update = update_of(e, n);
        if (!update)
            continue;
        int bytes = ALL_TALLIES_BYTES / count / TALLY_ALIGNMENT * TALLY_ALIGNMENT;
        int size = hd_scalars[update->type].size;
        uint64_t identity =
            hd_identity(hd_function_new(e->arena), update)->bits & UINT64_MAX >> (64 - 8 * size);
        const char *template = hd_format(e->arena, start, n, n * bytes, n, identity, n,
                                         tallied_items(e, update, bytes / size), n, n, n);
        hd_emit_template(e, out, template, (hd_filling){update->type, .inst = update});
    }
}

void hd_emit_tally_totals(hd_emitter *e, hd_text *out)
{
    static const char end[] = "    for (u64 i = 0; i < tallied%d; i++)\n"
                              "        if (__builtin_memcmp(tally%d + i, &identity%d, sizeof($T)))\n"
                              "            %s;\n";
    for (int n = 0; n < e->plan->tallies.count; n++) {
        const hd_inst *update = update_of(e, n);
        if (!update)
            continue;
        const char *operands[] = {hd_operand(e, hd_base(update)), "i", "",
                                  hd_format(e->arena, "tally%d[i]", n)};
        hd_emit_template(e, out, hd_format(e->arena, end, n, n, n, hd_ops[update->op].text),
                         (hd_filling){update->type, .operands = operands});
    }
}
