/* One instruction for a whole gang: on vectors where it has such a form, and else in a loop over lanes. */
#include "compiler/emit/gang/gang_text.h"

static const char *filled(hd_emitter *e, const char *template, hd_scalar type, const char *const *operands)
{
    hd_text out = {.arena = e->arena};
    hd_emit_template(e, &out, template, (hd_filling){.type = type, .operands = operands});
    return hd_text_string(&out);
}

const char *hd_vector_type_text(hd_emitter *e, hd_scalar type)
{
    return type == HD_BOOL ? "u32" : filled(e, "hd_gang_$T", type, NULL);
}

const char *hd_vector_text(hd_emitter *e, const hd_inst *inst)
{
    const char *name = hd_operand(e, inst);
    const hd_form *form = hd_form_of(e->gang, inst);
    if (form->varies && hd_is_even(form))
        return filled(e, "hd_ramp_$T($0, $1)", inst->type,
                      (const char *[]){hd_first_text(e, inst), hd_slope_text(e, inst)});
    if (form->varies)
        return hd_format(e->arena, "%s_all", name);
    return filled(e, inst->type == HD_BOOL ? "(-(u32)$0)" : "hd_splat_$T($0)", inst->type, &name);
}

void hd_emit_blend(hd_emitter *e, const char *to, const hd_inst *from)
{
    const char *template =
        from->type == HD_BOOL ? " $0 = ($1 & on) | ($0 & ~on);" : " $0 = hd_blend_$T(on, $1, $0);";
    hd_text_add(&e->body, filled(e, template, from->type, (const char *[]){to, hd_vector_text(e, from)}));
}

/* Lists the values that one lane needs for `inst`, each after those that it needs itself. */
static void list_needs(hd_emitter *e, const hd_inst *inst, hd_insts *needs)
{
    for (int i = 0; i < inst->count; i++) {
        hd_inst *arg = inst->args[i];
        const hd_form *form = hd_form_of(e->gang, arg);
        bool listed = !form->varies;
        HD_EACH (need, *needs)
            listed |= need == arg;
        if (listed)
            continue;
        if (!form->held && !hd_is_even(form))
            list_needs(e, arg, needs);
        HD_PUSH(e->arena, *needs, arg);
    }
}

/* The usual text of these two steps towards an index is made of selects, which cc can vectorise. For one
 * lane, a branch takes fewer instructions. */
static void emit_lane_step(hd_emitter *e, const hd_inst *step)
{
    const char *usual = step->op == HD_OP_WRAP_INDEX
                            ? " if (__builtin_expect($1 >= 0, 1)) $0 = $1; else { __asm__(\"\");"
                        : step->op == HD_OP_TRUNCATE && hd_is_signed(step->type)
                            ? " if (__builtin_expect(__builtin_fabs($1) < 0x1p31, 1)) $0 = $1; else {"
                            : NULL;
    if (usual)
        hd_text_add(&e->body, filled(e, usual, step->type,
                                     (const char *[]){hd_operand(e, step), hd_operand(e, step->args[0])}));
    hd_emit_inst(e, step);
    hd_text_add(&e->body, usual ? " }" : "");
}

static void emit_need(hd_emitter *e, const hd_inst *need)
{
    const hd_form *form = hd_form_of(e->gang, need);
    const char *name = hd_operand(e, need);
    if (hd_is_even(form))
        hd_text_format(&e->body, " %s = %s + lane * %s;", name, hd_first_text(e, need),
                       hd_slope_text(e, need));
    else if (form->held)
        hd_text_format(&e->body, need->type == HD_BOOL ? " %s = %s_all >> lane & 1;" : " %s = %s_copy[lane];",
                       name, name);
    else
        emit_lane_step(e, need);
}

/* Runs `inst` in a loop over the lanes that are on. The loop indexes copies of the vectors, since cc keeps a
 * vector in memory throughout if it is indexed anywhere. */
static void emit_each_lane(hd_emitter *e, const hd_inst *inst)
{
    hd_insts needs = {0};
    list_needs(e, inst, &needs);
    const char *result = hd_form_of(e->gang, inst)->held ? hd_operand(e, inst) : NULL;
    hd_text_add(&e->body, " {");
    HD_EACH (need, needs)
        if (hd_form_of(e->gang, need)->held && !hd_is_even(hd_form_of(e->gang, need)))
            hd_text_format(&e->body, " %s %s_copy = %s;", hd_vector_type_text(e, need->type),
                           hd_operand(e, need), hd_vector_text(e, need));
    if (result)
        hd_text_format(&e->body, " %s result = {0};", hd_vector_type_text(e, inst->type));
    hd_text_add(&e->body, " u32 left = on; do { lane = __builtin_ctz(left);");
    HD_EACH (need, needs)
        emit_need(e, need);
    hd_emit_inst(e, inst);
    if (result)
        hd_text_format(&e->body,
                       inst->type == HD_BOOL ? " result |= (u32)%s << lane;" : " result[lane] = %s;", result);
    hd_text_add(&e->body, " } while (left &= left - 1);");
    if (result)
        hd_text_format(&e->body, " %s_all = result;", result);
    hd_text_add(&e->body, " }");
}

