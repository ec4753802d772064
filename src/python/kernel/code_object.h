/* code_object.h: what a code object holds, decoded in the way that every CPython shares.
 *
 * What the opcodes mean is left to bytecode.c. All of it lives in the reader's arena.
 */
#ifndef HD_PYTHON_KERNEL_CODE_OBJECT_H
#define HD_PYTHON_KERNEL_CODE_OBJECT_H

#include "python/kernel/reader.h"

/* Bytecode is counted in units of two bytes. An instruction's units include its prefixes and its caches. */
typedef struct {
    const char *name;
    uint8_t number;
    int arg, first_unit, next_unit;
    bool in_try;
    hd_place place;
} hd_py_instruction;

typedef struct {
    HD_LIST(hd_py_instruction) instructions;
    int unit_count;
    /* These arrays are indexed by local. */
    bool *is_cell; /* the variable is this function's own, and inner functions use it */
    bool *changes; /* it is assigned as a `nonlocal`, by an inner function or by this one */
} hd_py_code_object;

/* Decodes `bytecode`. It also fills in the locals of `code`, whose `place` must be set already. */
hd_py_code_object hd_py_decode(hd_py_reader *reader, PyCodeObject *bytecode, hd_code *code);

#endif
