/* Finds the loads of shared memory that read what the same real thread stored, and then the stores that no
 * load reads. With 32 real threads, of which each runs t and t + 32:
 *
 *     sh[t] = x[i]                             a, b = x[i], x[i + 32]
 *     cuda.syncthreads()               ->      sh[t] = a + b
 *     if t < 32:
 *         sh[t] += sh[t + 32]
 *
 * It follows each item of the array through the steps, by the tables of the offsets and the guards.
 */
#include "compiler/passes/gpu/merge/merge.h"

/* What an item holds. The value is NULL if that is unknown. */
typedef struct {
    hd_forwarded source;
    int real_thread;
    const hd_inst *store;
} content;

typedef struct {
    const hd_merge_kernel *k;
    const hd_grouping *g;
    const hd_merged_array *array;
    int count;
    content *contents; /* by item */
    bool *needed;      /* by item: a later load may read what it holds */
    hd_forwarded *forwarded;
    bool *unread;
} forwarding;

/* One of the user's threads at one access. */
typedef struct {
    int32_t passes, item; /* the item is -1 if it is unknown */
} visit;

static visit visit_of(const forwarding *w, const hd_inst *access, const hd_guard *guard, int instance,
                      int real_thread)
{
    int thread = w->g->threads[instance * w->g->team + real_thread];
    int32_t item = hd_table_of(w->k->exact, hd_offset(access))[thread];
    return (visit){hd_passes(guard, thread), item >= 0 && item < w->count ? item : -1};
}

static void forget_contents(const forwarding *w)
{
    for (int item = 0; item < w->count; item++)
        w->contents[item] = (content){0};
}

static void need_all(const forwarding *w)
{
    for (int item = 0; item < w->count; item++)
        w->needed[item] = true;
}

static void follow_write(const forwarding *w, const hd_inst *write, const hd_guard *guard)
{
    for (int instance = 0; instance < w->g->instances; instance++)
        for (int real = 0; real < w->g->team; real++) {
            visit v = visit_of(w, write, guard, instance, real);
            if (v.passes && v.item < 0) {
                forget_contents(w);
                return;
            }
            if (!v.passes)
                continue;
            bool known = v.passes == 1 && write->op == HD_OP_STORE && w->contents[v.item].store != write;
            w->contents[v.item] = (content){{known ? hd_stored(write) : NULL, instance}, real, write};
        }
}

static hd_forwarded find_source(const forwarding *w, const hd_inst *load, const hd_guard *guard, int instance)
{
    hd_forwarded source = {0};
    for (int real = 0; real < w->g->team; real++) {
        visit v = visit_of(w, load, guard, instance, real);
        if (!v.passes)
            continue;
        content held = v.item < 0 ? (content){0} : w->contents[v.item];
        if (!held.source.value || held.source.value->type != load->type || held.real_thread != real ||
            (source.value && (source.value != held.source.value || source.instance != held.source.instance)))
            return (hd_forwarded){0};
        source = held.source;
    }
    return source;
}

static bool loop_has(const forwarding *w, int head, int effects)
{
    for (int i = head; i < w->k->steps.at[head].other_end; i++)
        HD_EACH (inst, w->k->steps.at[i].code->insts)
            if (hd_has(inst, effects) && hd_merged_array_of(w->k, inst) == w->array)
                return true;
    return false;
}

/* Instances that share an access could disagree on what becomes of it, so those are left alone. */
static bool is_unshared(const forwarding *w, const hd_inst *access)
{
    return !(w->g->merged_axes & ~w->k->axes[access->id]);
}

/* No guard in a loop is known to hold, so no value is taken from one. */
static void forward_loads(const forwarding *w)
{
    HD_EACH (step, w->k->steps) {
        if (step.kind == HD_LOOP_HEAD && loop_has(w, step_at, HD_WRITES))
            forget_contents(w);
        HD_EACH (inst, step.code->insts) {
            if (hd_merged_array_of(w->k, inst) != w->array)
                continue;
            if (hd_has(inst, HD_WRITES))
                follow_write(w, inst, step.guard);
            for (int i = 0; inst->op == HD_OP_LOAD && is_unshared(w, inst) && i < w->g->instances; i++)
                w->forwarded[inst->id * w->g->instances + i] = find_source(w, inst, step.guard, i);
        }
    }
}

static void note_read(const forwarding *w, const hd_inst *read, const hd_guard *guard)
{
    for (int instance = 0; instance < w->g->instances; instance++)
        for (int real = 0; !w->forwarded[read->id * w->g->instances + instance].value && real < w->g->team;
             real++) {
            visit v = visit_of(w, read, guard, instance, real);
            if (v.passes && v.item < 0) {
                need_all(w);
                return;
            }
            if (v.passes)
                w->needed[v.item] = true;
        }
}

static void note_store(const forwarding *w, const hd_inst *store, const hd_guard *guard)
{
    for (int instance = 0; instance < w->g->instances; instance++) {
        bool unread = is_unshared(w, store);
        for (int real = 0; real < w->g->team; real++) {
            visit v = visit_of(w, store, guard, instance, real);
            unread &= !v.passes || (v.item >= 0 && !w->needed[v.item]);
        }
        w->unread[store->id * w->g->instances + instance] = unread;
    }
    for (int instance = 0; instance < w->g->instances; instance++)
        for (int real = 0; real < w->g->team; real++) {
            visit v = visit_of(w, store, guard, instance, real);
            if (v.passes == 1 && v.item >= 0)
                w->needed[v.item] = false;
        }
}

static void find_unread_stores(const forwarding *w)
{
    for (int i = w->k->steps.count - 1; i >= 0; i--) {
        const hd_merge_step *step = &w->k->steps.at[i];
        if (step->kind == HD_LOOP_TAIL && loop_has(w, step->other_end, HD_READS))
            need_all(w);
        for (int at = step->code->insts.count - 1; at >= 0; at--) {
            const hd_inst *inst = step->code->insts.at[at];
            if (hd_merged_array_of(w->k, inst) == w->array)
                (inst->op == HD_OP_STORE ? note_store : note_read)(w, inst, step->guard);
        }
    }
}

void hd_forward_shared(const hd_merge_kernel *k, hd_grouping *g)
{
    enum { DYNAMIC_ITEMS_FOLLOWED = 4096 }; /* a few for each thread of the largest block */
    hd_arena *arena = k->f->arena;
    int size = k->f->inst_count * g->instances;
    forwarding w = {k, g, .forwarded = HD_NEW(arena, hd_forwarded, size),
                    .unread = HD_NEW(arena, bool, size)};
    for (w.array = k->arrays.at; w.array < k->arrays.at + k->arrays.count; w.array++) {
        if (!w.array->plain)
            continue;
        w.count = w.array->count ? w.array->count : DYNAMIC_ITEMS_FOLLOWED;
        w.contents = HD_NEW(arena, content, w.count);
        w.needed = HD_NEW(arena, bool, w.count);
        forward_loads(&w);
        find_unread_stores(&w);
    }
    g->forwarded = w.forwarded;
    g->unread = w.unread;
}