const char *hd_guard_text(hd_emitter *e, const hd_inst *access)
{
    const hd_inst *offset = hd_offset(access);
    return filled(e, "($0 && hd_all_below($1, $2, $3))", HD_VOID,
                  (const char *[]){hd_even_text(e, offset), hd_first_text(e, offset),
                                   hd_slope_text(e, offset), hd_operand(e, hd_extent(access))});
}

/* The processor's own prefetcher does not foresee a grid-stride loop's next turn, and rows are often too
 * short for it to start. A kernel with phases goes tile by tile, so it looks only a tile or two ahead. */
static const char *prefetch_for(const hd_gang *g, const hd_inst *access)
{
    if (hd_form_of(g, hd_offset(access))->slope != HD_SLOPE_ONE || hd_is_shared(hd_base(access)))
        return "";
    if (g->pauses && !g->axis && access->op == HD_OP_LOAD && access->block->loop)
        return " __builtin_prefetch(($T *)$0 + $1 + gridDim.x * blockDim.x);";
    if (g->has_rows && g->phases.count)
        return " __builtin_prefetch((ptr)(($T *)$0 + $1) + 128);";
    if (g->has_rows && hd_form_of(g, access)->settled)
        return " if (interior) __builtin_prefetch((ptr)(($T *)$0 + $1) + 1280);";
    return "";
}

/* A load may read for lanes that are off, since their elements are within the array's memory too. */
static void emit_access(hd_emitter *e, const hd_inst *inst)
{
    static const char *const loads[] = {"$3 = hd_splat_$T((($T *)$0)[$1])",
                                        "$3 = hd_gang_load_$T(($T *)$0 + $1)",
                                        "$3 = hd_gather_$T(($T *)$0 + $1, $2)"};
    static const char *const stores[] = {NULL, "hd_gang_store_$T(($T *)$0 + $1, $3, on)",
                                         "hd_scatter_$T(($T *)$0 + $1, $2, $3, on)"};
    const hd_inst *offset = hd_offset(inst), *value = inst->op == HD_OP_LOAD ? inst : hd_stored(inst);
    const char *operands[] = {hd_operand(e, hd_base(inst)), hd_first_text(e, offset),
                              hd_slope_text(e, offset), hd_vector_text(e, value)};
    const char *template = (inst->op == HD_OP_LOAD ? loads : stores)[hd_form_of(e->gang, offset)->slope];
    template = hd_is_atomic(inst) ? hd_gang_update(e, inst) : template;
    hd_text_add(&e->body, filled(e, prefetch_for(e->gang, inst), value->type, operands));
    hd_text_format(&e->body, " if (%s__builtin_expect(%s, 1)) %s; else",
                   hd_form_of(e->gang, inst)->settled ? "interior || " : "", hd_guard_text(e, inst),
                   filled(e, template, value->type, operands));
    emit_each_lane(e, inst);
}

static void emit_vector(hd_emitter *e, const hd_inst *inst)
{
    const char *operands[3];
    for (int i = 0; i < inst->count; i++)
        operands[i] = hd_vector_text(e, inst->args[i]);
    hd_text_format(&e->body, " %s = ", hd_vector_text(e, inst));
    hd_emit_template(e, &e->body, hd_vector_template(e->arena, inst),
                     (hd_filling){inst->args[0]->type, inst->type, .operands = operands});
    hd_text_add(&e->body, ";");
}

void hd_emit_gang_inst(hd_emitter *e, const hd_inst *inst)
{
    const hd_form *form = hd_form_of(e->gang, inst);
    bool accesses = hd_is_access(inst);
    if (!form->varies) {
        hd_text_add(&e->body, accesses && !inst->proved ? " lane = __builtin_ctz(on);" : "");
        hd_emit_inst(e, inst);
        return;
    }
    if (form->slope != HD_UNEVEN)
        hd_emit_slope(e, inst);
    if (hd_is_even(form) || (!form->held && !hd_has(inst, HD_ACTS)))
        return;
    if (inst->op == HD_OP_EXIT_COPY)
        hd_emit_blend(e, hd_vector_text(e, inst), inst->args[0]);
    else if (!hd_has_vector_form(e->gang, inst))
        emit_each_lane(e, inst);
    else
        (accesses ? emit_access : emit_vector)(e, inst);
}
