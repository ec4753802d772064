/* The extension module, heddle._core. Importing it touches no driver, so it is safe before a fork. */
#define HD_DEFINES_NUMPY_API
#include "python/algorithms/algorithms.h"
#include "python/operators/scope.h"

static int add_folder(PyObject *folders, PyObject *path)
{
    if (!path || !PyUnicode_Check(path))
        return 0;
    return PyList_Append(folders, path);
}

/* NVIDIA's wheels lie on sys.path, and a conda environment's libraries under sys.prefix. */
static int tell_runtime_where_python_is(void)
{
    static PyObject *encoded; /* the runtime keeps its bytes */
    PyObject *path = PySys_GetObject("path"), *folders = PyList_New(0);
    int result = folders ? 0 : -1;
    for (Py_ssize_t i = 0; result == 0 && path && PyList_Check(path) && i < PyList_GET_SIZE(path); i++)
        result = add_folder(folders, PyList_GET_ITEM(path, i));
    if (result == 0)
        result = add_folder(folders, PySys_GetObject("prefix"));
    PyObject *colon = result == 0 ? PyUnicode_FromString(":") : NULL;
    PyObject *joined = colon ? PyUnicode_Join(colon, folders) : NULL;
    encoded = joined ? PyUnicode_EncodeFSDefault(joined) : NULL;
    Py_XDECREF(joined);
    Py_XDECREF(colon);
    Py_XDECREF(folders);
    if (!encoded)
        return -1;
    hd_runtime_search_in(PyBytes_AS_STRING(encoded));
    return 0;
}

static int introduce_to_dask(PyObject *module)
{
    PyObject *hooks = PyImport_ImportModule("heddle._dask");
    Py_XDECREF(hooks);
    return hooks ? 0 : -1;
}

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "heddle._core",
    .m_doc = "heddle's compiler and runtime. It is private: use heddle.cuda.",
    .m_size = -1,
};

static int (*const parts[])(PyObject *module) = {
    hd_py_add_device,       hd_py_add_stream,       hd_py_add_event,  hd_py_add_block,
    hd_py_add_exchange,     hd_py_add_array,        hd_py_add_kernel, hd_py_add_ufunc,
    hd_py_add_libdevice,    hd_py_add_strided_view, hd_py_add_buffer, hd_py_add_cuda_source,
    hd_py_add_installation, hd_py_add_shelter,      hd_py_add_warp,   hd_py_add_profile,
    introduce_to_dask,      hd_py_add_graph,        hd_py_add_tape,   hd_py_add_algorithms,
    hd_py_add_scope,        hd_py_add_xla,
};

PyMODINIT_FUNC PyInit__core(void)
{
    if (_import_array() < 0 || tell_runtime_where_python_is() < 0)
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    for (int i = 0; module && i < HD_COUNT(parts); i++)
        if (parts[i](module) < 0)
            Py_CLEAR(module);
    return module;
}
