/* by_value.h: the values that an algorithm's functors pass to each other (compiler/functor.h). */
#ifndef HD_COMPILER_LOWER_BY_VALUE_H
#define HD_COMPILER_LOWER_BY_VALUE_H

#include "compiler/lower/lower.h"

/* The name of the named tuple that a record becomes. Like the record, it takes a field's name as an index. */
#define HD_RECORD_BY_VALUE "record"

/* Loads whatever parts of the value are still in memory. */
hd_value hd_by_value(hd_lowering *l, hd_value value);
/* Whether both types have the same structure, whatever its names, and their numbers convert. */
bool hd_converts_by_position(const hd_type *from, const hd_type *to);
hd_value hd_convert_by_position(hd_lowering *l, hd_value value, const hd_type *type);
/* Stores a value of the type that hd_by_value gives for `element`. */
void hd_store_by_value(hd_lowering *l, const hd_type *element, hd_location at, hd_value value);

/* The same, for the library. */
extern const hd_builtin hd_by_value_builtins[];

#endif
