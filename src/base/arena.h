/* arena.h: memory that is released all at once, and the work that runs inside it.
 *
 * A compilation owns nothing but its arena, so it can be abandoned from any depth: a failure jumps back to
 * hd_arena_run. Code under hd_arena_run must therefore hold no lock, malloc'd block or Python reference of
 * its own across a call that allocates or fails. In return, allocation never returns NULL. A large
 * arena also checks for interrupts as it grows, so Ctrl-C ends a long compilation, with HD_ERR_HOST.
 * One thread uses an arena at a time.
 */
#ifndef HD_BASE_ARENA_H
#define HD_BASE_ARENA_H

#include "base/error.h"

#include <setjmp.h>
#include <stddef.h>

/* All zeros is an empty arena. */
typedef struct {
    struct hd_arena_chunk *chunks;
    char *next;
    size_t room, total;
    jmp_buf *escape;
    hd_error *err;
} hd_arena;

/* Calls work(context), with enough stack and in the default floating-point mode (shelter.h). Returns HD_OK,
 * or the status that ended the work early, described in `err`. Runs may nest. */
hd_status hd_arena_run(hd_arena *arena, void (*work)(void *), void *context, hd_error *err);
/* Abandons the work: the innermost hd_arena_run on this arena returns `status`, with this message. */
_Noreturn void hd_arena_fail(hd_arena *arena, hd_status status, const char *format, ...) HD_PRINTF(3, 4);
void hd_arena_free(hd_arena *arena);

/* Returns memory that is zeroed, and aligned for any type. */
void *hd_alloc(hd_arena *arena, size_t size);
void *hd_copy(hd_arena *arena, const void *data, size_t size);
char *hd_format(hd_arena *arena, const char *format, ...) HD_PRINTF(2, 3);
char *hd_formatv(hd_arena *arena, const char *format, va_list values) HD_PRINTF(2, 0);

#define HD_NEW(arena, type, count) ((type *)hd_alloc(arena, sizeof(type) * (size_t)(count)))

/* A growing array in an arena. All zeros is empty. */
#define HD_LIST(type)        \
    struct {                 \
        type *at;            \
        int count, capacity; \
    }

/* For HD_PUSH: returns `items`, or a larger copy if there is no room for one more. */
void *hd_list_grow(hd_arena *arena, void *items, int count, int *capacity, size_t item_size);

/* Appends `item`, whose expression must not itself push to `list`. */
#define HD_PUSH(arena, list, item)                                                                   \
    ((list).at = hd_list_grow(arena, (list).at, (list).count, &(list).capacity, sizeof(*(list).at)), \
     (list).at[(list).count] = (item), (void)(list).count++)

/* Runs the next statement with `name` set to each item. `break` and `continue` work, and so does a push. */
#define HD_EACH(name, list)                                                                    \
    for (int name##_at = 0, name##_go = 1; name##_go && name##_at < (list).count; name##_at++) \
        for (__typeof__(*(list).at) name = (name##_go = 0, (list).at[name##_at]); !name##_go; name##_go = 1)

#endif
