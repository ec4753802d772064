/* Joins a thread's accesses to neighbouring items in global memory into wide ones. This is what other
 * compilers call load and store vectorisation. For an array of bytes that starts at a multiple of 16:
 *
 *     v1 = load a[4 * i]                  v0: u32 = load a[4 * i]
 *     v2 = load a[4 * i + 1]      ->      v1 = v0 & 255
 *     ...                                 v2 = v0 >> 8 & 255 ...
 *
 * A joined load takes the place of the first of its parts, and a joined store that of the last.
 */
#include "compiler/passes/gpu/layout.h"

/* Loads, or stores, in one block whose offsets have the same terms. */
typedef struct {
    hd_insts members;
    hd_insts passed;  /* for loads: the stores since the first, whose items no later load may join with */
    hd_affine offset; /* of the first */
    bool open;        /* a later access may still join */
} group;

/* Items that one wide access moves. */
typedef struct {
    int64_t first; /* as the constant of an offset */
    int count;
    const hd_inst *leader; /* the member whose place it takes */
    hd_inst **items;       /* in the new function */
} chunk;

typedef struct {
    hd_kernel_plan *plan;
    int64_t *constants; /* by an access's id: that of its offset */
    chunk **chunks;     /* by an access's id, or NULL */
    const bool *live;   /* by id; a rewrite would pass over a leader that is dead */
    HD_LIST(group *) groups;
    bool any;
} widening;

int hd_alignment_of(const hd_assumptions *assumed, const hd_inst *access, const hd_affine *offset,
                    int skipped)
{
    const hd_inst *base = hd_base(access);
    int size = hd_scalars[hd_accessed_type(access)].size;
    bool plain = (access->op == HD_OP_LOAD || access->op == HD_OP_STORE) && !hd_counts_bytes(access) &&
                 base->op == HD_OP_PARAM;
    int bytes = plain && assumed->apart[base->number] && size < HD_WIDEST_ACCESS
                    ? assumed->alignments[base->number]
                    : 0;
    for (int i = 0; i < offset->count; i++) {
        int step = size * hd_known_factor_of_term(assumed, offset->terms[i]);
        bytes = i != skipped && step < bytes ? step : bytes;
    }
    return bytes;
}

static bool reaches(const widening *w, hd_insts accesses, int64_t constant)
{
    HD_EACH (access, accesses)
        if (w->constants[access->id] == constant)
            return true;
    return false;
}

/* Closes the groups whose members could not move past `access`, and returns the one that it may join. */
static group *find_group(const widening *w, hd_inst *access, const hd_affine *offset)
{
    group *found = NULL;
    HD_EACH (g, w->groups) {
        const hd_inst *first = g->members.at[0];
        if (!g->open || hd_origin(hd_base(first)) != hd_origin(hd_base(access)))
            continue;
        bool comparable = hd_base(first) == hd_base(access) &&
                          hd_accessed_type(first) == hd_accessed_type(access) && !hd_counts_bytes(access) &&
                          hd_have_same_terms(&g->offset, offset);
        if (hd_has(first, HD_WRITES)) {
            g->open = comparable && !reaches(w, g->members, offset->constant);
        } else if (hd_has(access, HD_WRITES)) {
            /* A store to an item that is loaded already holds back the load of no other. */
            g->open = comparable && reaches(w, g->members, offset->constant);
            HD_PUSH(w->plan->arena, g->passed, access);
        } else if (comparable) {
            g->open = !reaches(w, g->passed, offset->constant);
        }
        found = g->open && comparable && first->op == access->op ? g : found;
    }
    return found;
}

/* Takes the `count` items from `first` on as a chunk, if that is allowed and saves an access. A load may pass
 * over items that it does not need, but only between two that it does. */
static bool try_chunk(widening *w, const group *g, int64_t first, int count)
{
    bool stores = hd_has(g->members.at[0], HD_WRITES), before = false, after = false;
    int inside = 0;
    const hd_inst *leader = NULL;
    HD_EACH (member, g->members) {
        int64_t at = w->constants[member->id] - first;
        before |= at <= 0;
        after |= at >= count - 1;
        if (at < 0 || at >= count)
            continue;
        if (w->chunks[member->id])
            return false;
        inside++;
        leader = stores || !leader ? member : leader;
    }
    if (inside < (stores ? count : 2) || !before || !after)
        return false;
    chunk made = {first, count, leader, HD_NEW(w->plan->arena, hd_inst *, count)};
    chunk *kept = hd_copy(w->plan->arena, &made, sizeof made);
    HD_EACH (member, g->members)
        if (w->constants[member->id] >= first && w->constants[member->id] < first + count)
            w->chunks[member->id] = kept;
    return true;
}

