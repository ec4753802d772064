/* Calls of linked functions, and the text around a function that other code will link to or launch. */
#include "compiler/emit/emit.h"

#include <string.h>

static void declare(hd_emitter *e, const char *declaration)
{
    if (!strstr(hd_text_string(&e->prelude), declaration))
        hd_text_add(&e->prelude, declaration);
}

/* A struct with a member for each part. None has one too, since numba's ABI always passes a pointer. */
static const char *result_struct(hd_emitter *e, const hd_type *result)
{
    hd_text name = {.arena = e->arena}, members = name;
    hd_text_add(&name, "result");
    for (int i = 0; i < result->part_count; i++) {
        hd_text_format(&name, "_%s", hd_c_type(result->parts[i]));
        hd_text_format(&members, " %s m%d;", hd_c_type(result->parts[i]), i);
    }
    declare(e, hd_format(e->arena, "struct %s {%s };\n\n", hd_text_string(&name),
                         result->part_count ? hd_text_string(&members) : " ptr none;"));
    return hd_text_string(&name);
}

/* The member of the result's struct that the C ABI returns: all of it, its one number, or NULL. */
static const char *returned_member(const hd_type *result)
{
    return !result->part_count                                                               ? NULL
           : result->part_count > 1 || result->kind == HD_TUPLE || result->kind == HD_VECTOR ? ""
                                                                                             : ".m0";
}

/* A function's prototype, up to where its first argument goes. */
static const char *prototype_start(hd_emitter *e, const hd_foreign *function, int count)
{
    const hd_type *result = function->returned;
    const char *type = result_struct(e, result);
    if (function->abi == HD_KERNEL_ABI)
        return hd_format(e->arena, "extern \"C\" __global__ void %s%s(", hd_limits_text(e), function->name);
    if (function->abi == HD_NUMBA_ABI)
        return hd_format(e->arena, "extern \"C\" __device__ i32 %s(%s *stored%s", function->name, type,
                         count ? ", " : "");
    const char *member = returned_member(result);
    type = !member ? "void" : *member ? hd_c_type(result->parts[0]) : type;
    return hd_format(e->arena, "extern \"C\" __device__ %s %s(", type, function->name);
}

void hd_emit_foreign_call(hd_emitter *e, const hd_inst *inst)
{
    const hd_foreign *callee = inst->data;
    if (!e->gpu)
        hd_arena_fail(e->arena, HD_ERR_UNSUPPORTED,
                      "%s is linked CUDA code, which needs a GPU, and this device is emulated on the CPU\n"
                      "  File \"%s\", line %d, in %s\n  hint: write the function in Python",
                      callee->name, inst->place->file, inst->place->line, inst->place->function);
    hd_text types = {.arena = e->arena}, values = types;
    for (int i = 0; i < inst->count; i++) {
        hd_text_format(&types, "%s%s", i ? ", " : "", hd_c_type(inst->args[i]->type));
        hd_text_format(&values, "%s%s", i ? ", " : "", hd_operand(e, inst->args[i]));
    }
    declare(e, hd_format(e->arena, "%s%s);\n\n", prototype_start(e, callee, inst->count),
                         hd_text_string(&types)));

    const char *status = hd_operand(e, inst), *member = returned_member(callee->returned);
    hd_text_format(&e->body, " %s %s_result; ", result_struct(e, callee->returned), status);
    if (callee->abi == HD_NUMBA_ABI)
        hd_text_format(&e->body, "%s = ::%s(&%s_result%s", status, callee->name, status,
                       inst->count ? ", " : "");
    else
        hd_text_format(&e->body, "%s::%s(",
                       member ? hd_format(e->arena, "%s_result%s = ", status, member) : "", callee->name);
    hd_text_format(&e->body, "%s);", hd_text_string(&values));
}

const char *hd_foreign_result_template(hd_emitter *e, const hd_inst *inst)
{
    return hd_format(e->arena, "%s_result.m%d", hd_operand(e, inst->args[0]), (int)inst->number);
}

void hd_emit_result(hd_emitter *e, const hd_inst *inst)
{
    for (int i = 0; i < inst->count; i++)
        hd_text_format(&e->body, " returned.m%d = %s;", i, hd_operand(e, inst->args[i]));
}

/* A function for other code to call. It gets no fault record, so it can tell of a fault only under numba's
 * ABI, which returns a status. */
void hd_emit_exported(hd_emitter *e, hd_text *out)
{
    const hd_foreign *function = e->program->exported;
    const hd_type *parameters = e->program->arguments, *result = function->returned;
    hd_text_add(out, prototype_start(e, function, parameters->part_count));
    for (int i = 0; i < parameters->part_count; i++)
        hd_text_format(out, "%s%s p%d", i ? ", " : "", hd_c_type(parameters->parts[i]), i);
    hd_text_format(out, ")\n{\n    %s returned = {};\n", result_struct(e, result));
    hd_emit_gpu_body(e, out);
    if (function->abi == HD_NUMBA_ABI)
        hd_text_format(out, "%s    return %s;\n", result->part_count ? "    *stored = returned;\n" : "",
                       e->faults.count ? "fault != 0" : "0");
    else if (returned_member(result))
        hd_text_format(out, "    return returned%s;\n", returned_member(result));
    hd_text_add(out, "}\n");
}
