/* Every event takes the next time on one counter. An access is ordered before a thread's next one if it is
 * older than the block's last barrier, or if that thread's clock has caught up with it: a clock holds, for
 * each thread, the latest time that has become known by way of warp operations and atomics. Old times are
 * harmless, so nothing is cleared at a barrier or between blocks.
 */
#include "backends/cpu/watcher.h"

#include "base/watch_abi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Atomics whose addresses collide share a clock. That can hide a race, but never invent one. */
enum { WARP = 32, ADDRESS_BITS = 8, ADDRESS_CLOCKS = 1 << ADDRESS_BITS, THREAD_BITS = 10 };

typedef struct {
    uint64_t time : 64 - THREAD_BITS, thread : THREAD_BITS;
    const hd_watch_site *site;
} stamp;

/* Of reads and of atomic writes, two by different threads: so one is not the next writer's own. */
typedef struct {
    stamp write, reads[2], atomics[2];
} cell;

typedef struct {
    const hd_watch_site *site;
    const char *base;
    size_t bytes, room;
    void *shadow; /* a cell for each site->size bytes of a shared array; for a local one, which are written */
    bool exposed;
} region;

typedef struct {
    region *at;
    int count, room;
} regions;

typedef struct {
    uint64_t epoch;
    uint32_t warps; /* whose times may be of that epoch */
    uint64_t times[];
} vector_clock;

typedef struct {
    const hd_watch_site *barrier;    /* that it waits at */
    const hd_watch_site *last_write; /* since the last barrier */
    bool waits_for_warp;
    regions locals;
} thread_state;

struct hd_watcher {
    hd_watched_launch given; /* first, so that the kernel's calls lead here */
    hd_fault *fault;
    uint64_t block, now, block_start, epoch;
    uint32_t count;
    bool finished, short_of_memory, threads_overlap;
    regions shared;
    /* The first read of shared memory that nothing had written. If a write follows before the next barrier,
     * that is a race, which says more. */
    stamp suspect;
    const char *suspect_address;
    vector_clock **clocks; /* of the threads, then of addresses */
    int32_t *opened;       /* the positions of the barriers that this block has passed */
    int opened_count, opened_room;
    thread_state threads[];
};

static void *need(hd_watcher *w, void *memory)
{
    if (!memory)
        w->finished = w->short_of_memory = true;
    return memory;
}

/* Makes room for one more item, zeroed if it is new. NULL leaves `items` as they were. */
static void *grown(hd_watcher *w, void *items, int count, int *room, size_t size)
{
    if (count < *room)
        return items;
    char *more = need(w, realloc(items, (size_t)(2 * count + 1) * size));
    if (more) {
        *room = 2 * count + 1;
        memset(more + (size_t)count * size, 0, (size_t)(count + 1) * size);
    }
    return more;
}

/* Reports. */

typedef struct {
    char text[200];
} phrase;

static void unflatten(uint64_t number, const uint32_t sizes[3], uint32_t at[3])
{
    for (int axis = 0; axis < 3; number /= sizes[axis++])
        at[axis] = (uint32_t)(number % sizes[axis]);
}

static phrase name_thread(const hd_watcher *w, uint32_t thread)
{
    phrase name;
    uint32_t at[3];
    unflatten(thread, w->given.launch.shape.block, at);
    snprintf(name.text, sizeof name.text, "thread (%u, %u, %u)", at[0], at[1], at[2]);
    return name;
}

static phrase name_element(const region *r, const char *address)
{
    const hd_watch_site *site = r->site;
    size_t offset = (size_t)(address - r->base), step = r->bytes;
    phrase name;
    if (!site->item_size) {
        snprintf(name.text, sizeof name.text, "byte %zu of the dynamic shared memory", offset);
        return name;
    }
    int length = snprintf(name.text, sizeof name.text, "%s[", hd_watch_text(site));
    for (uint32_t axis = 0; axis < site->axes && length < (int)sizeof name.text - 16; axis++) {
        step /= site->shape[axis];
        length += sprintf(name.text + length, "%s%u", axis ? ", " : "", (unsigned)(offset / step));
        offset %= step;
    }
    memcpy(name.text + length, "]", 2);
    return name;
}

static HD_PRINTF(3, 4) void report(hd_watcher *w, uint32_t thread, const char *format, ...)
{
    hd_fault *fault = w->fault;
    uint32_t empty = HD_FAULT_EMPTY;
    w->finished = true;
    if (!__atomic_compare_exchange_n(&fault->state, &empty, HD_FAULT_WRITING, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED))
        return;
    unflatten(w->block, w->given.launch.shape.grid, fault->block);
    unflatten(thread, w->given.launch.shape.block, fault->thread);
    char *message = stpcpy(fault->text, "RuntimeError\n");
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof fault->text - (size_t)(message - fault->text), format, values);
    va_end(values);
    __atomic_store_n(&fault->state, HD_FAULT_FULL, __ATOMIC_RELEASE);
}

