/* Advice on a kernel: the compiler's warnings, a launch's bounds, and whether numba would call it slow. */
#include "python/kernel/kernel.h"

enum { FEW_BLOCKS = 128, CUDA_ERROR_INVALID_VALUE = 1 };

/* The dict of heddle.cuda.core.config, and its keys: programs assign to them at any time. */
static PyObject *settings, *low_occupancy, *implicit_copy, *silence;

static bool is_on(PyObject *name)
{
    PyObject *value = PyDict_GetItem(settings, name);
    return value && PyLong_Check(value) && PyObject_IsTrue(value) == 1;
}

static int find_settings(void)
{
    PyObject *module = PyImport_ImportModule("heddle.cuda.core.config");
    settings = module ? Py_NewRef(PyModule_GetDict(module)) : NULL;
    Py_XDECREF(module);
    return settings ? 0 : -1;
}

int hd_py_warn_of_host_arrays(void)
{
    if (!is_on(implicit_copy) || is_on(silence))
        return 0;
    return hd_py_warn("NumbaPerformanceWarning",
                      "Host array used in CUDA kernel will incur a copy overhead at each launch\n"
                      "  hint: make a device array once, with cuda.to_device");
}

int hd_py_warn_of_few_blocks(double blocks)
{
    if (!settings && find_settings() < 0)
        return -1;
    if (blocks >= FEW_BLOCKS || !is_on(low_occupancy) || is_on(silence))
        return 0;
    return hd_py_warn("NumbaPerformanceWarning",
                      "Grid size %d leaves much of a GPU idle, through low occupancy", (int)blocks);
}

/* A kernel is typed again for each signature, so it keeps the messages that it has given. */
void hd_py_warn_of_typing(hd_host *host, void *function, const hd_place *place, const char *message)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    PyObject *kept = ((hd_py_kernel *)function)->identities;
    PyObject *text = hd_py_keep(reader, PyUnicode_FromString(message));
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(kept); i++)
        if (PyUnicode_Check(PyList_GET_ITEM(kept, i)) &&
            PyUnicode_Compare(PyList_GET_ITEM(kept, i), text) == 0)
            return;
    PyObject *class = hd_py_import(reader, "heddle.errors", "NumbaTypeSafetyWarning");
    if (PyErr_WarnExplicit(class, message, place->file, place->line, NULL, NULL) < 0 ||
        PyList_Append(kept, text) < 0)
        hd_py_reader_fail(reader);
}

static double product(const uint32_t sizes[3])
{
    return (double)sizes[0] * sizes[1] * sizes[2];
}

/* The CPU backend allows as much shared memory as the largest GPUs, so it would hide that most have less. */
static int warn_of_large_shared_memory(uint32_t bytes)
{
    enum { COMMON_SHARED_BYTES = 99 << 10 };
    if (bytes <= COMMON_SHARED_BYTES)
        return 0;
    hd_device *device = hd_py_current_device();
    if (!device)
        return -1;
    if (hd_device_is_gpu(device) || bytes > hd_device_describe(device)->max_shared_bytes)
        return 0;
    return hd_py_warn(
        "HeddleWarning",
        "this launch has %u bytes of shared memory, which the CPU backend allows, but most GPUs do "
        "not: they give a block from 48 to 99 KiB",
        bytes);
}

static int check_shape(const hd_py_kernel *kernel, const hd_launch_shape *shape)
{
    int bound = kernel->limits.most_threads;
    if (bound && product(shape->block) > bound) {
        hd_error err;
        hd_fail(&err, HD_ERR_DRIVER,
                "CUDA_ERROR_INVALID_VALUE: cannot launch a block of (%u, %u, %u): the kernel's launch_bounds "
                "allow %d threads",
                shape->block[0], shape->block[1], shape->block[2], bound);
        err.code = CUDA_ERROR_INVALID_VALUE;
        hd_py_raise(&err);
        return -1;
    }
    if (warn_of_large_shared_memory(shape->shared_bytes) < 0)
        return -1;
    return hd_py_warn_of_few_blocks(product(shape->grid));
}

PyObject *hd_py_review_launcher(hd_py_kernel *kernel, const hd_launch_shape *shape, PyObject *launcher)
{
    if (check_shape(kernel, shape) < 0)
        Py_CLEAR(launcher);
    else if (PyList_GET_SIZE(kernel->extensions))
        Py_SETREF(launcher, PyObject_CallMethod((PyObject *)kernel, "_extend", "O", launcher));
    return launcher;
}

static PyObject *warn(PyObject *module, PyObject *args)
{
    const char *class_name, *message;
    if (!PyArg_ParseTuple(args, "ss:_warn", &class_name, &message) ||
        hd_py_warn(class_name, "%s", message) < 0)
        return NULL;
    Py_RETURN_NONE;
}

static PyObject *try_mappings(PyObject *module, PyObject *args)
{
    hd_trial_settings trial = {0};
    if (!PyArg_ParseTuple(args, "i|i:_try_mappings", &trial.magnification, &trial.shared_bytes))
        return NULL;
    if (trial.magnification < 0 || trial.shared_bytes < 0)
        return PyErr_Format(PyExc_ValueError, "a trial's settings cannot be negative");
    hd_trial = trial;
    Py_RETURN_NONE;
}

int hd_py_add_advice(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"_warn", warn, METH_VARARGS, "Warns with a class of heddle.errors, at the user's line."},
        {"_try_mappings", try_mappings, METH_VARARGS,
         "Has any device rearrange launches as a GPU would rearrange larger ones, for the tests."},
        {0}};
    low_occupancy = PyUnicode_InternFromString("CUDA_LOW_OCCUPANCY_WARNINGS");
    implicit_copy = PyUnicode_InternFromString("CUDA_WARN_ON_IMPLICIT_COPY");
    silence = PyUnicode_InternFromString("DISABLE_PERFORMANCE_WARNINGS");
    return low_occupancy && implicit_copy && silence ? PyModule_AddFunctions(module, functions) : -1;
}
