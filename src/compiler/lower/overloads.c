/* Where a program's own overloads take the place of a call, an operator or a missing attribute. */
#include "compiler/lower/lower.h"

static const hd_value nothing = {0};

/* The library relies on what the builtins do. */
static bool may_overload(const hd_lowering *l)
{
    return l->host->overload && !l->frame->code->internal;
}

hd_value hd_choose_overload(hd_lowering *l, const hd_type *callee, int count, const hd_value *args,
                            const hd_type *names)
{
    void *entry = may_overload(l) ? l->host->overloaded(l->host, callee) : NULL;
    if (!entry)
        return nothing;
    hd_value all = hd_compound(l, HD_TUPLE, count, args);
    hd_overload found = l->host->overload(l->host, entry, all.type, all.parts, names);
    if (found.function.type)
        return hd_from_literal(l, found.function);
    if (callee->kind == HD_BUILTIN || callee->kind == HD_DTYPE || callee->kind == HD_NAMED)
        return nothing;
    if (found.needs_llvm)
        hd_unsupported(
            l, "write it in Python, with @overload if it depends on types; or in CUDA C, with declare_device",
            "%s is written in LLVM IR, by @intrinsic or lower_builtin, and heddle has no LLVM", callee->text);
    hd_type_error(l, *found.reason ? found.reason : "each of its overloads returned None for these types",
                  "No implementation of function %s found for %s", callee->text, hd_name_of(l, all));
}

static const char *operator_name(const hd_step *step)
{
    if (step->kind == HD_STEP_GET_ITEM || step->kind == HD_STEP_SET_ITEM)
        return step->kind == HD_STEP_GET_ITEM ? "_operator.getitem" : "_operator.setitem";
    if (step->kind != HD_STEP_UNARY && step->kind != HD_STEP_BINARY)
        return NULL;
    const hd_builtin *row = hd_operator_builtins;
    while (row->name && row->axis != step->arg)
        row++;
    return step->arg == HD_PY_MATMUL ? "_operator.matmul" : row->name;
}

hd_value hd_overloaded_operator(hd_lowering *l, const hd_step *step, int count, const hd_value *args)
{
    const char *name = may_overload(l) ? operator_name(step) : NULL;
    if (!name)
        return nothing;
    hd_value stored[3];
    for (int i = 0; step->kind == HD_STEP_SET_ITEM && i < 3; i++)
        stored[i] = args[(i + 1) % 3]; /* the step has the value first */
    args = step->kind == HD_STEP_SET_ITEM ? stored : args;
    hd_value chosen =
        hd_choose_overload(l, hd_static_type(l->arena, HD_BUILTIN, name, NULL), count, args, NULL);
    return chosen.type ? hd_call(l, chosen, count, args, NULL) : nothing;
}

hd_value hd_overloaded_attribute(hd_lowering *l, hd_value object, const char *name)
{
    bool is_method = false;
    hd_literal function =
        may_overload(l) ? l->host->member(l->host, object.type, name, &is_method) : (hd_literal){0};
    if (!function.type)
        return nothing;
    hd_value callee = hd_from_literal(l, function);
    return is_method ? hd_compound(l, HD_BOUND, 2, (hd_value[]){callee, object})
                     : hd_call(l, callee, 1, &object, NULL);
}
