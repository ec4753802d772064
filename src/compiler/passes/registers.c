/* Turns the items of small local arrays into SSA values, which live in registers. This is what other
 * compilers call mem2reg and scalar replacement.
 *
 *     store local[0], x
 *     store local[1], y            ->      v2 = add x, y
 *     v1 = load local[1]
 *     v2 = add x, v1
 *
 * It needs constant indices, which unroll.c provides. A rare index that is known only at run time becomes a
 * select for each item that it may reach.
 */
#include "compiler/analysis/affine.h"
#include "compiler/ir/build.h"
#include "compiler/ir/edit.h"
#include "compiler/passes/passes.h"

/* An access to a GPU's local memory costs about as much as this many selects. */
enum { SELECTS_IN_AN_ACCESS = 4, LOOP_WEIGHT = 8, DEEPEST_WEIGHED = 6 };

/* What is done with one local array. */
typedef struct {
    const hd_inst *base, *model; /* `model` is one of its accesses */
    const hd_inst *indexed;      /* an access whose index is not a constant, or NULL */
    bool escapes;                /* it has a use that is not a plain access to one of its items */
    int64_t accesses, selects;   /* weighted by the loops around them */
    int count, first;            /* its items, and the number of the first among all that are promoted */
} local_array;

/* The items that an access may reach: from `first` to `last`, `step` apart. */
typedef struct {
    int first, last, step;
} item_span;

typedef struct {
    hd_function *f;
    local_array **arrays; /* by the id of the base; NULL unless it is promoted */
    int item_count, old_count;
    hd_scalar *types;             /* by item */
    hd_inst ***leaving;           /* by block, then by item: the value at the block's end */
    hd_inst **loaded;             /* by a load's id: the value that takes its place */
    const hd_inst_ranges *ranges; /* NULL until an index needs them */
    bool *followed;               /* by id: a select of indices that some load already follows */
    item_span *spans;             /* by an access's id */
} promotion;

static int64_t weight_of(const hd_block *block)
{
    int64_t weight = 1;
    int depth = 0;
    for (const hd_ir_loop *loop = block->loop; loop && depth++ < DEEPEST_WEIGHED; loop = loop->parent)
        weight *= LOOP_WEIGHT;
    return weight;
}

static int64_t bytes_of(const hd_inst *base)
{
    const hd_storage *storage = base->data;
    return storage->count * hd_scalars[storage->element].size;
}

bool hd_fits_registers(const hd_inst *base)
{
    enum { MOST_BYTES = 512, MOST_ITEMS = 100 }; /* a GPU's thread has at most 255 registers of 4 bytes */
    return hd_is_local(base) && bytes_of(base) <= MOST_BYTES &&
           ((const hd_storage *)base->data)->count <= MOST_ITEMS;
}

static item_span find_span(const hd_kernel_plan *plan, promotion *p, const hd_inst *access, int count)
{
    p->ranges = p->ranges ? p->ranges : hd_find_ranges(plan->arena, p->f, plan->assumed);
    hd_range range = p->ranges[access->id].operands[HD_ACCESS_OFFSET];
    hd_affine offset = hd_find_affine(hd_offset(access), NULL);
    int64_t step = offset.count == 1 && !offset.terms[0].times ? offset.terms[0].coefficient : 1;
    item_span span = {range.low > 0 && range.low < count ? (int)range.low : 0,
                      range.high >= 0 && range.high < count ? (int)range.high : count - 1,
                      step > 1 && step < count && offset.terms[0].value->type == HD_I32 ? (int)step : 1};
    span.first += (int)(((offset.constant - span.first) % span.step + span.step) % span.step);
    return span.first <= span.last ? span : (item_span){0, 0, 1};
}

/* Whether an offset is one of some constants, as the place of the least item so far is in a search. */
static bool is_choice(const hd_inst *offset, int count)
{
    int depth = 0;
    for (offset = hd_unconverted(offset); offset->op == HD_OP_SELECT && depth < count; depth++) {
        const hd_inst *fixed = offset->args[hd_is_const(offset->args[1]) ? 1 : 2];
        if (!hd_is_const(fixed) || fixed->number < 0 || fixed->number >= count)
            return false;
        offset = hd_unconverted(offset->args[fixed == offset->args[1] ? 2 : 1]);
    }
    return hd_is_const(offset) && offset->number >= 0 && offset->number < count;
}

/* A load at a choice makes the same choice among the items, and the loads of one search share those selects.
 */
