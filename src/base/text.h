/* text.h: a string builder in an arena, and a test of prefixes. */
#ifndef HD_BASE_TEXT_H
#define HD_BASE_TEXT_H

#include "base/arena.h"

#include <stdbool.h>
#include <string.h>

/* Start with {.arena = arena}. */
typedef struct {
    hd_arena *arena;
    char *bytes;
    size_t length, capacity;
} hd_text;

void hd_text_add(hd_text *text, const char *string);
void hd_text_add_bytes(hd_text *text, const char *bytes, size_t length);
void hd_text_format(hd_text *text, const char *format, ...) HD_PRINTF(2, 3);
/* Adds `string` as a C literal that is pure ASCII, so that no byte of it can become code. */
void hd_text_add_quoted(hd_text *text, const char *string);
const char *hd_text_string(const hd_text *text);

static inline bool hd_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#endif
