/* file.h: paths and whole files. A function that returns false leaves the reason in errno. */
#ifndef HD_BASE_FILE_H
#define HD_BASE_FILE_H

#include "base/error.h"
#include "base/hash.h"

enum { HD_PATH_SIZE = 4096 };

/* Its receiver frees `data`. A zero follows the last byte, so that text is a string. */
typedef struct {
    char *data;
    size_t size;
} hd_blob;

/* Fails, and does not truncate, when the path is too long. */
bool hd_path_format(char path[HD_PATH_SIZE], const char *format, ...) HD_PRINTF(2, 3);
/* Looks for `name` under each absolute folder in `folders`, which are parted by colons and may be NULL.
 * `mode` is as for access(2). */
bool hd_path_search(const char *folders, const char *name, int mode, char path[HD_PATH_SIZE]);

/* `folder` is a descriptor, or AT_FDCWD. */
bool hd_file_read(int folder, const char *name, hd_blob *contents);
bool hd_file_write(int file, const void *data, size_t size);
/* Adds what tells one version of a program or library from another, without reading it. */
void hd_file_identify(const char *path, hd_hash *identity);

#endif
