#include "runtime/template.h"

#include "runtime/recording.h"

#include <stdlib.h>
#include <string.h>

/* Kernels are specialised for arrays that start at a multiple of 16 bytes, as the pool's blocks do. */
enum { BUFFER_ALIGNMENT = 16, SCRATCH_ALIGNMENT = 256 };

/* A temporary of the recording, and the place in a buffer that stands for it. */
typedef struct {
    uintptr_t start;
    size_t size;
    int buffer;
    size_t offset;
} move;

typedef struct {
    size_t size;
    char *source; /* where the work leaves an output that must then be copied to its buffer; or NULL */
} recorded_buffer;

struct hd_template {
    hd_graph *graph;
    pthread_mutex_t running; /* the temporaries of a branch's or a loop's body are not in a buffer */
    move *moves;             /* in the order of their starts */
    int move_count, buffer_count;
    recorded_buffer buffers[];
};

struct hd_relocation {
    const hd_template *template;
    const hd_buffer *buffers;
};

static size_t count_keepers(const hd_graph *graph, hd_memory *memory)
{
    size_t count = hd_keeper_find(&graph->keeper, memory) != NULL;
    for (const hd_node *node = count && graph->depth ? graph->first : NULL; node; node = node->next)
        for (int i = 0; i < HD_COUNT(node->bodies); i++)
            count += node->bodies[i] ? count_keepers(node->bodies[i], memory) : 0;
    return count;
}

bool hd_graph_has_temporary(const hd_graph *graph, hd_memory *memory)
{
    const hd_kept *kept = hd_keeper_find(&graph->keeper, memory);
    return kept && kept->most_bytes;
}

bool hd_graph_shares_temporaries(const hd_graph *graph)
{
    for (const hd_kept *kept = graph->keeper.temporaries; kept; kept = kept->next_temporary)
        if (kept->memory && kept->memory->references > count_keepers(graph, kept->memory))
            return true;
    return false;
}

static int compare_starts(const void *a, const void *b)
{
    uintptr_t x = ((const move *)a)->start, y = ((const move *)b)->start;
    return (x > y) - (x < y);
}

static int compare_address(const void *address, const void *element)
{
    uintptr_t at = *(const uintptr_t *)address;
    const move *candidate = element;
    return at < candidate->start ? -1 : at - candidate->start >= candidate->size;
}

static move *move_for(const hd_template *template, uintptr_t address)
{
    return bsearch(&address, template->moves, (size_t) template->move_count, sizeof(move), compare_address);
}

/* Takes the temporaries from the graph. All go to the scratch buffer, until another claims them. */
static void take_temporaries(hd_template *template)
{
    for (hd_kept *kept = template->graph->keeper.temporaries; kept; kept = kept->next_temporary) {
        template->moves[template->move_count++] =
            (move){(uintptr_t)kept->memory->address, kept->most_bytes, template->buffer_count - 1, 0};
        hd_keeper_let_go(kept);
    }
    qsort(template->moves, (size_t) template->move_count, sizeof(move), compare_starts);
}

/* The work uses the buffer directly if that is all of a temporary which no other buffer has claimed. */
static void place_buffer(hd_template *template, int index, hd_buffer given)
{
    move *found = given.size ? move_for(template, (uintptr_t)given.start) : NULL;
    bool direct = found && found->size == given.size && found->buffer == template->buffer_count - 1;
    template->buffers[index] = (recorded_buffer){given.size, direct || !given.size ? NULL : given.start};
    if (direct)
        found->buffer = index;
}

