/* disk_cache.h: binaries that outlive the process, at `folder`/`identity`/`key`.
 *
 * Entries become native code, so a folder is used only if it is the user's own and nobody else can write it.
 * Any number of threads and processes may share one. Nothing here is ever an error: a folder that is refused
 * or unwritable, or an entry that is damaged, costs a recompile.
 */
#ifndef HD_RUNTIME_DISK_CACHE_H
#define HD_RUNTIME_DISK_CACHE_H

#include "base/file.h"

/* Returns whether a sound entry was found. `identity` stands for the compiler, and `key` for the source. */
bool hd_disk_cache_load(const char *folder, hd_hash identity, hd_hash key, hd_blob *binary);
void hd_disk_cache_store(const char *folder, hd_hash identity, hd_hash key, const hd_blob *binary);
/* Whether anything was ever stored under `identity`. */
bool hd_disk_cache_knows(const char *folder, hd_hash identity);
/* Call it after a store of `added` bytes. Now and then it removes the entries that were used least recently,
 * so that the folder stays within about `limit` bytes. */
void hd_disk_cache_trim(const char *folder, size_t limit, hd_hash key, size_t added);
/* Counts the entries and the bytes that they take. False if the folder is missing or refused. */
bool hd_disk_cache_measure(const char *folder, size_t *count, size_t *bytes);
/* Removes every entry, and nothing else that the folder holds. */
void hd_disk_cache_clear(const char *folder);

#endif
