/* shaped.h: the types of Warp's values, and the patterns that its generic annotations stand for. */
#ifndef HD_COMPILER_SHAPED_H
#define HD_COMPILER_SHAPED_H

#include "compiler/types/type.h"

/* The `layout` of an HD_SHAPED. */
enum { HD_FORM_VECTOR = 'v', HD_FORM_MATRIX = 'm', HD_FORM_QUATERNION = 'q', HD_FORM_TRANSFORM = 't' };

/* Only a matrix has `columns`. In a pattern `number` may be a wildcard, and 0 rows stands for any shape. */
const hd_type *hd_shaped_type(hd_arena *arena, char form, const hd_type *number, int rows, int columns);
/* Each call makes a type of its own. */
const hd_type *hd_struct_type(hd_arena *arena, const char *name, int count, const hd_field *fields,
                              int64_t size);
/* Where one part of an element lies among its bytes. */
int64_t hd_part_offset(const hd_type *element, int part);

/* Stands for a number with one of NumPy's letters in `kinds`; with none, for anything. */
const hd_type *hd_wildcard_type(hd_arena *arena, const char *kinds);
bool hd_is_pattern(const hd_type *type);
/* An array's layout makes no difference. An array pattern with no axes stands for any number of them. */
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
