/* reader.h: the compiler's host. It reads Python functions, and the values that they name.
 *
 * The compiler leaves by longjmp, so nothing here owns a reference: each goes into the reader's list at once,
 * and lasts until hd_py_reader_close. Needs the GIL. A function that takes a reader runs under hd_arena_run,
 * and fails the arena with HD_ERR_HOST when Python raises.
 */
#ifndef HD_PYTHON_KERNEL_READER_H
#define HD_PYTHON_KERNEL_READER_H

#include "python/host.h"

#include "base/map.h"
#include "compiler/steps/code.h"

typedef struct {
    hd_host host;         /* first, so that a callback can find the rest */
    PyObject *kept;       /* a list of the references that the reader owns */
    hd_map literals;      /* by object */
    int class_depth;      /* how many named tuples are being read, each a default of the one before */
    PyObject *overloaded; /* a list of heddle._overloads.Overloaded */
    HD_LIST(const hd_type *) overloaded_types;
    PyObject *links;     /* a list of the code that the functions read must be linked to, or NULL */
    bool forbids_fusing; /* some function that was read has fma=False */
    PyObject *frozen;    /* borrowed: a dict for hd_py_recall, or NULL */
} hd_py_reader;

/* reader.c */
int hd_py_reader_open(hd_py_reader *reader, hd_arena *arena);
void hd_py_reader_close(hd_py_reader *reader);
/* Fails the arena with HD_ERR_HOST, for a Python exception that has been set. */
_Noreturn void hd_py_reader_fail(hd_py_reader *reader);
/* Takes over a new reference, and returns it borrowed. NULL stands for a failure, and fails the arena. */
PyObject *hd_py_keep(hd_py_reader *reader, PyObject *object);
PyObject *hd_py_get(hd_py_reader *reader, PyObject *object, const char *attribute);
/* Reads an attribute that the user never asked for, and gives NULL if that raises any ordinary exception. A
 * dict that offers its keys as attributes, for example, raises KeyError. */
PyObject *hd_py_probe(hd_py_reader *reader, PyObject *object, const char *attribute);
/* A function that is typed several times must see the same values each time. So if the reader has `frozen`,
 * this gives what was first read from `owner` under `name`. Otherwise it gives NULL. */
PyObject *hd_py_recall(hd_py_reader *reader, PyObject *owner, const char *name);
/* Notes `value` for hd_py_recall, if the reader has `frozen`, and returns it. */
PyObject *hd_py_freeze(hd_py_reader *reader, PyObject *owner, const char *name, PyObject *value);
PyObject *hd_py_import(hd_py_reader *reader, const char *module, const char *attribute);
/* Copies a string into the arena, as UTF-8. */
const char *hd_py_text(hd_py_reader *reader, PyObject *string);
/* Reads an integer, and clamps it to the range of int. */
int hd_py_int(hd_py_reader *reader, PyObject *integer);

/* overloads.c: lets the compiler ask about the user's overloads, if there are any. It does not run under
 * hd_arena_run. */
int hd_py_offer_overloads(hd_py_reader *reader);

/* subclasses.c: marks `type` as that of an object of `class`, if the class could make a difference to a
 * kernel. */
const hd_type *hd_py_with_class(hd_py_reader *reader, const hd_type *type, PyObject *class);
/* The `defined` and `derives` callbacks of hd_host (compiler/steps/code.h). */
hd_definition hd_py_find_definition(hd_host *host, void *class, void *after, const char *name);
bool hd_py_derives(hd_host *host, void *class, void *base);

/* advice.c: the `warn` callback of hd_host. */
void hd_py_warn_of_typing(hd_host *host, void *function, const hd_place *place, const char *message);

/* linking.c: the `foreign` callback of hd_host. */
const hd_foreign *hd_py_read_foreign(hd_host *host, void *object);
/* Adds a sequence of code to the reader's `links`. */
void hd_py_add_links(hd_py_reader *reader, PyObject *links);

/* bytecode.c: fills in the locals and the steps of `code`. */
void hd_py_read_bytecode(hd_py_reader *reader, PyCodeObject *bytecode, PyObject *globals, hd_code *code);

/* literal.c: the literal for any object. One that kernels cannot use has the kind HD_OBJECT. */
hd_literal hd_py_literal(hd_py_reader *reader, PyObject *object);
/* What a kernel holds of an enum's member, as a new tuple: its value, or else None and its position. */
PyObject *hd_py_member_items(PyObject *member);
/* Whether `object` is a member of an enum, and whether it is a named tuple. Neither function raises. */
bool hd_py_is_enum_member(PyObject *object);
bool hd_py_is_named_tuple(PyObject *object);
/* A compound type's names, from a tuple of strings. */
const char *const *hd_py_names_in(hd_py_reader *reader, PyObject *strings);

/* warp_types.c: fills in what `code` says about Warp's dialect. `library` names the function's module if that
 * is heddle's library, and is otherwise "". */
void hd_py_read_dialect(hd_py_reader *reader, PyObject *function, const char *library, hd_code *code);
/* The literal for a vector or a struct of Warp's, or for the class of one. It has no type for any other
 * object. */
hd_literal hd_py_warp_literal(hd_py_reader *reader, PyObject *object);

/* elements.c. Its types last as long as the process, and only hd_py_element_dtype raises. */

/* The type of the dtype's elements, whatever their byte order, or NULL if kernels have no such elements. */
const hd_type *hd_py_element_type(PyArray_Descr *dtype);
/* Whether the dtype, and each of its fields, is in this machine's byte order. */
bool hd_py_is_native(PyArray_Descr *dtype);
/* Returns a new reference to the dtype for a type of element. */
PyArray_Descr *hd_py_element_dtype(const hd_type *element);
/* The type of a Python or NumPy number or time, with the bits of each part in `bits`. It gives NULL for any
 * other object, or one that kernels lack. */
const hd_type *hd_py_scalar(PyObject *object, uint64_t bits[2]);

/* NumPy's float64 is a subclass of float, and does not count. */
static inline bool hd_py_is_python_number(PyObject *object)
{
    return PyFloat_CheckExact(object) || PyLong_CheckExact(object) || PyComplex_CheckExact(object);
}

/* signature.c: between the compiler's types and those of heddle.types. */
hd_signature hd_py_read_signature(hd_py_reader *reader, PyObject *signature);
/* The compiler's type for `type`, or NULL if kernels lack it. */
const hd_type *hd_py_read_type(hd_py_reader *reader, PyObject *type);
PyObject *hd_py_type_object(hd_py_reader *reader, const hd_type *type);

#endif
