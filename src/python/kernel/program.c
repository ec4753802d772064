/* A kernel's programs, one for each list of argument types, and the choice of one for a launch. */
#include "python/kernel/kernel.h"

#include "base/text.h"

#include <string.h>

/* One visit to the compiler. A program that comes of it takes over the arena. */
typedef struct {
    hd_arena arena;
    hd_py_reader reader;
    hd_error err;
    hd_py_kernel *kernel;

    /* One of these is asked about. */
    PyObject *signature;
    const hd_py_arguments *arguments;
    const hd_type *type;

    hd_signature read;
    const hd_type *given; /* by a launch */
    PyObject *object;
} visit;

static int begin(visit *v, void (*work)(void *))
{
    if (hd_py_reader_open(&v->reader, &v->arena) < 0)
        return -1;
    v->reader.host.passes_captures = true;
    if (hd_arena_run(&v->arena, work, v, &v->err) == HD_OK)
        return 0;
    hd_py_raise(&v->err);
    return -1;
}

static void end(visit *v)
{
    hd_py_reader_close(&v->reader);
    hd_arena_free(&v->arena);
}

/* Of equal types. Each spelling has its own program, so that a signature is found under what was written. */
static bool spelled_alike(const hd_type *a, const hd_type *b)
{
    for (int i = 0; hd_is_compound(a) && i < a->count; i++)
        if (!spelled_alike(a->items[i], b->items[i]))
            return false;
    return a->element ? spelled_alike(a->element, b->element) : a->spelling == b->spelling;
}

/* The link that points at the program for `arguments`, or else the empty one at the end. */
static hd_py_program **find_program(hd_py_kernel *kernel, const hd_type *arguments)
{
    hd_py_program **link = &kernel->programs;
    while (*link && !(hd_type_equal((*link)->typed->arguments, arguments) &&
                      spelled_alike((*link)->typed->arguments, arguments)))
        link = &(*link)->next;
    return link;
}

static hd_status type_program(visit *v, const hd_program **typed)
{
    HD_TRY(hd_program_new(&v->reader.host, v->kernel, v->read.arguments, v->kernel->fma, typed, &v->err));
    /* Callees are inlined before anything is fused, so one that has fma=False decides for the whole kernel.
     */
    if (v->kernel->fma && v->reader.forbids_fusing)
        return hd_program_new(&v->reader.host, v->kernel, v->read.arguments, false, typed, &v->err);
    return HD_OK;
}

static hd_py_program *find_or_add_program(visit *v)
{
    hd_py_program *program = *find_program(v->kernel, v->read.arguments);
    if (program)
        return program;
    const hd_program *typed;
    if (type_program(v, &typed) != HD_OK)
        return (hd_py_program *)hd_py_raise(&v->err);
    HD_EACH (array, typed->captured)
        if (PyList_Append(v->kernel->identities, array) < 0)
            return NULL;
    if (v->reader.links && PyList_Append(v->kernel->identities, v->reader.links) < 0)
        return NULL;
    hd_py_program **link =
        find_program(v->kernel, v->read.arguments); /* Python ran, and so may other threads */
    if (*link)
        return *link;
    *link = PyMem_Malloc(sizeof **link);
    if (!*link)
        return (hd_py_program *)PyErr_NoMemory();
    **link = (hd_py_program){.arena = v->arena,
                             .typed = typed,
                             .links = v->reader.links,
                             .variants = {typed, .options = hd_py_build_options(v->kernel)}};
    v->arena = (hd_arena){0};
    return *link;
}

static void read_signature(void *context)
{
    visit *v = context;
    v->read = hd_py_read_signature(&v->reader, v->signature);
}

static void read_kernel_signature(void *context)
{
    visit *v = context;
    read_signature(v);
    v->read.arguments = hd_py_as_passed(&v->arena, v->read.arguments);
}

hd_py_program *hd_py_program_declare(hd_py_kernel *kernel, PyObject *signature)
{
    visit v = {.kernel = kernel, .signature = signature};
    hd_py_program *program = begin(&v, read_kernel_signature) < 0 ? NULL : find_or_add_program(&v);
    end(&v);
    return program;
}

static void make_type_object(void *context)
{
    visit *v = context;
    v->object = hd_py_type_object(&v->reader, v->type);
}

PyObject *hd_py_result_type(hd_py_kernel *kernel, PyObject *signature)
{
    visit v = {.kernel = kernel, .signature = signature};
    PyObject *result = NULL;
    if (begin(&v, read_signature) == 0) {
        hd_status status = hd_check_function(&v.reader.host, kernel, &v.read, &v.err);
        v.type = v.read.result;
        status = status == HD_OK ? hd_arena_run(&v.arena, make_type_object, &v, &v.err) : status;
        result = status == HD_OK ? Py_NewRef(v.object) : hd_py_raise(&v.err);
    }
    end(&v);
    return result;
}

