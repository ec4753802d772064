/* Scalar promotion: keeps an element that a loop reads and writes in a register until the loop ends.
 *
 *     for k in range(n):                       total = out[i]
 *         out[i] += a[i, k]        ->          for k in range(n):
 *                                                  total += a[i, k]
 *                                              out[i] = total
 *
 * Only a race could tell, if the array overlaps no other and the loop has no barrier or atomic. The loop may
 * never reach the element, so the first load tests that it is inside its array, and the last store that there
 * is something to write. Neither is needed if the thread has just stored the element, as in `out[i] = 0`.
 */
#include "compiler/passes/gpu/layout.h"

enum {
    MOST_ELEMENTS = 16, /* of one array, since each takes a register */
    MOST_TERMS = 8,
    DEEPEST_TERM = 12
};

/* An offset, as a constant plus a sum of products. The arithmetic is modulo 2^64. */
typedef struct {
    struct {
        const hd_inst *index, *stride; /* `stride` may be NULL, for 1 */
        uint64_t factor;
    } terms[MOST_TERMS];
    int count; /* it may be more than there is room for */
    uint64_t constant;
} linear_form;

/* How the code after the loop knows that it must store the element. */
typedef enum { ALWAYS, IF_STORED, IF_CHANGED } write_back;

typedef struct {
    const hd_ir_loop *loop;
    linear_form offset;
    hd_insts accesses;
    const hd_inst *store;   /* the last of those that is one, or NULL */
    const hd_inst *earlier; /* a store before the loop whose value the element still has, or NULL */
    write_back rule;
    /* These are values of the new function. */
    hd_variable value, stored;
    hd_inst *initial;
} element;

typedef HD_LIST(element *) elements;

/* What the rewrite does with an access. An ENTRY and an EXIT are stores that only mark a place. */
typedef struct {
    enum { KEPT, IN_LOOP, ENTRY, EXIT } kind;
    element *element;
} role;

static void add_term(linear_form *form, const hd_inst *index, const hd_inst *stride, uint64_t factor)
{
    if (form->count++ >= MOST_TERMS)
        return;
    form->terms[form->count - 1].index = index;
    form->terms[form->count - 1].stride = stride;
    form->terms[form->count - 1].factor = factor;
}

static void expand(linear_form *form, const hd_inst *value, uint64_t factor, int depth)
{
    if (hd_is_const(value)) {
        form->constant += factor * value->bits;
    } else if (depth && value->op == HD_OP_ADD) {
        expand(form, value->args[0], factor, depth - 1);
        expand(form, value->args[1], factor, depth - 1);
    } else if (depth && value->op == HD_OP_OFFSET) {
        const hd_inst *index = value->args[HD_OFFSET_INDEX], *stride = value->args[HD_OFFSET_STRIDE];
        expand(form, value->args[HD_OFFSET_START], factor, depth - 1);
        if (hd_is_const(stride))
            expand(form, index, factor * stride->bits, depth - 1);
        else
            add_term(form, index, stride, factor);
    } else {
        add_term(form, value, NULL, factor);
    }
}

static const hd_inst *array_of(const hd_inst *access)
{
    return hd_base(hd_item_access(access));
}

static int64_t item_size(const hd_inst *access)
{
    const hd_inst *item = hd_item_access(access);
    return item == access ? hd_scalars[hd_accessed_type(access)].size : item->args[HD_ACCESS_VALUE]->number;
}

/* An ADDRESS takes its offset widened. */
static const hd_inst *item_offset(const hd_inst *access)
{
    const hd_inst *offset = hd_offset(hd_item_access(access));
    return offset->op == HD_OP_CONVERT && offset->args[0]->type == HD_I32 ? offset->args[0] : offset;
}

static linear_form form_of(const hd_inst *access)
{
    linear_form form = {0};
    int64_t parts = item_size(access) / hd_scalars[hd_accessed_type(access)].size;
    expand(&form, item_offset(access), (uint64_t)parts, DEEPEST_TERM);
    form.constant += hd_item_access(access) == access ? 0 : hd_offset(access)->bits;
    return form;
}

