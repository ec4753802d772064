/* For LD_PRELOAD. It spoils the writing of a cache entry as BAD_DISK says: "read-only", "full" or "killed".
 * Permissions would not stop root, and a test cannot fill a real disk. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local int draft = -1, writes;

static bool fault_is(const char *name)
{
    const char *fault = getenv("BAD_DISK");
    return fault && strcmp(fault, name) == 0;
}

int openat(int folder, const char *name, int flags, unsigned mode)
{
    bool is_draft = strncmp(name, "draft-", strlen("draft-")) == 0;
    if (is_draft && fault_is("read-only")) {
        errno = EROFS;
        return -1;
    }
    int file = (int)syscall(SYS_openat, folder, name, flags, mode);
    draft = is_draft ? file : draft;
    return file;
}

/* The first half gets through. */
ssize_t write(int file, const void *data, size_t size) // NOLINT(readability-inconsistent-*)
{
    if (file != draft || !writes++)
        return syscall(SYS_write, file, data, file == draft ? size / 2 : size);
    if (fault_is("killed"))
        raise(SIGKILL);
    draft = -1;
    writes = 0;
    errno = ENOSPC;
    return -1;
}
