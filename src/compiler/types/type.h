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
#include "compiler/ir/scalar.h"

/* The kinds of type. Each comment says which fields of hd_type the kind uses, or what its items are. */
typedef enum {
    /* What an array can hold. */
    HD_NUMBER,     /* `scalar` */
    HD_COMPLEX,    /* two of `scalar` */
    HD_DATETIME,   /* an int64 that counts the hd_time_unit `count` */
    HD_TIMEDELTA,  /* an int64 that counts the hd_time_unit `count` */
    HD_RECORD,     /* `count` `fields` in `size` bytes, `unaligned`; equal if their `handle` is */
    HD_CHARACTERS, /* `count` of `scalar`, padded with zeros; `unaligned` */

    /* An array has `element`, `count` axes, `layout` and `unaligned`. Its `scalar` is HD_VOID unless it holds
     * numbers. */
    HD_ARRAY,

    /* The compound kinds have `count` `items`. SHAPED and STRUCT are Warp's values (shaped.h), which an array
     * can hold too. */
    HD_SHAPED,   /* numbers of the type `element`; `layout` is its form, and a matrix has `size` columns */
    HD_STRUCT,   /* `names`; in memory, `fields` in `size` bytes; equal if their `handle` is */
    HD_TUPLE,    /* a named tuple has `names`, and its class's name in `text` */
    HD_LIST,     /* it never changes */
    HD_DICT,     /* `names` are the keys */
    HD_VECTOR,   /* numbers of one type, with `names`; `text` names it */
    HD_ENUM,     /* its value; `handle` is the class, and `text` names that */
    HD_INT_ENUM, /* as HD_ENUM, but it is an integer wherever one is needed */
    HD_BOUND,    /* a method: the callee, the object */
    HD_CLOSURE,  /* an inner function, with its defaults and its cells */
    HD_SLICE,    /* start, stop, step; each may be None */
    HD_RANGE,    /* start, stop, step */
    HD_FLAT,     /* an array, to be taken element by element */
    HD_INDICES,  /* a shape, to be taken index by index */
    HD_ITERATOR, /* the sequence, the position */
    HD_ZIP,      /* iterators */
    HD_OPTIONAL, /* whether there is a value, the value */

    /* The remaining kinds have no parts, since all about them is known when compiling. */
    HD_NONE,
    HD_ELLIPSIS,
    HD_STRING,    /* `text`, in UTF-8 */
    HD_BYTES,     /* `text` */
    HD_DTYPE,     /* `element`, a type that is called to make one of its values */
    HD_BUILTIN,   /* `text` is its name in the builtin tables, or in the library */
    HD_FUNCTION,  /* `handle`; `text` names it */
    HD_EXCEPTION, /* `text` is the class; `handle` is the message, or NULL */
    HD_NAMED,     /* a named tuple's class: `count` `names`; `text` names it; `handle` is their defaults */
    HD_CELL,      /* the local `count`, named `text`, of the call of `handle` at depth `size` */
    HD_OBJECT,    /* any other host object: `handle`; `text` describes it */
    HD_NO_SELF,   /* the empty half of the pair that CPython calls */
    HD_UNDEFINED, /* not assigned on any path so far; `text` names the variable */
    HD_CONFLICT,  /* paths disagree, which is an error only if it is used; `text` says how */
} hd_kind;

/* The units of times, with NumPy's numbers, which skip 3. */
typedef enum { HD_YEARS, HD_MONTHS, HD_WEEKS, HD_DAYS = 4, HD_NO_UNIT = 14 } hd_time_unit;
extern const char *const hd_time_units[HD_NO_UNIT + 1];

typedef struct {
    const char *name, *title; /* `title` is a second name, or NULL */
    int64_t offset;
    const struct hd_type *type; /* of each element, if it has axes */
    int axes;
    const int64_t *shape;
} hd_field;

/* One of the user's classes that a value may belong to. `other` lists those that it may belong to on other
 * paths. */
typedef struct hd_class {
    void *handle; /* the host's; NULL stands for the plain base */
    const char *name;
    const struct hd_class *other;
} hd_class;

typedef struct hd_type {
    hd_kind kind;
    hd_scalar scalar;
    int count;
    char layout;    /* 'C', 'F' or 'A'. Only for signatures: a launch finds out the real strides. */
    bool unaligned; /* an array's offsets and strides then count bytes, where they otherwise count elements */
    bool weak;      /* it is one of Python's own numbers, under weak_floats; see weak.c */
    const struct hd_type *element;
    const struct hd_type *const *items;
    const char *const *names;
    const hd_field *fields;
    int64_t size;
    const char *text;
    void *handle;
    int part_count;
    const hd_scalar *parts;
    /* A record's dtype in the host. Equal types may come from several dtypes. */
    void *spelling;
    const hd_class *classes; /* NULL for a plain value; see lower/subclasses.c */
} hd_type;

/* The positions of an array's parts. Its memory is `extent` offsets from `base`; element [0, ..., 0] is at
 * `offset`. A record or a run of characters stays in memory, and has only BASE and EXTENT: its address, and
 * its size in bytes, or 0 if it lies outside its array. */
enum { HD_ARRAY_BASE, HD_ARRAY_EXTENT, HD_ARRAY_OFFSET, HD_ARRAY_SHAPE /* then the strides */ };
enum { HD_MAX_AXES = 32, HD_MAX_PARTS = 4000, HD_MAX_NESTING = 32 };
/* A layout for a kernel's argument: the kernel gets the one element of this array with no axes. */
enum { HD_ELEMENT_ONLY = '0' };
/* The layout of a CPointer: one axis, whose indices do not count from the end. */
enum { HD_POINTER = 'P' };

