/* Finds what would let a kernel notice that its threads have been regrouped.
 *
 *     if t < 32:                               A barrier that only some threads reach is left alone, unless
 * the cuda.syncthreads()                   others do nothing more.
 *
 *     sh[t] += sh[t + 16]                      So is a kernel in which threads surely pass values with no
 * barrier sh[t] += sh[t + 8]                       between, since it may rely on just how NVRTC orders its
 * accesses.
 *
 * Where threads only might pass values so, or use warp operations, each of the user's warps stays a warp.
 */
#include "compiler/passes/gpu/merge/merge.h"

typedef enum { NO_RACE, POSSIBLE_RACE, SURE_RACE } race;

/* An access to memory that the kernel writes, or a barrier. */
typedef struct {
    const hd_inst *inst;
    const hd_guard *guard;
    int turn; /* it changes wherever a loop goes round or ends */
} event;

typedef struct {
    hd_merge_kernel *k;
    HD_LIST(event) events;
    int turn;
    bool has_warp_barriers; /* they may order what looks like a race */
    int *reached_by;        /* by item: scratch, which counts threads from 1 */
} race_search;

/* Whether the threads that fail `guard` take no part in anything from step `first` on. */
static bool is_retiring(const hd_merge_kernel *k, const hd_guard *guard, int first)
{
    for (int i = first; i < k->steps.count; i++)
        HD_EACH (inst, k->steps.at[i].code->insts)
            if (hd_has(inst, HD_READS | HD_ACTS) && !hd_guard_implies(k->steps.at[i].guard, guard))
                return false;
    return !guard->in_loop;
}

/* The head of the outermost loop around a step, or else the step itself. */
static hd_merge_step *outermost_at(const hd_merge_kernel *k, int step)
{
    int first = 0;
    while (first < step && !(k->steps.at[first].kind == HD_LOOP_HEAD && k->steps.at[first].other_end > step))
        first++;
    return &k->steps.at[first];
}

static bool check_barrier(hd_merge_kernel *k, int step)
{
    for (const hd_guard *guard = k->steps.at[step].guard; guard; guard = guard->outer) {
        int axes = k->axes[guard->test->id];
        bool retiring = is_retiring(k, guard, step);
        if (!retiring && axes & HD_THREAD_AXES)
            return false;
        k->mergeable_axes &= retiring ? ~0 : ~axes;
        k->retires |= axes & HD_THREAD_AXES;
        hd_merge_step *before = outermost_at(k, step);
        if (axes & HD_THREAD_AXES && !hd_guard_implies(before->staying, guard))
            before->staying = guard;
    }
    return true;
}

/* Whether all the lanes of a warp agree on the guard. */
static bool is_warp_wide(const hd_merge_kernel *k, const hd_guard *guard)
{
    for (; guard; guard = guard->outer) {
        const int32_t *test = hd_table_of(k->exact, guard->test);
        for (int thread = 0; k->axes[guard->test->id] & HD_THREAD_AXES && thread < k->exact->threads;
             thread++)
            if (test[thread] == HD_UNKNOWN || test[thread] != test[thread - thread % HD_WARP])
                return false;
    }
    return true;
}

/* Each loop is listed twice, so that the end of one turn meets the start of the next. */
static void list_events(race_search *s, int first, int end)
{
    for (int i = first; i < end; i++) {
        const hd_merge_step *step = &s->k->steps.at[i];
        if (step->kind == HD_LOOP_HEAD) {
            list_events(s, i + 1, step->other_end);
            s->turn++;
        }
        s->turn += step->kind == HD_LOOP_TAIL;
        HD_EACH (inst, step->code->insts)
            if (inst->op == HD_OP_BARRIER || (hd_is_access(inst) && !hd_is_read_only(s->k->plan, inst)))
                HD_PUSH(s->k->f->arena, s->events, ((event){inst, step->guard, s->turn}));
    }
}

bool hd_may_reach_same(const hd_merge_kernel *k, const hd_inst *a, const hd_inst *b)
{
    a = hd_origin(hd_base(a));
    b = hd_origin(hd_base(b));
    return a == b || (a->op == HD_OP_PARAM && b->op == HD_OP_PARAM && !k->plan->assumed->apart[a->number]);
}

