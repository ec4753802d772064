/* The Kernel type: a Python function with its options. heddle.cuda adds the methods that users call. */
#include "python/kernel/kernel.h"

#include "export/format.h"

#include <structmember.h>

/* A misspelt variable must not pass for a run that found nothing. */
static int read_switch(const char *name, bool *on)
{
    const char *setting = getenv(name);
    if (!setting || !*setting)
        return 0;
    *on = strcmp(setting, "1") == 0;
    if (*on || strcmp(setting, "0") == 0)
        return 0;
    PyErr_Format(PyExc_ValueError, "%s must be 0 or 1, not '%s'", name, setting);
    return -1;
}

/* `check` is None, a bool, or the one string that HEDDLE_CHECK may hold too. */
static int read_checking(hd_py_kernel *self, PyObject *check)
{
    const char *setting = getenv("HEDDLE_CHECK");
    bool checks_all = setting && strcmp(setting, "allow-global-races") == 0;
    self->allows_global_races = checks_all || PyUnicode_Check(check);
    if (!checks_all && read_switch("HEDDLE_CHECK", &checks_all) < 0)
        return -1;
    self->check = check == Py_True || PyUnicode_Check(check) ? HD_CHECKED
                  : check == Py_None && checks_all           ? HD_CHECKED_AS_ENTRY
                                                             : HD_UNCHECKED;
    return 0;
}

/* heddle.cuda has checked the options. */
static int read_options(hd_py_kernel *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"function",      "device",
                            "debug",         "opt",
                            "fastmath",      "lineinfo",
                            "fma",           "launch_bounds",
                            "max_registers", "shared_memory_carveout",
                            "check",         "weak_floats",
                            "deterministic", NULL};
    PyObject *function, *bounds = NULL, *check = Py_None, *weak_floats = Py_None;
    int device = false, debug = false, optimize = true, fastmath = false, lineinfo = false, fma = true;
    int deterministic = false;
    hd_limits *limits = &self->limits;
    self->carveout = -1;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!|$ppppppO!iiOOp:Kernel", names, &PyFunction_Type,
                                     &function, &device, &debug, &optimize, &fastmath, &lineinfo, &fma,
                                     &PyTuple_Type, &bounds, &limits->most_registers, &self->carveout, &check,
                                     &weak_floats, &deterministic))
        return -1;
    self->function = Py_NewRef(function);
    self->device = device;
    self->debug = debug;
    self->optimize = optimize;
    bool specializes = true;
    if (read_checking(self, check) < 0 || read_switch("HEDDLE_OPTIMIZE", &specializes) < 0 ||
        read_switch("HEDDLE_CHECK_CUDA", &self->checks_cuda) < 0 ||
        read_switch("HEDDLE_WEAK_FLOATS", &self->weak_floats) < 0)
        return -1;
    self->chooses_floats = weak_floats != Py_None;
    self->weak_floats = self->chooses_floats ? weak_floats == Py_True : self->weak_floats;
    self->specialize = optimize && !self->check && specializes;
    self->fastmath = fastmath;
    self->lineinfo = lineinfo || debug;
    self->fma = fma;
    self->deterministic = deterministic;
    return !bounds || PyArg_ParseTuple(bounds, "|iii:launch_bounds", &limits->most_threads,
                                       &limits->fewest_blocks, &limits->most_cluster_blocks)
               ? 0
               : -1;
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    hd_py_kernel *self = (hd_py_kernel *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->identities = PyList_New(0);
    self->extensions = PyList_New(0);
    if (!self->identities || !self->extensions || read_options(self, args, keywords) < 0)
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* There is no tp_clear, so `function` is never NULL: every cycle passes through something that has one. */
static int kernel_traverse(PyObject *object, visitproc visit, void *arg)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    Py_VISIT(self->function);
    Py_VISIT(self->declared);
    Py_VISIT(self->extensions);
    Py_VISIT(self->link);
    Py_VISIT(self->identities);
    return 0;
}

static void kernel_free(PyObject *object)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    PyObject_GC_UnTrack(object);
    hd_py_programs_free(self);
    Py_XDECREF(self->function);
    Py_XDECREF(self->extensions);
    Py_XDECREF(self->link);
    Py_XDECREF(self->declared);
    Py_XDECREF(self->identities);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *kernel_declare(PyObject *object, PyObject *signatures)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    if (self->declared || !PyTuple_Check(signatures))
        return PyErr_Format(PyExc_TypeError, "a kernel is declared once, with a tuple of signatures");
    self->declared = Py_NewRef(signatures);
    self->frozen = !self->device;
    Py_RETURN_NONE;
}

