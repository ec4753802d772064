
/* One pass of the merge sort on a GPU. A block makes a tile of the output from a portion of each of two runs.
 */

/* Hides how a pointer was made, so that the accesses from it differ only in constants. */
template <class T> INLINE T *opaque(T *pointer)
{
    asm("" : "+l"(pointer));
    return pointer;
}

template <class T> INLINE void load_slots(T *slots, const T *from, const merging &m, int earlier_count)
{
    const int thread = threadIdx.x;
    const T *earlier = opaque(from + m.firsts[0] + thread),
            *later = opaque(from + m.firsts[1] - earlier_count + thread);
    T loaded[ITEMS] = {};
    EACH_BELOW (i, ITEMS)
        if (i * THREADS < m.length - thread)
            loaded[i] = (i * THREADS < earlier_count - thread ? earlier : later)[i * THREADS];
    EACH_BELOW (i, ITEMS)
        slots[SLOT_OF(i)] = loaded[i];
    __syncthreads();
}

/* Calls `put(i, get(i))` for each of the thread's slots, and then waits for the other threads. */
template <class Get, class Put> INLINE void store_slots(int length, Get get, Put put)
{
    if (length == TILE) {
        decltype(get(0)) held[ITEMS];
        EACH_BELOW (i, ITEMS)
            held[i] = get(i);
        EACH_BELOW (i, ITEMS)
            put(i, held[i]);
    } else {
#pragma unroll 1
        for (int i = 0; SLOT_OF(i) < length; i++)
            put(i, get(i));
    }
    __syncthreads();
}

KERNEL
{
    __shared__ workspace shared;
    for (u32 tile = block, tiles = count_tiles(p); tile < tiles; tile += gridDim.x) {
        const merging m = CALL.mergings[tile];
        if (m.passes <= 0)
            continue;
        const pairs from = side_before(p, m.passes), to = side_before(p, m.passes - 1);
        const int earlier_count = count_earlier(p, &CALL.mergings[tile]);
        const i64 first = m.start + threadIdx.x;
        load_slots(shared.keys, KEYS(from), m, earlier_count);
        own_run run;
        const int reached = merge_slots(p, shared, 0, earlier_count, m.length, OWN_SLOT(0), run);
        __syncthreads();
        if (!meets_neighbour(shared, reached, threadIdx.x == THREADS - 1))
            report_disorder(p);
        store_run(shared, run);
        __syncthreads();
        const auto key_at = [&](int i) { return shared.keys[SLOT_OF(i)]; };
        if (NUMERIC || m.passes > 1)
            store_slots(m.length, key_at,
                        [&](int i, key sorted) { (KEYS(to) + first)[i * THREADS] = sorted; });
        else
            store_slots(m.length, key_at, [&](int i, key sorted) { KEY_OUT(first + i * THREADS, sorted); });
        if (!PAIRS)
            continue;
        load_slots(shared.values, VALUES(from), m, earlier_count);
        store_slots(
            m.length, [&](int i) { return shared.values[shared.sources[SLOT_OF(i)]]; },
            [&](int i, value moved) { (VALUES(to) + first)[i * THREADS] = moved; });
    }
}