static void cut_into_chunks(widening *w, const group *g)
{
    const hd_inst *first = g->members.at[0];
    int size = hd_scalars[hd_accessed_type(first)].size;
    for (int count = hd_alignment_of(w->plan->assumed, first, &g->offset, -1) / size; count > 1; count /= 2)
        HD_EACH (member, g->members)
            if (!w->chunks[member->id] &&
                try_chunk(w, g, w->constants[member->id] & -(int64_t)count, count)) {
                w->any = true;
                hd_remark_done(w->plan, member->place, "neighbouring items of %s are %s in wide words",
                               hd_array_name(w->plan, hd_base(member)),
                               hd_has(member, HD_WRITES) ? "stored" : "loaded");
            }
}

static void plan_block(widening *w, const hd_block *block)
{
    enum { MOST_GROUPS = 256 }; /* the search takes their square */
    hd_arena *arena = w->plan->arena;
    w->groups.count = 0;
    HD_EACH (inst, block->insts) {
        if (hd_has(inst, HD_SYNCS) && !hd_is_atomic(inst))
            HD_EACH (g, w->groups)
                g->open = false;
        if (!hd_is_access(inst) || !w->live[inst->id])
            continue;
        hd_affine offset = hd_find_affine(hd_offset(inst), NULL);
        group *g = find_group(w, inst, &offset);
        w->constants[inst->id] = offset.constant;
        if (!g && w->groups.count < MOST_GROUPS &&
            hd_alignment_of(w->plan->assumed, inst, &offset, -1) > hd_scalars[hd_accessed_type(inst)].size) {
            g = hd_copy(arena, &(group){.offset = offset, .open = true}, sizeof *g);
            HD_PUSH(arena, w->groups, g);
        }
        if (g)
            HD_PUSH(arena, g->members, inst);
    }
    HD_EACH (g, w->groups)
        cut_into_chunks(w, g);
}

static hd_inst *replace(hd_rewriter *r, const hd_inst *old)
{
    const widening *w = r->rules.context;
    const chunk *c = w->chunks[old->id];
    if (!c)
        return NULL;
    hd_inst model = hd_mapped_model(r, old), *offset = hd_offset(&model);
    int64_t at = w->constants[old->id] - c->first;
    if (old->op == HD_OP_STORE)
        c->items[at] = hd_stored(&model);
    if (old == c->leader) {
        hd_inst *first = hd_exact(r->to, HD_OP_SUBTRACT, offset, hd_integer(r->to, offset->type, at));
        if (old->op == HD_OP_STORE)
            hd_store_items(r->to, hd_memory_of(&model), first, c->count, c->items);
        else
            hd_load_items(r->to, hd_memory_of(&model), first, c->count, c->items);
    }
    return c->items[at];
}

/* Whether threads may signal through memory, or a pointer cannot be traced to its array. */
static bool must_keep_order(const hd_kernel_plan *plan)
{
    const int *uses = hd_count_uses(plan->arena, plan->f);
    const hd_inst *any = NULL;
    HD_EACH_INST (inst, plan->f) {
        if (hd_is_atomic(inst) && uses[inst->id])
            return true;
        any = hd_is_access(inst) && hd_base(inst)->op == HD_OP_PARAM &&
                      plan->assumed->apart[hd_base(inst)->number]
                  ? inst
                  : any;
    }
    return plan->program->polls || !any || !hd_is_unaliased(plan, any);
}

hd_function *hd_widen(hd_kernel_plan *plan)
{
    if (must_keep_order(plan))
        return NULL;
    const hd_function *f = plan->f;
    widening w = {plan, HD_NEW(plan->arena, int64_t, f->inst_count),
                  HD_NEW(plan->arena, chunk *, f->inst_count), .live = hd_find_live(plan->arena, f)};
    HD_EACH (block, f->blocks)
        plan_block(&w, block);
    return w.any ? hd_rewrite(plan->arena, f, (hd_rewrite_rules){replace, .context = &w}) : NULL;
}
