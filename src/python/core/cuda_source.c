/* Compiling CUDA C, and the loaded code that comes of it. */
#include "python/core/cuda_source.h"

/* The strings belong to `tuple`. Free the result with PyMem_Free. */
static const char **read_texts(PyObject *tuple)
{
    const char **texts = (const char **)PyMem_Calloc((size_t)PyTuple_GET_SIZE(tuple) + 1, sizeof *texts);
    if (!texts)
        return (const char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
        if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "y", &texts[i])) {
            PyMem_Free((void *)texts);
            return NULL;
        }
    }
    return texts;
}

static PyObject *results_of(const hd_cuda_source *source, const hd_cuda_output *output)
{
    PyObject *names = PyTuple_New(source->expression_count);
    for (int i = 0; names && i < source->expression_count; i++) {
        PyObject *name = PyBytes_FromString(output->lowered[i]);
        if (name)
            PyTuple_SET_ITEM(names, i, name);
        else
            Py_CLEAR(names);
    }
    return Py_BuildValue("(y#yN)", output->code.data, (Py_ssize_t)output->code.size, output->log.data, names);
}

static PyObject *run_compiler(const hd_cuda_source *source)
{
    hd_cuda_output output;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_cuda_compile(source, &output, &err));
    bool rejected = status == HD_ERR_TOOLCHAIN && output.log.data;
    PyObject *result = status == HD_OK ? results_of(source, &output)
                       : rejected      ? Py_BuildValue("(Oy())", Py_None, output.log.data)
                                       : hd_py_raise(&err);
    hd_cuda_output_free(&output);
    return result;
}

static PyObject *compile_cuda(PyObject *module, PyObject *args)
{
    hd_cuda_source source = {0};
    const char *wanted;
    PyObject *options, *expressions;
    if (!PyArg_ParseTuple(args, "ssisO!O!", &source.text, &source.name, &source.arch, &wanted, &PyTuple_Type,
                          &options, &PyTuple_Type, &expressions))
        return NULL;
    source.wanted = strcmp(wanted, "ptx") == 0     ? HD_CODE_PTX
                    : strcmp(wanted, "ltoir") == 0 ? HD_CODE_LTOIR
                                                   : HD_CODE_CUBIN;
    source.option_count = (int)PyTuple_GET_SIZE(options);
    source.expression_count = (int)PyTuple_GET_SIZE(expressions);
    source.options = read_texts(options);
    source.expressions = source.options ? read_texts(expressions) : NULL;
    PyObject *result = source.expressions ? run_compiler(&source) : NULL;
    PyMem_Free((void *)source.expressions);
    PyMem_Free((void *)source.options);
    return result;
}

/* The names and the code belong to `tuple`. Free the result with PyMem_Free. */
static hd_link_input *read_link_inputs(PyObject *tuple)
{
    hd_link_input *inputs = PyMem_Calloc((size_t)PyTuple_GET_SIZE(tuple), sizeof *inputs);
    if (!inputs)
        return (hd_link_input *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(tuple); i++) {
        int kind;
        PyObject *code;
        if (!PyArg_Parse(PyTuple_GET_ITEM(tuple, i), "(isS)", &kind, &inputs[i].name, &code)) {
            PyMem_Free(inputs);
            return NULL;
        }
        inputs[i].kind = (hd_code_kind)kind;
        inputs[i].code = (hd_blob){PyBytes_AS_STRING(code), (size_t)PyBytes_GET_SIZE(code)};
    }
    return inputs;
}

static PyObject *link_with_driver(PyObject *module, PyObject *args)
{
    PyObject *given;
    int max_registers;
    hd_device *device =
        PyArg_ParseTuple(args, "O!i", &PyTuple_Type, &given, &max_registers) ? hd_py_current_device() : NULL;
    hd_link_input *inputs = device ? read_link_inputs(given) : NULL;
    if (!inputs)
        return NULL;
    int count = (int)PyTuple_GET_SIZE(given);
    hd_blob cubin;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_cuda_link(device, inputs, count, max_registers, &cubin, &err));
    PyMem_Free(inputs);
    if (status != HD_OK)
        return hd_py_raise(&err);
    PyObject *result = PyBytes_FromStringAndSize(cubin.data, (Py_ssize_t)cubin.size);
    free(cubin.data);
    return result;
}

static PyObject *run_link_library(int arch, const hd_link_order *order)
{
    hd_link_output output;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_cuda_link_with_library(arch, order, &output, &err));
    const char *info = output.info_log.data ? output.info_log.data : "";
    const char *errors = output.error_log.data ? output.error_log.data : "";
    PyObject *result =
        status == HD_OK || (status == HD_ERR_TOOLCHAIN && *errors)
            ? Py_BuildValue("(y#yy)", output.code.data, (Py_ssize_t)output.code.size, info, errors)
            : hd_py_raise(&err);
    hd_link_output_free(&output);
    return result;
}

