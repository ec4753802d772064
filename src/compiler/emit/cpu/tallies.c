/* The text of the atomics that passes/tallies/tallies.c has found to need no lock.
 *
 * An addition of floats takes a loop of swaps. So if its array is too large for a tally, the same room serves
 * as a cache: each cell holds the sum for one element, and hands it in when another element needs the cell.
 */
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

static int bytes_for_each(const hd_emitter *e)
{
    return ALL_TALLIES_BYTES / e->plan->tallies.count / TALLY_ALIGNMENT * TALLY_ALIGNMENT;
}

/* The cells of the update's cache, which is a power of two; or 0. */
static int count_cells(const hd_emitter *e, const hd_inst *update)
{
    int fitting = bytes_for_each(e) / (hd_scalars[update->type].size + (int)sizeof(uint64_t));
    return update->op == HD_OP_ATOMIC_ADD && hd_is_float(update->type) && fitting >= FEW_ITEMS
               ? 1 << (31 - __builtin_clz((unsigned)fitting))
               : 0;
}

/* For an element that the tally lacks. `locked` is the template of the plain atomic. */
static const char *cached_or(hd_emitter *e, const hd_inst *update, bool is_gang, const char *locked)
{
    int cells = count_cells(e, update), tally = tally_of(e, update);
    return cells ? hd_format(e->arena,
                             "owners%d ? %shd_cached_add_$T(($T *)$0, $1, %s, tally%d, owners%d, %d) : %s",
                             tally, is_gang ? "(void)" : "", is_gang ? "hd_gang_sum_$T($3, on)" : "$3", tally,
                             tally, cells, locked)
                 : locked;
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
                                 plain, tally, cached_or(e, update, false, hd_ops[update->op].text));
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
                           cached_or(e, update, true, locked));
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

/* Each cell starts as that of the element with its own number. */
static void emit_cache(hd_emitter *e, hd_text *out, const hd_inst *update, int n, int room)
{
    static const char start[] =
        "    u64 *const owners%d = %s && (end - first) * threads * %d >= %d ? (u64 *)(tally%d + %d) : 0;\n"
        "    for (u64 i = 0; owners%d && i < %d; i++)\n"
        "        owners%d[i] = i, tally%d[i] = -0.0;\n";
    int cells = count_cells(e, update);
    const char *is_large = hd_extent(update)->block ? "1" : hd_format(e->arena, "$2 > %d", room);
    const char *template = hd_format(e->arena, start, n, is_large, e->f->loops.count ? ITEMS_FOR_A_LOOP : 1,
                                     cells / 2, n, cells, n, cells, n, n);
    hd_emit_template(e, out, template, (hd_filling){update->type, .inst = update});
}

void hd_emit_tallies(hd_emitter *e, hd_text *out)
{
    static const char start[] = "    const $U identity%d = 0x%" PRIx64 "U;\n"
                                "    const u64 tallied%d = %s;\n"
                                "    for (u64 i = 0; i < tallied%d; i++)\n"
                                "        __builtin_memcpy(tally%d + i, &identity%d, sizeof($T));\n";
    for (int n = 0; n < e->plan->tallies.count; n++) {
        const hd_inst *update = update_of(e, n);
        if (!update)
            continue;
        hd_filling filling = {update->type, .inst = update};
        int bytes = bytes_for_each(e), size = hd_scalars[update->type].size;
        hd_emit_template(e, out,
                         hd_format(e->arena, "    $T *const tally%d = ($T *)(scratch + %d);\n", n, n * bytes),
                         filling);
        const char *items = tallied_items(e, update, bytes / size);
        if (count_cells(e, update)) {
            emit_cache(e, out, update, n, bytes / size);
            items = hd_format(e->arena, "owners%d ? 0 : %s", n, items);
        }
        uint64_t identity =
            hd_identity(hd_function_new(e->arena), update)->bits & UINT64_MAX >> (64 - 8 * size);
        hd_emit_template(e, out, hd_format(e->arena, start, n, identity, n, items, n, n, n), filling);
    }
}

void hd_emit_tally_totals(hd_emitter *e, hd_text *out)
{
    static const char end[] = "    for (u64 i = 0; i < %s; i++)\n"
                              "        if (__builtin_memcmp(tally%d + i, &identity%d, sizeof($T)))\n"
                              "            %s;\n";
    for (int n = 0; n < e->plan->tallies.count; n++) {
        const hd_inst *update = update_of(e, n);
        if (!update)
            continue;
        int cells = count_cells(e, update);
        const char *count = cells ? hd_format(e->arena, "(owners%d ? %d : tallied%d)", n, cells, n)
                                  : hd_format(e->arena, "tallied%d", n);
        const char *operands[] = {hd_operand(e, hd_base(update)),
                                  cells ? hd_format(e->arena, "(owners%d ? owners%d[i] : i)", n, n) : "i", "",
                                  hd_format(e->arena, "tally%d[i]", n)};
        hd_emit_template(e, out, hd_format(e->arena, end, count, n, n, hd_ops[update->op].text),
                         (hd_filling){update->type, .operands = operands});
    }
}
