/* The Kernel type: a Python function with its options. heddle.cuda adds the methods that users call. */
#include "python/kernel/kernel.h"

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"function", "debug", "opt", "fastmath", "lineinfo", "fma", NULL};
    PyObject *function;
    int debug = false, optimize = true, fastmath = false, lineinfo = false, fma = true;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!|$ppppp:Kernel", names, &PyFunction_Type, &function,
                                     &debug, &optimize, &fastmath, &lineinfo, &fma))
        return NULL;
    hd_py_kernel *self = (hd_py_kernel *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    self->function = Py_NewRef(function);
    self->debug = debug;
    self->optimize = optimize;
    self->specialize = optimize && !hd_py_setting_is("HEDDLE_OPTIMIZE", "0");
    self->fastmath = fastmath;
    self->lineinfo = lineinfo || debug;
    self->fma = fma;
    self->identities = PyList_New(0);
    if (!self->identities)
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* There is no tp_clear, so `function` is never NULL: every cycle passes through something that has one. */
static int kernel_traverse(PyObject *object, visitproc visit, void *arg)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    Py_VISIT(self->function);
    Py_VISIT(self->declared);
    Py_VISIT(self->identities);
    return 0;
}

static void kernel_free(PyObject *object)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    PyObject_GC_UnTrack(object);
    hd_py_programs_free(self);
    Py_DECREF(self->function);
    Py_XDECREF(self->declared);
    Py_XDECREF(self->identities);
    Py_TYPE(object)->tp_free(object);
}

static PyObject *kernel_declare(PyObject *object, PyObject *args)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    PyObject *signatures;
    int device;
    if (!PyArg_ParseTuple(args, "O!p:_declare", &PyTuple_Type, &signatures, &device))
        return NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(signatures); i++) {
        PyObject *signature = PyTuple_GET_ITEM(signatures, i);
        if (device ? hd_py_check_device_function(self, signature) < 0
                   : !hd_py_program_declare(self, signature))
            return NULL;
    }
    Py_XSETREF(self->declared, Py_NewRef(signatures));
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

static PyObject *kernel_text(PyObject *object, PyObject *args)
{
    hd_py_kernel *self = (hd_py_kernel *)object;
    int index, assembly;
    PyObject *gpu;
    if (!PyArg_ParseTuple(args, "iOp:_text", &index, &gpu, &assembly))
        return NULL;
    const hd_py_program *program = self->programs;
    for (; program && index; index--)
        program = program->next;
    if (!program)
        return PyErr_Format(PyExc_IndexError, "the kernel has no such program");
    hd_device *device = hd_py_current_device();
    if (!device)
        return NULL;
    return hd_py_variant_text(self, program, device,
                              gpu == Py_None ? hd_device_is_gpu(device) : gpu == Py_True, assembly);
}

static PyObject *kernel_function(PyObject *object, void *Py_UNUSED(closure))
{
    return Py_NewRef(((hd_py_kernel *)object)->function);
}

static PyObject *kernel_declared(PyObject *object, void *Py_UNUSED(closure))
{
    PyObject *declared = ((hd_py_kernel *)object)->declared;
    return Py_NewRef(declared ? declared : Py_None);
}

static PyMethodDef kernel_methods[] = {
    {"_declare", kernel_declare, METH_VARARGS, "Types each signature, and takes no others from then on."},
    {"_add_program", kernel_add_program, METH_O, "Types the kernel for one signature."},
    {"_argument_types", kernel_argument_types, METH_NOARGS, "A Tuple for each program, oldest first."},
    {"_text", kernel_text, METH_VARARGS, "The C text or the assembly of one program."},
    {0},
};

static PyGetSetDef kernel_properties[] = {
    {.name = "py_func", .get = kernel_function, .doc = "The Python function."},
    {.name = "_declared", .get = kernel_declared},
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
    .tp_getset = kernel_properties,
};

int hd_py_add_kernel(PyObject *module)
{
    if (PyModule_AddType(module, &hd_py_kernel_type) < 0)
        return -1;
    return PyModule_AddType(module, &hd_py_launcher_type);
}