static void lay_out_scratch(hd_template *template)
{
    int scratch = template->buffer_count - 1;
    size_t *end = &template->buffers[scratch].size;
    for (move *each = template->moves; each < template->moves + template->move_count; each++)
        if (each->buffer == scratch) {
            each->offset = *end;
            *end += (each->size + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
        }
}

hd_status hd_template_new(hd_graph *graph, const hd_buffer *buffers, int input_count, int output_count,
                          hd_template **made, hd_error *err)
{
    if (graph->has_native)
        return hd_fail(err, HD_ERR_CAPTURE, "another library's work cannot be part of this operator");
    size_t temporary_count = 0, buffer_count = (size_t)input_count + (size_t)output_count + 1;
    for (const hd_kept *kept = graph->keeper.temporaries; kept; kept = kept->next_temporary)
        temporary_count++;
    size_t head = sizeof(hd_template) + buffer_count * sizeof(recorded_buffer);
    hd_template *template = calloc(1, head + temporary_count * sizeof(move));
    if (!template)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    hd_graph_retain(template->graph = graph);
    pthread_mutex_init(&template->running, NULL);
    template->moves = (move *)((char *)template + head);
    template->buffer_count = (int)buffer_count;
    take_temporaries(template);
    for (int i = 0; i < input_count + output_count; i++)
        place_buffer(template, i, buffers[i]);
    lay_out_scratch(template);
    *made = template;
    return HD_OK;
}

hd_device *hd_template_device(const hd_template *template)
{
    return template->graph->device;
}

size_t hd_template_scratch_bytes(const hd_template *template)
{
    return template->buffers[template->buffer_count - 1].size;
}

bool hd_template_is_capturable(const hd_template *template)
{
    return !template->graph->depth && !template->graph->has_calls;
}

static char *relocate(const hd_relocation *relocation, char *address)
{
    const move *found = move_for(relocation->template, (uintptr_t)address);
    return found ? relocation->buffers[found->buffer].start + found->offset +
                       ((uintptr_t)address - found->start)
                 : address;
}

const hd_node *hd_node_relocate(const hd_node *node, const hd_relocation *relocation, char *copy)
{
    memcpy(copy, node, node->size);
    for (size_t at = offsetof(hd_node, launch); at + sizeof(char *) <= node->size; at += sizeof(char *)) {
        char *word;
        memcpy((void *)&word, copy + at, sizeof word);
        size_t into_node = (uintptr_t)word - (uintptr_t)node; /* a launch points at its own parameters */
        word = into_node < node->size ? copy + into_node : relocate(relocation, word);
        memcpy(copy + at, (void *)&word, sizeof word);
    }
    return (const hd_node *)copy;
}

static hd_status check_buffers(const hd_template *template, const hd_buffer *buffers, int count,
                               hd_error *err)
{
    if (count != template->buffer_count)
        return hd_fail(err, HD_ERR_VALUE, "the work was recorded with %d buffers, but got %d",
                       template->buffer_count, count);
    for (int i = 0; i < count; i++) {
        size_t size = template->buffers[i].size;
        if (i < count - 1 ? buffers[i].size != size : buffers[i].size < size)
            return hd_fail(err, HD_ERR_VALUE, "buffer %d was recorded with %zu bytes, but has %zu", i, size,
                           buffers[i].size);
        if (size && (uintptr_t)buffers[i].start % BUFFER_ALIGNMENT)
            return hd_fail(err, HD_ERR_VALUE, "buffer %d does not start at a multiple of %d bytes", i,
                           BUFFER_ALIGNMENT);
    }
    return HD_OK;
}

static hd_status run_relocated(const hd_relocation *relocation, hd_stream *stream, hd_error *err)
{
    const hd_template *template = relocation->template;
    HD_TRY(hd_graph_replay(template->graph, stream, relocation, err));
    for (int i = 0; i < template->buffer_count; i++) {
        recorded_buffer output = template->buffers[i];
        if (output.source)
            HD_TRY(hd_stream_copy(stream, relocation->buffers[i].start, relocate(relocation, output.source),
                                  output.size, err));
    }
    return HD_OK;
}

hd_status hd_template_run(hd_template *template, hd_stream *stream, const hd_buffer *buffers, int count,
                          hd_error *err)
{
    HD_TRY(check_buffers(template, buffers, count, err));
    pthread_mutex_lock(&template->running);
    hd_status status = run_relocated(&(hd_relocation){template, buffers}, stream, err);
    pthread_mutex_unlock(&template->running);
    return status;
}
