#include "backends/cpu/allocations.h"

#include <pthread.h>
#include <search.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 256, HUGE_PAGE = 2 << 20 };

typedef struct {
    char *start;
    size_t size;
} block;

static void *blocks; /* a search tree */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

/* A device allocates under its own lock, so a fork must take ours after that. Handlers run latest first, so
 * this one is registered before the devices'. */
__attribute__((constructor(101))) static void survive_fork(void)
{
    pthread_atfork(lock, unlock, unlock);
}

/* Blocks that overlap are equal, so a byte finds its block. */
static int compare(const void *first, const void *second)
{
    const block *a = first, *b = second;
    uintptr_t x = (uintptr_t)a->start, y = (uintptr_t)b->start;
    return x < y ? -(y - x >= a->size) : x - y >= b->size;
}

char *hd_cpu_allocate(size_t size)
{
    bool large = size >= 2 * (size_t)HUGE_PAGE;
    void *start = NULL;
    block *made = malloc(sizeof *made);
    size = size ? size : 1;
    if (made && posix_memalign(&start, large ? (size_t)sysconf(_SC_PAGESIZE) : ALIGNMENT, size) == 0) {
        if (large)
            madvise(start, size, MADV_HUGEPAGE);
        *made = (block){start, size};
        lock();
        void *node = tsearch(made, &blocks, compare);
        unlock();
        if (node)
            return start;
    }
    free(start);
    free(made);
    return NULL;
}

void hd_cpu_free(char *start)
{
    lock();
    block **node = (block **)tfind(&(block){start, 1}, &blocks, compare), *found = node ? *node : NULL;
    tdelete(&(block){start, 1}, &blocks, compare);
    unlock();
    free(found);
    free(start);
}

char *hd_cpu_find(const void *pointer, size_t *size)
{
    lock();
    block **node = (block **)tfind(&(block){(char *)pointer, 1}, &blocks, compare),
          found = node ? **node : (block){0};
    unlock();
    *size = found.size;
    return found.start;
}