static hd_status export_program(visit *v, hd_foreign *exported, const hd_program **typed)
{
    exported->signature = v->read;
    HD_TRY(hd_program_export(&v->reader.host, v->kernel, exported, v->kernel->fma, typed, &v->err));
    if (v->kernel->fma && v->reader.forbids_fusing)
        HD_TRY(hd_program_export(&v->reader.host, v->kernel, exported, false, typed, &v->err));
    v->type = exported->signature.result;
    return hd_arena_run(&v->arena, make_type_object, v, &v->err);
}

PyObject *hd_py_export(hd_py_kernel *kernel, PyObject *signature, hd_foreign exported, int arch,
                       hd_py_code_form form)
{
    visit v = {.kernel = kernel, .signature = signature};
    hd_py_program program = {0};
    PyObject *result = NULL;
    if (begin(&v, read_signature) == 0)
        result = export_program(&v, &exported, &program.typed) != HD_OK
                     ? hd_py_raise(&v.err)
                     : Py_BuildValue("NOO", hd_py_variant_code(kernel, &program, arch, form), v.object,
                                     v.reader.links ? v.reader.links : Py_None);
    end(&v);
    return result;
}

static void note_type(hd_host *host, const hd_place *place, const hd_type *type)
{
    visit *v = (visit *)((char *)host - offsetof(visit, reader));
    if (!type->part_count)
        return;
    PyObject *span =
        hd_py_keep(&v->reader, Py_BuildValue("iii", place->line, place->column, place->end_column));
    PyObject *name = hd_py_keep(&v->reader, PyUnicode_FromFormat("%s", hd_type_name(&v->arena, type)));
    if (PyDict_SetItem(v->object, span, name) < 0)
        hd_py_reader_fail(&v->reader);
}

static void start_notes(void *context)
{
    visit *v = context;
    v->object = hd_py_keep(&v->reader, PyDict_New());
    v->reader.host.note = note_type;
    if (!v->read.arguments)
        read_signature(v);
}

PyObject *hd_py_expression_types(hd_py_kernel *kernel, const hd_py_program *program, PyObject *signature)
{
    visit v = {.kernel = kernel,
               .signature = signature,
               .read.arguments = program ? program->typed->arguments : NULL};
    PyObject *notes = NULL;
    if (begin(&v, start_notes) == 0)
        notes = hd_check_function(&v.reader.host, kernel, &v.read, &v.err) == HD_OK ? Py_NewRef(v.object)
                                                                                    : hd_py_raise(&v.err);
    end(&v);
    return notes;
}

static bool accepts(visit *v, hd_signature signature)
{
    return hd_signature_choose(&signature, 1, v->read.arguments, true) == 0 &&
           hd_py_key_fits(v->arguments, signature.arguments);
}

static _Noreturn void refuse_arguments(visit *v)
{
    hd_text text = {.arena = &v->arena};
    hd_text_format(&text, "No matching definition for argument type(s) %s",
                   hd_type_name(&v->arena, v->read.arguments));
    for (const hd_py_program *program = v->kernel->programs; program; program = program->next)
        hd_text_format(&text, "\n  %s takes %s", program->typed->place->function,
                       hd_type_name(&v->arena, program->typed->arguments));
    PyErr_Format(PyExc_TypeError, "%s", hd_text_string(&text));
    hd_py_reader_fail(&v->reader);
}

/* numba checks no array against a kernel's only signature, and programs rely on that for an integer's sign.
 */
static bool accepts_other_signs(visit *v, const hd_type *declared)
{
    const hd_type *given = v->read.arguments, **items = HD_NEW(&v->arena, const hd_type *, given->count);
    for (int i = 0; i < given->count; i++) {
        const hd_type *from = given->items[i], *to = i < declared->count ? declared->items[i] : from;
        bool alike = from->kind == HD_ARRAY && to->kind == HD_ARRAY && hd_is_integer(from->scalar) &&
                     hd_is_integer(to->scalar) &&
                     hd_scalars[from->scalar].size == hd_scalars[to->scalar].size;
        items[i] =
            alike ? hd_array_type(&v->arena, to->element, from->count, from->layout, from->unaligned) : from;
    }
    v->read.arguments = hd_compound_like(&v->arena, given, items);
    bool accepted = accepts(v, (hd_signature){.arguments = declared});
    v->read.arguments = given;
    if (accepted && hd_py_warn("NumbaTypeSafetyWarning", "the kernel reads %s as the %s that it declares",
                               hd_type_name(&v->arena, given), hd_type_name(&v->arena, declared)) < 0)
        hd_py_reader_fail(&v->reader);
    return accepted;
}

/* The types of the program that a launch gets, which is a new one if some array is not aligned as declared.
 */
static const hd_type *choose_declared(visit *v)
{
    HD_LIST(hd_signature) signatures = {0};
    const hd_type *first = NULL;
    bool is_only = true;
    for (hd_py_program *program = v->kernel->programs; program; program = program->next) {
        hd_signature signature = {.arguments =
                                      hd_aligned_like(&v->arena, program->typed->arguments, v->given)};
        first = first ? first : signature.arguments;
        is_only &= hd_type_equal(first, signature.arguments);
        if (accepts(v, signature))
            HD_PUSH(&v->arena, signatures, signature);
    }
    if (!signatures.count && first && is_only && accepts_other_signs(v, first))
        return first;
    if (!signatures.count)
        refuse_arguments(v);
    return signatures.at[hd_signature_choose(signatures.at, signatures.count, v->given, true)].arguments;
}

