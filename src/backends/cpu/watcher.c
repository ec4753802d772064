/* Receives the events of a checked kernel, keeps the lists of its arrays, and finds the one that each access
 * is in. The rest it hands on to the parts that watch_state.h lists.
 */
#include "backends/cpu/watch_state.h"

#include <string.h>

/* Arrays. */

static hd_regions *locals_of(hd_watched_block *b, uint32_t thread)
{
    return &b->threads[b->threads_overlap ? thread : 0].locals;
}

/* The new region may still have the `written` of one that an earlier block had in its place. */
static hd_region *add_region(hd_watcher *w, hd_regions *list)
{
    hd_region *all = hd_watch_grow(w, list->at, &list->room, list->count, sizeof *all);
    if (!all)
        return NULL;
    list->at = all;
    return &all[list->count++];
}

/* Every thread declares it, and it lasts for the whole block. */
static void declare_shared(hd_watched_block *b, hd_region declared)
{
    if (!declared.bytes || hd_find_region(&b->shared, declared.base, 1))
        return;
    hd_region *r = add_region(b->watcher, &b->shared);
    if (r)
        *r = declared;
}

/* A local array is unwritten again each time that it is declared. */
static void declare_local(hd_watched_block *b, hd_region declared, uint32_t thread)
{
    if (!declared.bytes)
        return;
    b->threads_overlap = declared.site->threads_overlap;
    hd_region *r = hd_find_region(locals_of(b, thread), declared.base, 1);
    r = r ? r : add_region(b->watcher, locals_of(b, thread));
    char *written = r ? hd_watch_grow(b->watcher, r->written, &r->written_room, declared.bytes - 1, 1) : NULL;
    if (!written)
        return;
    declared.written = memset(written, 0, declared.bytes);
    declared.written_room = r->written_room;
    *r = declared;
}

static bool overlap(const hd_region *a, const hd_region *b)
{
    return hd_region_holds(a, b->base, 1) || hd_region_holds(b, a->base, 1);
}

static void declare_global(hd_watcher *w, hd_region declared)
{
    hd_region *added = add_region(w, &w->globals);
    if (!added)
        return;
    *added = declared;
    added->first_axis = (int)w->axis_count;
    for (int i = 0, last = (int)w->globals.count - 1; i <= last; i++) {
        const hd_region *other = &w->globals.at[i];
        if (overlap(added, other) && added->site->writes)
            w->given.written_arrays |= hd_watch_array_bit(i);
        if (overlap(added, other) && other->site->writes)
            w->given.written_arrays |= hd_watch_array_bit(last);
    }
}

static void declare_axis(hd_watcher *w, int64_t length)
{
    hd_watched_axis *axes = hd_watch_grow(w, w->axes, &w->axis_room, w->axis_count, sizeof *axes);
    if (!axes)
        return;
    w->axes = axes;
    axes[w->axis_count++].length = length;
    w->globals.at[w->globals.count - 1].axis_count++;
}

/* A shared or a local array. */
static inline hd_region *find_in_block(hd_watched_block *b, const char *address, size_t size, uint32_t thread)
{
    hd_region *shared = hd_find_region(&b->shared, address, size);
    return shared ? shared : hd_find_region(locals_of(b, thread), address, size);
}

/* Memory that the kernel never writes can have no race, so it does not count. */
static const hd_region *find_written_global(const hd_watcher *w, const char *address)
{
    for (size_t i = 0; i < w->globals.count; i++)
        if (w->globals.at[i].site->writes && hd_region_holds(&w->globals.at[i], address, 1))
            return &w->globals.at[i];
    return NULL;
}

/* Accesses. */

static void access_local(hd_watcher *w, const hd_watched_access *access)
{
    char *written = access->region->written + (access->address - access->region->base);
    if (access->site->writes)
        memset(written, 1, access->site->size);
    else if (memchr(written, 0, access->site->size))
        hd_report_uninitialised(w, access->region, access->address, access->stamp);
}

/* Atomics are hashed by this, and not by their address, so that the same ones collide on each run. */
static uint64_t place_of(const hd_watched_access *access)
{
    const hd_region *r = access->region;
    uint64_t offset = (uintptr_t)access->address - (r ? (uintptr_t)r->base : 0);
    return offset / access->site->size + (r ? (uint64_t)r->site->number << 40 : 0);
}

