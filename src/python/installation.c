/* What `heddle info` and `heddle cache` ask about this machine. */
#include "python/host.h"

#include "backends/cpu/cc.h"
#include "backends/cuda/nvrtc.h"
#include "runtime/cuda_source.h"
#include "runtime/disk_cache.h"

static PyObject *find_cc(PyObject *module, PyObject *Py_UNUSED(nothing))
{
    const char *path;
    hd_error err;
    return hd_cc_find(&path, &err) == HD_OK ? PyUnicode_DecodeFSDefault(path) : hd_py_raise(&err);
}

static PyObject *cc_lacks_vectors(PyObject *module, PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(hd_cc_lacks_vectors());
}

static PyObject *find_nvrtc(PyObject *module, PyObject *args)
{
    hd_nvrtc_target target = {.driver_version = hd_cuda_driver_version()};
    if (!PyArg_ParseTuple(args, "i:_find_nvrtc", &target.arch))
        return NULL;
    const char *path;
    int version;
    hd_error err;
    if (hd_nvrtc_find(target, &path, &err) != HD_OK ||
        hd_cuda_compiler_version(target.arch, &version, &err) != HD_OK)
        return hd_py_raise(&err);
    return Py_BuildValue("Ni", PyUnicode_DecodeFSDefault(path), version);
}

static PyObject *survey_cache(PyObject *module, PyObject *clear)
{
    hd_settings settings;
    hd_error err;
    if (hd_settings_read(&settings, &err) != HD_OK)
        return hd_py_raise(&err);
    if (clear == Py_True)
        hd_disk_cache_clear(settings.cache_folder);
    size_t count, bytes;
    bool usable = hd_disk_cache_measure(settings.cache_folder, &count, &bytes);
    return Py_BuildValue("NNnni", PyUnicode_DecodeFSDefault(settings.cache_folder), PyBool_FromLong(usable),
                         (Py_ssize_t)count, (Py_ssize_t)bytes, settings.cache_megabytes);
}

static PyMethodDef functions[] = {
    {"_find_cc", find_cc, METH_NOARGS, "The path of the C compiler."},
    {"_cc_lacks_vectors", cc_lacks_vectors, METH_NOARGS, "Whether it has turned out too old for gangs."},
    {"_find_nvrtc", find_nvrtc, METH_VARARGS, "The path and the version of the NVRTC for an architecture."},
    {"_survey_cache", survey_cache, METH_O,
     "The folder, whether it is private, its entries, their bytes, and the limit in MiB. True clears it "
     "first."},
    {0},
};

int hd_py_add_installation(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