static int count_selects(const promotion *p, const hd_inst *access, int count)
{
    item_span span = p->spans[access->id];
    if (access->op == HD_OP_STORE || !is_choice(hd_offset(access), count))
        return (span.last - span.first) / span.step + 1;
    int selects = 0;
    for (const hd_inst *at = hd_unconverted(hd_offset(access)); !hd_is_const(at) && !p->followed[at->id];
         at = hd_unconverted(at->args[hd_is_const(at->args[1]) ? 2 : 1]), selects++)
        p->followed[at->id] = true;
    return selects;
}

static void note_use(const hd_kernel_plan *plan, promotion *p, local_array *array, const hd_inst *user,
                     int operand)
{
    bool plain = (user->op == HD_OP_LOAD || user->op == HD_OP_STORE) && operand == HD_ACCESS_BASE &&
                 !hd_counts_bytes(user);
    array->model = array->model || !plain ? array->model : user;
    if (!plain || hd_accessed_type(user) != hd_accessed_type(array->model) || !hd_is_const(hd_extent(user))) {
        array->escapes = true;
        return;
    }
    const hd_inst *offset = hd_offset(user);
    array->count = (int)(bytes_of(array->base) / hd_scalars[hd_accessed_type(user)].size);
    array->accesses += weight_of(user->block);
    if (hd_is_const(offset)) {
        array->escapes |=
            offset->number < 0 || offset->number >= array->count || offset->number >= hd_extent(user)->number;
        p->spans[user->id] = (item_span){(int)offset->number, (int)offset->number, 1};
        return;
    }
    /* The CPU warns of an index that is out of range. */
    array->escapes |= !plan->assumed || !hd_fits_registers(array->base) ||
                      (!plan->gpu && !plan->assumed->size && !user->proved);
    if (array->escapes)
        return;
    array->indexed = user;
    p->spans[user->id] = find_span(plan, p, user, array->count);
    array->selects += weight_of(user->block) * count_selects(p, user, array->count);
}

static bool should_promote(hd_kernel_plan *plan, const local_array *array)
{
    if (array->escapes || !hd_fits_registers(array->base))
        return false;
    bool pays = array->selects <= SELECTS_IN_AN_ACCESS * array->accesses;
    if (!pays)
        hd_remark_missed(
            plan, array->indexed->place,
            "a local array stays in memory, since this index is not known until the kernel runs");
    else if (array->count > 1)
        hd_remark_done(plan, array->model->place, "a local array of %d items lives in registers",
                       array->count);
    return pays;
}

/* Fills in `arrays`, `item_count` and `types`. */
static void choose_arrays(hd_kernel_plan *plan, promotion *p, bool only_variables)
{
    HD_LIST(local_array *) found = {0};
    HD_EACH_INST (inst, p->f)
        for (int i = 0; i < inst->count; i++) {
            local_array **array = &p->arrays[inst->args[i]->id];
            if (hd_is_local(inst->args[i]) && !*array &&
                (!only_variables || ((const hd_storage *)inst->args[i]->data)->count == 1)) {
                *array = hd_copy(plan->arena, &(local_array){.base = inst->args[i]}, sizeof **array);
                HD_PUSH(plan->arena, found, *array);
            }
            if (*array)
                note_use(plan, p, *array, inst, i);
        }
    HD_LIST(hd_scalar) types = {0};
    HD_EACH (array, found) {
        array->first = types.count;
        if (!should_promote(plan, array))
            p->arrays[array->base->id] = NULL;
        for (int i = 0; p->arrays[array->base->id] && i < array->count; i++)
            HD_PUSH(plan->arena, types, hd_accessed_type(array->model));
    }
    p->types = types.at;
    p->item_count = types.count;
}

/* The value of one item at the start of `block`. A header's phi is completed later, by close_loop. */
static hd_inst *merge(const promotion *p, hd_block *block, int item)
{
    if (!block->preds.count) /* a program that reads it before writing it may see anything */
        return hd_unpinned(p->f, HD_OP_CONST, p->types[item], 0);
    int known = block->is_header ? 1 : block->preds.count;
    hd_inst *first = p->leaving[block->preds.at[0]->id][item];
    bool differ = block->is_header;
    for (int slot = 1; slot < known; slot++)
        differ |= p->leaving[block->preds.at[slot]->id][item] != first;
    if (!differ)
        return first;
    hd_inst *phi = hd_phi(p->f, first->type, block->preds.count, NULL);
    for (int slot = 0; slot < known; slot++)
        phi->args[phi->count++] = p->leaving[block->preds.at[slot]->id][item];
    return phi;
}

static void use_loaded_values(const promotion *p, const hd_inst *inst)
{
    for (int i = 0; i < inst->count; i++)
        if (inst->args[i]->id < p->old_count && p->loaded[inst->args[i]->id])
            inst->args[i] = p->loaded[inst->args[i]->id];
}

