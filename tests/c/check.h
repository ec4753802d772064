/* check.h: all that a test needs. Each file is one program, which stops at the first check that fails. */
#ifndef HD_TESTS_CHECK_H
#define HD_TESTS_CHECK_H

#include "base/file.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77 }; /* as an exit status */

static _Thread_local hd_error err;

_Noreturn static inline void fail_check(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, what, err.text);
    abort();
}

#define CHECK(condition) ((condition) ? (void)0 : fail_check(__FILE__, __LINE__, #condition))
#define CHECK_OK(call) CHECK((call) == HD_OK)
#define CHECK_FAILS(call, expected, words) CHECK((call) == (expected) && strstr(err.text, words))

static inline int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    return remove(path);
}

static inline void make_scratch_folder(char path[HD_PATH_SIZE])
{
    const char *parent = getenv("TMPDIR");
    CHECK(hd_path_format(path, "%s/heddle-test-XXXXXX", parent ? parent : "/tmp") && mkdtemp(path));
}

static inline void remove_folder(const char *path)
{
    CHECK(nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static inline void check_in_child(void (*test)(void))
{
    pid_t child = fork();
    if (child == 0) {
        test();
        _exit(0);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* A number below `limit`, from the same sequence on every run. */
static inline int draw(int limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int)((state >> 33) % (uint64_t)limit);
}

#endif
