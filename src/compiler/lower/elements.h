/* elements.h: the operators of string elements and of CUDA's vector types. A _binary function gives no type
 * unless an operand is one of those, and has the operator. */
#ifndef HD_COMPILER_ELEMENTS_H
#define HD_COMPILER_ELEMENTS_H

#include "compiler/lower/lower.h"

/* characters.c */
hd_value hd_characters_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);
extern const hd_builtin hd_character_builtins[];
/* memory.c: takes one character from UTF-8 that is well formed. */
uint32_t hd_next_character(const char **text);

/* componentwise.c */
hd_value hd_vector_unary(hd_lowering *l, hd_operator op, hd_value a);
hd_value hd_vector_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b);

#endif
