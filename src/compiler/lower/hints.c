/* The remedies for mistakes that users often make, by what they tried to call, to index or to read. */
#include "compiler/lower/lower.h"

#include "base/text.h"

#include <string.h>

static const char make_an_array[] = "in a kernel, make an array with cuda.local.array or cuda.shared.array; "
                                    "or make it before the launch, and "
                                    "pass it";
static const char call_directly[] = "a kernel cannot launch another: call it as a device function, with no "
                                    "[blocks, threads], or launch it from "
                                    "the host";
static const char fixed_lists[] =
    "a kernel's lists never change: make a cuda.local.array, and keep the count in a variable";
static const char constant_strings[] = "a kernel's strings are constants; print() takes several values";

/* Such as cuda.threadIdx. */
static bool has_axes(hd_lowering *l, const hd_type *type)
{
    return type->kind == HD_OBJECT && hd_starts_with(type->text, "cuda.") &&
           l->host->attribute(l->host, type->handle, "z").type;
}

const char *hd_host_function_hint(const char *name)
{
    if (strstr(name, "array") || strstr(name, "to_device"))
        return make_an_array;
    if (strstr(name, "synchronize"))
        return "it runs on the host; in a kernel, cuda.syncthreads() waits for the block's threads";
    return "it runs on the host: call it before the launch, and pass the kernel what it needs";
}

const char *hd_missing_function_hint(const char *name)
{
    /* The first row whose text starts the name decides. */
    static const char *const rows[][2] = {
        {"numpy.linalg.", "kernels have np.linalg.norm, and heddle.linalg has linear algebra on small "
                          "matrices; otherwise write a loop"},
        {"numpy.",
         "kernels have NumPy's ufuncs, reductions and small new arrays; otherwise write a loop, or call "
         "it before the launch"},
        {"scipy.",
         "kernels cannot call SciPy: use `math`, which has erf and gamma, or cuda.libdevice, or write "
         "the formula out"},
        {"math.", "write the formula out, or look for it in cuda.libdevice"},
        {"time.", "time a launch from the host, with cuda.event(); cuda.nanosleep waits in a kernel"},
        {"list", fixed_lists},
        {"str", constant_strings},
    };
    if (strstr(name, "random.") || strstr(name, "Random."))
        return "draw with cuda.random's xoroshiro128p functions, or pass an array of random numbers";
    if (hd_starts_with(name, "cuda."))
        return hd_host_function_hint(name);
    for (int i = 0; i < HD_COUNT(rows); i++)
        if (strchr(rows[i][0], '.') ? hd_starts_with(name, rows[i][0]) : strcmp(name, rows[i][0]) == 0)
            return rows[i][1];
    return "kernels can call much of `math`, CUDA's intrinsics, a few builtins, and Python functions written "
           "in "
           "the same way";
}

const char *hd_call_hint(hd_lowering *l, const hd_type *callee)
{
    if (callee->kind == HD_ARRAY || hd_has_items(callee))
        return "index it with square brackets";
    if (hd_is_element(callee))
        return "it is a value already: drop the parentheses, or write `*` to multiply";
    if (callee->kind != HD_OBJECT || has_axes(l, callee))
        return hd_value_hint(l, callee, "only functions and types can be called");
    if (hd_starts_with(callee->text, "cuda."))
        return "call one of its functions, as in cuda.shared.array(...) or cuda.atomic.add(...)";
    if (hd_starts_with(callee->text, "the class ") || strcmp(callee->text, "a Python method") == 0)
        return "kernels have no objects of ordinary classes: use a named tuple, which may have methods";
    return hd_missing_function_hint(callee->text);
}

const char *hd_value_hint(hd_lowering *l, const hd_type *type, const char *otherwise)
{
    if (has_axes(l, type))
        return "take its .x, .y or .z";
    switch (type->kind) {
    case HD_BUILTIN:
    case HD_BOUND:
    case HD_CLOSURE:
    case HD_FUNCTION:
        return type->kind == HD_FUNCTION && l->step->kind == HD_STEP_GET_ITEM ? call_directly
                                                                              : "call it, with parentheses";
    case HD_STRING: return constant_strings;
    default: return otherwise;
    }
}

const char *hd_attribute_hint(hd_lowering *l, const hd_type *type, const char *name)
{
    if (type->kind == HD_ARRAY && hd_starts_with(name, "copy_to_"))
        return "a kernel writes its arrays in place: copy them on the host, after the launch";
    if (type->kind == HD_ARRAY)
        return "arrays have shape, strides, size, ndim, dtype, and the methods that need no new memory";
    if (type->kind == HD_FUNCTION && strcmp(name, "forall") == 0)
        return call_directly;
    if (type->kind == HD_LIST)
        return fixed_lists;
    if (type->kind == HD_OBJECT && hd_starts_with(name, "atomic"))
        return "the atomics are in cuda.atomic, as in cuda.atomic.add(array, index, value)";
    if (hd_is_numeric(type) && (strcmp(name, "shape") == 0 || strcmp(name, "size") == 0))
        return hd_sequence_hint(l, (hd_value){.type = type}, "this is one element, not an array");
    const char *usual = "check the spelling, and that kernels support it";
    return type->kind == HD_BUILTIN ? usual : hd_value_hint(l, type, usual);
}
