/* The C variables that hold a gang's values; gang_text.h lists them. */
#include "compiler/emit/gang/gang_text.h"

typedef struct {
    const char *type, *name;
} variable;

enum { MOST_VARIABLES = 4 };

/* Lists the C variables that hold the value of `inst`, and returns their number. */
static int variables_of(hd_emitter *e, const hd_inst *inst, variable found[MOST_VARIABLES])
{
    const hd_form *form = hd_form_of(e->gang, inst);
    int count = 0;
    if (!form->varies && inst->type != HD_VOID)
        found[count++] = (variable){hd_c_type(inst->type), hd_operand(e, inst)};
    if (form->varies && form->slope != HD_UNEVEN)
        found[count++] = (variable){"u64", hd_first_text(e, inst)};
    if (form->slope == HD_SLOPE_ANY)
        found[count++] = (variable){"u64", hd_slope_text(e, inst)};
    if (form->likely)
        found[count++] = (variable){"bool", hd_even_text(e, inst)};
    if (form->held && !hd_is_even(form))
        found[count++] = (variable){hd_vector_type_text(e, inst->type), hd_vector_text(e, inst)};
    return count;
}

/* `template` has the name as $0, and the type as $1. */
static void for_named(hd_emitter *e, hd_text *out, const hd_inst *inst, const char *suffix,
                      const char *template)
{
    variable found[MOST_VARIABLES];
    for (int i = 0, count = variables_of(e, inst, found); i < count; i++) {
        const char *operands[] = {hd_format(e->arena, "%s%s", found[i].name, suffix), found[i].type};
        hd_emit_template(e, out, template, (hd_filling){.operands = operands});
    }
}

void hd_for_variables(hd_emitter *e, hd_text *out, const hd_inst *inst, const char *template)
{
    for_named(e, out, inst, "", template);
}

void hd_for_next_variables(hd_emitter *e, hd_text *out, const hd_inst *phi, const char *template)
{
    for_named(e, out, phi, "_next", template);
}

/* `scalar` says whether to declare the one variable that a lone thread would have too. */
static void declare(hd_emitter *e, hd_text *out, const hd_inst *inst, bool scalar)
{
    const hd_form *form = hd_form_of(e->gang, inst);
    if (form->home == HD_COMMON)
        return;
    if (scalar && inst->type != HD_VOID)
        hd_text_format(out, " %s %s;", hd_c_type(inst->type), hd_operand(e, inst));
    if (form->varies)
        hd_for_variables(e, out, inst, inst->op == HD_OP_EXIT_COPY ? " $1 $0 = {0};" : " $1 $0;");
    if (inst->op == HD_OP_PHI)
        hd_for_next_variables(e, out, inst, " $1 $0 = {0};");
}

static void declare_for_phase(hd_emitter *e, hd_text *out, const hd_phase *phase)
{
    const hd_gang *g = e->gang;
    HD_EACH (inst, phase->imports)
        if (&g->phases.at[hd_form_of(g, inst)->phase] != phase)
            declare(e, out, inst, true);
    HD_EACH (inst, phase->insts)
        declare(e, out, inst, true);
    hd_text_add(out, e->faults.count ? " i32 fault = 0;" : "");
}

void hd_emit_gang_variables(hd_emitter *e, hd_text *out, const hd_phase *phase)
{
    const hd_gang *g = e->gang;
    if (!phase)
        hd_emit_variables(e, out);
    hd_text_add(out, "    u32 lane, faulty = 2 * LANES");
    HD_EACH (station, g->schedule.stations)
        if (station.awaited &&
            (!phase || &g->phases.at[hd_form_of(g, station.block->insts.at[0])->phase] == phase))
            hd_text_format(out, ", at%d = 0", station_at);
    hd_text_add(out, ";\n   ");
    if (phase)
        declare_for_phase(e, out, phase);
    else
        HD_EACH_INST (inst, e->f)
            declare(e, out, inst, false);
    hd_text_format(out, "\n    i32 thread;\n    const u64 thread_first = threadIdx.%c;\n", "xyz"[g->axis]);
}