static hd_inst *choose_item(hd_function *f, const hd_inst *offset, hd_inst *const *items)
{
    offset = hd_unconverted(offset);
    if (hd_is_const(offset))
        return items[offset->number];
    hd_inst *yes = choose_item(f, offset->args[1], items), *no = choose_item(f, offset->args[2], items);
    return hd_select(f, offset->args[0], yes, no);
}

static void replace_access(const promotion *p, const hd_inst *access, hd_inst **items, int count)
{
    hd_function *f = p->f;
    hd_inst *offset = hd_offset(access), *value = NULL;
    item_span span = p->spans[access->id];
    f->place = access->place;
    if (access->op == HD_OP_LOAD && is_choice(offset, count)) {
        p->loaded[access->id] = choose_item(f, offset, items);
        return;
    }
    for (int i = span.first; i <= span.last; i += span.step) {
        hd_inst *is_here = hd_op2(f, HD_OP_EQUAL, offset, hd_integer(f, offset->type, i));
        if (access->op == HD_OP_STORE)
            items[i] = hd_select(f, is_here, hd_stored(access), items[i]);
        else
            value = value ? hd_select(f, is_here, items[i], value) : items[i];
    }
    p->loaded[access->id] = value;
}

static hd_inst **copy_of_items(const promotion *p, hd_inst *const *items)
{
    return hd_copy(p->f->arena, (const void *)items, (size_t)p->item_count * sizeof *items);
}

/* Builds the block's list of instructions anew. Returns the items' values at its start, if it is a header.
 * Blocks share a table of values until one stores, since a backward program has thousands of items. */
static hd_inst **promote_in_block(const promotion *p, hd_block *block)
{
    hd_function *f = p->f;
    hd_insts old = block->insts;
    bool is_shared = block->preds.count == 1;
    hd_inst **items =
        is_shared ? p->leaving[block->preds.at[0]->id] : HD_NEW(f->arena, hd_inst *, p->item_count);
    f->block = block;
    f->before = NULL;
    f->place = hd_terminator(block)->place;
    block->insts = (hd_insts){0};
    for (int item = 0; !is_shared && item < p->item_count; item++)
        items[item] = merge(p, block, item);
    hd_inst **entering = block->is_header ? copy_of_items(p, items) : NULL;
    HD_EACH (inst, old) {
        const local_array *array = hd_is_access(inst) ? p->arrays[hd_base(inst)->id] : NULL;
        use_loaded_values(p, inst);
        if (array && is_shared && inst->op == HD_OP_STORE) {
            items = copy_of_items(p, items);
            is_shared = false;
        }
        if (array)
            replace_access(p, inst, items + array->first, array->count);
        else
            HD_PUSH(f->arena, block->insts, inst);
    }
    p->leaving[block->id] = items;
    return entering;
}

static void close_loop(const promotion *p, const hd_ir_loop *loop, hd_inst *const *phis)
{
    for (int item = 0; item < p->item_count; item++)
        phis[item]->args[phis[item]->count++] = p->leaving[loop->latch->id][item];
    for (int i = hd_phi_count(loop->header) - 1; i >= 0; i--)
        use_loaded_values(p, loop->header->insts.at[i]);
}

static hd_function *promote(hd_kernel_plan *plan, bool only_variables)
{
    bool any = false;
    HD_EACH_INST (inst, plan->f) {
        if (hd_hands_over(inst)) /* a recursive call comes back with no edge to show it */
            return NULL;
        any |= hd_is_access(inst) && hd_is_local(hd_base(inst));
    }
    if (!any)
        return NULL;
    hd_arena *arena = plan->arena;
    hd_function *f = hd_editable(plan);
    promotion p = {f,
                   HD_NEW(arena, local_array *, f->inst_count),
                   .old_count = f->inst_count,
                   .leaving = HD_NEW(arena, hd_inst **, f->blocks.count),
                   .loaded = HD_NEW(arena, hd_inst *, f->inst_count),
                   .followed = HD_NEW(arena, bool, f->inst_count),
                   .spans = HD_NEW(arena, item_span, f->inst_count)};
    choose_arrays(plan, &p, only_variables);
    if (!p.item_count)
        return f;
    hd_inst ***entering = HD_NEW(arena, hd_inst **, f->blocks.count);
    HD_EACH (block, f->blocks)
        entering[block->id] = promote_in_block(&p, block);
    HD_EACH (loop, f->loops)
        close_loop(&p, loop, entering[loop->header->id]);
    plan->f = f;
    return hd_tidy(plan);
}

hd_function *hd_use_registers(hd_kernel_plan *plan)
{
    return promote(plan, false);
}

hd_function *hd_promote_variables(hd_kernel_plan *plan)
{
    return promote(plan, true);
}
