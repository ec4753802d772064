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

static void *blocks, *pinned; /* search trees: of our own blocks, and of the program's that it has pinned */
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

static void forget(void **tree, char *start)
{
    lock();
    block **node = (block **)tfind(&(block){start, 1}, tree, compare), *found = node ? *node : NULL;
    tdelete(&(block){start, 1}, tree, compare);
    unlock();
    free(found);
}

void hd_cpu_free(char *start)
{
    forget(&blocks, start);
    free(start);
}

static block find(void **tree, const void *pointer)
{
    lock();
    block **node = (block **)tfind(&(block){(char *)pointer, 1}, tree, compare),
          found = node ? **node : (block){0};
    unlock();
    return found;
}

char *hd_cpu_find(const void *pointer, size_t *size)
{
    block found = find(&blocks, pointer);
    *size = found.size;
    return found.start;
}

/* A range that overlaps another, or finds no room, counts as pageable. */
void hd_cpu_pin(char *start, size_t size)
{
    block *made = malloc(sizeof *made);
    if (!made)
        return;
    *made = (block){start, size};
    lock();
    block **node = (block **)tsearch(made, &pinned, compare);
    bool added = node && *node == made;
    unlock();
    if (!added)
        free(made);
}

void hd_cpu_unpin(char *start)
{
    forget(&pinned, start);
}

bool hd_cpu_is_pinned(const char *start, size_t size)
{
    block found = find(&blocks, start);
    found = found.start ? found : find(&pinned, start);
    return found.start && start + size <= found.start + found.size;
}
