/* Puts the watcher's faults into words. */
#include "backends/cpu/watch_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_AXES = 32 };

typedef struct {
    char text[160];
} phrase;

static HD_PRINTF(2, 3) void append(phrase *p, const char *format, ...)
{
    size_t length = strlen(p->text);
    va_list values;
    va_start(values, format);
    vsnprintf(p->text + length, sizeof p->text - length, format, values);
    va_end(values);
}

static void unflatten(uint64_t number, const uint32_t sizes[3], uint32_t at[3])
{
    for (int axis = 0; axis < 3; number /= sizes[axis++])
        at[axis] = (uint32_t)(number % sizes[axis]);
}

static phrase name_thread(const hd_watcher *w, uint32_t thread)
{
    phrase name = {""};
    uint32_t at[3];
    unflatten(thread, w->given.launch.shape.block, at);
    append(&name, "thread (%u, %u, %u)", at[0], at[1], at[2]);
    return name;
}

static phrase name_thread_and_block(const hd_watcher *w, hd_stamp access)
{
    phrase name = name_thread(w, hd_stamp_thread(&access));
    uint32_t at[3];
    unflatten(access.block, w->given.launch.shape.grid, at);
    append(&name, " of block (%u, %u, %u)", at[0], at[1], at[2]);
    return name;
}

/* Returns how many axes there are. */
static int find_axes(const hd_watcher *w, const hd_region *r, hd_watched_axis axes[MOST_AXES])
{
    if (r->site->event == HD_WATCH_GLOBAL) {
        for (int axis = 0; axis < r->axis_count; axis++)
            axes[axis] = w->axes[r->first_axis + axis];
        return r->axis_count;
    }
    int64_t stride = r->site->item_size;
    for (uint32_t axis = r->site->axes; axis--; stride *= r->site->shape[axis])
        axes[axis] = (hd_watched_axis){r->site->shape[axis], stride};
    return (int)r->site->axes;
}

/* Finds the element that lies `offset` bytes above the lowest one, by taking the longest strides first.
 * Returns how many bytes are left over. */
static int64_t find_index(const hd_watched_axis *axes, int count, int64_t offset, int64_t *index)
{
    bool done[MOST_AXES] = {0};
    for (int turn = 0; turn < count; turn++) {
        int longest = -1;
        for (int axis = 0; axis < count; axis++)
            if (!done[axis] && (longest < 0 || llabs(axes[axis].stride) > llabs(axes[longest].stride)))
                longest = axis;
        int64_t stride = llabs(axes[longest].stride), last = axes[longest].length - 1;
        int64_t steps = !stride ? 0 : offset / stride < last ? offset / stride : last;
        offset -= steps * stride;
        index[longest] = axes[longest].stride < 0 ? last - steps : steps;
        done[longest] = true;
    }
    return offset;
}

/* Returns false if the address is in no element of the array, and then names the byte. */
static bool name_element(const hd_watcher *w, const hd_region *r, const char *address, phrase *name)
{
    hd_watched_axis axes[MOST_AXES];
    int64_t index[MOST_AXES], offset = address - r->base;
    int count = find_axes(w, r, axes);
    *name = (phrase){""};
    if (find_index(axes, count, offset, index) >= r->site->item_size) {
        bool dynamic = r->site->event == HD_WATCH_SHARED && !r->site->item_size;
        append(name, "byte %lld of %s", (long long)offset,
               dynamic ? "the dynamic shared memory" : hd_watch_text(r->site));
        return false;
    }
    append(name, "%s", hd_watch_text(r->site));
    for (int axis = 0; axis < count; axis++)
        append(name, "%s%lld%s", axis ? ", " : "[", (long long)index[axis], axis + 1 < count ? "" : "]");
    return true;
}

/* Arguments may overlap, so this names the array that the access went through, where that is known. */
static phrase name_global_element(const hd_watcher *w, const hd_watch_site *site, const char *address)
{
    phrase name;
    if (site->array >= 0) {
        name_element(w, &w->globals.at[site->array], address, &name);
        return name;
    }
    for (size_t i = 0; i < w->globals.count; i++)
        if (hd_region_holds(&w->globals.at[i], address, 1) &&
            name_element(w, &w->globals.at[i], address, &name))
            return name;
    name_element(w, hd_find_region(&w->globals, address, 1), address, &name);
    return name;
}