static inline hd_stamp stamp_of(const hd_watched_block *b, const hd_watch_site *site, uint32_t thread)
{
    hd_access_kind kind = site->atomic ? (site->writes ? HD_ATOMIC_WRITE : HD_ATOMIC_READ)
                                       : (site->writes ? HD_PLAIN_WRITE : HD_PLAIN_READ);
    return (hd_stamp){b->watcher->now, b->number,
                      thread | kind << HD_STAMP_KIND_SHIFT | (uint32_t)site->number << HD_STAMP_SITE_SHIFT};
}

static bool make_room_for_site(hd_watcher *w, const hd_watch_site *site)
{
    /* The room grows to twice the number, and a stamp must be able to hold any number that has room. */
    if (site->number >= HD_STAMP_SITES / 2) {
        hd_watch_give_up(w, "the kernel is too long to be checked");
        return false;
    }
    void *sites = hd_watch_grow(w, (void *)w->sites, &w->site_room, (size_t)site->number, sizeof(void *));
    w->sites = sites ? (const hd_watch_site **)sites : w->sites;
    return sites != NULL;
}

static void access_memory(hd_watched_block *b, const hd_watch_site *site, const char *address, uint64_t value,
                          uint32_t thread)
{
    hd_watcher *w = b->watcher;
    if ((size_t)site->number >= w->site_room && !make_room_for_site(w, site))
        return;
    w->sites[site->number] = site;
    const hd_region *r = site->array < 0 ? find_in_block(b, address, site->size, thread) : NULL;
    bool global = !r, local = r && r->site->event == HD_WATCH_LOCAL;
    r = global ? find_written_global(w, address) : r;
    hd_watched_access access = {stamp_of(b, site, thread), site, r, address, .global = global};

    if (site->writes && !local)
        b->threads[thread].last_write = site;
    if (site->acquires)
        hd_order_acquire(b, thread, place_of(&access), global);
    if (local && !r->exposed) {
        access_local(w, &access);
    } else if (r && !r->exposed && !(global && w->global_race.state)) {
        access.repeats = hd_stamp_kind(&access.stamp) == HD_PLAIN_WRITE &&
                         hd_region_holds(r, address, site->size) && memcmp(address, &value, site->size) == 0;
        hd_watch_for_races(b, &access);
    }
    if (site->releases)
        hd_order_release(b, thread, place_of(&access), global && r && site->releases_widely);
}

void hd_watch_settle(hd_watched_block *b)
{
    if (b->suspect.time && !b->watcher->finished)
        hd_report_uninitialised(b->watcher, hd_find_region(&b->shared, b->suspect_address, 1),
                                b->suspect_address, b->suspect);
}

/* The first thread to leave a barrier opens it for all. */
static void leave_barrier(hd_watched_block *b, uint32_t thread, bool of_grid)
{
    if (!b->threads[thread].barrier)
        return;
    hd_watch_barrier_opens(b, thread);
    hd_watch_settle(b);
    hd_order_pass_barrier(b, of_grid);
}

void hd_watch_receive(hd_watched_launch *given, const hd_watch_site *site, const char *address,
                      uint64_t value, uint32_t thread)
{
    hd_watcher *w = (hd_watcher *)given;
    hd_watched_block *b = w->running;
    if (w->finished)
        return;
    switch ((hd_watch_event)site->event) {
    case HD_WATCH_SHARED: declare_shared(b, (hd_region){site, address, .bytes = value}); break;
    case HD_WATCH_LOCAL: declare_local(b, (hd_region){site, address, .bytes = value}, thread); break;
    case HD_WATCH_GLOBAL: declare_global(w, (hd_region){site, address, .bytes = value}); break;
    case HD_WATCH_LENGTH: declare_axis(w, (int64_t)value); break;
    case HD_WATCH_STRIDE: w->axes[w->axis_count - 1].stride = (int64_t)value; break;
    case HD_WATCH_EXPOSE: {
        hd_region *r = find_in_block(b, address, 1, thread);
        if (r)
            r->exposed = true;
        break;
    }
    case HD_WATCH_ACCESS: access_memory(b, site, address, value, thread); break;
    case HD_WATCH_ARRIVE: b->threads[thread].barrier = site; break;
    case HD_WATCH_DEPART: leave_barrier(b, thread, false); break;
    case HD_WATCH_GRID_DEPART: leave_barrier(b, thread, true); break;
    case HD_WATCH_WARP_ARRIVE: b->threads[thread].waits_for_warp = true; break;
    case HD_WATCH_WARP_DEPART:
        if (b->threads[thread].waits_for_warp)
            hd_order_pass_warp_operation(b, thread, (uint32_t)value);
        break;
    }
}