/* For two accesses to a plain shared array of `count` items. */
static race compare_tables(race_search *s, event a, event b, int count)
{
    const hd_merge_kernel *k = s->k;
    const int32_t *first = hd_table_of(k->exact, hd_offset(a.inst)),
                  *second = hd_table_of(k->exact, hd_offset(b.inst));
    bool passes_value = !s->has_warp_barriers && (a.inst->op == HD_OP_LOAD || b.inst->op == HD_OP_LOAD);
    race worst = NO_RACE;
    for (int thread = 0; thread < k->exact->threads; thread++) {
        if (!hd_passes(a.guard, thread))
            continue;
        if (first[thread] < 0 || first[thread] >= count || s->reached_by[first[thread]])
            worst = POSSIBLE_RACE;
        else
            s->reached_by[first[thread]] = thread + 1;
    }
    for (int thread = 0; thread < k->exact->threads && worst != SURE_RACE; thread++) {
        bool known = second[thread] >= 0 && second[thread] < count;
        int other = known ? s->reached_by[second[thread]] - 1 : -1;
        if (!hd_passes(b.guard, thread) || (known && (other < 0 || other == thread)))
            continue;
        bool sure =
            known && passes_value && hd_passes(b.guard, thread) == 1 && hd_passes(a.guard, other) == 1;
        worst = sure ? SURE_RACE : POSSIBLE_RACE;
    }
    for (int thread = 0; thread < k->exact->threads; thread++)
        if (first[thread] >= 0 && first[thread] < count)
            s->reached_by[first[thread]] = 0;
    return worst;
}

static race find_race(race_search *s, event a, event b)
{
    if (!hd_may_reach_same(s->k, a.inst, b.inst) || (a.inst->op == b.inst->op && a.inst->op != HD_OP_STORE))
        return NO_RACE;
    if (hd_base(a.inst) == hd_base(b.inst) && hd_offset(a.inst) == hd_offset(b.inst) && a.turn == b.turn &&
        !hd_merged_array_of(s->k, a.inst))
        return NO_RACE; /* as in `c[i, j] += x`, which no order within a warp would make right for two threads
                         */
    const hd_merged_array *array = hd_merged_array_of(s->k, a.inst);
    return array && array->plain ? compare_tables(s, a, b, array->count ? array->count : HD_MOST_SHARED_BYTES)
                                 : POSSIBLE_RACE;
}

/* Returns an access that surely races with an earlier one, or NULL. */
static const hd_inst *check_races(hd_merge_kernel *k)
{
    race_search s = {k, .reached_by = HD_NEW(k->f->arena, int, HD_MOST_SHARED_BYTES)};
    HD_EACH_MERGED (step, inst, k)
        s.has_warp_barriers |= inst->op == HD_OP_WARP_BARRIER;
    list_events(&s, 0, k->steps.count);
    HD_EACH (a, s.events) {
        const event *barrier = NULL;
        for (int i = a_at + 1; a.inst->op != HD_OP_BARRIER && i < s.events.count; i++) {
            const event *b = &s.events.at[i];
            barrier = b->inst->op == HD_OP_BARRIER ? b : barrier;
            if (barrier == b && hd_guard_implies(a.guard, b->guard))
                break;
            race found =
                barrier && hd_guard_implies(b->guard, barrier->guard) ? NO_RACE : find_race(&s, a, *b);
            if (found == SURE_RACE)
                return b->inst;
            k->keeps_warps |= found == POSSIBLE_RACE;
        }
    }
    return NULL;
}

const hd_inst *hd_find_merge_hazard(hd_merge_kernel *k)
{
    k->mergeable_axes = HD_THREAD_AXES | HD_BLOCK_AXES;
    HD_EACH_MERGED (step, inst, k) {
        if ((inst->op == HD_OP_BARRIER && !check_barrier(k, step_at)) ||
            (hd_has(inst, HD_MEETS) && !is_warp_wide(k, step.guard)))
            return inst;
        k->keeps_warps |= hd_has(inst, HD_MEETS);
        for (int i = 0; i < inst->count; i++)
            k->keeps_warps |= inst->args[i]->op == HD_OP_LANE;
        /* Past the grid's end, the last block is run again. That is harmless only if it does the very same.
         */
        if (hd_is_atomic(inst) || hd_has(inst, HD_MEETS))
            k->mergeable_axes &= HD_THREAD_AXES;
    }
    /* Instances would wait for the one whose data keeps it longest in a loop. */
    HD_EACH (step, k->steps)
        k->mergeable_axes &= step.kind == HD_LOOP_TEST ? ~hd_erratic_axes(k, step.guard) : ~0;
    HD_EACH (array, k->arrays)
        k->mergeable_axes &= array.plain && array.count ? ~0 : HD_THREAD_AXES;
    return check_races(k);
}