extern const hd_type hd_none_type, hd_ellipsis_type;
const hd_type *hd_number_type(hd_scalar scalar);
/* The type of a literal that is Python's own int, float or complex. It equals `type`, and only
 * hd_is_python_number tells the two apart. */
const hd_type *hd_python_number_type(const hd_type *type);
bool hd_is_python_number(const hd_type *type);
/* The complex type whose two parts are `part`, which is float32 or float64. */
const hd_type *hd_complex_type(hd_scalar part);
const hd_type *hd_time_type(hd_arena *arena, hd_kind kind, hd_time_unit unit);
/* Completes the type of a record or a run of characters, by giving `model` its parts. */
const hd_type *hd_reference_type(hd_arena *arena, hd_type model);
const hd_type *hd_array_type(hd_arena *arena, const hd_type *element, int axes, char layout, bool unaligned);
const hd_type *hd_compound_type(hd_arena *arena, hd_kind kind, int count, const hd_type *const *items);
/* The compound type of `items`, with the kind, the count and the names of `like`. */
const hd_type *hd_compound_like(hd_arena *arena, const hd_type *like, const hd_type *const *items);
const hd_type *hd_vector_type(hd_arena *arena, hd_scalar scalar, int count);
/* A type that has no parts, such as a string's or a function's. */
const hd_type *hd_static_type(hd_arena *arena, hd_kind kind, const char *text, void *handle);
const hd_type *hd_dtype_type(hd_arena *arena, const hd_type *element);
const hd_type *hd_with_classes(hd_arena *arena, const hd_type *type, const hd_class *classes);

static inline bool hd_is_warp_value(const hd_type *type)
{
    return type->kind == HD_SHAPED || type->kind == HD_STRUCT;
}

static inline bool hd_is_element(const hd_type *type)
{
    return type->kind <= HD_CHARACTERS || hd_is_warp_value(type);
}

static inline bool hd_is_numeric(const hd_type *type)
{
    return type->kind == HD_NUMBER || type->kind == HD_COMPLEX;
}

static inline bool hd_is_time(const hd_type *type)
{
    return type->kind == HD_DATETIME || type->kind == HD_TIMEDELTA;
}

/* Whether a value of this type stays in memory, so that its parts only point to it. */
static inline bool hd_is_reference(const hd_type *type)
{
    return type->kind == HD_RECORD || type->kind == HD_CHARACTERS;
}

static inline bool hd_is_compound(const hd_type *type)
{
    return type->kind >= HD_SHAPED && type->kind <= HD_OPTIONAL;
}

/* The size of an element in bytes. */
static inline int64_t hd_element_size(const hd_type *element)
{
    int64_t size = hd_scalars[element->scalar].size;
    return element->scalar == HD_VOID       ? element->size
           : element->kind == HD_CHARACTERS ? size * element->count
                                            : size * element->part_count;
}

int hd_fields_alignment(const hd_type *element);

/* The power of two, dividing an element's size, that its address is a multiple of if it is aligned. */
static inline int hd_element_alignment(const hd_type *element)
{
    return element->scalar == HD_VOID ? hd_fields_alignment(element) : hd_scalars[element->scalar].size;
}

/* The complex type that holds a number or a complex number. */
const hd_type *hd_complex_holding(const hd_type *type);
/* The unit that holds both times, or -1. */
int hd_common_unit(const hd_type *a, const hd_type *b);
/* The position of that name among the type's `names`, or -1. */
int hd_name_index(const hd_type *type, const char *name);

/* weak.c: the weak twin of an integer's type, of float64 or of complex128. Any other is returned as it is. */
const hd_type *hd_weak_type(const hd_type *type);
/* Applies `change` to the type of a number, or to those in a tuple, a list, a dict or an optional. */
const hd_type *hd_map_numbers(hd_arena *arena, const hd_type *type,
                              const hd_type *(*change)(const hd_type *));
const hd_type *hd_strong_type(hd_arena *arena, const hd_type *type);
/* What `type` becomes when it meets `other`. Only a weak type changes, and only beside a float that is not.
 */
const hd_type *hd_type_beside(const hd_type *type, const hd_type *other);

/* Whether a weak number stays weak when it meets this type. */
static inline bool hd_gives_way(const hd_type *type)
{
    return type->weak || (type->kind == HD_NUMBER && type->scalar == HD_BOOL);
}

bool hd_type_equal(const hd_type *a, const hd_type *b);
/* The type of a variable that is `a` on one path and `b` on another, or NULL. */
const hd_type *hd_type_join(hd_arena *arena, const hd_type *a, const hd_type *b);
const char *hd_type_name(hd_arena *arena, const hd_type *type);

typedef struct {
    const hd_type *arguments; /* a tuple */
    const hd_type *result;    /* NULL if it is left to inference */
} hd_signature;

/* Returns the index of the first signature that takes `arguments` with the gentlest conversions, or -1. With
 * `any_layout` an array may be taken for one of another layout. */
int hd_signature_choose(const hd_signature *signatures, int count, const hd_type *arguments, bool any_layout);
/* Returns `declared` with each array aligned or unaligned as it is in `given`, which a signature cannot
 * say. */
const hd_type *hd_aligned_like(hd_arena *arena, const hd_type *declared, const hd_type *given);

#endif
