/* The instructions that carry their own text: `print`, and the functions of libdevice. */
#include "compiler/emit/emit.h"

#include "compiler/ir/libdevice.h"

#include <string.h>

void hd_emit_print(hd_emitter *e, const hd_inst *inst)
{
    hd_emit_text(e, &e->body, e->gpu ? " printf(" : " hd_printf(");
    hd_text_add_quoted(&e->body, inst->text);
    for (int i = 0; i < inst->count; i++) {
        const hd_inst *value = inst->args[i];
        const char *text = value->type == HD_BOOL ? ", $0 ? \"True\" : \"False\""
                           : value->type == HD_F64
                               ? ", $0 == $0 ? $0 : hd_from_bits_$T(0x7ff8ULL << 48)" /* never "-nan" */
                               : ", $0";
        hd_emit_template(e, &e->body, text,
                         (hd_filling){value->type, .inst = &(hd_inst){.args = inst->args + i}});
    }
    hd_text_add(&e->body, ");");
}

const char *hd_libdevice_template(hd_emitter *e, const hd_inst *inst)
{
    const hd_libdevice_function *function = inst->data;
    if (!e->gpu || function->gpu_text)
        return e->gpu ? function->gpu_text : function->text;
    hd_text declaration = {.arena = e->arena}, call = declaration;
    hd_text_format(&declaration, "extern \"C\" __device__ %s __nv_%s(", hd_c_type(inst->type),
                   function->name);
    hd_text_format(&call, "__nv_%s(", function->name);
    for (int i = 0; i < inst->count; i++) {
        const char *after = i + 1 < inst->count ? ", " : ")";
        hd_text_format(&declaration, "%s%s", hd_c_type(inst->args[i]->type), after);
        hd_text_format(&call, "$%d%s", i, after);
    }
    if (!strstr(hd_text_string(&e->prelude), hd_text_string(&declaration)))
        hd_text_format(&e->prelude, "%s;\n\n", hd_text_string(&declaration));
    return hd_text_string(&call);
}