static PyObject *kernel_argument_types(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    PyObject *list = PyList_New(0);
    for (hd_py_program *program = ((hd_py_kernel *)object)->programs; program && list;
         program = program->next) {
        PyObject *types = hd_py_program_types(program);
        if (!types || PyList_Append(list, types) < 0)
            Py_CLEAR(list);
        Py_XDECREF(types);
    }
    return list;
}

static PyObject *kernel_add_program(PyObject *object, PyObject *signature)
{
    return hd_py_program_declare((hd_py_kernel *)object, signature) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *add_program_for(PyObject *object, PyObject *const *objects, size_t count, PyObject *keywords)
{
    hd_py_arguments arguments;
    hd_stream *stream = hd_py_stream(NULL);
    if (!stream)
        return NULL;
    bool collected = hd_py_arguments_collect(&arguments, stream, objects, (Py_ssize_t)count) == 0;
    hd_py_staging *staging = collected ? hd_py_staging_plan(&arguments, stream) : NULL;
    bool added = staging && hd_py_program_for((hd_py_kernel *)object, &arguments);
    hd_py_staging_free(staging);
    return hd_py_arguments_release(&arguments) == 0 && added ? Py_NewRef(Py_None) : NULL;
}

static PyObject *kernel_add_program_for(PyObject *object, PyObject *args)
{
    return hd_py_call_sheltered(add_program_for, object, PySequence_Fast_ITEMS(args),
                                (size_t)PyTuple_GET_SIZE(args), NULL);
}

static PyObject *kernel_retire(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    return hd_py_programs_retire((hd_py_kernel *)object) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *kernel_result_type(PyObject *object, PyObject *signature)
{
    return hd_py_result_type((hd_py_kernel *)object, signature);
}

static hd_py_program *program_at(PyObject *kernel, int index)
{
    hd_py_program *program = ((hd_py_kernel *)kernel)->programs;
    for (; program && index; index--)
        program = program->next;
    return program ? program
                   : (hd_py_program *)PyErr_Format(PyExc_IndexError, "the kernel has no such program");
}

static PyObject *kernel_expression_types(PyObject *object, PyObject *args)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    int index;
    PyObject *signature;
    if (!PyArg_ParseTuple(args, "iO:_expression_types", &index, &signature))
        return NULL;
    const hd_py_program *program = self->device ? NULL : program_at(object, index);
    return program || self->device ? hd_py_expression_types(self, program, signature) : NULL;
}

static hd_py_code_form form_named(const char *name)
{
    static const char *const names[] = {[HD_PY_SOURCE] = "source",
                                        [HD_PY_ASSEMBLY] = "assembly",
                                        [HD_PY_CUBIN] = "cubin",
                                        [HD_PY_LTOIR] = "ltoir",
                                        [HD_PY_REMARKS] = "remarks"};
    for (int form = 0; form < HD_COUNT(names); form++)
        if (strcmp(name, names[form]) == 0)
            return (hd_py_code_form)form;
    return HD_PY_ASSEMBLY;
}

static PyObject *kernel_code(PyObject *object, PyObject *args)
{
    int index, arch;
    const char *form;
    const hd_py_program *program =
        PyArg_ParseTuple(args, "iis:_code", &index, &arch, &form) ? program_at(object, index) : NULL;
    return program ? hd_py_variant_code((hd_py_kernel *)object, program, arch, form_named(form)) : NULL;
}

static PyObject *kernel_export(PyObject *object, PyObject *args)
{
    PyObject *signature;
    hd_foreign exported = {0};
    const char *abi, *form;
    int arch;
    if (!PyArg_ParseTuple(args, "Ossis:_export", &signature, &exported.name, &abi, &arch, &form))
        return NULL;
    exported.abi = strcmp(abi, "c") == 0       ? HD_C_ABI
                   : strcmp(abi, "numba") == 0 ? HD_NUMBA_ABI
                                               : HD_KERNEL_ABI;
    return hd_py_export((hd_py_kernel *)object, signature, exported, arch, form_named(form));
}

static PyObject *kernel_file(PyObject *object, PyObject *signature)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    const hd_py_program *program = hd_py_program_declare(self, signature);
    if (!program)
        return NULL;
    uint32_t flags = (self->optimize ? HD_EXPORT_OPTIMIZE : 0) | (self->fastmath ? HD_EXPORT_FASTMATH : 0) |
                     (self->lineinfo ? HD_EXPORT_LINEINFO : 0);
    hd_arena arena = {0};
    hd_blob file;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_export_write(program->typed, flags, self->limits, &arena, &file, &err));
    PyObject *bytes =
        status == HD_OK ? PyBytes_FromStringAndSize(file.data, (Py_ssize_t)file.size) : hd_py_raise(&err);
    hd_arena_free(&arena);
    return bytes;
}

