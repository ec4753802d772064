/* allocations.h: the memory of the emulated devices, which remembers its blocks as a driver does. */
#ifndef HD_BACKENDS_CPU_ALLOCATIONS_H
#define HD_BACKENDS_CPU_ALLOCATIONS_H

#include <stdbool.h>
#include <stddef.h>

/* Returns NULL if there is no room. */
char *hd_cpu_allocate(size_t size);
void hd_cpu_free(char *start);
/* The block that holds `pointer`, and its size; NULL if none does. */
char *hd_cpu_find(const void *pointer, size_t *size);
/* Pinning does nothing on the CPU, but a graph tells pinned memory from pageable, as on a GPU. */
void hd_cpu_pin(char *start, size_t size);
void hd_cpu_unpin(char *start);
bool hd_cpu_is_pinned(const char *start, size_t size);

#endif
