
/* The merge sort's first stage on a GPU. A block sorts one tile of a long segment, or several short segments
 * of one class, each by a group of its threads. */

typedef struct {
    i64 start;  /* of the group's pairs */
    i64 origin; /* the index of the first of them */
    int length, group;
    int skipped; /* the pairs that the group's earlier threads have */
    int passes;  /* that their segment needs afterwards */
} assignment;

INLINE void assign_tile(PLAN, u32 tile, assignment &a)
{
    const tile_place place = tile_at(p, tile);
    a.origin = place.number * TILE, a.start = place.start + a.origin;
    a.length = max(0LL, least(TILE, place.length - a.origin)), a.group = THREADS;
    a.passes = passes_for(place.length);
}

/* Finds the thread's part in the `job`th block's worth of work, and says whether there are that many. */
INLINE bool assign(PLAN, i64 job, assignment &a)
{
    a = {};
    if (job < count_tiles(p))
        return assign_tile(p, job, a), true;
    job -= count_tiles(p);
#pragma unroll 1
    for (int size_class = CLASSES - 1; size_class >= 0; size_class--) {
        const i64 first = CALL.class_starts[size_class], room = CALL.class_starts[size_class + 1] - first;
        const i64 count = CALL.row_length || !room ? room : least(CALL.class_counts[size_class], room);
        const i64 jobs = ((count << size_class) + THREADS - 1) / THREADS;
        const i64 number = (job * THREADS + threadIdx.x) >> size_class;
        if (job < jobs) {
            a.group = 1 << size_class;
            if (number < count && CALL.row_length)
                a.start = number * CALL.row_length, a.length = CALL.row_length;
            else if (number < count)
                a.start = CALL.listed[first + number] >> 16, a.length = (u16)CALL.listed[first + number];
            return true;
        }
        job -= jobs;
    }
    return false;
}

/* Odd-even transposition is the one sorting network that is stable. */
INLINE void sort_run(PLAN, own_run &run, int count)
{
#pragma unroll 1
    for (int round = 0; round < count; round += 2)
        EACH_BELOW (parity, 2)
#pragma unroll
            for (int i = parity; i + 1 < ITEMS; i += 2) {
                const key x = run.keys[i], y = run.keys[i + 1];
                const int from_x = run.sources[i], from_y = run.sources[i + 1];
                const bool swap = i + 1 < count && precedes(p, y, x);
                run.keys[i] = swap ? y : x, run.keys[i + 1] = swap ? x : y;
                run.sources[i] = swap ? from_y : from_x, run.sources[i + 1] = swap ? from_x : from_y;
            }
}

INLINE void wait_for(int threads)
{
    if (threads <= 32)
        __syncwarp();
    else
        __syncthreads();
}

/* Sorts each group's slots, of which the thread has `count`. It says whether the order seems strict. */
INLINE bool sort_slots(PLAN, workspace &shared, const assignment &a, int count)
{
    const int thread = threadIdx.x, end = (thread & -a.group) * ITEMS + a.length;
    bool strict = true;
    own_run run;
    EACH_BELOW (i, ITEMS)
        run.keys[i] = shared.keys[OWN_SLOT(i)], run.sources[i] = OWN_SLOT(i);
    sort_run(p, run, count);
#pragma unroll 1
    for (int team = 2;; team *= 2) {
        store_run(shared, run);
        if (team > a.group)
            break;
        wait_for(team);
        const int first = min(end, (thread & -team) * ITEMS);
        const int reached = merge_slots(p, shared, first, min(end, first + team / 2 * ITEMS),
                                        min(end, first + team * ITEMS), OWN_SLOT(0), run);
        EACH_BELOW (i, ITEMS)
            run.sources[i] = PAIRS ? shared.sources[run.sources[i]] : 0;
        wait_for(team);
        strict &= meets_neighbour(shared, reached, (~thread & (team - 1)) == 0);
    }
    __syncthreads();
#pragma unroll 1
    for (int i = 0; !NUMERIC && i < count; i++)
        strict &= !is_disordered(p, &shared.keys[OWN_SLOT(i)], sizeof(key), end - OWN_SLOT(i));
    return strict;
}

/* Calls `visit(i, at)` for each slot that the thread moves, with that slot's place in the arrays. A thread's
 * entry in `runs` has the place of its own first slot, above 8 bits for how many it has. */
template <int UNROLLED, class Visit> INLINE void each_pair(const i64 *runs, Visit visit)
{
#pragma unroll UNROLLED
    for (int i = 0; i < ITEMS; i++) {
        const u32 owner = (u32)SLOT_OF(i) / ITEMS, step = SLOT_OF(i) - owner * ITEMS;
        const i64 run = runs[owner];
        if (step < (u8)run)
            visit(i, (run >> 8) + step);
    }
}

/* All of a thread's loads start before it waits for the first. */
template <class T, class Load> INLINE void load_slots(T *slots, const i64 *runs, Load load)
{
    T loaded[ITEMS] = {};
    each_pair<ITEMS>(runs, [&](int i, i64 at) { loaded[i] = load(at); });
    EACH_BELOW (i, ITEMS)
        slots[SLOT_OF(i)] = loaded[i];
    __syncthreads();
}

INLINE void move_values(PLAN, workspace &shared, const i64 *runs, const assignment &a)
{
    if (CALL.from.values) {
        load_slots(shared.values, runs, [&](i64 at) { return VALUES(CALL.from)[at]; });
    } else {
#pragma unroll 1
        for (int i = 0; i < ITEMS; i++)
            shared.values[OWN_SLOT(i)] =
                index_as_value((CALL.whole_indices ? a.start + 1 : a.origin) + a.skipped + i);
        __syncthreads();
    }
    value *const to = VALUES(side_before(p, a.passes));
    each_pair<1>(runs, [&](int i, i64 at) { to[at] = shared.values[shared.sources[SLOT_OF(i)]]; });
    __syncthreads();
}

KERNEL
{
    __shared__ workspace shared;
    __shared__ i64 runs[THREADS];
    assignment a;
    for (i64 job = block; assign(p, job, a); job += gridDim.x) {
        a.skipped = (threadIdx.x & (a.group - 1)) * ITEMS;
        const int count = max(0, min(ITEMS, a.length - a.skipped));
        runs[threadIdx.x] = (a.start + a.skipped) << 8 | count;
        claim(p, a.start + a.skipped, count);
        __syncthreads();
        load_slots(shared.keys, runs, [&](i64 at) { return KEY(at); });
        if (!sort_slots(p, shared, a, count))
            report_disorder(p);
        key *const to = KEYS(side_before(p, a.passes));
        each_pair<1>(runs, [&](int i, i64 at) {
            if (NUMERIC || a.passes)
                to[at] = shared.keys[SLOT_OF(i)];
            else
                KEY_OUT(at, shared.keys[SLOT_OF(i)]);
        });
        __syncthreads();
        if (PAIRS)
            move_values(p, shared, runs, a);
    }
}
