/* reader.h: the compiler's host. It reads Python functions, and the values that they name.
 *
 * The compiler leaves by longjmp, so nothing here owns a reference: each goes into the reader's list at once,
 * and lasts until hd_py_reader_close. Needs the GIL. A function that takes a reader runs under hd_arena_run,
 * and fails the arena with HD_ERR_HOST when Python raises.
 */
#ifndef HD_PYTHON_KERNEL_READER_H
#define HD_PYTHON_KERNEL_READER_H

#include "python/host.h"

#include "compiler/code.h"

typedef struct {
    hd_host host; /* first, so that a callback can find the rest */
    PyObject *kept;
    bool forbids_fusing; /* some function that was read has fma=False */
} hd_py_reader;

/* reader.c */
int hd_py_reader_open(hd_py_reader *reader, hd_arena *arena);
void hd_py_reader_close(hd_py_reader *reader);
_Noreturn void hd_py_reader_fail(hd_py_reader *reader);
/* Takes over a new reference, or the failure that NULL stands for. */
PyObject *hd_py_keep(hd_py_reader *reader, PyObject *object);
PyObject *hd_py_get(hd_py_reader *reader, PyObject *object, const char *attribute);
/* For an attribute that the user never asked for: NULL if reading it fails in any ordinary way. A dict that
 * offers its keys as attributes raises KeyError. */
PyObject *hd_py_probe(hd_py_reader *reader, PyObject *object, const char *attribute);
PyObject *hd_py_import(hd_py_reader *reader, const char *module, const char *attribute);
/* A copy in the arena. */
const char *hd_py_text(hd_py_reader *reader, PyObject *string);
int hd_py_int(hd_py_reader *reader, PyObject *integer);

/* bytecode.c: fills in the locals and the steps. */
void hd_py_read_bytecode(hd_py_reader *reader, PyCodeObject *bytecode, hd_code *code);

/* literal.c: any object has a literal; one that kernels cannot use is an HD_OBJECT. */
hd_literal hd_py_literal(hd_py_reader *reader, PyObject *object);
/* HD_VOID unless the dtype is a number that kernels have. Ignores the byte order. */
hd_scalar hd_py_dtype_scalar(const PyArray_Descr *dtype);
/* HD_VOID unless `object` is a Python or NumPy number that kernels have. Never raises. */
hd_scalar hd_py_number(PyObject *object, uint64_t *bits);

/* signature.c: between the compiler's types and those of heddle.types. */
hd_signature hd_py_read_signature(hd_py_reader *reader, PyObject *signature);
PyObject *hd_py_type_object(hd_py_reader *reader, const hd_type *type);

#endif