static PyObject *link_with_library(PyObject *module, PyObject *args)
{
    PyObject *given, *options;
    int arch, ptx;
    if (!PyArg_ParseTuple(args, "O!iO!p", &PyTuple_Type, &given, &arch, &PyTuple_Type, &options, &ptx))
        return NULL;
    hd_link_input *inputs = read_link_inputs(given);
    hd_link_order order = {inputs, inputs ? read_texts(options) : NULL, (int)PyTuple_GET_SIZE(given),
                           (int)PyTuple_GET_SIZE(options), ptx ? HD_CODE_PTX : HD_CODE_CUBIN};
    PyObject *result = order.options ? run_link_library(arch, &order) : NULL;
    PyMem_Free((void *)order.options);
    PyMem_Free(inputs);
    return result;
}

static PyObject *has_link_library(PyObject *module, PyObject *given)
{
    int arch;
    return PyArg_Parse(given, "i", &arch) ? PyBool_FromLong(hd_cuda_has_link_library(arch)) : NULL;
}

/* Takes over `kernel`. */
static hd_py_loaded *wrap(PyTypeObject *type, hd_kernel *kernel)
{
    hd_py_loaded *self = (hd_py_loaded *)type->tp_alloc(type, 0);
    if (self)
        self->kernel = kernel;
    else
        hd_kernel_release(kernel);
    return self;
}

static void loaded_dealloc(hd_py_loaded *self)
{
    hd_kernel_release(self->kernel);
    hd_label_release(self->label);
    Py_XDECREF(self->parameters);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *library_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *code;
    int ordinal;
    hd_device *device = PyArg_ParseTuple(args, "Si", &code, &ordinal) ? hd_py_device_at(ordinal) : NULL;
    if (!device)
        return NULL;
    hd_blob image = {PyBytes_AS_STRING(code), (size_t)PyBytes_GET_SIZE(code)};
    hd_kernel *library;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_library_load(device, &image, &library, &err));
    return status == HD_OK ? (PyObject *)wrap(type, library) : hd_py_raise(&err);
}

static PyObject *list_parameters(hd_kernel *kernel)
{
    size_t offset, size, count = 0;
    int found;
    while ((found = hd_kernel_parameter(kernel, count, &offset, &size)) > 0)
        count++;
    PyObject *parameters = found < 0 ? Py_NewRef(Py_None) : PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; parameters && found == 0 && i < count; i++) {
        hd_kernel_parameter(kernel, i, &offset, &size);
        PyObject *pair = Py_BuildValue("(nn)", (Py_ssize_t)offset, (Py_ssize_t)size);
        if (pair)
            PyTuple_SET_ITEM(parameters, (Py_ssize_t)i, pair);
        else
            Py_CLEAR(parameters);
    }
    return parameters;
}

static PyTypeObject function_type;

static PyObject *find_function(hd_py_loaded *self, PyObject *name)
{
    const char *symbol;
    if (!PyArg_Parse(name, "y", &symbol))
        return NULL;
    hd_kernel *kernel;
    hd_error err;
    hd_status status;
    HD_WITHOUT_GIL(status, hd_library_kernel(self->kernel, symbol, &kernel, &err));
    hd_py_loaded *function =
        status == HD_OK ? wrap(&function_type, kernel) : (hd_py_loaded *)hd_py_raise(&err);
    if (function && !(function->parameters = list_parameters(kernel)))
        Py_CLEAR(function);
    hd_note title = {HD_NOTE_CUDA_C, symbol, .file = ""};
    if (function && hd_label_new(&title, 1, &function->label, &err) != HD_OK) {
        hd_py_raise(&err);
        Py_CLEAR(function);
    }
    return (PyObject *)function;
}

static PyObject *attribute(hd_py_loaded *self, PyObject *given)
{
    int number, value;
    hd_error err;
    if (!PyArg_Parse(given, "i", &number))
        return NULL;
    return hd_kernel_attribute(self->kernel, number, &value, &err) == HD_OK ? PyLong_FromLong(value)
                                                                            : hd_py_raise(&err);
}

static PyObject *occupancy(hd_py_loaded *self, PyObject *args)
{
    int threads, shared_bytes, blocks;
    hd_error err;
    if (!PyArg_ParseTuple(args, "ii", &threads, &shared_bytes))
        return NULL;
    return hd_kernel_occupancy(self->kernel, threads, (uint32_t)shared_bytes, &blocks, &err) == HD_OK
               ? PyLong_FromLong(blocks)
               : hd_py_raise(&err);
}

static PyObject *cluster_occupancy(hd_py_loaded *self, PyObject *args)
{
    hd_launch_shape shape = {0};
    uint32_t *grid = shape.grid, *block = shape.block, cluster[3];
    int is_cooperative, wants_size, count = 0;
    if (!PyArg_ParseTuple(args, "(IIIIIIIIIIp)p", &grid[0], &grid[1], &grid[2], &block[0], &block[1],
                          &block[2], &cluster[0], &cluster[1], &cluster[2], &shape.shared_bytes,
                          &is_cooperative, &wants_size))
        return NULL;
    hd_error err;
    return hd_kernel_cluster_occupancy(self->kernel, &shape, wants_size ? NULL : cluster, &count, &err) ==
                   HD_OK
               ? PyLong_FromLong(count)
               : hd_py_raise(&err);
}

