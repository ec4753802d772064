/* What heddle.core.graph needs of a Graph beyond recording. See runtime/graph_editing.h. */
#include "python/graph.h"

#include "python/core/cuda_source.h"
#include "runtime/recording.h"

static PyObject *add_call(PyObject *module, PyObject *args)
{
    PyObject *given, *function;
    hd_stream *stream = PyArg_ParseTuple(args, "OO", &given, &function) ? hd_py_stream(given) : NULL;
    return !stream || hd_py_stream_add_call(stream, function) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *add_slot(PyObject *module, PyObject *given)
{
    hd_stream *stream = hd_py_stream(given);
    if (!stream)
        return NULL;
    int slot = 0;
    hd_error err;
    return hd_stream_add_slot(stream, &slot, &err) == HD_OK ? PyLong_FromLong(slot) : hd_py_raise(&err);
}

static PyObject *keep_in_graph(PyObject *module, PyObject *args)
{
    PyObject *given;
    hd_py_array *array;
    hd_stream *stream =
        PyArg_ParseTuple(args, "OO!", &given, &hd_py_array_type, &array) ? hd_py_stream(given) : NULL;
    if (!stream)
        return NULL;
    hd_memory_used(array->memory, stream);
    Py_RETURN_NONE;
}

static PyObject *fill_slot(PyObject *module, PyObject *args)
{
    hd_py_graph *self, *child;
    int slot;
    if (!PyArg_ParseTuple(args, "O!iO!", &hd_py_graph_type, &self, &slot, &hd_py_graph_type, &child) ||
        PyDict_Update(self->written, child->written) < 0 || PyDict_Update(self->lent, child->lent) < 0)
        return NULL;
    hd_error err;
    return hd_py_none_or_raise(hd_graph_fill(self->graph, slot, child->graph, &err), &err);
}

static PyObject *declare_variable(PyObject *module, PyObject *args)
{
    hd_py_graph *self;
    unsigned long long token;
    unsigned initial;
    int is_read;
    if (!PyArg_ParseTuple(args, "O!KIp", &hd_py_graph_type, &self, &token, &initial, &is_read))
        return NULL;
    hd_error err;
    hd_graph_variable variable = {token, initial, .is_read = is_read};
    return hd_py_none_or_raise(hd_graph_declare(self->graph, variable, &err), &err);
}

static PyObject *choose_by(PyObject *module, PyObject *args)
{
    hd_py_graph *self;
    unsigned long long token;
    int kind;
    if (!PyArg_ParseTuple(args, "O!Ki", &hd_py_graph_type, &self, &token, &kind))
        return NULL;
    hd_error err;
    return hd_py_none_or_raise(hd_graph_choose_by(self->graph, token, (hd_choice_kind)kind, &err), &err);
}

static PyObject *executable_of(PyObject *module, PyObject *args)
{
    hd_py_graph *self;
    return PyArg_ParseTuple(args, "O!", &hd_py_graph_type, &self)
               ? PyLong_FromVoidPtr(self->graph->executable)
               : NULL;
}

static PyObject *describe_nodes(const hd_graph *graph);

/* Takes over `item`, which may be NULL after a failure. It then drops the list. */
static void append(PyObject **list, PyObject *item)
{
    if (*list && (!item || PyList_Append(*list, item) < 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *describe_bodies(const hd_node *node, const hd_graph *cases)
{
    PyObject *bodies = PyList_New(0);
    for (const hd_node *each = cases ? cases->first : NULL; bodies && each; each = each->next)
        append(&bodies, describe_nodes(each->bodies[0]));
    for (int i = 0; bodies && !cases && i < HD_COUNT(node->bodies); i++)
        if (node->bodies[i])
            append(&bodies, describe_nodes(node->bodies[i]));
    return bodies;
}

static PyObject *describe_sizes(const hd_node *node)
{
    const hd_launch_shape *shape = &node->launch.shape;
    if (node->kind == HD_NODE_LAUNCH)
        return PyUnicode_FromFormat("grid (%u, %u, %u), block (%u, %u, %u), %u shared bytes", shape->grid[0],
                                    shape->grid[1], shape->grid[2], shape->block[0], shape->block[1],
                                    shape->block[2], shape->shared_bytes);
    return node->kind == HD_NODE_COPY ? PyUnicode_FromFormat("%zu bytes", node->copy.size)
                                      : PyUnicode_FromString("");
}

static PyObject *describe_node(const hd_node *node)
{
    static const char *const kinds[] = {
        [HD_NODE_JOIN] = "join", [HD_NODE_LAUNCH] = "kernel", [HD_NODE_COPY] = "copy",
        [HD_NODE_WORK] = "copy", [HD_NODE_CALL] = "callback", [HD_NODE_CHILD] = "child",
        [HD_NODE_BRANCH] = "if", [HD_NODE_LOOP] = "while",    [HD_NODE_NATIVE] = "another library's work"};
    static const char *const choices[] = {
        [HD_CHOICE_IF] = "if", [HD_CHOICE_WHILE] = "while", [HD_CHOICE_SWITCH] = "switch"};
    const hd_graph *cases = node->bodies[0] && node->bodies[0]->chosen_by ? node->bodies[0] : NULL;
    const hd_label *label = node->kind == HD_NODE_LAUNCH ? node->launch.charge.label : NULL;
    PyObject *after = PyList_New(0);
    for (int i = 0; after && i < HD_COUNT(node->after); i++)
        if (node->after[i])
            append(&after, PyLong_FromLong(node->after[i]->number));
    PyObject *sizes = after ? describe_sizes(node) : NULL;
    return Py_BuildValue("(ssNNN)", cases ? choices[cases->choice] : kinds[node->kind],
                         label ? label->notes[0].text : "", sizes, after,
                         sizes ? describe_bodies(node, cases) : NULL);
}

static PyObject *describe_nodes(const hd_graph *graph)
{
    PyObject *nodes = PyList_New(0);
    for (const hd_node *node = graph->first; nodes && node; node = node->next)
        append(&nodes, describe_node(node));
    return nodes;
}

static PyObject *describe_graph(PyObject *module, PyObject *args)
{
    hd_py_graph *self;
    return PyArg_ParseTuple(args, "O!", &hd_py_graph_type, &self) ? describe_nodes(self->graph) : NULL;
}

static PyMethodDef functions[] = {
    {"add_call", add_call, METH_VARARGS, "add_call(stream, function, /)\n--\n\nRecord a call on the host."},
    {"add_slot", add_slot, METH_O, "Record a node for fill_slot, and give its number."},
    {"fill_slot", fill_slot, METH_VARARGS, "fill_slot(graph, slot, child, /)\n--\n\nGive a slot its work."},
    {"keep_in_graph", keep_in_graph, METH_VARARGS,
     "keep_in_graph(stream, array, /)\n--\n\nHave the graph that the stream records keep an array's memory."},
    {"declare_variable", declare_variable, METH_VARARGS,
     "declare_variable(graph, token, initial, is_read, /)\n--\n\nSee hd_graph_declare."},
    {"choose_by", choose_by, METH_VARARGS, "choose_by(graph, token, kind, /)\n--\n\nSee hd_graph_choose_by."},
    {"executable_of", executable_of, METH_VARARGS,
     "The CUgraphExec of a graph that has been prepared, or 0."},
    {"describe_graph", describe_graph, METH_VARARGS,
     "For each node: its kind, name and sizes, the numbers of those that it waits for, and its bodies."},
    {0},
};

int hd_py_add_graph_editing(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