static PyObject *kernel_resources(PyObject *object, PyObject *args)
{
    int index;
    hd_py_program *program =
        PyArg_ParseTuple(args, "i:_resources", &index) ? program_at(object, index) : NULL;
    return program ? hd_py_variant_resources((hd_py_kernel *)object, program) : NULL;
}

static PyObject *kernel_is_cooperative(PyObject *object, PyObject *args)
{
    int index;
    const hd_py_program *program =
        PyArg_ParseTuple(args, "i:_is_cooperative", &index) ? program_at(object, index) : NULL;
    return program ? PyBool_FromLong(program->typed->cooperative) : NULL;
}

static PyObject *kernel_resident_blocks(PyObject *object, PyObject *args)
{
    int index, threads, shared_bytes;
    hd_py_program *program = PyArg_ParseTuple(args, "iii:_resident_blocks", &index, &threads, &shared_bytes)
                                 ? program_at(object, index)
                                 : NULL;
    return program ? hd_py_variant_resident_blocks((hd_py_kernel *)object, program, (uint32_t)threads,
                                                   (uint32_t)shared_bytes)
                   : NULL;
}

/* Defines visit_NAME: kernel_NAME, during which no other thread's recompile() frees a program. */
#define DEFINE_VISIT(name)                                          \
    static PyObject *visit_##name(PyObject *object, PyObject *args) \
    {                                                               \
        hd_py_programs_enter((hd_py_kernel *)object);               \
        PyObject *result = kernel_##name(object, args);             \
        hd_py_programs_leave((hd_py_kernel *)object);               \
        return result;                                              \
    }

DEFINE_VISIT(add_program)
DEFINE_VISIT(add_program_for)
DEFINE_VISIT(argument_types)
DEFINE_VISIT(expression_types)
DEFINE_VISIT(code)
DEFINE_VISIT(file)
DEFINE_VISIT(resources)
DEFINE_VISIT(resident_blocks)

static PyMethodDef kernel_methods[] = {
    {"_declare", kernel_declare, METH_O, "Takes no other signatures from now on."},
    {"_add_program", visit_add_program, METH_O, "Types the kernel for one signature."},
    {"_add_program_for", visit_add_program_for, METH_VARARGS, "Types it as a launch would."},
    {"_retire", kernel_retire, METH_NOARGS, "Forgets every program."},
    {"_result_type", kernel_result_type, METH_O, "Types a device function for one signature."},
    {"_expression_types", visit_expression_types, METH_VARARGS,
     "The names of types, by place in the source."},
    {"_argument_types", visit_argument_types, METH_NOARGS, "A Tuple for each program, oldest first."},
    {"_code", visit_code, METH_VARARGS, "The source, the assembly or the cubin of one program."},
    {"_export", kernel_export, METH_VARARGS, "Compiles the function for other code to call or launch."},
    {"_file", visit_file, METH_O, "The bytes that libheddle loads, for one signature."},
    {"_resources", visit_resources, METH_VARARGS, "What one program takes of the current device."},
    {"_is_cooperative", kernel_is_cooperative, METH_VARARGS, "Whether one program uses the grid group."},
    {"_resident_blocks", visit_resident_blocks, METH_VARARGS, "How many of its blocks the device holds."},
    {0},
};

static PyMemberDef kernel_members[] = {
    {"py_func", T_OBJECT, offsetof(hd_py_kernel, function), READONLY, "The Python function."},
    {"extensions", T_OBJECT, offsetof(hd_py_kernel, extensions), READONLY,
     "A list of objects whose prepare_args converts each argument."},
    {"_declared", T_OBJECT, offsetof(hd_py_kernel, declared), READONLY, NULL},
    {"_link", T_OBJECT, offsetof(hd_py_kernel, link), 0, NULL},
    {"_frozen", T_BOOL, offsetof(hd_py_kernel, frozen), 0, NULL},
    {0},
};

static PyMappingMethods kernel_mapping = {.mp_subscript = hd_py_configure};

PyTypeObject hd_py_kernel_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.Kernel",
    .tp_doc = "A Python function that is compiled for each list of argument types that it is launched with.",
    .tp_basicsize = sizeof(hd_py_kernel),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .tp_new = kernel_new,
    .tp_traverse = kernel_traverse,
    .tp_dealloc = kernel_free,
    .tp_as_mapping = &kernel_mapping,
    .tp_methods = kernel_methods,
    .tp_members = kernel_members,
};

int hd_py_add_kernel(PyObject *module)
{
    if (PyModule_AddType(module, &hd_py_kernel_type) < 0 || PyModule_AddType(module, &hd_py_hint_type) < 0 ||
        hd_py_add_advice(module) < 0)
        return -1;
    return PyModule_AddType(module, &hd_py_launcher_type);
}
