/* file.h: paths and whole files. A function that returns false leaves the reason in errno. */
#ifndef HD_BASE_FILE_H
#define HD_BASE_FILE_H

#include "base/error.h"
#include "base/hash.h"

enum { HD_PATH_SIZE = 4096 };

/* Bytes from malloc; whoever receives a blob frees `data`. A zero follows the last byte, so text is a
 * string. */
typedef struct {
    char *data;
    size_t size;
} hd_blob;

/* Formats a path as snprintf does, but fails, and does not truncate, when it is too long. */
bool hd_path_format(char path[HD_PATH_SIZE], const char *format, ...) HD_PRINTF(2, 3);
/* Looks for `name` under each absolute folder in `folders`, a list with colons like PATH, which may be NULL.
 * `mode` is as for access(2). */
bool hd_path_search(const char *folders, const char *name, int mode, char path[HD_PATH_SIZE]);

/* Reads a whole file. `folder` is the descriptor that `name` is relative to, or AT_FDCWD. */
bool hd_file_read(int folder, const char *name, hd_blob *contents);
bool hd_file_write(int file, const void *data, size_t size);
/* Adds a file's real path, size and time of last change to `identity`. They tell one version of an executable
 * or a library from another, without reading it. */
void hd_file_identify(const char *path, hd_hash *identity);

#endif
