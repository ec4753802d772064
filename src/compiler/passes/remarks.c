/* The notes that passes leave for a kernel's author. */
#include "compiler/passes/passes.h"

#include <string.h>

HD_PRINTF(3, 0) static void note(hd_kernel_plan *plan, hd_remark remark, const char *format, va_list values)
{
    remark.text = hd_formatv(plan->arena, format, values);
    HD_EACH (earlier, plan->remarks) /* unrolling and inlining repeat a line */
        if (strcmp(earlier.text, remark.text) == 0 &&
            (earlier.place ? earlier.place->line : 0) == (remark.place ? remark.place->line : 0))
            return;
    HD_PUSH(plan->arena, plan->remarks, remark);
}

void hd_remark_done(hd_kernel_plan *plan, const hd_place *place, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    note(plan, (hd_remark){true, .place = place}, format, values);
    va_end(values);
}

void hd_remark_missed(hd_kernel_plan *plan, const hd_place *place, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    note(plan, (hd_remark){false, .place = place}, format, values);
    va_end(values);
}

const char *hd_array_name(const hd_kernel_plan *plan, const hd_inst *pointer)
{
    const hd_inst *origin = hd_origin(pointer);
    bool named = origin->op == HD_OP_PARAM && plan->program->code; /* a ufunc's operands have only numbers */
    const char *name = named ? hd_name_arguments(plan->arena, plan->program)[origin->number].name : NULL;
    return name                   ? hd_format(plan->arena, "`%s`", name)
           : hd_is_shared(origin) ? "a shared array"
           : hd_is_local(origin)  ? "a local array"
                                  : "an array";
}
