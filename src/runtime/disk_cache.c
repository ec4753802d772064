/* An entry is the binary and then a checksum, which also covers the format's version and the entry's place.
 * It appears by rename, and is never synced: the checksum catches whatever a crash leaves half written. */
#include "runtime/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define FORMAT_VERSION "heddle cache 1"

enum { NAME_SIZE = 33, DISK_BLOCK = 4096, TRIMS_PER_FILL = 16, DRAFT_SECONDS = 3600 };

static const char *spell(hd_hash hash, char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "%016" PRIx64 "%016" PRIx64, hash.high, hash.low);
    return name;
}

static hd_hash checksum(hd_hash identity, hd_hash key, const char *data, size_t size)
{
    hd_hash_add_string(&identity, FORMAT_VERSION);
    hd_hash_add(&identity, &key, sizeof key);
    hd_hash_add(&identity, data, size);
    return identity;
}

static void make_folders(const char *folder)
{
    char path[HD_PATH_SIZE];
    if (!hd_path_format(path, "%s/", folder))
        return;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* The check is made on the descriptor that we go on to use, so nobody can swap the folder in between. */
static int open_private(int parent, const char *name)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    struct stat info;
    if (fstat(folder, &info) == 0 && info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH)))
        return folder;
    close(folder);
    return -1;
}

static int open_shelf(const char *folder, hd_hash identity, bool create)
{
    if (create && access(folder, F_OK) != 0)
        make_folders(folder);
    int top = open_private(AT_FDCWD, folder);
    if (top < 0)
        return -1;
    char name[NAME_SIZE];
    spell(identity, name);
    if (create)
        mkdirat(top, name, 0700);
    int shelf = open_private(top, name);
    close(top);
    return shelf;
}

bool hd_disk_cache_knows(const char *folder, hd_hash identity)
{
    int shelf = open_shelf(folder, identity, false);
    if (shelf >= 0)
        close(shelf);
    return shelf >= 0;
}

bool hd_disk_cache_load(const char *folder, hd_hash identity, hd_hash key, hd_blob *binary)
{
    int shelf = open_shelf(folder, identity, false);
    if (shelf < 0)
        return false;
    char name[NAME_SIZE];
    hd_blob entry;
    bool found = hd_file_read(shelf, spell(key, name), &entry);
    if (found)
        utimensat(shelf, name, NULL, 0); /* the least recently used go first */
    close(shelf);
    if (!found)
        return false;
    hd_hash stored;
    if (entry.size >= sizeof stored) {
        entry.size -= sizeof stored;
        memcpy(&stored, entry.data + entry.size, sizeof stored);
        if (hd_hash_equal(stored, checksum(identity, key, entry.data, entry.size))) {
            entry.data[entry.size] = 0;
            *binary = entry;
            return true;
        }
    }
    free(entry.data);
    return false;
}

void hd_disk_cache_store(const char *folder, hd_hash identity, hd_hash key, const hd_blob *binary)
{
    int shelf = open_shelf(folder, identity, true);
    if (shelf < 0)
        return;
    /* The time tells apart containers that share a folder and a process number. */
    static atomic_uint drafts;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    char draft[64], name[NAME_SIZE];
    snprintf(draft, sizeof draft, "draft-%d-%u-%ld", (int)getpid(), drafts++, now.tv_nsec);
    int file = openat(shelf, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0) {
        hd_hash sum = checksum(identity, key, binary->data, binary->size);
        bool written =
            hd_file_write(file, binary->data, binary->size) && hd_file_write(file, &sum, sizeof sum);
        if (close(file) != 0 || !written || renameat(shelf, draft, shelf, spell(key, name)) != 0)
            unlinkat(shelf, draft, 0);
    }
    close(shelf);
}

typedef struct {
    char path[2 * NAME_SIZE];
    int64_t used;
    size_t bytes;
} stored_entry;

typedef struct {
    stored_entry *entries;
    size_t count, capacity, bytes;
} inventory;

/* The folder may be one that the user keeps other things in. */
static bool is_hash(const char *name)
{
    return strlen(name) == NAME_SIZE - 1 && strspn(name, "0123456789abcdef") == NAME_SIZE - 1;
}

static void note(inventory *found, const char *shelf, const char *name, const struct stat *info)
{
    if (found->count == found->capacity) {
        size_t capacity = 2 * found->capacity + 64;
        stored_entry *grown = realloc(found->entries, capacity * sizeof *grown);
        if (!grown)
            return;
        found->entries = grown;
        found->capacity = capacity;
    }
    stored_entry *entry = &found->entries[found->count++];
    snprintf(entry->path, sizeof entry->path, "%.32s/%.32s", shelf, name);
    entry->used = info->st_mtim.tv_sec * 1000000000LL + info->st_mtim.tv_nsec;
    entry->bytes = ((size_t)info->st_size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
    found->bytes += entry->bytes;
}

static DIR *list_private(int parent, const char *name)
{
    int folder = open_private(parent, name);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    if (folder >= 0 && !listing)
        close(folder);
    return listing;
}

/* It also removes the drafts that a crash left behind. */
static void survey_shelf(int top, const char *name, inventory *found)
{
    DIR *shelf = list_private(top, name);
    if (!shelf)
        return;
    for (const struct dirent *file = readdir(shelf); file; file = readdir(shelf)) {
        struct stat info;
        if (fstatat(dirfd(shelf), file->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
            continue;
        if (is_hash(file->d_name))
            note(found, name, file->d_name, &info);
        else if (strncmp(file->d_name, "draft-", strlen("draft-")) == 0 &&
                 time(NULL) - info.st_mtime > DRAFT_SECONDS)
            unlinkat(dirfd(shelf), file->d_name, 0);
    }
    closedir(shelf);
}

static int oldest_first(const void *a, const void *b)
{
    int64_t first = ((const stored_entry *)a)->used, second = ((const stored_entry *)b)->used;
    return (first > second) - (first < second);
}

/* Leaves in `found` the totals of what remains. */
static bool shrink(const char *folder, size_t wanted, inventory *found)
{
    *found = (inventory){0};
    DIR *top = list_private(AT_FDCWD, folder);
    if (!top)
        return false;
    for (const struct dirent *shelf = readdir(top); shelf; shelf = readdir(top))
        if (is_hash(shelf->d_name))
            survey_shelf(dirfd(top), shelf->d_name, found);
    if (found->entries && found->bytes >= wanted)
        qsort(found->entries, found->count, sizeof *found->entries, oldest_first);
    for (const stored_entry *entry = found->entries; entry && found->count && found->bytes >= wanted;
         entry++) {
        unlinkat(dirfd(top), entry->path, 0);
        found->bytes -= entry->bytes;
        found->count--;
    }
    free(found->entries);
    found->entries = NULL;
    closedir(top);
    return true;
}

/* Processes share no count of what they have added. A key is as good as random, so it draws the lot. */
void hd_disk_cache_trim(const char *folder, size_t limit, hd_hash key, size_t added)
{
    if (key.low % (limit / TRIMS_PER_FILL + 1) < added + DISK_BLOCK)
        shrink(folder, limit - limit / 4, &(inventory){0}); /* room for what comes before the next look */
}

bool hd_disk_cache_measure(const char *folder, size_t *count, size_t *bytes)
{
    inventory found;
    bool usable = shrink(folder, SIZE_MAX, &found);
    *count = found.count;
    *bytes = found.bytes;
    return usable;
}

void hd_disk_cache_clear(const char *folder)
{
    shrink(folder, 0, &(inventory){0});
}
