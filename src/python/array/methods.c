/* The methods that copy, cast and fill a device array, and the way to those that are written in Python. */
#include "python/array/compute.h"

#include "loops/loop.h"

/* Turns NumPy's "A" into the order that it stands for. */
static NPY_ORDER settle_order(const hd_view *view, NPY_ORDER order)
{
    if (order != NPY_ANYORDER)
        return order;
    bool fortran = hd_view_is_contiguous(view, HD_ORDER_F) && !hd_view_is_contiguous(view, HD_ORDER_C);
    return fortran ? NPY_FORTRANORDER : NPY_CORDER;
}

PyObject *hd_py_array_copy(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    NPY_ORDER order = NPY_CORDER;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "|O&:copy", (char *[]){"order", NULL},
                                     PyArray_OrderConverter, &order))
        return NULL;
    hd_view view = hd_py_view_of(self);
    return hd_py_array_duplicate(self, settle_order(&view, order), NULL);
}

PyObject *hd_py_array_store_whole(hd_py_array *self, PyObject *value)
{
    hd_view view = hd_py_view_of(self);
    return hd_py_array_store(self, &view, self->dtype, value, NULL) < 0 ? NULL : Py_NewRef(self);
}

static bool has_order(const hd_view *view, NPY_ORDER order)
{
    bool in_c = hd_view_is_contiguous(view, HD_ORDER_C), in_fortran = hd_view_is_contiguous(view, HD_ORDER_F);
    return order == NPY_KEEPORDER || (order != NPY_FORTRANORDER && in_c) ||
           (order != NPY_CORDER && in_fortran);
}

/* Only the elements can say how long a string must be, or which unit a time has. */
static bool is_incomplete(PyArray_Descr *dtype)
{
    return !PyDataType_ELSIZE(dtype) || PyDataType_HASSUBARRAY(dtype) ||
           (PyDataType_ISDATETIME(dtype) &&
            ((PyArray_DatetimeDTypeMetaData *)PyDataType_C_METADATA(dtype))->meta.base == NPY_FR_GENERIC);
}

static PyObject *cast_into_new(hd_py_array *self, PyArray_Descr *dtype, NPY_ORDER order)
{
    PyObject *source = Py_NewRef(self);
    hd_view layout = hd_py_view_of(self);
    order = settle_order(&layout, order);
    if (is_incomplete(dtype)) {
        Py_SETREF(source, PyObject_CallMethod(source, "__array__", "O", dtype));
        dtype = source ? hd_py_any_view(source, &layout) : NULL;
    }
    hd_error err;
    PyObject *made = NULL;
    layout.item_size = dtype ? PyDataType_ELSIZE(dtype) : 0;
    if (dtype && hd_view_check(&layout, &err) != HD_OK) {
        hd_py_raise(&err);
    } else if (dtype) {
        if (order == NPY_KEEPORDER)
            hd_view_repack(&layout);
        else
            hd_view_pack(&layout, order == NPY_FORTRANORDER ? HD_ORDER_F : HD_ORDER_C);
        made = hd_py_array_allocate(&layout, dtype, hd_py_array_stream(self, NULL), self->stream);
    }
    if (made)
        Py_SETREF(made, hd_py_array_store_whole((hd_py_array *)made, source));
    Py_XDECREF(source);
    return made;
}

static PyObject *convert(hd_py_array *self, PyArray_Descr *dtype, NPY_ORDER order, NPY_CASTING casting,
                         bool copy)
{
    hd_view view = hd_py_view_of(self);
    if (hd_py_check_dtype(dtype) < 0)
        return NULL;
    if (!copy && PyArray_EquivTypes(dtype, self->dtype) && has_order(&view, order))
        return Py_NewRef(self);
    if (!PyArray_CanCastTypeTo(self->dtype, dtype, casting))
        return PyErr_Format(PyExc_TypeError, "cannot cast %S to %S by this rule of casting", self->dtype,
                            dtype);
    return cast_into_new(self, dtype, order);
}

PyObject *hd_py_array_astype(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *given;
    PyArray_Descr *dtype;
    NPY_ORDER order = NPY_KEEPORDER;
    NPY_CASTING casting = NPY_UNSAFE_CASTING;
    int copy = true;
    if (!PyArg_ParseTupleAndKeywords(
            args, kwargs, "O|O&O&$p:astype", (char *[]){"dtype", "order", "casting", "copy", NULL}, &given,
            PyArray_OrderConverter, &order, PyArray_CastingConverter, &casting, &copy) ||
        !PyArray_DescrConverter(given, &dtype))
        return NULL;
    PyObject *result = convert(self, dtype, order, casting, copy);
    Py_DECREF(dtype);
    return result;
}

PyObject *hd_py_array_fill(hd_py_array *self, PyObject *args, PyObject *kwargs)
{
    PyObject *value;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "O:fill", (char *[]){"value", NULL}, &value))
        return NULL;
    bool has_axes = hd_py_is_array(value)  ? ((hd_py_array *)value)->ndim > 0
                    : PyArray_Check(value) ? PyArray_NDIM((PyArrayObject *)value) > 0
                                           : PyList_Check(value);
    if (has_axes)
        return PyErr_Format(PyExc_ValueError, "fill() takes one element: to broadcast, write a[...] = value");
    hd_view view = hd_py_view_of(self);
    return hd_py_array_store(self, &view, self->dtype, value, NULL) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *hd_py_array_overlaps(hd_py_array *self, PyObject *other)
{
    if (!hd_py_is_array(other))
        Py_RETURN_FALSE;
    hd_view mine = hd_py_view_of(self), theirs = hd_py_view_of((hd_py_array *)other);
    return PyBool_FromLong(hd_views_overlap(&mine, &theirs));
}

PyObject *hd_py_array_find_method(const char *name)
{
    static PyObject *module;
    module = module ? module : PyImport_ImportModule("heddle._arrays.methods");
    return module ? PyObject_GetAttrString(module, name) : NULL;
}

static bool is_called_by_numpy(void)
{
    PyObject *globals = PyEval_GetGlobals();
    PyObject *module = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
    const char *name = module && PyUnicode_Check(module) ? PyUnicode_AsUTF8(module) : NULL;
    PyErr_Clear();
    return name && strncmp(name, "numpy.", strlen("numpy.")) == 0;
}

/* np.sum(a) calls a.sum() if there is one, but must give a result on the host. __array_function__ could see
 * to that, but xarray and Dask take an object that has it for an array with all of NumPy's functions. */
PyObject *hd_py_array_get_method(PyObject *self, void *name)
{
    if (is_called_by_numpy())
        return PyErr_Format(PyExc_AttributeError, "a device array does not offer %s() to NumPy", name);
    PyObject *function = hd_py_array_find_method(name);
    PyObject *method = function ? PyMethod_New(function, self) : NULL;
    Py_XDECREF(function);
    return method;
}
