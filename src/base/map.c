#include "base/map.h"

#include <stdint.h>

struct hd_map_entry {
    const void *key;
    void *value;
};

static struct hd_map_entry *find(const hd_map *map, const void *key)
{
    for (uint64_t at = (uintptr_t)key * 0x9e3779b97f4a7c15 >> 32;; at++) {
        struct hd_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key || entry->key == key)
            return entry;
    }
}

void *hd_map_get(const hd_map *map, const void *key)
{
    return map->count ? find(map, key)->value : NULL;
}

void hd_map_set(hd_arena *arena, hd_map *map, const void *key, void *value)
{
    if (2 * map->count >= map->capacity) {
        hd_map larger = {.count = map->count, .capacity = map->capacity ? 4 * map->capacity : 8};
        larger.entries = HD_NEW(arena, struct hd_map_entry, larger.capacity);
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].key)
                *find(&larger, map->entries[i].key) = map->entries[i];
        *map = larger;
    }
    struct hd_map_entry *entry = find(map, key);
    map->count += !entry->key;
    *entry = (struct hd_map_entry){key, value};
}