static const char *verb(const hd_watch_site *site)
{
    return !site->writes ? "reads" : site->reads ? "atomically updates" : "writes";
}

static void report_race(hd_watcher *w, const region *r, const char *address, stamp first, stamp second)
{
    report(w, (uint32_t)second.thread,
           "a race in shared memory: no barrier orders two accesses to %s\n  %s %s it: %s\n  %s %s it: %s",
           name_element(r, address).text, name_thread(w, (uint32_t)first.thread).text, verb(first.site),
           hd_watch_text(first.site), name_thread(w, (uint32_t)second.thread).text, verb(second.site),
           hd_watch_text(second.site));
}

static void report_uninitialised(hd_watcher *w, const region *r, const char *address, stamp read)
{
    report(w, (uint32_t)read.thread, "a read of uninitialised %s memory: nothing has written %s\n  %s",
           r->site->event == HD_WATCH_SHARED ? "shared" : "local", name_element(r, address).text,
           hd_watch_text(read.site));
}

/* Order. */

static vector_clock *clock_at(hd_watcher *w, uint32_t index)
{
    size_t warps = (w->count + WARP - 1) / WARP;
    if (!w->clocks[index])
        w->clocks[index] = need(w, calloc(1, sizeof(vector_clock) + warps * WARP * sizeof(uint64_t)));
    vector_clock *c = w->clocks[index];
    if (c && c->epoch != w->epoch) {
        c->epoch = w->epoch;
        c->warps = 0;
    }
    return c;
}

static void catch_up(hd_watcher *w, uint32_t learner, uint32_t teacher)
{
    vector_clock *to = clock_at(w, learner);
    const vector_clock *from = clock_at(w, teacher);
    if (!to || !from)
        return;
    for (uint32_t left = from->warps; left; left &= left - 1) {
        int first = WARP * __builtin_ctz(left);
        for (int i = first; i < first + WARP; i++)
            to->times[i] = from->times[i] > to->times[i] ? from->times[i] : to->times[i];
    }
    to->warps |= from->warps;
    if (teacher < w->count) {
        to->times[teacher] = w->now;
        to->warps |= 1U << teacher / WARP;
    }
}

static uint32_t clock_of_address(const hd_watcher *w, const char *address)
{
    return w->count + (uint32_t)((uintptr_t)address * 0x9e3779b97f4a7c15 >> (64 - ADDRESS_BITS));
}

static bool is_ordered(const hd_watcher *w, stamp earlier, uint32_t thread)
{
    const vector_clock *c = w->clocks[thread];
    return earlier.time < w->epoch || earlier.thread == thread ||
           (c && earlier.time <= c->times[earlier.thread]);
}

/* The first lane to go on speaks for all: the others in the mask are still waiting, or have ended. */
static void pass_warp_operation(hd_watcher *w, uint32_t thread, uint32_t mask)
{
    uint32_t first = thread - thread % WARP;
    mask |= 1U << thread % WARP;
    mask &= w->count - first < WARP ? (1U << (w->count - first)) - 1 : UINT32_MAX;
    for (uint32_t left = mask; left; left &= left - 1)
        catch_up(w, thread, first + (uint32_t)__builtin_ctz(left));
    for (uint32_t left = mask; left; left &= left - 1) {
        uint32_t lane = first + (uint32_t)__builtin_ctz(left);
        catch_up(w, lane, thread);
        w->threads[lane].waits_for_warp = false;
    }
}

/* Barriers. */

static bool has_opened(const hd_watcher *w, const hd_watch_site *barrier)
{
    for (int i = w->opened_count - 1; i >= 0; i--)
        if (w->opened[i] == barrier->position)
            return true;
    return false;
}

/* A thread may end while others wait. It has skipped their barrier if it went on to write further down,
 * unless that belongs to an earlier turn of a loop, in which it did wait there. */
static bool skips(const hd_watch_site *write, const hd_watch_site *barrier, bool opened_before)
{
    if (!write || write->position < barrier->position)
        return false;
    bool dominated = barrier->enter <= write->enter && write->enter < barrier->leave;
    return !opened_before || !(dominated || write->position <= barrier->loop_end);
}

