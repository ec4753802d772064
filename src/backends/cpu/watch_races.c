/* Compares an access to shared or global memory with the earlier ones in its cells of the shadow.
 *
 * A cell does not need every earlier access. It drops one as soon as a later access stands for it, meaning
 * that whatever would race with the old one races with the new one too. Of accesses that are not ordered
 * among themselves, such as many threads' reads, it keeps two of each kind, from threads as far apart as
 * possible. Where only barriers order the threads, no later thread can be ordered after those two and not
 * after the rest.
 */
#include "backends/cpu/watch_state.h"

/* Each set has a bit for each place in the cell. */
typedef struct {
    unsigned all, ordered;
    unsigned by_kind; /* a byte for each kind; a cell has at most two stamps of each */
} cell_survey;

static inline unsigned of_kind(const cell_survey *s, hd_access_kind kind)
{
    return s->by_kind >> 8 * kind & 0xff;
}

static inline cell_survey survey_cell(const hd_watched_block *b, const hd_stamp *cell, int width,
                                      const hd_watched_access *access)
{
    cell_survey s = {0};
    uint32_t thread = hd_stamp_thread(&access->stamp);
    bool global = access->global;
    for (int i = 0; i < width; i++) {
        if (!cell[i].time)
            continue;
        s.all |= 1U << i;
        s.by_kind |= 1U << (8 * hd_stamp_kind(&cell[i]) + i);
        if (global ? hd_is_ordered_in_grid(b, &cell[i], thread) : hd_is_ordered_in_block(b, &cell[i], thread))
            s.ordered |= 1U << i;
    }
    return s;
}

/* Threads may all store the same value, and read it back. But such a store still races with a thread that
 * read the element before its own store, or stored something else first. */
static inline unsigned rivals_of_repeated_store(const hd_stamp *cell, const cell_survey *s)
{
    unsigned stores = of_kind(s, HD_PLAIN_WRITE) & ~s->ordered;
    unsigned rivals = stores ? of_kind(s, HD_ATOMIC_WRITE) : s->all;
    for (; stores; stores &= stores - 1)
        if (cell[__builtin_ctz(stores)].details & HD_STAMP_UPDATES)
            rivals |= stores & -stores;
    return rivals;
}

/* The stamps that the access races with. */
static inline unsigned find_rivals(const hd_stamp *cell, const cell_survey *s,
                                   const hd_watched_access *access)
{
    /* If a cell has several stores they are of one value, so a read needs to follow only one of them. */
    unsigned stores = of_kind(s, HD_PLAIN_WRITE), unseen_stores = stores & s->ordered ? 0 : stores, rivals;
    switch (hd_stamp_kind(&access->stamp)) {
    case HD_PLAIN_READ: rivals = unseen_stores | of_kind(s, HD_ATOMIC_WRITE); break;
    case HD_ATOMIC_READ: rivals = unseen_stores; break;
    case HD_ATOMIC_WRITE: rivals = stores | of_kind(s, HD_PLAIN_READ); break;
    default: rivals = access->repeats ? rivals_of_repeated_store(cell, s) : s->all;
    }
    return rivals & ~s->ordered;
}

/* One of these stamps that the same thread made with no synchronisation since, or NULL. */
static inline const hd_stamp *find_own(const hd_stamp *cell, unsigned among, const hd_stamp *access)
{
    for (; among; among &= among - 1) {
        const hd_stamp *old = &cell[__builtin_ctz(among)];
        if (old->time == access->time && hd_stamp_thread(old) == hd_stamp_thread(access) &&
            old->block == access->block)
            return old;
    }
    return NULL;
}

static inline int distance(const hd_stamp *a, const hd_stamp *b)
{
    return a->block != b->block ? 2
                                : hd_stamp_thread(a) / HD_WATCH_WARP != hd_stamp_thread(b) / HD_WATCH_WARP;
}

/* The stamps that the cell can do without, once it has the new one. */
static inline unsigned find_needless(const hd_stamp *cell, const cell_survey *s,
                                     const hd_watched_access *access)
{
    const hd_stamp *stamp = &access->stamp;
    unsigned alike = of_kind(s, hd_stamp_kind(stamp));
    unsigned needless = s->ordered & (hd_stamp_kind(stamp) == HD_PLAIN_WRITE ? s->all : alike);
    /* A thread that uses an atomic's result has seen the earlier atomics there. So the one that counts last
     * may reset the counter. */
    if (hd_stamp_kind(stamp) == HD_ATOMIC_WRITE && access->site->uses_result)
        needless |= alike;
    unsigned kept = alike & ~needless, second = kept & (kept - 1);
    if (second) {
        const hd_stamp *first = &cell[__builtin_ctz(kept)];
        bool second_is_further = distance(first, &cell[__builtin_ctz(second)]) > distance(first, stamp);
        needless |= second_is_further ? kept ^ second : second;
    }
    return needless;
}

/* Returns false, having changed nothing, if the cell has no room. */
static inline bool remember(hd_stamp *cell, int width, const cell_survey *s, const hd_watched_access *access)
{
    const hd_stamp *stamp = &access->stamp;
    if (access->global && hd_stamp_kind(stamp) == HD_PLAIN_READ &&
        find_own(cell, of_kind(s, HD_PLAIN_WRITE), stamp))
        return true;
    const hd_stamp *own =
        access->global && hd_stamp_kind(stamp) == HD_PLAIN_WRITE ? find_own(cell, s->all, stamp) : NULL;
    bool updates = own && (own->details & HD_STAMP_UPDATES || !access->repeats);
    unsigned needless = find_needless(cell, s, access);
    int place = __builtin_ctz(needless | ~s->all);
    if (place >= width)
        return false;
    for (; needless; needless &= needless - 1)
        cell[__builtin_ctz(needless)] = (hd_stamp){0};
    cell[place] = (hd_stamp){stamp->time, stamp->block, stamp->details | (updates ? HD_STAMP_UPDATES : 0)};
    return true;
}

static inline bool block_has_written(const hd_watched_block *b, const hd_stamp *cell, const cell_survey *s)
{
    for (unsigned left = of_kind(s, HD_PLAIN_WRITE) | of_kind(s, HD_ATOMIC_WRITE); left; left &= left - 1)
        if (cell[__builtin_ctz(left)].time >= b->start)
            return true;
    return false;
}

void hd_watch_for_races(hd_watched_block *b, const hd_watched_access *access)
{
    /* The cells must be small enough that the access covers each of them whole. */
    int shift = __builtin_ctzl((uintptr_t)access->address | access->site->size), least_width = 1;
    for (const char *at = access->address, *end = at + access->site->size; at < end;) {
        hd_chunk *chunk = hd_shadow_chunk(b->watcher, at, shift, least_width);
        if (!chunk)
            return;
        hd_stamp *cell =
            chunk->stamps + ((uintptr_t)at % HD_CHUNK_BYTES >> chunk->shift) * (size_t)chunk->width;
        cell_survey s = survey_cell(b, cell, chunk->width, access);
        unsigned rivals = find_rivals(cell, &s, access);
        if (rivals) {
            hd_report_race(b->watcher, access, at, cell[__builtin_ctz(rivals)]);
            return;
        }
        if (!access->global && access->site->reads && !b->suspect.time && !block_has_written(b, cell, &s)) {
            b->suspect = access->stamp;
            b->suspect_address = access->address;
        }
        if (remember(cell, chunk->width, &s, access))
            at += 1 << chunk->shift;
        else
            least_width = chunk->width + 1;
    }
}
