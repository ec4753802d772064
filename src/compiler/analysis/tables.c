#include "compiler/analysis/tables.h"

enum { LANES = 32, BANKS = 32, BANK_BYTES = 4 };
/* A parameter is usually a length or a stride, and a loaded index may lead anywhere in a modest array. */
enum { TYPICAL_PARAMETER = 4096, TYPICAL_LOADED_BITS = 12 };

hd_tables *hd_tables_new(hd_arena *arena, const hd_assumptions *assumed, bool typical)
{
    int threads = assumed->block[0] * assumed->block[1] * assumed->block[2];
    int32_t *unknown = HD_NEW(arena, int32_t, threads);
    for (int thread = 0; thread < threads; thread++)
        unknown[thread] = HD_UNKNOWN;
    hd_tables tables = {arena, assumed, threads, typical, .unknown = unknown};
    return hd_copy(arena, &tables, sizeof tables);
}

static int64_t of_unpinned(const hd_tables *tables, const hd_inst *value, int thread)
{
    const int *block = tables->assumed->block;
    switch (value->op) {
    case HD_OP_CONST: return value->type == HD_U64 && value->number < 0 ? HD_UNKNOWN : value->number;
    case HD_OP_LANE: return thread % LANES;
    case HD_OP_THREAD_INDEX:
        for (int axis = 0; axis < value->number; axis++)
            thread /= block[axis];
        return thread % block[value->number];
    case HD_OP_BLOCK_INDEX: return tables->typical ? 1 : HD_UNKNOWN;
    default: return tables->typical ? TYPICAL_PARAMETER : HD_UNKNOWN;
    }
}

/* The result as if integers never overflowed. */
static int64_t compute(hd_op op, int64_t a, int64_t b, int64_t c)
{
    bool divides = a >= 0 && b > 0, shifts = a >= 0 && b >= 0 && b < 31;
    switch (op) {
    case HD_OP_CONVERT: return a;
    case HD_OP_NOT: return !a;
    case HD_OP_NEGATE: return -a;
    case HD_OP_ABS: return a < 0 ? -a : a;
    case HD_OP_LESS: return a < b;
    case HD_OP_LESS_EQUAL: return a <= b;
    case HD_OP_EQUAL: return a == b;
    case HD_OP_NOT_EQUAL: return a != b;
    case HD_OP_ADD:
    case HD_OP_ADVANCE: return a + b;
    case HD_OP_SUBTRACT: return a - b;
    case HD_OP_MULTIPLY: return a * b;
    case HD_OP_OFFSET: return a + b * c;
    case HD_OP_WRAP_INDEX: return a < 0 ? a + b : a;
    case HD_OP_MIN: return a < b ? a : b;
    case HD_OP_MAX: return a > b ? a : b;
    case HD_OP_AND: return a & b;
    case HD_OP_OR: return a | b;
    case HD_OP_XOR: return a ^ b;
    case HD_OP_FLOOR_DIVIDE:
    case HD_OP_QUOTIENT: return divides ? a / b : HD_UNKNOWN;
    case HD_OP_MODULO:
    case HD_OP_REST: return divides ? a % b : HD_UNKNOWN;
    case HD_OP_SHIFT_LEFT: return shifts ? a << b : HD_UNKNOWN;
    case HD_OP_SHIFT_RIGHT: return shifts ? a >> b : HD_UNKNOWN;
    default: return HD_UNKNOWN;
    }
}

static int64_t of_operation(const hd_inst *inst, const int32_t *const *operands, int thread)
{
    int32_t a = operands[0][thread], b = operands[1][thread], c = operands[2][thread];
    if (inst->op == HD_OP_SELECT)
        return a == HD_UNKNOWN ? HD_UNKNOWN : a ? b : c;
    int decisive = inst->op == HD_OP_OR;
    if (inst->type == HD_BOOL && (inst->op == HD_OP_AND || decisive) && (a == decisive || b == decisive))
        return decisive;
    return a == HD_UNKNOWN || b == HD_UNKNOWN || c == HD_UNKNOWN ? HD_UNKNOWN : compute(inst->op, a, b, c);
}