static PyObject *encode_tensor_map(PyObject *module, PyObject *args)
{
    hd_device *device;
    hd_tiling tiling = {0};
    size_t address;
    PyObject *axes;
    if (!PyArg_ParseTuple(args, "O&O&O!(iiiii)", hd_py_read_device, &device, hd_py_read_size, &address,
                          &PyTuple_Type, &axes, &tiling.data_type, &tiling.interleave, &tiling.swizzle,
                          &tiling.l2_promotion, &tiling.fill))
        return NULL;
    tiling.address = (void *)address; // NOLINT(performance-no-int-to-ptr)
    tiling.rank = (int)Py_MIN(PyTuple_GET_SIZE(axes), HD_TENSOR_MAP_AXES);
    for (int i = 0; i < tiling.rank; i++)
        if (!PyArg_Parse(PyTuple_GET_ITEM(axes, i), "(kkII)", &tiling.shape[i], &tiling.strides[i],
                         &tiling.box[i], &tiling.steps[i]))
            return NULL;
    char map[HD_TENSOR_MAP_BYTES];
    hd_error err;
    return hd_tensor_map_encode(device, &tiling, map, &err) == HD_OK
               ? PyBytes_FromStringAndSize(map, sizeof map)
               : hd_py_raise(&err);
}

static PyObject *get_handle(hd_py_loaded *self, void *unused)
{
    return PyLong_FromSize_t(hd_kernel_handle(self->kernel));
}

static PyObject *get_parameters(hd_py_loaded *self, void *unused)
{
    return Py_NewRef(self->parameters);
}

static PyTypeObject library_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.CudaLibrary",
    .tp_doc = "CudaLibrary(code, device, /)\n--\n\nA cubin, a fatbin or PTX, loaded on a GPU.",
    .tp_basicsize = sizeof(hd_py_loaded),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = library_new,
    .tp_dealloc = (destructor)loaded_dealloc,
    .tp_methods =
        (PyMethodDef[]){{"function", HD_METHOD(find_function), METH_O, "The kernel of that name."}, {0}},
    .tp_getset = (PyGetSetDef[]){{"handle", (getter)get_handle, .doc = "The CUmodule."}, {0}},
};

static PyMethodDef function_methods[] = {
    {"attribute", HD_METHOD(attribute), METH_O, "The value of that CUfunction_attribute."},
    {"occupancy", HD_METHOD(occupancy), METH_VARARGS,
     "occupancy($self, threads, shared_bytes, /)\n--\n\nHow many such blocks a multiprocessor runs at once."},
    {"cluster_occupancy", HD_METHOD(cluster_occupancy), METH_VARARGS,
     "cluster_occupancy($self, sizes, wants_size, /)\n--\n\n"
     "The most blocks in a cluster, or else the most clusters at once. `sizes` is as for `launch`."},
    {"launch", HD_METHOD(hd_py_launch_loaded), METH_FASTCALL,
     "launch($self, stream, sizes, arguments, /)\n--\n\n"
     "`sizes` has the grid, the block and the cluster, then shared bytes, then whether it is cooperative."},
    {0},
};

static PyGetSetDef function_attributes[] = {
    {"handle", (getter)get_handle, .doc = "The CUfunction."},
    {"parameters", (getter)get_parameters, .doc = "The offset and size of each; None on an old driver."},
    {0},
};

static PyTypeObject function_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "heddle._core.CudaFunction",
    .tp_doc = "A kernel in a CudaLibrary.",
    .tp_basicsize = sizeof(hd_py_loaded),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)loaded_dealloc,
    .tp_methods = function_methods,
    .tp_getset = function_attributes,
};

static PyMethodDef functions[] = {
    {"_compile_cuda", compile_cuda, METH_VARARGS,
     "_compile_cuda(text, name, arch, wanted, options, expressions, /)\n--\n\n"
     "The code (None if NVRTC rejects the text), the log, and the symbol of each expression."},
    {"_link_with_driver", link_with_driver, METH_VARARGS,
     "_link_with_driver(inputs, max_registers, /)\n--\n\n"
     "A cubin for the current device. Each input is an hd_code_kind, a name and the code."},
    {"_link_with_library", link_with_library, METH_VARARGS,
     "_link_with_library(inputs, arch, options, wants_ptx, /)\n--\n\n"
     "The code (None if nvJitLink rejects the inputs), the log of information, and that of errors."},
    {"_encode_tensor_map", encode_tensor_map, METH_VARARGS,
     "_encode_tensor_map(device, address, axes, modes, /)\n--\n\nThe CUtensorMap of an hd_tiling."},
    {"_has_link_library", has_link_library, METH_O,
     "_has_link_library(arch, /)\n--\n\nWhether nvJitLink is there."},
    {0},
};

int hd_py_add_cuda_source(PyObject *module)
{
    if (PyModule_AddType(module, &library_type) < 0 || PyModule_AddType(module, &function_type) < 0 ||
        hd_py_add_partition(module) < 0 || hd_py_add_graph_editing(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
