/* Where what a kernel raised becomes a Python exception or a warning. */
#include "python/host.h"

/* The exception classes that kernels raise, by the names in their code, and back. A class is kept for good,
 * since a fault may be read long after its kernel has gone. */
static PyObject *class_by_name, *name_by_class;

static PyObject *builtin_exception(const char *name)
{
    PyObject *type = PyDict_GetItemString(PyEval_GetBuiltins(), name);
    return type && PyExceptionClass_Check(type) ? type : NULL;
}

/* The class's own name where that is free, so that the kernel's code is the same from one run to the next. */
static PyObject *unused_name(PyObject *type)
{
    const char *own = ((PyTypeObject *)type)->tp_name;
    PyObject *builtin = builtin_exception(own);
    bool taken = (builtin && builtin != type) || PyDict_GetItemString(class_by_name, own);
    if (strlen(own) > 100 || strpbrk(own, "#\n"))
        return PyUnicode_FromFormat("Exception#%zd", PyDict_GET_SIZE(class_by_name));
    return taken ? PyUnicode_FromFormat("%s#%zd", own, PyDict_GET_SIZE(class_by_name))
                 : PyUnicode_FromString(own);
}

const char *hd_py_fault_class_name(PyObject *type)
{
    if (!PyExceptionClass_Check(type)) {
        PyErr_Format(PyExc_TypeError, "a kernel can raise only an exception class, not %R", type);
        return NULL;
    }
    if ((!class_by_name && !(class_by_name = PyDict_New())) ||
        (!name_by_class && !(name_by_class = PyDict_New())))
        return NULL;
    PyObject *name = PyDict_GetItemWithError(name_by_class, type);
    if (name || PyErr_Occurred())
        return name ? PyUnicode_AsUTF8(name) : NULL;
    name = unused_name(type);
    bool kept = name && PyDict_SetItem(class_by_name, name, type) == 0 &&
                PyDict_SetItem(name_by_class, type, name) == 0;
    const char *text = kept ? PyUnicode_AsUTF8(name) : NULL;
    Py_XDECREF(name);
    return text;
}

/* Leaves only the class's name in the fault's text, and returns the message, with the thread that failed. */
static PyObject *take_message(hd_fault *fault)
{
    char *message = fault->text + strcspn(fault->text, "\n");
    if (*message)
        *message++ = 0;
    return PyUnicode_FromFormat("%s%sin block (%u, %u, %u), thread (%u, %u, %u)", message,
                                *message ? "\n  " : "", fault->block[0], fault->block[1], fault->block[2],
                                fault->thread[0], fault->thread[1], fault->thread[2]);
}

static void raise_fault(const char *name, PyObject *message)
{
    PyObject *type = class_by_name ? PyDict_GetItemString(class_by_name, name) : NULL;
    type = type ? type : builtin_exception(name);
    PyObject *exception = type ? PyObject_CallOneArg(type, message) : NULL;
    if (exception && PyExceptionInstance_Check(exception)) {
        PyErr_SetObject(type, exception);
    } else { /* such as a class that wants other arguments than a message */
        PyErr_Clear();
        PyErr_Format(PyExc_RuntimeError, "a kernel raised %s: %U", name, message);
    }
    Py_XDECREF(exception);
}

static int report(hd_fault *fault, int severity)
{
    PyObject *message = take_message(fault);
    if (!message)
        return -1;
    int result = -1;
    if (severity == HD_FAULT_ERROR) {
        raise_fault(fault->text, message);
    } else {
        fault->text[strcspn(fault->text, "#")] = 0;
        result = hd_py_warn("KernelWarning", "%s in a kernel: %U", fault->text, message);
    }
    Py_DECREF(message);
    return result;
}

int hd_py_report_faults(hd_device *device)
{
    hd_device_collect(device);
    /* If a filter makes the warning an exception, the error stays for the next synchronisation. */
    hd_fault fault;
    for (int severity = 0; severity < HD_FAULT_SEVERITIES; severity++)
        if (hd_device_take_fault(device, severity, &fault) && report(&fault, severity) < 0)
            return -1;
    return 0;
}
