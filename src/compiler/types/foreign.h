/* foreign.h: functions that a GPU's linker joins: those that kernels call, and those that heddle exports.
 *
 * Both kinds take their arguments as numba lays them out. A tuple or a complex number is its items. A record
 * or a pointer is its address. An array is two null pointers, its size, its item size, the address of its
 * first element, its shape, and its strides in bytes. A result of several numbers is a struct.
 */
#ifndef HD_COMPILER_FOREIGN_H
#define HD_COMPILER_FOREIGN_H

#include "compiler/types/type.h"

typedef enum {
    HD_C_ABI,
    HD_NUMBA_ABI,  /* the result is stored through a first parameter, and an int tells of failure */
    HD_KERNEL_ABI, /* a __global__ function */
} hd_abi;

typedef struct {
    const char *name; /* its symbol, a C identifier */
    hd_abi abi;
    hd_signature signature;
    bool cooperative;        /* a kernel that calls it needs all its blocks resident at once */
    const hd_type *returned; /* lowering sets it: its parts are the members of the result in C */
} hd_foreign;

#endif
