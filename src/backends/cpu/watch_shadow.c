/* The watcher's memory. Most of it is the shadow, which holds the stamps of earlier accesses.
 *
 * The shadow goes by address, so views and aliases of an array meet in the same cells. It is made a chunk at
 * a time, only where the kernel goes. A chunk starts with one stamp for each element. It gets smaller cells
 * if a smaller access comes, and wider ones if an element needs more stamps.
 */
#include "backends/cpu/watch_state.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_TABLE_SIZE = 16, GRANT_BYTES = 64 << 20, RESERVE_BYTES = 256 << 20 };

static const char out_of_memory[] = "out of host memory for checking a kernel";

void hd_watch_give_up(hd_watcher *w, const char *shortfall)
{
    w->finished = true;
    w->shortfall = shortfall;
}

/* Linux promises more memory than it has, and kills the process that uses it. So the watcher cannot wait for
 * calloc to fail, and looks at what is left each time that it has taken another GRANT_BYTES. */
static bool may_take(hd_watcher *w, size_t bytes)
{
    w->bytes_since_look += bytes;
    if (w->bytes_since_look < GRANT_BYTES)
        return true;
    w->bytes_since_look = 0;
    size_t left;
    hd_error err;
    return hd_device_free_bytes(w->device, &left, &err) == HD_OK && left > bytes + RESERVE_BYTES;
}

void *hd_watch_allocate(hd_watcher *w, size_t bytes)
{
    void *memory = may_take(w, bytes) ? calloc(1, bytes) : NULL;
    if (!memory)
        hd_watch_give_up(w, out_of_memory);
    return memory;
}

void *hd_watch_grow(hd_watcher *w, void *items, size_t *room, size_t index, size_t item_size)
{
    if (index < *room)
        return items;
    void *larger = hd_watch_allocate(w, (2 * index + 1) * item_size);
    if (!larger)
        return NULL;
    if (items)
        memcpy(larger, items, *room * item_size);
    free(items);
    *room = 2 * index + 1;
    return larger;
}

/* The entry that has this page, or the empty one where it belongs. */
static hd_shadow_page *probe(hd_shadow_page *pages, size_t room, uintptr_t number)
{
    size_t at = number * 0x9e3779b97f4a7c15 >> 32;
    while (pages[at & (room - 1)].chunks && pages[at & (room - 1)].number != number)
        at++;
    return &pages[at & (room - 1)];
}

static bool enlarge_table(hd_watcher *w)
{
    hd_shadow *shadow = &w->shadow;
    size_t room = shadow->room ? 2 * shadow->room : FIRST_TABLE_SIZE;
    hd_shadow_page *pages = hd_watch_allocate(w, room * sizeof *pages);
    if (!pages)
        return false;
    for (size_t i = 0; i < shadow->room; i++)
        if (shadow->pages[i].chunks)
            *probe(pages, room, shadow->pages[i].number) = shadow->pages[i];
    free(shadow->pages);
    shadow->pages = pages;
    shadow->room = room;
    return true;
}

static hd_chunk **chunks_of_page(hd_watcher *w, uintptr_t number)
{
    hd_shadow *shadow = &w->shadow;
    if (2 * shadow->count >= shadow->room && !enlarge_table(w))
        return NULL;
    hd_shadow_page *page = probe(shadow->pages, shadow->room, number);
    if (!page->chunks) {
        *page = (hd_shadow_page){number, (hd_chunk **)hd_watch_allocate(w, HD_PAGE_CHUNKS * sizeof(void *))};
        shadow->count++;
    }
    shadow->recent = *page;
    return page->chunks;
}

/* Each new cell starts with the stamps of the old cell that it was part of. `old` may be NULL. */
static hd_chunk *remade(hd_watcher *w, const hd_chunk *old, int shift, int width)
{
    shift = old && old->shift < shift ? old->shift : shift;
    width = old && old->width > width ? old->width : width;
    size_t cells = (size_t)HD_CHUNK_BYTES >> shift;
    hd_chunk *chunk = hd_watch_allocate(w, sizeof *chunk + cells * (size_t)width * sizeof(hd_stamp));
    if (!chunk)
        return NULL;
    *chunk = (hd_chunk){shift, width};
    for (size_t cell = 0; old && cell < cells; cell++)
        memcpy(chunk->stamps + cell * (size_t)width,
               old->stamps + (cell >> (old->shift - shift)) * (size_t)old->width,
               (size_t)old->width * sizeof(hd_stamp));
    return chunk;
}

hd_chunk *hd_shadow_prepare(hd_watcher *w, const char *address, int shift, int width)
{
    hd_chunk **chunks = chunks_of_page(w, (uintptr_t)address / HD_PAGE_BYTES);
    if (!chunks)
        return NULL;
    hd_chunk **slot = &chunks[(uintptr_t)address / HD_CHUNK_BYTES % HD_PAGE_CHUNKS];
    if (*slot && (*slot)->shift <= shift && (*slot)->width >= width)
        return *slot;
    hd_chunk *chunk = remade(w, *slot, shift, width);
    if (chunk) {
        free(*slot);
        *slot = chunk;
    }
    return chunk;
}

void hd_shadow_free(hd_shadow *shadow)
{
    for (size_t i = 0; i < shadow->room; i++) {
        hd_chunk **chunks = shadow->pages[i].chunks;
        for (int chunk = 0; chunks && chunk < HD_PAGE_CHUNKS; chunk++)
            free(chunks[chunk]);
        free((void *)chunks);
    }
    free(shadow->pages);
}
