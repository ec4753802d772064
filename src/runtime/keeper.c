/* What a graph keeps alive. If the host's memory runs out here, a reference is leaked, which is safe. */
#include "runtime/recording.h"

#include <search.h>
#include <stdlib.h>

static int compare(const void *a, const void *b)
{
    uintptr_t x = (uintptr_t)((const hd_kept *)a)->context, y = (uintptr_t)((const hd_kept *)b)->context;
    return (x > y) - (x < y);
}

/* Gives the entry for `model.context`, or NULL if there is no room for one. */
static hd_kept *enter(hd_keeper *keeper, hd_kept model, bool *is_new)
{
    hd_kept *const *found = tfind(&model, &keeper->index, compare);
    *is_new = !found;
    if (found)
        return *found;
    hd_kept *kept = malloc(sizeof *kept);
    if (!kept)
        return NULL;
    *kept = model;
    kept->next = keeper->all;
    keeper->all = kept;
    tsearch(kept, &keeper->index, compare); /* if this fails, it is only kept twice */
    return kept;
}

bool hd_keep(hd_keeper *keeper, hd_release *release, void *context)
{
    bool is_new;
    enter(keeper, (hd_kept){context, .release = release}, &is_new);
    return is_new;
}

static void release_memory(void *memory)
{
    hd_memory_release(memory);
}

void hd_keep_memory(hd_keeper *keeper, hd_memory *memory, const hd_stream *stream, bool is_temporary)
{
    bool is_new;
    hd_kept *kept = enter(keeper, (hd_kept){memory, release_memory, memory, .alone = stream}, &is_new);
    if (is_new)
        hd_memory_retain(memory);
    if (kept && kept->alone != stream)
        kept->alone = NULL;
    if (kept && is_new && is_temporary && !keeper->never_reuses) {
        kept->most_bytes = memory->size;
        kept->next_temporary = keeper->temporaries;
        keeper->temporaries = kept;
    }
}

/* Memory from before the recording is never reused, since each replay may read what it holds. */
hd_memory *hd_keeper_reuse(hd_keeper *keeper, const hd_stream *stream, size_t size)
{
    enum { MOST_ASKED = 256 }; /* so that a program which keeps all its results records in linear time */
    hd_kept *kept = keeper->temporaries;
    for (int i = 0; kept && i < MOST_ASKED; i++, kept = kept->next_temporary) {
        hd_memory *block = kept->memory;
        if (block->references == 1 && kept->alone == stream && size <= block->capacity &&
            size >= block->capacity / 2) {
            block->size = size;
            kept->most_bytes = size > kept->most_bytes ? size : kept->most_bytes;
            hd_memory_retain(block);
            return block;
        }
    }
    return NULL;
}

const hd_kept *hd_keeper_find(const hd_keeper *keeper, void *context)
{
    hd_kept *const *found = tfind(&(hd_kept){.context = context}, &keeper->index, compare);
    return found ? *found : NULL;
}

static void leave_alone(void *kept) {}

void hd_keeper_let_go(hd_kept *kept)
{
    kept->release(kept->context);
    kept->release = leave_alone;
    kept->memory = NULL;
}

void hd_keeper_clear(hd_keeper *keeper)
{
    tdestroy(keeper->index, leave_alone);
    while (keeper->all) {
        hd_kept *kept = keeper->all;
        keeper->all = kept->next;
        kept->release(kept->context);
        free(kept);
    }
    *keeper = (hd_keeper){0};
}

static void release_kernel(void *kernel)
{
    hd_kernel_release(kernel);
}

void hd_stream_keep_kernel(hd_stream *stream, hd_kernel *kernel)
{
    hd_device_lock(stream->device);
    hd_keeper *keeper = hd_stream_keeper(stream);
    if (keeper && hd_keep(keeper, release_kernel, kernel))
        hd_kernel_retain(kernel);
    hd_device_unlock(stream->device);
}
