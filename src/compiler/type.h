/* type.h: the types of the kernel language.
 *
 * A value is a flat run of machine scalars, its parts. A number has one; a tuple has those of its items; a
 * function or a module has none, since its type says everything. So every value can be passed, returned and
 * merged by the same code, and nothing after lowering sees anything but scalars.
 *
 * Types are immutable, live in an arena, and are compared by structure.
 */
#ifndef HD_COMPILER_TYPE_H
#define HD_COMPILER_TYPE_H

#include "base/arena.h"
#include "compiler/scalar.h"

typedef enum {
    HD_NUMBER, /* `scalar` */
    HD_ARRAY,  /* `scalar`, `count` axes, `layout`, `unaligned` */

    /* Made of `count` items. */
    HD_TUPLE,
    HD_LIST,     /* only on its way to becoming a tuple: CPython builds long ones so */
    HD_SLICE,    /* start, stop, step; each may be None */
    HD_RANGE,    /* start, stop, step */
    HD_ITERATOR, /* the sequence, the position */
    HD_OPTIONAL, /* whether there is a value, the value */

    /* Known when compiling. */
    HD_NONE,
    HD_ELLIPSIS,
    HD_STRING,    /* `text` */
    HD_DTYPE,     /* `scalar` */
    HD_BUILTIN,   /* `text` is its name in the builtin tables */
    HD_FUNCTION,  /* `handle`; `text` names it */
    HD_EXCEPTION, /* `text` is the class; `handle` is the message, or NULL */
    HD_OBJECT,    /* any other host object: `handle`; `text` describes it */
    HD_NO_SELF,   /* the empty half of the pair that CPython calls */
    HD_UNDEFINED, /* not assigned on any path so far; `text` names the variable */
    HD_CONFLICT,  /* paths disagree, which is an error only if it is used; `text` says how */
} hd_kind;

typedef struct hd_type {
    hd_kind kind;
    hd_scalar scalar;
    int count;
    char layout;    /* 'C', 'F' or 'A'. Only for signatures: a launch finds out the real strides. */
    bool unaligned; /* offsets and strides count bytes, where they otherwise count elements */
    const struct hd_type *const *items;
    const char *text;
    void *handle;
    int part_count;
    const hd_scalar *parts;
} hd_type;

/* An array's parts. Its memory is `extent` offsets from `base`; element [0, ..., 0] is at `offset`. */
enum { HD_ARRAY_BASE, HD_ARRAY_EXTENT, HD_ARRAY_OFFSET, HD_ARRAY_SHAPE /* then the strides */ };
enum { HD_MAX_AXES = 32, HD_MAX_PARTS = 4000, HD_MAX_NESTING = 32 };

extern const hd_type hd_none_type, hd_ellipsis_type;
const hd_type *hd_number_type(hd_scalar scalar);
const hd_type *hd_array_type(hd_arena *arena, hd_scalar element, int axes, char layout, bool unaligned);
const hd_type *hd_compound_type(hd_arena *arena, hd_kind kind, int count, const hd_type *const *items);
const hd_type *hd_static_type(hd_arena *arena, hd_kind kind, const char *text, void *handle);
const hd_type *hd_dtype_type(hd_arena *arena, hd_scalar scalar);

static inline bool hd_is_compound(const hd_type *type)
{
    return type->kind >= HD_TUPLE && type->kind <= HD_OPTIONAL;
}

bool hd_type_equal(const hd_type *a, const hd_type *b);
/* The type of a variable that is `a` on one path and `b` on another, or NULL. */
const hd_type *hd_type_join(hd_arena *arena, const hd_type *a, const hd_type *b);
const char *hd_type_name(hd_arena *arena, const hd_type *type);

typedef struct {
    const hd_type *arguments; /* a tuple */
    const hd_type *result;    /* NULL if it is left to inference */
} hd_signature;

/* The first of the signatures that take `arguments` with the gentlest conversions, or -1. With
 * `any_layout` an array may be taken for one of another layout. */
int hd_signature_choose(const hd_signature *signatures, int count, const hd_type *arguments, bool any_layout);

#endif