/* Work that is repeated on two paths is not shared, so equal values may be different instructions. */
static bool are_equal(const hd_inst *a, const hd_inst *b, int depth)
{
    if (a == b || !a || !b)
        return a == b;
    bool equal = depth && a->op == b->op && a->type == b->type && a->bits == b->bits &&
                 a->count == b->count && a->op != HD_OP_PHI && hd_ops[a->op].effects == HD_PURE;
    for (int i = 0; equal && i < a->count; i++)
        equal = are_equal(a->args[i], b->args[i], depth - 1);
    return equal;
}

/* Whether two accesses to one array reach the same element if their constants are equal, and else do not. */
static bool are_comparable(const hd_inst *a, const hd_inst *b)
{
    if ((a->op != HD_OP_LOAD && a->op != HD_OP_STORE) || !hd_stays_in_item(a) || !hd_stays_in_item(b))
        return false;
    linear_form x = form_of(a), y = form_of(b);
    const hd_inst *p = hd_item_access(a), *q = hd_item_access(b);
    bool alike = hd_base(p) == hd_base(q) && hd_accessed_type(a) == hd_accessed_type(b) &&
                 item_size(a) == item_size(b) && item_size(a) % hd_scalars[hd_accessed_type(a)].size == 0 &&
                 item_offset(a)->type == item_offset(b)->type &&
                 are_equal(hd_extent(p), hd_extent(q), DEEPEST_TERM) && x.count == y.count &&
                 x.count <= MOST_TERMS && x.constant - y.constant + HD_SMALL <= 2 * (uint64_t)HD_SMALL;
    for (int i = 0; alike && i < x.count; i++)
        alike = x.terms[i].factor == y.terms[i].factor &&
                are_equal(x.terms[i].index, y.terms[i].index, DEEPEST_TERM) &&
                are_equal(x.terms[i].stride, y.terms[i].stride, DEEPEST_TERM);
    return alike;
}

/* Whether other threads, or other code, may look at memory here. */
static bool shows_memory(const hd_inst *inst)
{
    return hd_has(inst, HD_SYNCS | HD_YIELDS) || hd_hands_over(inst) || inst->op == HD_OP_EXPOSE;
}

static bool touches(const hd_inst *inst, const hd_inst *base)
{
    return hd_is_access(inst) && hd_origin(hd_base(inst)) == base;
}

static bool is_private(const hd_function *f, const hd_ir_loop *loop)
{
    HD_EACH_IN_LOOP (inst, f, loop) {
        if (shows_memory(inst))
            return false;
        for (int side = 0; inst->op == HD_OP_BRANCH && side < 2; side++)
            if (inst->block->next[side]->preds.count > 1) /* a store needs a block to itself */
                return false;
    }
    return true;
}

static const hd_inst *find_earlier_store(const hd_function *f, const element *e)
{
    for (int id = e->loop->header->id - 1; id >= 0; id--) {
        const hd_block *block = f->blocks.at[id];
        for (int i = block->insts.count - 1; i >= 0; i--) {
            const hd_inst *inst = block->insts.at[i];
            bool writes = hd_has(inst, HD_WRITES) && touches(inst, array_of(e->store));
            if (shows_memory(inst) || (writes && !are_comparable(inst, e->store)))
                return NULL;
            if (writes && form_of(inst).constant == e->offset.constant)
                return block->loop == e->loop->parent && hd_dominates(block, e->loop->header) ? inst : NULL;
        }
    }
    return NULL;
}

/* Whether what the loop loads from the element goes anywhere but back into it. */
static bool escapes(const hd_function *f, const element *e)
{
    bool *own = HD_NEW(f->arena, bool, f->inst_count), *derived = HD_NEW(f->arena, bool, f->inst_count);
    HD_EACH (access, e->accesses)
        own[access->id] = derived[access->id] = true;
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++) {
            bool is_read = derived[inst->args[i]->id] && !own[inst->id];
            if (is_read && (hd_ops[inst->op].effects != HD_PURE || inst->op == HD_OP_PHI))
                return true;
            derived[inst->id] |= is_read;
        }
    return false;
}

/* The CPU forwards a store to the next load so fast that the tests around a loop would cost more than they
 * save. And a stray element reads as 0 there in every turn, so its running total must not be seen. */
