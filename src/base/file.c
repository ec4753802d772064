#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool hd_path_format(char path[HD_PATH_SIZE], const char *format, ...)
{
    va_list values;
    va_start(values, format);
    int length = vsnprintf(path, HD_PATH_SIZE, format, values);
    va_end(values);
    if (length < HD_PATH_SIZE)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

bool hd_path_search(const char *folders, const char *name, int mode, char path[HD_PATH_SIZE])
{
    while (folders && *folders) {
        int length = (int)strcspn(folders, ":");
        struct stat info;
        if (*folders == '/' && hd_path_format(path, "%.*s/%s", length, folders, name) &&
            stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, mode) == 0)
            return true;
        folders += length + (folders[length] == ':');
    }
    errno = ENOENT;
    return false;
}

bool hd_file_read(int folder, const char *name, hd_blob *contents)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* opening a FIFO would block */
    if (file < 0)
        return false;
    struct stat info;
    char *data = fstat(file, &info) == 0 ? malloc((size_t)info.st_size + 1) : NULL;
    size_t size = 0;
    while (data && size < (size_t)info.st_size) {
        ssize_t count = read(file, data + size, (size_t)info.st_size - size);
        if (count > 0) {
            size += (size_t)count;
        } else if (count == 0 || errno != EINTR) {
            free(data);
            data = NULL;
        }
    }
    close(file);
    if (!data)
        return false;
    data[size] = 0;
    *contents = (hd_blob){data, size};
    return true;
}

bool hd_file_write(int file, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)data + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

void hd_file_identify(const char *path, hd_hash *identity)
{
    char *real = realpath(path, NULL);
    hd_hash_add_string(identity, real ? real : path);
    free(real);
    struct stat info;
    if (stat(path, &info) == 0) {
        int64_t stamp[] = {info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
        hd_hash_add(identity, stamp, sizeof stamp);
    }
}
