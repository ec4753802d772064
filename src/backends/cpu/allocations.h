/* allocations.h: the memory of the emulated devices, which remembers its blocks as a driver does. */
#ifndef HD_BACKENDS_CPU_ALLOCATIONS_H
#define HD_BACKENDS_CPU_ALLOCATIONS_H

#include <stddef.h>

/* Returns NULL if there is no room. */
char *hd_cpu_allocate(size_t size);
void hd_cpu_free(char *start);
/* The block that holds `pointer`, and its size; NULL if none does. */
char *hd_cpu_find(const void *pointer, size_t *size);

#endif