static bool suits_target(const hd_kernel_plan *plan, const element *e)
{
    if (plan->gpu || plan->assumed->size != HD_SMALL_LAUNCH)
        return true;
    return e->earlier && (e->earlier->proved || !escapes(plan->f, e));
}

/* Comparing the bits afterwards spares the loop a flag that differs between threads. */
static write_back choose_rule(const hd_kernel_plan *plan, const element *e)
{
    if (e->earlier)
        return ALWAYS;
    return plan->differentiated || hd_dominates(e->store->block, e->loop->latch) ? IF_STORED : IF_CHANGED;
}

/* Sorts the loop's accesses to the array of `store` by element. Gives none unless all can be told apart. */
static elements find_elements(const hd_function *f, const hd_ir_loop *loop, const hd_inst *store)
{
    elements found = {0};
    HD_EACH_IN_LOOP (inst, f, loop) {
        if (!touches(inst, array_of(store)))
            continue;
        const hd_inst *item = hd_item_access(inst);
        if (!hd_is_invariant(loop, hd_offset(item)) || !hd_is_invariant(loop, hd_extent(item)) ||
            !hd_is_invariant(loop, hd_extent(inst)) || !are_comparable(inst, store) ||
            found.count > MOST_ELEMENTS)
            return (elements){0};
        element fresh = {loop, .offset = form_of(inst)}, *e = NULL;
        HD_EACH (known, found)
            e = known->offset.constant == fresh.offset.constant ? known : e;
        if (!e)
            HD_PUSH(f->arena, found, e = hd_copy(f->arena, &fresh, sizeof fresh));
        HD_PUSH(f->arena, e->accesses, inst);
        e->store = inst->op == HD_OP_STORE ? inst : e->store;
    }
    return found;
}

static bool is_read(const element *e)
{
    HD_EACH (access, e->accesses)
        if (access->op == HD_OP_LOAD)
            return true;
    return false;
}

/* `around` is by the id of an array's base: the latest loop in which that array has been looked at. */
static void choose_in_loop(hd_kernel_plan *plan, const hd_ir_loop *loop, const hd_ir_loop **around,
                           elements *chosen)
{
    const hd_function *f = plan->f;
    HD_EACH_IN_LOOP (store, f, loop) {
        const hd_inst *base = store->op == HD_OP_STORE ? array_of(store) : NULL;
        if (!base || base->block || hd_is_local(base) || around[base->id] == loop)
            continue;
        around[base->id] = loop;
        bool taken = false;
        HD_EACH (e, *chosen)
            taken |= array_of(e->store) == base && hd_in_loop(e->loop, loop->header);
        elements found = taken ? (elements){0} : find_elements(f, loop, store);
        HD_EACH (e, found) {
            if (!e->store || !is_read(e))
                continue;
            if (!hd_is_unaliased(plan, store)) {
                if (base->op == HD_OP_PARAM && !plan->assumed->apart[base->number])
                    hd_remark_missed(plan, store->place,
                                     "%s is written in each turn, since it may overlap another argument",
                                     hd_array_name(plan, base));
                break;
            }
            e->earlier = find_earlier_store(f, e);
            e->rule = choose_rule(plan, e);
            if (suits_target(plan, e))
                HD_PUSH(plan->arena, *chosen, e);
        }
    }
}

/* A store that marks a place, and the role that it is to have once there are ids for all. */
typedef struct {
    const hd_inst *store;
    role role;
} mark;
typedef HD_LIST(mark) marks;

static void add_marks(hd_function *f, element *e, marks *all)
{
    const hd_ir_loop *loop = e->loop;
    hd_memory memory = hd_memory_of(e->store);
    hd_inst *offset = hd_hoist(f, loop, hd_offset(e->store));
    hd_inst *value = e->earlier ? hd_stored(e->earlier) : hd_unpinned(f, HD_OP_CONST, memory.type, 0);
    hd_inst *args[] = {hd_hoist(f, loop, memory.base), offset, hd_hoist(f, loop, memory.extent), value};
    hd_inst store = {.op = HD_OP_STORE, .type = HD_VOID, .count = HD_COUNT(args), .args = args};
    hd_insert_before(f, hd_terminator(loop->header->preds.at[HD_ENTERING]));
    f->place = e->store->place;
    HD_PUSH(f->arena, *all, ((mark){hd_add(f, store), {ENTRY, e}}));
    store.proved = e->earlier && e->earlier->proved;
    hd_exits exits = hd_find_exits(f, loop);
    HD_EACH (next, exits) {
        hd_insert_before(f, next->insts.at[0]);
        f->place = e->store->place;
        HD_PUSH(f->arena, *all, ((mark){hd_add(f, store), {EXIT, e}}));
    }
}