/* Barriers go by their lines, since CPython copies calls. */
static void open_barrier(hd_watcher *w, uint32_t waiter)
{
    const hd_watch_site *barrier = w->threads[waiter].barrier;
    bool opened_before = has_opened(w, barrier);
    for (uint32_t i = 0; i < w->count && !w->finished; i++) {
        const hd_watch_site *own = w->threads[i].barrier, *write = w->threads[i].last_write;
        if (own ? own != barrier && strcmp(hd_watch_text(own), hd_watch_text(barrier)) != 0
                : skips(write, barrier, opened_before))
            report(w, i, "only some threads of a block reach a barrier\n  %s waits at it: %s\n  %s %s: %s",
                   name_thread(w, waiter).text, hd_watch_text(barrier), name_thread(w, i).text,
                   own ? "waits at another" : "skips it, and goes on", hd_watch_text(own ? own : write));
        w->threads[i].barrier = w->threads[i].last_write = NULL;
    }
    hd_watcher_settle(w);
    w->epoch = ++w->now;
    int32_t *opened =
        opened_before ? NULL : grown(w, w->opened, w->opened_count, &w->opened_room, sizeof *opened);
    if (opened)
        (w->opened = opened)[w->opened_count++] = barrier->position;
}

/* Memory. */

static regions *locals_of(hd_watcher *w, uint32_t thread)
{
    return &w->threads[w->threads_overlap ? thread : 0].locals;
}

static region *find_among(const regions *list, const char *address, size_t size)
{
    for (int i = 0; i < list->count; i++) {
        region *r = &list->at[i];
        size_t offset = (uintptr_t)address - (uintptr_t)r->base;
        if (offset < r->bytes && size <= r->bytes - offset)
            return r;
    }
    return NULL;
}

static region *find_region(hd_watcher *w, const char *address, size_t size, uint32_t thread)
{
    region *shared = find_among(&w->shared, address, size);
    return shared ? shared : find_among(locals_of(w, thread), address, size);
}

/* A shared array lasts for its block, and a local one is new each time. */
static void declare(hd_watcher *w, const hd_watch_site *site, const char *base, size_t bytes, uint32_t thread)
{
    bool shared = site->event == HD_WATCH_SHARED;
    w->threads_overlap = site->threads_overlap;
    regions *list = shared ? &w->shared : locals_of(w, thread);
    region *r = find_among(list, base, 1);
    if (!bytes || (r && shared))
        return;
    if (!r) {
        region *all = grown(w, list->at, list->count, &list->room, sizeof *all);
        if (!all)
            return;
        list->at = all;
        r = &all[list->count++];
    }
    size_t room = shared ? (bytes / site->size + 2) * sizeof(cell) : bytes;
    if (r->room < room) {
        free(r->shadow);
        r->shadow = need(w, calloc(1, room));
        r->room = r->shadow ? room : 0;
    } else if (!shared) {
        memset(r->shadow, 0, room);
    }
    *r = (region){site, base, bytes, r->room, r->shadow, .exposed = false};
}

static void access_local(hd_watcher *w, const region *r, const char *address, stamp access)
{
    char *written = (char *)r->shadow + (address - r->base);
    if (access.site->writes)
        memset(written, 1, access.site->size);
    else if (memchr(written, 0, access.site->size))
        report_uninitialised(w, r, address, access);
}

static const stamp *find_unordered(const hd_watcher *w, const stamp *stamps, int count, uint32_t thread)
{
    for (int i = 0; i < count; i++)
        if (!is_ordered(w, stamps[i], thread))
            return &stamps[i];
    return NULL;
}

/* `repeats`: it is a plain store of the value that is there, so the order of plain stores does not matter. */
static const stamp *find_rival(const hd_watcher *w, const cell *c, stamp access, bool repeats)
{
    uint32_t thread = (uint32_t)access.thread;
    const stamp *store = find_unordered(w, &c->write, 1, thread), *rival = repeats ? NULL : store;
    if (!rival && !access.site->atomic)
        rival = find_unordered(w, c->atomics, 2, thread);
    /* Reads since that store saw this value, so they do not mind either. */
    for (int i = 0; !rival && !store && access.site->writes && i < 2; i++) {
        const hd_watch_site *other = c->reads[i].site;
        if (!is_ordered(w, c->reads[i], thread) && !(access.site->atomic && other->atomic) &&
            !(repeats && other->writes))
            rival = &c->reads[i];
    }
    return rival;
}

/* Drops a stamp that the new one follows, if there is one; else the later. */
static void remember(const hd_watcher *w, stamp pair[2], stamp access)
{
    pair[!is_ordered(w, pair[0], (uint32_t)access.thread)] = access;
}

