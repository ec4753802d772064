/* code_object.h: what a code object holds, decoded in the way that every CPython shares.
 *
 * What the opcodes mean is left to bytecode.c. All of it lives in the reader's arena.
 */
#ifndef HD_PYTHON_KERNEL_CODE_OBJECT_H
#define HD_PYTHON_KERNEL_CODE_OBJECT_H

#include "python/kernel/reader.h"

/* Bytecode is counted in units of two bytes. An instruction's include its prefixes and its caches. */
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
    /* By local. */
    bool *is_cell; /* it is this function's own, and inner ones read it */
    bool *changes; /* an inner function assigns this cell, or this one that variable of its definer */
} hd_py_code_object;

/* Also fills in the locals of `code`, which has its place already. */
hd_py_code_object hd_py_decode(hd_py_reader *reader, PyCodeObject *bytecode, hd_code *code);

#endif
