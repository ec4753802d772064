/* DerivedProgram: a kernel's plan and its backward programs (compiler/grad/grad.h). Each refers to the
 * kernel's own program, so it may be used only through a launch of that. */
#include "python/tape/launch.h"

typedef struct {
    const hd_py_taped_launch *launch;
    hd_py_derived_program *made;
    hd_launch_class class;
    const uint8_t *gradients;
    int counts_ties;
} job;

static void plan(void *context)
{
    job *j = context;
    j->made->plan = hd_plan_gradient(&j->made->program.arena, j->launch->program->typed, j->class);
    j->made->program.typed = j->made->plan->tracer;
}

static void differentiate(void *context)
{
    job *j = context;
    const hd_gradient_plan *parent = ((hd_py_derived_program *)j->made->parent)->plan;
    j->made->program.typed = hd_differentiate(&j->made->program.arena, parent, j->gradients, j->counts_ties);
}

hd_py_derived_program *hd_py_derived_program_new(PyObject *parent)
{
    hd_py_derived_program *made =
        (hd_py_derived_program *)PyType_GenericAlloc(&hd_py_derived_program_type, 0);
    if (made)
        made->parent = Py_XNewRef(parent);
    return made;
}

/* A backward program needs more registers than its kernel, so it takes none of the kernel's limits. */
static PyObject *derive(job *j, void (*work)(void *), PyObject *parent, Py_ssize_t flag_count)
{
    const hd_py_program *source = j->launch->program;
    if (flag_count != source->typed->arrays.count)
        return PyErr_Format(PyExc_ValueError, "there must be a byte for each array");
    j->made = hd_py_derived_program_new(parent);
    if (!j->made)
        return NULL;
    hd_py_program *program = &j->made->program;
    hd_error err;
    if (hd_arena_run(&program->arena, work, j, &err) != HD_OK) {
        Py_DECREF(j->made);
        return hd_py_raise(&err);
    }
    program->links = source->links;
    program->variants = (hd_variants){program->typed, .options = source->variants.options};
    program->variants.options.lifted = false;
    if (parent)
        program->variants.options.limits = (hd_limits){0};
    return (PyObject *)j->made;
}

PyObject *hd_py_plan_gradient(hd_py_taped_launch *launch, PyObject *args)
{
    job j = {launch, .class.block_threads = (int)hd_block_threads(&launch->shape)};
    Py_ssize_t count;
    int small_grid, has_run;
    if (!PyArg_ParseTuple(args, "y#ipp", &j.class.aliased, &count, &j.class.axes, &small_grid, &has_run))
        return NULL;
    j.class.small_grid = small_grid;
    j.class.has_run = has_run;
    j.class.block_threads += !j.class.block_threads; /* the launch itself refuses such a block */
    return derive(&j, plan, NULL, count);
}

PyObject *hd_py_differentiate(hd_py_taped_launch *launch, PyObject *args)
{
    job j = {.launch = launch};
    hd_py_derived_program *parent;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O!y#p", &hd_py_derived_program_type, &parent, &j.gradients, &count,
                          &j.counts_ties))
        return NULL;
    return parent->plan ? derive(&j, differentiate, (PyObject *)parent, count)
                        : PyErr_Format(PyExc_TypeError, "only a plan can be differentiated");
}

static PyObject *describe(hd_py_derived_program *self, PyObject *unused)
{
    const hd_gradient_plan *p = self->plan;
    if (!p)
        return PyErr_Format(PyExc_TypeError, "only a plan can be described");
    return Py_BuildValue("y#NiiiNNN", p->arrays, (Py_ssize_t)p->array_count,
                         PyBool_FromLong(p->tracer != NULL), p->narrow_columns, p->wide_columns,
                         p->chunk_word_bytes, PyBool_FromLong(p->rehearses), PyBool_FromLong(p->has_waves),
                         PyBool_FromLong(p->is_repeatable));
}

static void release(PyObject *object)
{
    hd_py_derived_program *self = (hd_py_derived_program *)object;
    hd_variants_free(&self->program.variants);
    hd_arena_free(&self->program.arena);
    Py_XDECREF(self->parent);
    PyObject_Free(object);
}

static PyMethodDef methods[] = {
    {"describe", HD_METHOD(describe), METH_NOARGS, "A plan's fields, in the order of hd_gradient_plan."},
    {0},
};

PyTypeObject hd_py_derived_program_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "heddle._core.DerivedProgram",
    .tp_doc = "A plan for a kernel's gradient, which runs as its tracer; or a backward program.",
    .tp_basicsize = sizeof(hd_py_derived_program),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_methods = methods,
    .tp_dealloc = release,
};