static const int32_t *scattered(const hd_tables *tables, const hd_inst *value)
{
    int32_t *table = HD_NEW(tables->arena, int32_t, tables->threads);
    for (int thread = 0; thread < tables->threads; thread++) {
        uint32_t hash = (uint32_t)(thread + 1) * 0x9e3779b1U;
        table[thread] = (int32_t)((hash ^ hash >> 15) * 0x85ebca6bU >> (32 - TYPICAL_LOADED_BITS));
        table[thread] &= value->type == HD_BOOL ? 1 : -1;
    }
    return table;
}

static bool is_computed(const hd_inst *value)
{
    bool computed = hd_is_whole(value->type) && value->op != HD_OP_PHI &&
                    value->count <= HD_RANGED_OPERANDS &&
                    (!value->block || hd_ops[value->op].effects == HD_PURE);
    for (int i = 0; i < value->count; i++)
        computed &= hd_is_whole(value->args[i]->type);
    return computed;
}

static const int32_t *tabulate(hd_tables *tables, const hd_inst *value)
{
    if (tables->typical && value->op == HD_OP_PHI)
        return hd_table_of(tables, value->args[0]);
    if (!is_computed(value))
        return tables->typical ? scattered(tables, value) : tables->unknown;
    const int32_t *operands[HD_RANGED_OPERANDS];
    for (int i = 0; i < HD_RANGED_OPERANDS; i++)
        operands[i] =
            value->count ? hd_table_of(tables, value->args[i < value->count ? i : 0]) : tables->unknown;
    hd_range all = hd_type_range(value->type);
    int32_t *table = HD_NEW(tables->arena, int32_t, tables->threads);
    for (int thread = 0; thread < tables->threads; thread++) {
        int64_t found =
            value->block ? of_operation(value, operands, thread) : of_unpinned(tables, value, thread);
        bool fits = found == (int32_t)found && all.low <= found && found <= all.high;
        table[thread] = fits ? (int32_t)found : HD_UNKNOWN;
    }
    return table;
}

const int32_t *hd_table_of(hd_tables *tables, const hd_inst *value)
{
    while (tables->found.count <= value->id)
        HD_PUSH(tables->arena, tables->found, NULL);
    const int32_t *table = tables->found.at[value->id];
    table = table ? table : tabulate(tables, value); /* this may move the list */
    return tables->found.at[value->id] = table;
}

/* Whether each lane reaches the same item as the one whose number differs in `bit`. */
static bool goes_in_pairs(const int32_t *offsets, int bit)
{
    for (int lane = 0; lane < LANES; lane++)
        if (offsets[lane] != offsets[lane ^ bit] && offsets[lane] != HD_UNKNOWN &&
            offsets[lane ^ bit] != HD_UNKNOWN)
            return false;
    return true;
}

/* Fills `pieces` with the different ones that `count` lanes reach, and returns how many they are. */
static int find_pieces(const int32_t *offsets, int count, int bytes, int piece_bytes, uint32_t *pieces)
{
    int found = 0;
    for (int lane = 0; lane < count; lane++) {
        int at = 0;
        pieces[found] = (uint32_t)offsets[lane] * (uint32_t)bytes / (uint32_t)piece_bytes;
        while (pieces[at] != pieces[found])
            at++;
        found += at == found && offsets[lane] != HD_UNKNOWN;
    }
    return found;
}

/* A GPU serves wide items to a half or a quarter of the warp at a time, or to twice as many if they go in
 * pairs. */
int hd_count_bank_cycles(const int32_t *offsets, int bytes)
{
    int words = bytes > BANK_BYTES ? bytes / BANK_BYTES : 1, lanes = LANES / words, cycles = 0;
    if (words > 1 && (goes_in_pairs(offsets, 1) || goes_in_pairs(offsets, 2)))
        lanes *= 2;
    for (int first = 0; first < LANES; first += lanes) {
        uint32_t pieces[LANES];
        int depths[BANKS] = {0}, deepest = 0;
        for (int i = find_pieces(offsets + first, lanes, bytes, words * BANK_BYTES, pieces) - 1; i >= 0;
             i--) {
            int depth = ++depths[pieces[i] * (uint32_t)words % BANKS];
            deepest = depth > deepest ? depth : deepest;
        }
        cycles += deepest;
    }
    return cycles;
}

int hd_count_pieces(const int32_t *offsets, int bytes, int piece_bytes)
{
    uint32_t pieces[LANES];
    return find_pieces(offsets, LANES, bytes, piece_bytes, pieces);
}
