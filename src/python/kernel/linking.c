/* Linked code: the declarations that kernels call, the code that they need, and functions made for others. */
#include "python/kernel/kernel.h"

#include <string.h>

static const char module[] = "heddle.cuda._linking";

void hd_py_add_links(hd_py_reader *reader, PyObject *links)
{
    if (!reader->links)
        reader->links = hd_py_keep(reader, PyList_New(0));
    hd_py_keep(reader, PySequence_InPlaceConcat(reader->links, links));
}

const hd_foreign *hd_py_read_foreign(hd_host *host, void *object)
{
    hd_py_reader *reader = (hd_py_reader *)host;
    if (hd_py_probe(reader, object, "_heddle_foreign") != Py_True)
        return NULL;
    hd_foreign foreign = {
        .name = hd_py_text(reader, hd_py_get(reader, object, "name")),
        .abi =
            strcmp(hd_py_text(reader, hd_py_get(reader, object, "abi")), "c") == 0 ? HD_C_ABI : HD_NUMBA_ABI,
        .signature = hd_py_read_signature(reader, hd_py_get(reader, object, "sig")),
        .cooperative = hd_py_get(reader, object, "use_cooperative") == Py_True,
    };
    foreign.signature.result = foreign.signature.result ? foreign.signature.result : &hd_none_type;
    hd_py_add_links(reader, hd_py_get(reader, object, "link"));
    return hd_copy(host->arena, &foreign, sizeof foreign);
}

static int read_input(PyObject *triple, hd_link_input *input)
{
    int kind;
    PyObject *code;
    if (!PyArg_ParseTuple(triple, "isS", &kind, &input->name, &code))
        return -1;
    input->kind = (hd_code_kind)kind;
    input->code = (hd_blob){PyBytes_AS_STRING(code), (size_t)PyBytes_GET_SIZE(code)};
    return 0;
}

int hd_py_links_open(hd_py_links *links, PyObject *linked, int arch, int most_registers)
{
    *links = (hd_py_links){0};
    PyObject *linking = PyImport_ImportModule(module);
    links->owner = linking ? PyObject_CallMethod(linking, "linker_inputs", "Oii", linked ? linked : Py_None,
                                                 arch, most_registers)
                           : NULL;
    Py_XDECREF(linking);
    if (!links->owner)
        return -1;
    links->count = (int)PyTuple_GET_SIZE(links->owner);
    links->inputs = PyMem_Calloc((size_t)links->count + 1, sizeof *links->inputs);
    if (!links->inputs) {
        PyErr_NoMemory();
        return -1;
    }
    for (int i = 0; i < links->count; i++)
        if (read_input(PyTuple_GET_ITEM(links->owner, i), &links->inputs[i]) < 0)
            return -1;
    return 0;
}

void hd_py_links_close(hd_py_links *links)
{
    PyMem_Free(links->inputs);
    Py_XDECREF(links->owner);
}
