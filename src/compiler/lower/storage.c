/* Arrays that a kernel has without being given them: shared, local and constant ones, and NumPy's. */
#include "compiler/lower/lower.h"

enum { WIDEST_ACCESS = 16, MOST_ALIGNMENT = 1024 };

/* As with `__shared__` in CUDA C, every call that passes through one place gets the same memory. */
static const hd_storage *find_storage(hd_lowering *l, hd_storage wanted)
{
    if (wanted.shared)
        HD_EACH (site, l->shared_sites)
            if (site.step == l->step && site.storage->element == wanted.element &&
                site.storage->count == wanted.count && site.storage->alignment == wanted.alignment)
                return site.storage;
    const hd_storage *storage = hd_copy(l->arena, &wanted, sizeof wanted);
    if (wanted.shared)
        HD_PUSH(l->arena, l->shared_sites, ((hd_shared_site){l->step, storage}));
    return storage;
}

static hd_value dynamic_shared_array(hd_lowering *l, const hd_type *element)
{
    hd_inst *bytes = hd_unpinned(l->f, HD_OP_DYNAMIC_BYTES, HD_I32, 0);
    hd_inst *length = hd_compute(l, HD_OP_FLOOR_DIVIDE, HD_I64, bytes, hd_index(l, hd_element_size(element)));
    return hd_array_over(l, hd_unpinned(l->f, HD_OP_DYNAMIC_SHARED, HD_PTR, 0), element, 1, &length);
}

/* Unasked, as much as needs no padding: a view of bytes as wider numbers then works. */
static int choose_alignment(hd_lowering *l, hd_builtin_call call, int64_t bytes)
{
    int64_t free = (bytes | WIDEST_ACCESS) & -(bytes | WIDEST_ACCESS);
    if (call.count < 3 || call.args[2].type->kind == HD_NONE)
        return (int)free;
    int64_t asked = hd_need_constant(l, call.args[2], "an alignment");
    const char *fault = asked <= 0               ? "be positive"
                        : asked & (asked - 1)    ? "be a power of 2"
                        : asked % 8              ? "be a multiple of 8"
                        : asked > MOST_ALIGNMENT ? "be at most 1024"
                                                 : NULL;
    if (fault)
        hd_type_error(l, "it counts bytes, as in alignment=16", "Alignment must %s", fault);
    return (int)(asked > free ? asked : free);
}

static int64_t need_length(hd_lowering *l, hd_value length, const char *what, bool shared)
{
    const char *hint =
        shared
            ? "use a literal or a global; or use dynamic shared memory: write cuda.shared.array(0, dtype), "
              "and give its bytes at the launch, as in kernel[blocks, threads, 0, nbytes]"
            : "use a literal or a global for the most that is needed, and slice that; or give each thread "
              "a slice of dynamic shared memory, cuda.shared.array(0, dtype), whose size the launch sets";
    if (!hd_is_const(hd_need_integer(l, length, what)))
        hd_type_error(l, hint, "%s must be a constant, not a run-time %s", what, hd_name_of(l, length));
    return hd_need_constant(l, length, what);
}

static hd_value allocate(hd_lowering *l, hd_builtin_call call, bool shared)
{
    hd_value given = call.args[0];
    bool has_items = hd_has_items(given.type);
    int axes = has_items ? given.type->count : 1;
    const hd_type *element = hd_need_dtype(l, call.args[1]);
    int64_t bytes = hd_element_size(element), most = shared ? HD_MOST_SHARED_BYTES : HD_MOST_LOCAL_BYTES;
    hd_inst **shape = HD_NEW(l->arena, hd_inst *, axes);
    for (int axis = 0; axis < axes; axis++) {
        const char *what = hd_format(l->arena, "the shape of %s()", call.builtin->name);
        int64_t length = need_length(l, has_items ? hd_item(given, axis) : given, what, shared);
        if (length < 0)
            hd_type_error(l, "lengths start at 0", "%s cannot be negative", what);
        if (length > most || bytes * length > most)
            hd_type_error(l,
                          shared ? "for more, give the shape 0, and the size in bytes at the launch"
                                 : "pass an array as an argument",
                          "%s() may take %d bytes", call.builtin->name, (int)most);
        bytes *= length;
        shape[axis] = hd_index(l, length);
    }
    int alignment = choose_alignment(l, call, bytes);
    for (const hd_frame *frame = l->frame; frame && !shared; frame = frame->caller)
        if (frame->region)
            hd_unsupported(l, "make it in the caller, and pass it in",
                           "a function that recurses cannot have a local array");
    if (shared && axes == 1 && !bytes)
        return dynamic_shared_array(l, element);
    hd_scalar word =
        element->scalar == HD_VOID ? hd_scalar_of('u', hd_element_alignment(element)) : element->scalar;
    hd_storage wanted = {shared, word, bytes / hd_scalars[word].size, alignment};
    hd_inst *base =
        hd_add(l->f, (hd_inst){.op = HD_OP_STORAGE, .type = HD_PTR, .data = find_storage(l, wanted)});
    if (!shared)
        hd_add(l->f, (hd_inst){.op = HD_OP_ALLOCATE, .type = HD_VOID, .count = 1, .args = &base});
    return hd_array_over(l, base, element, axes, shape);
}

static hd_value lower_shared_array(hd_lowering *l, hd_builtin_call call)
{
    return hd_declare(l, allocate(l, call, true));
}

static hd_value lower_local_array(hd_lowering *l, hd_builtin_call call)
{
    return hd_declare(l, allocate(l, call, false));
}

static hd_value lower_empty(hd_lowering *l, hd_builtin_call call)
{
    hd_value args[] = {call.args[0], {.type = hd_dtype_type(l->arena, hd_number_type(HD_F64))}};
    if (call.count == 2 && call.args[1].type->kind != HD_NONE)
        args[1] = call.args[1];
    for (int part = 0; part < args[0].type->part_count; part++)
        if (!hd_is_const(args[0].parts[part]))
            hd_unsupported(l,
                           "pass an array as an argument, or give np.empty() a literal shape and fill that",
                           "kernels do not support a new array whose shape is not a constant");
    return lower_local_array(l, (hd_builtin_call){call.builtin, HD_COUNT(args), args});
}

static hd_value lower_constant_array(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = call.args[0];
    if (array.type->kind != HD_ARRAY)
        hd_type_error(l, "give it a NumPy array that is a global or a closure variable",
                      "cannot put %s in constant memory", hd_name_of(l, array));
    if (array.parts[HD_ARRAY_BASE]->op == HD_OP_CONSTANTS) /* any other stays where it is, as in numba */
        ((hd_constants *)array.parts[HD_ARRAY_BASE]->data)->cached = true;
    return array;
}

const hd_builtin hd_storage_builtins[] = {
    {"cuda.shared.array", 2, 3, .lower = lower_shared_array, .keywords = {"shape", "dtype", "alignment"}},
    {"cuda.local.array", 2, 3, .lower = lower_local_array, .keywords = {"shape", "dtype", "alignment"}},
    {"cuda.const.array_like", 1, 1, .lower = lower_constant_array, .keywords = {"ndarray"}},
    {"numpy.empty", 1, 2, .lower = lower_empty, .keywords = {"shape", "dtype"}},
    {0},
};
