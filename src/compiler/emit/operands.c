/* How a value is written where it is used. Every form binds as tightly as a name does. */
#include "compiler/emit/emit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *integer_literal(hd_emitter *e, hd_scalar type, uint64_t bits)
{
    const char *suffix = type == HD_I64 ? "LL" : "";
    if (type == HD_U32 || type == HD_U64)
        return hd_format(e->arena, "%" PRIu64 "%s", bits, type == HD_U64 ? "ULL" : "U");
    if ((type == HD_I32 || type == HD_I64) && (int64_t)bits > hd_scalar_min(type))
        return hd_format(e->arena, (int64_t)bits < 0 ? "(%" PRId64 "%s)" : "%" PRId64 "%s", (int64_t)bits,
                         suffix);
    return hd_format(e->arena, "((%s)0x%" PRIx64 "ULL)", hd_c_type(type), bits);
}

static const char *real_literal(hd_emitter *e, hd_scalar type, uint64_t bits)
{
    double value = hd_bits_to_real(type, bits);
    hd_text out = {.arena = e->arena};
    if (!isfinite(value)) {
        hd_emit_template(e, &out, "hd_from_bits_$T", (hd_filling){.type = type});
        hd_text_format(&out, "(0x%" PRIx64 "U)", bits);
        return hd_text_string(&out);
    }
    /* printf's decimal point depends on the locale, so it is replaced here. */
    const char *digits = hd_format(e->arena, "%.*e", type == HD_F32 ? 8 : 16, fabs(value));
    const char *fraction = digits + 1 + strcspn(digits + 1, "0123456789");
    return hd_format(e->arena, "(%s%c.%s%s)", signbit(value) ? "-" : "", digits[0], fraction,
                     type == HD_F32 ? "F" : "");
}

static const char *variable(hd_emitter *e, const hd_inst *inst)
{
    const char *name = inst->op == HD_OP_PHI && inst->text ? inst->text : "";
    int plain = (int)strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return hd_format(e->arena, "v%d%s%.*s", inst->id, plain ? "_" : "", plain, name);
}

/* A string is the form that C compilers read fastest. */
static const char *define_constants(hd_emitter *e, const hd_inst *inst)
{
    const hd_constants *constants = inst->data;
    int64_t room = (constants->size / 16 + 1) * 16;
    bool cached = constants->cached && e->cached_bytes + room <= HD_MOST_CACHED_BYTES;
    e->cached_bytes += cached ? room : 0;
    hd_text_format(&e->prelude, "static %s __attribute__((aligned(16))) char c%d[] = \"",
                   !e->gpu  ? "const"
                   : cached ? "__constant__"
                            : "__device__ const",
                   e->earlier_ids + inst->id);
    for (int64_t i = 0; i < constants->size; i++) {
        int byte = constants->bytes[i];
        hd_text_add_bytes(
            &e->prelude,
            (char[]){'\\', (char)('0' + byte / 64), (char)('0' + byte / 8 % 8), (char)('0' + byte % 8)}, 4);
    }
    hd_text_add(&e->prelude, "\";\n\n");
    return hd_format(e->arena, "((ptr)c%d)", e->earlier_ids + inst->id);
}

int hd_known_alignment(const hd_emitter *e, const hd_inst *param)
{
    return param->type == HD_PTR && e->plan->assumed ? e->plan->assumed->alignments[param->number] : 0;
}

static const char *first_use(hd_emitter *e, const hd_inst *inst)
{
    if (inst->block)
        return variable(e, inst);
    switch (inst->op) {
    case HD_OP_CONST:
        if (inst->type == HD_F32 || inst->type == HD_F64)
            return real_literal(e, inst->type, inst->bits);
        return integer_literal(e, inst->type, inst->bits);
    case HD_OP_PARAM:
        HD_PUSH(e->arena, e->params, inst);
        if (e->plan->routine && hd_known_alignment(e, inst))
            return hd_format(e->arena, "((ptr)__builtin_assume_aligned(p%d, %d))", (int)inst->number,
                             hd_known_alignment(e, inst));
        return hd_format(e->arena, "p%d", (int)inst->number);
    case HD_OP_CONSTANTS: return define_constants(e, inst);
    case HD_OP_STORAGE:
        HD_PUSH(e->arena, e->storages, inst);
        return hd_format(e->arena, "((ptr)s%d)", e->storages.count - 1);
    default: {
        const hd_op_info *op = &hd_ops[inst->op];
        hd_text out = {.arena = e->arena};
        hd_emit_template(e, &out, e->gpu && op->gpu_text ? op->gpu_text : op->text,
                         (hd_filling){.inst = inst});
        return hd_format(e->arena, "(%s)", hd_text_string(&out));
    }
    }
}

const char *hd_operand(hd_emitter *e, const hd_inst *inst)
{
    if (!e->names[inst->id])
        e->names[inst->id] = first_use(e, inst);
    return e->names[inst->id];
}