static void read_key(void *context)
{
    visit *v = context;
    v->given = v->read.arguments = hd_py_key_type(&v->reader, v->arguments, v->kernel);
    if (v->kernel->frozen)
        v->read.arguments = choose_declared(v);
}

static const hd_py_binding *add_binding(visit *v, hd_py_program *program)
{
    size_t key_bytes = (size_t)v->arguments->key_length * sizeof(hd_py_key_item);
    hd_py_binding *binding = PyMem_Malloc(sizeof *binding + key_bytes);
    if (!binding)
        return (hd_py_binding *)PyErr_NoMemory();
    *binding = (hd_py_binding){v->kernel->bindings, program, .key_length = v->arguments->key_length};
    memcpy(binding->key, v->arguments->key, key_bytes);
    binding->converts = v->arguments->slot_count != program->typed->arguments->part_count;
    for (int slot = 0; slot < v->arguments->slot_count && !binding->converts; slot++)
        binding->converts |= v->given->parts[slot] != program->typed->arguments->parts[slot];
    return v->kernel->bindings = binding;
}

/* An unpickled kernel has not typed its signatures yet. */
static int check_launchable(hd_py_kernel *kernel)
{
    if (kernel->device) {
        PyErr_Format(PyExc_RuntimeError,
                     "Cannot compile a device function as a kernel: %R\n  hint: call it from a kernel, or "
                     "drop device=True",
                     kernel);
        return -1;
    }
    for (Py_ssize_t i = 0; kernel->declared && i < PyTuple_GET_SIZE(kernel->declared); i++)
        if (!hd_py_program_declare(kernel, PyTuple_GET_ITEM(kernel->declared, i)))
            return -1;
    return 0;
}

static const hd_py_binding *bind(hd_py_kernel *kernel, const hd_py_arguments *arguments)
{
    if (check_launchable(kernel) < 0)
        return NULL;
    visit v = {.kernel = kernel, .arguments = arguments};
    hd_py_program *program = begin(&v, read_key) < 0 ? NULL : find_or_add_program(&v);
    const hd_py_binding *binding = program ? add_binding(&v, program) : NULL;
    end(&v);
    return binding;
}

hd_py_program *hd_py_program_for(hd_py_kernel *kernel, hd_py_arguments *arguments)
{
    const hd_py_binding *binding = kernel->bindings;
    size_t key_bytes = (size_t)arguments->key_length * sizeof(hd_py_key_item);
    while (binding && (binding->key_length != arguments->key_length ||
                       memcmp(binding->key, arguments->key, key_bytes) != 0))
        binding = binding->next;
    binding = binding ? binding : bind(kernel, arguments);
    if (!binding)
        return NULL;
    const hd_program *typed = binding->program->typed;
    if ((binding->converts && hd_py_key_convert(arguments, typed->arguments) < 0) ||
        (typed->captured.count && hd_py_arguments_add_captured(arguments, typed) < 0))
        return NULL;
    return binding->program;
}

PyObject *hd_py_program_types(const hd_py_program *program)
{
    visit v = {.type = program->typed->arguments};
    PyObject *types = begin(&v, make_type_object) < 0 ? NULL : Py_NewRef(v.object);
    end(&v);
    return types;
}

static void move_to_retired(hd_py_kernel *kernel)
{
    hd_py_program **program = &kernel->retired_programs;
    while (*program)
        program = &(*program)->next;
    *program = kernel->programs;
    kernel->programs = NULL;
    hd_py_binding **binding = &kernel->retired_bindings;
    while (*binding)
        binding = &(*binding)->next;
    *binding = kernel->bindings;
    kernel->bindings = NULL;
}

void hd_py_programs_free_retired(hd_py_kernel *kernel)
{
    while (kernel->retired_bindings) {
        hd_py_binding *binding = kernel->retired_bindings;
        kernel->retired_bindings = binding->next;
        PyMem_Free(binding);
    }
    while (kernel->retired_programs) {
        hd_py_program *program = kernel->retired_programs;
        kernel->retired_programs = program->next;
        Py_XDECREF(program->gradients);
        hd_variants_free(&program->variants);
        hd_arena_free(&program->arena);
        PyMem_Free(program);
    }
}

void hd_py_programs_free(hd_py_kernel *kernel)
{
    move_to_retired(kernel);
    hd_py_programs_free_retired(kernel);
}

/* A call that is under way may yet add a program that refers to the identities, so those then stay. */
int hd_py_programs_retire(hd_py_kernel *kernel)
{
    move_to_retired(kernel);
    if (kernel->visitors)
        return 0;
    hd_py_programs_free_retired(kernel);
    return PyList_SetSlice(kernel->identities, 0, PY_SSIZE_T_MAX, NULL);
}
