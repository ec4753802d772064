/* Pads the rows of a shared array, so that a warp which goes down a column reaches different banks.
 *
 *     tile = cuda.shared.array((32, 32), float32)            tile = cuda.shared.array((32, 33), float32)
 *     tile[ty, tx] = a[y, x]                          ->     tile[ty, tx] = a[y, x]
 *     b[x, y] = tile[tx, ty]                                 b[x, y] = tile[tx, ty]
 *
 * The item at `offset` moves to `offset + offset // row * gap`, whatever shape or view the kernel sees it
 * through. So a flat array is padded too, and nothing can tell, unless the kernel takes the array's address
 * or reads its bytes as another type. The row and the gap are found by counting the conflicts for each
 * choice.
 */
#include "compiler/analysis/tables.h"
#include "compiler/passes/gpu/layout.h"

enum { BANK_BYTES = 4, ALL_BANKS_BYTES = 128, MOST_GAP_BYTES = 16, TYPICAL_TURNS = 8 };

typedef struct {
    int row, gap; /* in items */
} padding;

typedef struct {
    hd_inst *base;
    hd_insts accesses;
    bool exposed; /* its layout can be seen */
    padding chosen;
    const hd_storage *padded;
} shared_array;

typedef struct {
    hd_kernel_plan *plan;
    HD_LIST(shared_array) arrays;
    hd_tables *exact, *typical;
    const hd_inst_ranges *ranges;
} padder;

static shared_array *find_array(const padder *p, const hd_inst *base)
{
    for (int i = 0; i < p->arrays.count; i++)
        if (p->arrays.at[i].base == base)
            return &p->arrays.at[i];
    return NULL;
}

static void note_use(padder *p, hd_inst *user, hd_inst *base)
{
    if (!find_array(p, base))
        HD_PUSH(p->plan->arena, p->arrays, (shared_array){.base = base});
    shared_array *array = find_array(p, base);
    if (base->op == HD_OP_STORAGE && hd_is_access(user) && !hd_counts_bytes(user) &&
        hd_accessed_type(user) == ((const hd_storage *)base->data)->element)
        HD_PUSH(p->plan->arena, array->accesses, user);
    else
        array->exposed = true;
}

static int padded_count(const hd_storage *storage, padding with)
{
    return (int)(storage->count + (storage->count - 1) / with.row * with.gap);
}

static bool may_reach(const padder *p, const hd_block *block, int thread)
{
    for (; block->dominator; block = block->dominator) {
        const hd_inst *last = hd_terminator(block->dominator);
        if (block->preds.count == 1 && last->op == HD_OP_BRANCH &&
            hd_table_of(p->exact, hd_condition(last))[thread] == (block != block->dominator->next[0]))
            return false;
    }
    return true;
}

static double count_runs(const padder *p, const hd_block *block)
{
    double runs = 1;
    for (const hd_ir_loop *loop = block->loop; loop; loop = loop->parent) {
        int64_t trips = hd_estimate_trips(p->plan->assumed, loop);
        runs *= trips < 0 ? TYPICAL_TURNS : (double)trips;
    }
    return runs;
}

static bool is_constant(const hd_inst *value, int number)
{
    return hd_is_const(value) && value->number == number;
}

/* Finding the row takes a shift and an addition, unless the offset is written as a row and a column. */
static const hd_inst *find_row_start(const padder *p, const hd_inst *offset, int row)
{
    if (offset->op != HD_OP_OFFSET)
        return NULL;
    const hd_inst *stride = offset->args[HD_OFFSET_STRIDE];
    if (!hd_is_const(stride) || !p->ranges[offset->id].reached)
        return NULL;
    const hd_inst *start = offset->args[HD_OFFSET_START];
    bool in_row = stride->number == 1 &&
                  hd_range_within(p->ranges[offset->id].operands[HD_OFFSET_INDEX], (hd_range){0, row - 1});
    return in_row && start->op == HD_OP_OFFSET && is_constant(start->args[HD_OFFSET_START], 0) &&
                   is_constant(start->args[HD_OFFSET_STRIDE], row)
               ? start
               : NULL;
}

/* The cycles that a block's warps spend on one access. */
static double cost_of_access(const padder *p, const hd_inst *access, padding with)
{
    const double finding_the_row = with.gap && !find_row_start(p, hd_offset(access), with.row) ? 0.5 : 0;
    const int32_t *table = hd_table_of(p->typical, hd_offset(access));
    double cycles = 0;
    for (int first = 0; first < p->typical->threads; first += HD_WARP) {
        int32_t offsets[HD_WARP];
        for (int thread = first; thread < first + HD_WARP; thread++) {
            bool takes_part = thread < p->typical->threads && table[thread] >= 0 &&
                              table[thread] < HD_SMALL / 8 && may_reach(p, access->block, thread);
            offsets[thread - first] =
                takes_part ? table[thread] + table[thread] / with.row * with.gap : HD_UNKNOWN;
        }
        int taken = hd_count_bank_cycles(offsets, hd_scalars[hd_accessed_type(access)].size);
        cycles += taken ? taken + finding_the_row : 0;
    }
    return cycles * count_runs(p, access->block);
}

static double cost_of(const padder *p, const shared_array *array, padding with)
{
    double cycles = 0;
    HD_EACH (access, array->accesses)
        cycles += cost_of_access(p, access, with);
    return cycles;
}

