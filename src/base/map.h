/* map.h: a table from addresses to addresses, in an arena. */
#ifndef HD_BASE_MAP_H
#define HD_BASE_MAP_H

#include "base/arena.h"

/* All zeros is empty. */
typedef struct {
    struct hd_map_entry *entries;
    size_t count, capacity;
} hd_map;

/* Returns NULL if `key` was never set. */
void *hd_map_get(const hd_map *map, const void *key);
/* `key` must not be NULL. */
void hd_map_set(hd_arena *arena, hd_map *map, const void *key, void *value);

#endif
