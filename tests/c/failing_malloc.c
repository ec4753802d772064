/* For LD_PRELOAD. It fails one of the allocations that heddle's own code asks for, and no other library's. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t size), *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size), *__libc_memalign(size_t alignment, size_t size);

/* Set it to N to fail the Nth from now. It is 0 once that has happened. */
_Atomic int allocations_to_failure;

static bool fails(const void *caller)
{
    Dl_info library;
    if (allocations_to_failure <= 0 || !dladdr(caller, &library) ||
        !strstr(library.dli_fname, "heddle/_core") || --allocations_to_failure)
        return false;
    errno = ENOMEM;
    return true;
}

#define UNLESS_FAILING(block) (fails(__builtin_return_address(0)) ? NULL : (block))

void *malloc(size_t size)
{
    return UNLESS_FAILING(__libc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return UNLESS_FAILING(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size)
{
    return UNLESS_FAILING(__libc_realloc(block, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return UNLESS_FAILING(__libc_memalign(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = UNLESS_FAILING(__libc_memalign(alignment, size));
    return *block ? 0 : ENOMEM;
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
