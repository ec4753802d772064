#include "base/arena.h"

#include "base/interrupt.h"
#include "base/shelter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer each allocation has a gap after it, so that an overrun shows. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
enum { GAP = 0 };
#endif

enum { ALIGNMENT = 16, SMALLEST_CHUNK = 8 << 10, LARGEST_CHUNK = 1 << 20 };

struct hd_arena_chunk {
    struct hd_arena_chunk *previous;
    _Alignas(ALIGNMENT) char bytes[];
};

typedef struct {
    hd_arena *arena;
    void (*work)(void *);
    void *context;
} attempt;

static hd_status run_attempt(void *context, hd_error *err)
{
    const attempt *a = context;
    hd_arena *arena = a->arena;
    jmp_buf escape, *const outer_escape = arena->escape;
    hd_error *const outer_err = arena->err;
    arena->escape = &escape;
    arena->err = err;
    volatile hd_status status = HD_OK;
    if (setjmp(escape))
        status = err->status;
    else
        a->work(a->context);
    arena->escape = outer_escape;
    arena->err = outer_err;
    return status;
}

hd_status hd_arena_run(hd_arena *arena, void (*work)(void *), void *context, hd_error *err)
{
    return hd_shelter(HD_STACK_TO_COMPILE, run_attempt, &(attempt){arena, work, context}, err);
}

void hd_arena_fail(hd_arena *arena, hd_status status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    hd_failv(arena->err, status, format, values);
    va_end(values);
    longjmp(*arena->escape, 1);
}

void hd_arena_free(hd_arena *arena)
{
    while (arena->chunks) {
        struct hd_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        free(chunk);
    }
    *arena = (hd_arena){0};
}

static void add_chunk(hd_arena *arena, size_t needed)
{
    size_t size = arena->total < LARGEST_CHUNK ? arena->total + SMALLEST_CHUNK : LARGEST_CHUNK;
    if (size == LARGEST_CHUNK && hd_check_interrupts_if_due(arena->err) != HD_OK) /* this is a long run */
        longjmp(*arena->escape, 1);
    if (size < needed)
        size = needed;
    struct hd_arena_chunk *chunk = malloc(sizeof *chunk + size);
    if (!chunk)
        hd_arena_fail(arena, HD_ERR_MEMORY, "out of host memory while compiling");
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    arena->next = chunk->bytes;
    arena->room = size;
    arena->total += size;
}

void *hd_alloc(hd_arena *arena, size_t size)
{
    size_t taken = (size + GAP + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    if (taken > arena->room || !arena->next)
        add_chunk(arena, taken);
    char *bytes = arena->next;
    arena->next += taken;
    arena->room -= taken;
    ASAN_POISON_MEMORY_REGION(bytes + size, taken - size);
    return memset(bytes, 0, size);
}

void *hd_copy(hd_arena *arena, const void *data, size_t size)
{
    void *copy = hd_alloc(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *hd_formatv(hd_arena *arena, const char *format, va_list values)
{
    char attempt[128];
    va_list again;
    va_copy(again, values);
    size_t size = (size_t)vsnprintf(attempt, sizeof attempt, format, again) + 1;
    va_end(again);
    if (size <= sizeof attempt)
        return hd_copy(arena, attempt, size);
    char *text = hd_alloc(arena, size);
    vsnprintf(text, size, format, values);
    return text;
}

char *hd_format(hd_arena *arena, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    char *text = hd_formatv(arena, format, values);
    va_end(values);
    return text;
}

void *hd_list_grow(hd_arena *arena, void *items, int count, int *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 2;
    void *larger = hd_alloc(arena, (size_t)*capacity * item_size);
    return count ? memcpy(larger, items, (size_t)count * item_size) : larger;
}
