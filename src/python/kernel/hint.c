/* The base of cuda.In, cuda.Out and cuda.InOut, which a launch can recognise and open without Python. */
#include "python/kernel/kernel.h"

#include <structmember.h>

static PyObject *hint_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"value", NULL};
    PyObject *value;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:ArgHint", names, &value))
        return NULL;
    hd_py_hint *self = (hd_py_hint *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->value = Py_NewRef(value);
    self->discards = PyObject_HasAttrString((PyObject *)type, "_discards_writes");
    return (PyObject *)self;
}

static int hint_traverse(PyObject *object, visitproc visit, void *arg)
{
    Py_VISIT(((hd_py_hint *)object)->value);
    return 0;
}

static void hint_free(PyObject *object)
{
    PyObject_GC_UnTrack(object);
    Py_DECREF(((hd_py_hint *)object)->value);
    Py_TYPE(object)->tp_free(object);
}

static PyMemberDef hint_members[] = {{"value", T_OBJECT, offsetof(hd_py_hint, value), READONLY, NULL}, {0}};

PyTypeObject hd_py_hint_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.ArgHint",
    .tp_doc = "Wraps a kernel's argument, to say which way a host array is copied.",
    .tp_basicsize = sizeof(hd_py_hint),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = hint_new,
    .tp_traverse = hint_traverse,
    .tp_dealloc = hint_free,
    .tp_members = hint_members,
};
