/* shaped.h: the types of Warp's values, and the patterns that its generic annotations stand for. */
#ifndef HD_COMPILER_SHAPED_H
#define HD_COMPILER_SHAPED_H

#include "compiler/types/type.h"

/* The `layout` of an HD_SHAPED. */
enum { HD_FORM_VECTOR = 'v', HD_FORM_MATRIX = 'm', HD_FORM_QUATERNION = 'q', HD_FORM_TRANSFORM = 't' };

/* The type of a vector, a matrix, a quaternion or a transform. Only a matrix has `columns`. In a pattern
 * `number` may be a wildcard, and 0 rows stands for any shape. */
const hd_type *hd_shaped_type(hd_arena *arena, char form, const hd_type *number, int rows, int columns);
/* Makes the type of a struct. No two calls give equal types. */
const hd_type *hd_struct_type(hd_arena *arena, const char *name, int count, const hd_field *fields,
                              int64_t size);
/* The offset in bytes of one part of an element. */
int64_t hd_part_offset(const hd_type *element, int part);

/* A pattern that matches a number with one of NumPy's letters in `kinds`, or anything if `kinds` is empty. */
const hd_type *hd_wildcard_type(hd_arena *arena, const char *kinds);
bool hd_is_pattern(const hd_type *type);
/* Whether `type` fits `pattern`. An array's layout makes no difference, and an array pattern with no axes
 * matches any number of them. */
bool hd_type_matches(const hd_type *pattern, const hd_type *type);

static inline bool hd_is_matrix(const hd_type *type)
{
    return type->kind == HD_SHAPED && type->layout == HD_FORM_MATRIX;
}

static inline int hd_rows_of(const hd_type *shaped)
{
    return shaped->size ? shaped->count / (int)shaped->size : shaped->count;
}

#endif
