/* An entry is the binary and then a checksum, which also covers the format's version and the entry's place.
 * It appears by rename, and is never synced: the checksum catches whatever a crash leaves half written. */
#include "runtime/disk_cache.h"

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

enum { NAME_SIZE = 33 };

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
