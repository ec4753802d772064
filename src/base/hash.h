/* hash.h: a 128-bit hash, wide enough to stand for the bytes that it was made from. */
#ifndef HD_BASE_HASH_H
#define HD_BASE_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is the hash of nothing. */
typedef struct {
    uint64_t low, high;
} hd_hash;

/* Each call folds one more piece into `hash`. The boundaries count: "ab", "c" differs from "a", "bc". */
void hd_hash_add(hd_hash *hash, const void *data, size_t size);
void hd_hash_add_string(hd_hash *hash, const char *string);
bool hd_hash_equal(hd_hash a, hd_hash b);

#endif