static void access_shared(hd_watcher *w, const region *r, const char *address, uint64_t value, stamp access)
{
    const hd_watch_site *site = access.site;
    size_t unit = r->site->size;
    int shift = __builtin_ctz(r->site->size);
    cell *c = (cell *)r->shadow + (((uintptr_t)address >> shift) - ((uintptr_t)r->base >> shift));
    bool plain_write = site->writes && !site->atomic;
    bool repeats = plain_write && memcmp(address, &value, site->size) == 0;
    for (size_t done = 0; done < site->size && !w->finished; done += unit, c++) {
        const stamp *rival = find_rival(w, c, access, repeats);
        bool written = c->write.time >= w->block_start || c->atomics[0].time >= w->block_start;
        if (rival)
            report_race(w, r, address, *rival, access);
        if (site->reads && !written && !w->suspect.site) {
            w->suspect = access;
            w->suspect_address = address;
        }
        /* Like a read, a store that this one repeats races only with a change. */
        if (plain_write && !is_ordered(w, c->write, (uint32_t)access.thread))
            remember(w, c->reads, c->write);
        if (plain_write)
            c->write = access;
        else
            remember(w, site->writes ? c->atomics : c->reads, access);
    }
}

static void access_memory(hd_watcher *w, const hd_watch_site *site, const char *address, uint64_t value,
                          uint32_t thread)
{
    const region *r = find_region(w, address, site->size, thread);
    bool local = r && r->site->event == HD_WATCH_LOCAL;
    stamp access = {w->now, thread, site};
    if (site->writes && !local)
        w->threads[thread].last_write = site;
    if (site->acquires)
        catch_up(w, thread, clock_of_address(w, address));
    if (r && !r->exposed && local)
        access_local(w, r, address, access);
    else if (r && !r->exposed)
        access_shared(w, r, address, value, access);
    if (site->releases)
        catch_up(w, clock_of_address(w, address), thread);
}

static void watch(hd_watched_launch *given, const hd_watch_site *site, const char *address, uint64_t value,
                  uint32_t thread)
{
    hd_watcher *w = (hd_watcher *)given;
    thread_state *state = &w->threads[thread];
    if (w->finished)
        return;
    w->now++;
    switch ((hd_watch_event)site->event) {
    case HD_WATCH_SHARED:
    case HD_WATCH_LOCAL: declare(w, site, address, value, thread); break;
    case HD_WATCH_EXPOSE: {
        region *r = find_region(w, address, 1, thread);
        if (r)
            r->exposed = true;
        break;
    }
    case HD_WATCH_ACCESS: access_memory(w, site, address, value, thread); break;
    case HD_WATCH_ARRIVE: state->barrier = site; break;
    case HD_WATCH_DEPART:
        if (state->barrier)
            open_barrier(w, thread);
        break;
    case HD_WATCH_WARP_ARRIVE: state->waits_for_warp = true; break;
    case HD_WATCH_WARP_DEPART:
        if (state->waits_for_warp)
            pass_warp_operation(w, thread, (uint32_t)value);
        break;
    }
}

hd_watcher *hd_watcher_new(const hd_cpu_launch *launch, hd_fault *fault)
{
    uint32_t count = launch->shape.block[0] * launch->shape.block[1] * launch->shape.block[2];
    hd_watcher *w = calloc(1, sizeof *w + count * sizeof(thread_state));
    vector_clock **clocks = w ? (vector_clock **)calloc(count + ADDRESS_CLOCKS, sizeof *clocks) : NULL;
    if (!clocks) {
        free(w);
        return NULL;
    }
    *w = (hd_watcher){{*launch, watch}, fault, .count = count, .clocks = clocks};
    return w;
}

void hd_watcher_start(hd_watcher *w, uint64_t block)
{
    w->block = block;
    w->block_start = w->epoch = ++w->now;
    w->shared.count = w->opened_count = 0;
    for (uint32_t i = 0; i < w->count; i++) {
        w->threads[i] = (thread_state){.locals = w->threads[i].locals};
        w->threads[i].locals.count = 0;
    }
}

void hd_watcher_settle(hd_watcher *w)
{
    if (w->suspect.site && !w->finished)
        report_uninitialised(w, find_among(&w->shared, w->suspect_address, 1), w->suspect_address,
                             w->suspect);
}

const hd_launch_shape *hd_watcher_shape(const hd_watcher *w)
{
    return &w->given.launch.shape;
}

static void free_regions(const regions *list)
{
    for (int i = 0; i < list->room; i++)
        free(list->at[i].shadow);
    free(list->at);
}

bool hd_watcher_free(hd_watcher *w)
{
    bool complete = !w->short_of_memory;
    free_regions(&w->shared);
    for (uint32_t i = 0; i < w->count; i++)
        free_regions(&w->threads[i].locals);
    for (uint32_t i = 0; i < w->count + ADDRESS_CLOCKS; i++)
        free(w->clocks[i]);
    free((void *)w->clocks);
    free(w->opened);
    free(w);
    return complete;
}