/* The length of the rows by which the kernel indexes the array, or 0. */
static int declared_row(const shared_array *array)
{
    HD_EACH (access, array->accesses)
        for (const hd_inst *part = hd_offset(access); part->op == HD_OP_OFFSET;
             part = part->args[HD_OFFSET_START]) {
            const hd_inst *stride = part->args[HD_OFFSET_STRIDE];
            if (hd_is_const(stride) && stride->number > 1 && stride->number < HD_MOST_SHARED_BYTES)
                return (int)stride->number;
        }
    return 0;
}

/* Padding costs memory, and may keep NVRTC from joining neighbouring loads. So it must halve the cycles. */
static padding choose_padding(const padder *p, const shared_array *array, int64_t spare_bytes)
{
    const hd_storage *storage = array->base->data;
    int size = hd_scalars[storage->element].size, across = ALL_BANKS_BYTES / size;
    const int rows[] = {declared_row(array), across, 2 * across, 4 * across};
    padding best = {1, 0};
    double least = cost_of(p, array, best) / 2, floor = 0;
    HD_EACH (access, array->accesses)
        floor += count_runs(p, access->block);
    for (int i = 0; i < HD_COUNT(rows) && least > floor; i++)
        for (int bytes = size > BANK_BYTES ? size : BANK_BYTES; bytes <= MOST_GAP_BYTES; bytes *= 2) {
            padding with = {rows[i], bytes / size};
            if (with.row < 1 || with.row < 4 * with.gap ||
                (padded_count(storage, with) - storage->count) * size > spare_bytes)
                continue;
            double cycles = cost_of(p, array, with);
            best = cycles < least ? with : best;
            least = cycles < least ? cycles : least;
        }
    return best;
}

static hd_inst *padded_offset(hd_rewriter *r, const hd_inst *old, padding with)
{
    hd_function *f = r->to;
    hd_inst *offset = hd_mapped(r, old), *row = hd_integer(f, offset->type, with.row);
    const hd_inst *start = find_row_start(r->rules.context, old, with.row);
    if (start) {
        hd_inst *rows = hd_exact(f, HD_OP_MULTIPLY, hd_mapped(r, start->args[HD_OFFSET_INDEX]),
                                 hd_integer(f, offset->type, with.row + with.gap));
        return hd_exact(f, HD_OP_ADD, rows, hd_mapped(r, old->args[HD_OFFSET_INDEX]));
    }
    hd_inst *rows = hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, offset, row);
    return hd_op2(f, HD_OP_ADD, offset,
                  hd_convert(f, hd_op2(f, HD_OP_MULTIPLY, rows, hd_i32(f, with.gap)), offset->type));
}

static hd_inst *pad(hd_rewriter *r, const hd_inst *old)
{
    const shared_array *array = find_array(r->rules.context, hd_is_access(old) ? hd_base(old) : old);
    if (!array || !array->padded)
        return NULL;
    if (old == array->base)
        return hd_add(r->to, (hd_inst){.op = HD_OP_STORAGE, .type = HD_PTR, .data = array->padded});
    hd_inst model = hd_mapped_model(r, old);
    model.args[HD_ACCESS_OFFSET] = padded_offset(r, hd_offset(old), array->chosen);
    model.args[HD_ACCESS_EXTENT] = hd_integer(r->to, HD_I64, array->padded->count);
    return hd_add(r->to, model);
}

/* How far the arrays may grow. Beside dynamic shared memory, whose size only a launch knows, they may not. */
static int64_t find_spare_bytes(const padder *p)
{
    int most = p->plan->model.block_shared_bytes;
    int64_t spare = most < HD_MOST_SHARED_BYTES ? most : HD_MOST_SHARED_BYTES;
    HD_EACH (array, p->arrays) {
        if (array.base->op != HD_OP_STORAGE)
            return 0;
        const hd_storage *storage = array.base->data;
        spare -= storage->count * hd_scalars[storage->element].size + storage->alignment;
    }
    return spare;
}

static bool pad_array(padder *p, shared_array *array, int64_t *spare_bytes)
{
    array->chosen = array->exposed ? (padding){1, 0} : choose_padding(p, array, *spare_bytes);
    if (!array->chosen.gap)
        return false;
    hd_storage storage = *(const hd_storage *)array->base->data;
    int count = padded_count(&storage, array->chosen);
    *spare_bytes -= (count - storage.count) * hd_scalars[storage.element].size;
    storage.count = count;
    array->padded = hd_copy(p->plan->arena, &storage, sizeof storage);
    hd_remark_done(p->plan, array->accesses.at[0]->place,
                   "a shared array is padded by %d after every %d items, which avoids bank conflicts",
                   array->chosen.gap, array->chosen.row);
    return true;
}

hd_function *hd_pad_shared(hd_kernel_plan *plan)
{
    padder p = {.plan = plan};
    HD_EACH_INST (inst, plan->f)
        for (int i = 0; i < inst->count; i++)
            if (hd_is_shared(inst->args[i]))
                note_use(&p, inst, inst->args[i]);
    int64_t spare_bytes = find_spare_bytes(&p);
    if (!p.arrays.count || spare_bytes <= 0 || plan->program->cooperative || plan->limits.fewest_blocks)
        return NULL;
    p.exact = hd_tables_new(plan->arena, plan->assumed, false);
    p.typical = hd_tables_new(plan->arena, plan->assumed, true);
    p.ranges = hd_find_ranges(plan->arena, plan->f, plan->assumed);
    bool changed = false;
    for (int i = 0; i < p.arrays.count; i++)
        changed |= pad_array(&p, &p.arrays.at[i], &spare_bytes);
    return changed ? hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){pad, .context = &p}) : NULL;
}
