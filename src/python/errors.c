/* Where the C code's failures become Python's exceptions and warnings. */
#include "python/host.h"

PyObject *hd_py_error_class(const char *name)
{
    PyObject *errors = PyImport_ImportModule("heddle.errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, name) : NULL;
    Py_XDECREF(errors);
    return type;
}

static PyObject *class_for(hd_status status)
{
    switch (status) {
    case HD_ERR_VALUE: return Py_NewRef(PyExc_ValueError);
    case HD_ERR_MEMORY: return Py_NewRef(PyExc_MemoryError);
    case HD_ERR_TYPING: return hd_py_error_class("TypingError");
    case HD_ERR_UNSUPPORTED: return hd_py_error_class("UnsupportedError");
    case HD_ERR_TOOLCHAIN: return hd_py_error_class("ToolchainError");
    case HD_ERR_SUPPORT: return hd_py_error_class("CudaSupportError");
    case HD_ERR_CAPTURE: return hd_py_error_class("CaptureError");
    case HD_ERR_GRADIENT: return hd_py_error_class("GradientError");
    case HD_ERR_DRIVER: return hd_py_error_class("CudaAPIError");
    default: return hd_py_error_class("InternalError");
    }
}

PyObject *hd_py_raise(const hd_error *err)
{
    if (err->status == HD_ERR_HOST && PyErr_Occurred())
        return NULL;
    PyErr_Clear();
    PyObject *type = class_for(err->status);
    /* "%s" mends bad UTF-8: the text may quote a path or a compiler, or be cut short inside a character. */
    PyObject *message = type ? PyUnicode_FromFormat("%s", err->text) : NULL;
    if (message && err->status == HD_ERR_DRIVER)
        message = Py_BuildValue("(iN)", err->code, message);
    if (message)
        PyErr_SetObject(type, message);
    Py_XDECREF(message);
    Py_XDECREF(type);
    return NULL;
}

static bool is_own_frame(PyFrameObject *frame)
{
    PyObject *globals = PyFrame_GetGlobals(frame), *name = PyDict_GetItemString(globals, "__name__");
    const char *text = name && PyUnicode_Check(name) ? PyUnicode_AsUTF8(name) : "";
    if (!text)
        PyErr_Clear();
    bool own = text && strncmp(text, "heddle.", strlen("heddle.")) == 0;
    Py_DECREF(globals);
    return own;
}

static int level_of_user(void)
{
    int level = 1;
    PyFrameObject *frame = PyThreadState_GetFrame(PyThreadState_Get());
    for (; frame && is_own_frame(frame); level++) {
        PyFrameObject *caller = PyFrame_GetBack(frame);
        Py_DECREF(frame);
        frame = caller;
    }
    Py_XDECREF(frame);
    return level;
}

int hd_py_warn(const char *class_name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    PyObject *type = message ? hd_py_error_class(class_name) : NULL;
    int result = type ? PyErr_WarnFormat(type, level_of_user(), "%U", message) : -1;
    Py_XDECREF(type);
    Py_XDECREF(message);
    return result;
}
