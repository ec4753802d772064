/* Calls of `cuda.libdevice`. Arguments are converted to the function's own types, as in C. */
#include "compiler/ir/libdevice.h"

#include "compiler/lower/lower.h"

#include <string.h>

static const char prefix[] = "cuda.libdevice.";

static const hd_libdevice_function *find(const char *name)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return NULL;
    for (const hd_libdevice_function *function = hd_libdevice; function->name; function++)
        if (strcmp(function->name, name + strlen(prefix)) == 0)
            return function;
    return NULL;
}

static hd_value lower_call(hd_lowering *l, hd_builtin_call call)
{
    const hd_libdevice_function *function = find(call.builtin->name);
    const char *what = hd_format(l->arena, "an argument of %s()", call.builtin->name);
    hd_inst **args = HD_NEW(l->arena, hd_inst *, call.count);
    for (int i = 0; i < call.count; i++)
        args[i] = hd_convert(l->f, hd_need_number(l, call.args[i], what),
                             hd_signature_scalar(function->signature[1 + i]));
    return hd_number(l, hd_add(l->f, (hd_inst){.op = HD_OP_LIBDEVICE,
                                               .type = hd_signature_scalar(function->signature[0]),
                                               .count = call.count,
                                               .args = args,
                                               .data = function}));
}

const hd_builtin *hd_libdevice_builtin(hd_lowering *l, const char *name)
{
    const hd_libdevice_function *function = find(name);
    if (!function)
        return NULL;
    int count = (int)strlen(function->signature) - 1;
    return hd_copy(l->arena, &(hd_builtin){name, count, count, .lower = lower_call}, sizeof(hd_builtin));
}
