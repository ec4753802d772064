/* Tells heddle.cuda.libdevice which functions the compiler's table has. */
#include "compiler/ir/libdevice.h"

#include "python/host.h"

static PyObject *list_functions(PyObject *module, PyObject *unused)
{
    PyObject *signatures = PyDict_New();
    for (const hd_libdevice_function *function = hd_libdevice; signatures && function->name; function++) {
        PyObject *types = PyTuple_New((Py_ssize_t)strlen(function->signature));
        for (int i = 0; types && function->signature[i]; i++) {
            PyObject *name =
                PyUnicode_FromString(hd_scalars[hd_signature_scalar(function->signature[i])].name);
            if (name)
                PyTuple_SET_ITEM(types, i, name);
            else
                Py_CLEAR(types);
        }
        if (!types || PyDict_SetItemString(signatures, function->name, types) < 0)
            Py_CLEAR(signatures);
        Py_XDECREF(types);
    }
    return signatures;
}

int hd_py_add_libdevice(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"libdevice_signatures", list_functions, METH_NOARGS,
         "For each function's name, the types of its result and its arguments."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
