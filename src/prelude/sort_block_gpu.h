
/* How a GPU's block merges in shared memory. Each thread makes ITEMS neighbours of the result. That number is
 * odd, so the threads' runs start in different banks. Values are not carried along: each key has its source,
 * the slot that it was loaded into, and the values are fetched by those at the end. */

#define SLOT_OF(i) ((i)*THREADS + (int)threadIdx.x)  /* neighbouring threads take neighbours */
#define OWN_SLOT(i) ((int)threadIdx.x * ITEMS + (i)) /* a thread takes neighbours */

typedef struct {
    union {
        key keys[TILE + ITEMS + 1]; /* a merge reads ahead, but never compares what is past its runs */
        value values[PAIRS ? TILE : 1];
    };
    u16 sources[PAIRS ? TILE + ITEMS : 1];
    u16 splits[NUMERIC ? 1 : THREADS + 1];
} workspace;

typedef struct {
    key keys[ITEMS];
    int sources[ITEMS];
} own_run;

/* Merges the slots from `first` to `middle` with those from there to `end`, and gives the thread's run, which
 * would start at slot `own`. It returns the slot that it reached in the earlier run, for check_neighbour. */
INLINE int merge_slots(PLAN, workspace &shared, int first, int middle, int end, int own, own_run &run)
{
    own = min(own, end);
    int a = max(first, own - (end - middle)), high = min(own, middle);
    const int sum = own + middle; /* of the two runs' next slots */
    while (a < high) {
        const int probe = (a + high) >> 1;
        if (precedes(p, shared.keys[sum - 1 - probe], shared.keys[probe]))
            high = probe;
        else
            a = probe + 1;
    }
    if (!NUMERIC)
        shared.splits[threadIdx.x] = a;
    int b = sum - a;
    key x = shared.keys[a], y = shared.keys[b];
    EACH_BELOW (i, ITEMS) {
        const bool later = b < end && (a >= middle || precedes(p, y, x));
        run.keys[i] = later ? y : x;
        run.sources[i] = later ? b : a;
        if (later)
            y = shared.keys[++b];
        else
            x = shared.keys[++a];
    }
    return min(a, middle);
}

/* Unless each thread stops where the next one started, keys were lost. Call it after a barrier. */
INLINE bool meets_neighbour(const workspace &shared, int reached, bool is_last)
{
    return NUMERIC || is_last || reached == shared.splits[threadIdx.x + 1];
}

INLINE void store_run(workspace &shared, const own_run &run)
{
    EACH_BELOW (i, ITEMS) {
        shared.keys[OWN_SLOT(i)] = run.keys[i];
        if (PAIRS)
            shared.sources[OWN_SLOT(i)] = run.sources[i];
    }
}
