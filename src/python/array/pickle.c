/* Pickling. A pickle holds the elements, and loads on the current device, with no stream. */
#include "python/array/array.h"

/* Version 1 calls heddle._core._load_array(1, host_array, is_record). */
enum { VERSION = 1 };

PyObject *hd_py_array_reduce(hd_py_array *self, PyObject *unused)
{
    hd_view view = hd_py_view_of(self);
    PyObject *module = PyImport_ImportModule("heddle._core");
    PyObject *load = module ? PyObject_GetAttrString(module, "_load_array") : NULL;
    PyObject *host = load ? hd_py_array_download(self, &view, self->dtype, NULL) : NULL;
    PyObject *is_record = hd_py_is_array((PyObject *)self) ? Py_False : Py_True;
    PyObject *result = host ? Py_BuildValue("O(iOO)", load, VERSION, host, is_record) : NULL;
    Py_XDECREF(host);
    Py_XDECREF(load);
    Py_XDECREF(module);
    return result;
}

static PyObject *load_array(PyObject *module, PyObject *args)
{
    long version = PyTuple_GET_SIZE(args) ? PyLong_AsLong(PyTuple_GET_ITEM(args, 0)) : 0;
    if (version != VERSION)
        return PyErr_Format(PyExc_ValueError,
                            "this device array was pickled in format %ld, and this heddle reads format %d",
                            version, VERSION);
    PyArrayObject *host;
    int is_record;
    if (!PyArg_ParseTuple(args, "lO!p:_load_array", &version, &PyArray_Type, &host, &is_record))
        return NULL;
    PyObject *array = PyObject_CallMethod(module, "to_device", "O", host);
    return is_record ? hd_py_as_record(array) : array;
}

PyMethodDef hd_py_array_picklers[] = {{"_load_array", load_array, METH_VARARGS, NULL}, {0}};
