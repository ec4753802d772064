/* The Profiler type: a running profile, from which heddle/_profile makes its report. */
#include "python/host.h"

#include "base/clock.h"
#include "runtime/profile.h"

/* Measuring the CPU's memory takes a while, and is of no use for launches that move less than this. */
enum { FEWEST_BYTES_TO_COMPARE = 1 << 20 };

typedef struct {
    PyObject_HEAD
    hd_profile profile;
    int64_t start;
    bool stopped;
} profiler;

static PyObject *profiler_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    profiler *self = (profiler *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->start = hd_nanoseconds();
    hd_profile_start(&self->profile);
    return (PyObject *)self;
}

static void profiler_free(PyObject *object)
{
    profiler *self = (profiler *)object;
    hd_error ignored;
    if (!self->stopped)
        hd_profile_stop(&self->profile, false, &ignored);
    hd_profile_clear(&self->profile);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *list_notes(const hd_label *label)
{
#define AS_NAME(id, name) name,
    static const char *const kinds[] = {HD_NOTE_KINDS(AS_NAME)};
    PyObject *list = PyList_New(label->count);
    for (int i = 0; list && i < label->count; i++) {
        hd_note note = label->notes[i];
        PyObject *item = Py_BuildValue("sNiN", kinds[note.kind], PyUnicode_DecodeFSDefault(note.file),
                                       note.line, PyUnicode_FromFormat("%s", note.text));
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *describe(const hd_account *account)
{
    double bandwidth = 0;
    bool gpu = hd_device_is_gpu(account->device);
    if (gpu || account->bytes >= (double)account->launches * FEWEST_BYTES_TO_COMPARE)
        HD_WITHOUT_GIL(bandwidth, hd_device_bandwidth(account->device));
    const hd_device_info *info = hd_device_describe(account->device);
    return Py_BuildValue("N(iNN)dLLLdd", list_notes(account->label), info->ordinal,
                         PyUnicode_FromFormat("%s", info->name), PyBool_FromLong(gpu), bandwidth,
                         (long long)account->launches, (long long)account->untimed,
                         (long long)account->staged, account->seconds, account->bytes);
}

static PyObject *stop(profiler *self, PyObject *wait)
{
    if (self->stopped)
        return PyErr_Format(PyExc_RuntimeError, "the profile has stopped already");
    self->stopped = true;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_profile_stop(&self->profile, wait == Py_True, &err));
    if (status != HD_OK)
        return hd_py_raise(&err);
    double seconds = (double)(hd_nanoseconds() - self->start) / 1e9;
    PyObject *list = PyList_New(0);
    for (int bucket = 0; bucket < HD_PROFILE_BUCKETS; bucket++) {
        for (const hd_account *each = self->profile.accounts[bucket]; list && each; each = each->next) {
            PyObject *item = describe(each);
            if (!item || PyList_Append(list, item) < 0)
                Py_CLEAR(list);
            Py_XDECREF(item);
        }
    }
    return list ? Py_BuildValue("Ndd", list, self->profile.compiling_seconds, seconds) : NULL;
}

static PyMethodDef methods[] = {
    {"stop", HD_METHOD(stop), METH_O,
     "stop($self, wait, /)\n--\n\nThe accounts, the seconds of compiling, and the seconds in all."},
    {0},
};

static PyTypeObject profiler_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Profiler",
    .tp_doc = "Counts and times the process's launches, from when it is made.",
    .tp_basicsize = sizeof(profiler),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = profiler_new,
    .tp_dealloc = profiler_free,
    .tp_methods = methods,
};

int hd_py_add_profile(PyObject *module)
{
    return PyModule_AddType(module, &profiler_type);
}