/* The rewrite shares pure instructions throughout an old block, so a new branch holds only accesses. */
static void enter(hd_function *f, element *e, const hd_inst *store)
{
    e->value = hd_variable_new(f, hd_stored(store));
    if (e->rule == ALWAYS)
        return;
    const hd_inst *item = hd_item_access(store);
    hd_block *outside = hd_begin_if(f, hd_is_inside(f, hd_offset(item), hd_extent(item)));
    hd_set(f, e->value, hd_load_item(f, hd_memory_of(store), hd_offset(store)));
    hd_end_if(f, hd_begin_else(f, outside));
    e->initial = hd_get(f, e->value);
    if (e->rule == IF_STORED)
        e->stored = hd_variable_new(f, hd_integer(f, HD_BOOL, false));
}

static hd_inst *bits_of(hd_function *f, hd_inst *value)
{
    return hd_reinterpret(f, value, hd_scalar_of('u', hd_scalars[value->type].size));
}

static void leave(hd_function *f, const element *e, hd_inst store)
{
    hd_inst *value = store.args[HD_ACCESS_VALUE] = hd_get(f, e->value);
    hd_block *unchanged = NULL;
    if (e->rule == IF_STORED)
        unchanged = hd_begin_if(f, hd_get(f, e->stored));
    else if (e->rule == IF_CHANGED)
        unchanged = hd_begin_if(f, hd_op2(f, HD_OP_NOT_EQUAL, bits_of(f, value), bits_of(f, e->initial)));
    hd_add(f, store);
    if (unchanged)
        hd_end_if(f, hd_begin_else(f, unchanged));
}

static hd_inst *use_register(hd_rewriter *r, const hd_inst *old)
{
    role use = ((const role *)r->rules.context)[old->id];
    if (use.kind == KEPT)
        return NULL;
    hd_function *f = r->to;
    element *e = use.element;
    if (old->op == HD_OP_LOAD)
        return hd_get(f, e->value);
    hd_inst access = hd_mapped_model(r, old);
    if (use.kind == ENTRY) {
        enter(f, e, &access);
    } else if (use.kind == EXIT) {
        leave(f, e, access);
    } else {
        hd_set(f, e->value, hd_stored(&access));
        if (e->rule == IF_STORED)
            hd_set(f, e->stored, hd_integer(f, HD_BOOL, true));
    }
    return hd_stored(&access); /* anything but NULL, since a store has no users */
}

static elements choose_elements(hd_kernel_plan *plan)
{
    elements chosen = {0};
    const hd_ir_loop **around = HD_NEW(plan->arena, const hd_ir_loop *, plan->f->inst_count);
    HD_EACH (loop, plan->f->loops)
        if (is_private(plan->f, loop))
            choose_in_loop(plan, loop, around, &chosen);
    return chosen;
}

hd_function *hd_promote_elements(hd_kernel_plan *plan)
{
    if (!plan->f->loops.count)
        return NULL;
    hd_function *f = hd_editable(plan);
    plan->f = plan->own = f;
    elements chosen = choose_elements(plan);
    if (!chosen.count)
        return NULL;
    marks all = {0};
    HD_EACH (e, chosen)
        add_marks(f, e, &all);
    role *roles = HD_NEW(plan->arena, role, f->inst_count);
    HD_EACH (each, all)
        roles[each.store->id] = each.role;
    HD_EACH (e, chosen) {
        HD_EACH (access, e->accesses)
            roles[access->id] = (role){IN_LOOP, e};
        hd_remark_done(plan, e->store->place, "an element of %s stays in a register during the loop",
                       hd_array_name(plan, array_of(e->store)));
    }
    plan->f = plan->own = hd_rewrite(plan->arena, f, (hd_rewrite_rules){use_register, .context = roles});
    hd_function *promoted = hd_promote_variables(plan);
    return promoted ? promoted : plan->own;
}