static HD_PRINTF(3, 4) hd_fault describe(const hd_watcher *w, uint32_t thread, const char *format, ...)
{
    hd_fault fault = {.state = HD_FAULT_FULL};
    unflatten(w->running->number, w->given.launch.shape.grid, fault.block);
    unflatten(thread, w->given.launch.shape.block, fault.thread);
    char *message = stpcpy(fault.text, "RuntimeError\n");
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof fault.text - (size_t)(message - fault.text), format, values);
    va_end(values);
    return fault;
}

/* Other host threads may be running kernels that report to the same record. */
void hd_report_fault(hd_watcher *w, const hd_fault *found)
{
    hd_fault *fault = w->fault;
    uint32_t empty = HD_FAULT_EMPTY;
    w->finished = true;
    if (!__atomic_compare_exchange_n(&fault->state, &empty, HD_FAULT_WRITING, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED))
        return;
    memcpy(fault->block, found->block, sizeof fault->block);
    memcpy(fault->thread, found->thread, sizeof fault->thread);
    memcpy(fault->text, found->text, sizeof fault->text);
    __atomic_store_n(&fault->state, HD_FAULT_FULL, __ATOMIC_RELEASE);
}

static const char *verb(const hd_watch_site *site)
{
    return !site->writes ? "reads" : site->reads ? "atomically updates" : "writes";
}

static void note_global_race(hd_watcher *w, const hd_watched_access *access, const char *address,
                             hd_stamp earlier)
{
    const hd_watch_site *first = w->sites[hd_stamp_site(&earlier)], *second = access->site;
    phrase element = name_global_element(w, first, address), alias = name_global_element(w, second, address);
    if (strcmp(element.text, alias.text) != 0)
        append(&element, ", which is also %s", alias.text);
    w->global_race = describe(
        w, hd_stamp_thread(&access->stamp),
        "a race in global memory: no barrier orders two accesses to %s\n  %s %s it: %s\n  %s %s it: %s\n"
        "  hint: if the race is deliberate, set check or HEDDLE_CHECK to \"allow-global-races\"",
        element.text, name_thread_and_block(w, earlier).text, verb(first), hd_watch_text(first),
        name_thread_and_block(w, access->stamp).text, verb(second), hd_watch_text(second));
}

void hd_report_race(hd_watcher *w, const hd_watched_access *access, const char *address, hd_stamp earlier)
{
    if (access->global) {
        note_global_race(w, access, address, earlier);
        return;
    }
    const hd_watch_site *first = w->sites[hd_stamp_site(&earlier)], *second = access->site;
    phrase element;
    name_element(w, access->region, access->address, &element);
    hd_fault fault = describe(
        w, hd_stamp_thread(&access->stamp),
        "a race in shared memory: no barrier orders two accesses to %s\n  %s %s it: %s\n  %s %s it: %s",
        element.text, name_thread(w, hd_stamp_thread(&earlier)).text, verb(first), hd_watch_text(first),
        name_thread(w, hd_stamp_thread(&access->stamp)).text, verb(second), hd_watch_text(second));
    hd_report_fault(w, &fault);
}

void hd_report_uninitialised(hd_watcher *w, const hd_region *region, const char *address, hd_stamp read)
{
    phrase element;
    name_element(w, region, address, &element);
    hd_fault fault =
        describe(w, hd_stamp_thread(&read), "a read of uninitialised %s memory: nothing has written %s\n  %s",
                 region->site->event == HD_WATCH_SHARED ? "shared" : "local", element.text,
                 hd_watch_text(w->sites[hd_stamp_site(&read)]));
    hd_report_fault(w, &fault);
}

void hd_report_barrier(hd_watched_block *b, uint32_t waiter, const hd_watch_site *barrier, uint32_t other)
{
    hd_watcher *w = b->watcher;
    const hd_watched_thread *stray = &b->threads[other];
    hd_fault fault =
        describe(w, other, "only some threads of a block reach a barrier\n  %s waits at it: %s\n  %s %s: %s",
                 name_thread(w, waiter).text, hd_watch_text(barrier), name_thread(w, other).text,
                 stray->barrier ? "waits at another" : "skips it, and goes on",
                 hd_watch_text(stray->barrier ? stray->barrier : stray->last_write));
    hd_report_fault(w, &fault);
}
