#include "compiler/dump.h"

#include "compiler/ir/print.h"
#include "compiler/passes/cpu/gang/gang.h"

typedef HD_LIST(const char *) names;

static void name_parts(hd_arena *arena, names *slots, const hd_type *type, const char *name)
{
    static const char *const fixed[] = {
        [HD_ARRAY_BASE] = "base", [HD_ARRAY_EXTENT] = "extent", [HD_ARRAY_OFFSET] = "offset"};
    for (int i = 0; hd_is_compound(type) && i < type->count; i++)
        name_parts(arena, slots, type->items[i], hd_format(arena, "%s.%d", name, i));
    for (int part = 0; !hd_is_compound(type) && part < type->part_count; part++) {
        int axis = part - HD_ARRAY_SHAPE;
        const char *text = name;
        if (type->kind == HD_ARRAY && axis < 0)
            text = hd_format(arena, "%s.%s", name, fixed[part]);
        else if (type->kind == HD_ARRAY)
            text =
                hd_format(arena, axis < type->count ? "%s.shape%d" : "%s.stride%d", name, axis % type->count);
        else if (type->part_count > 1)
            text = hd_format(arena, "%s.%d", name, part);
        HD_PUSH(arena, *slots, text);
    }
}

static const char *const *name_slots(hd_arena *arena, const hd_program *program)
{
    static const char *const extra[HD_EXTRA_SLOTS] = {"faults", "user_grid.x", "user_grid.y", "user_grid.z"};
    const hd_code *code = program->code;
    names slots = {0};
    for (int i = 0; i < program->arguments->count; i++) {
        const char *name = code && i < code->locals.count ? code->locals.at[i] : hd_format(arena, "arg%d", i);
        bool is_dim = code && code->takes_dim && i == program->arguments->count - 1;
        name_parts(arena, &slots, program->arguments->items[i], is_dim ? "dim" : name);
    }
    for (int i = 1; program->parameters != program->arguments && i < program->parameters->count; i++)
        name_parts(arena, &slots, program->parameters->items[i], hd_format(arena, "captured%d", i));
    for (int i = 0; i < HD_EXTRA_SLOTS; i++)
        HD_PUSH(arena, slots, extra[i]);
    return slots.at;
}

static void print_decisions(hd_printer *p, const hd_kernel_plan *plan)
{
    hd_mapping mapping = plan->mapping;
    for (int along = 0; mapping.block[0] && along < 3; along++)
        if (mapping.block[along] * mapping.merged[along] > 1)
            hd_text_format(&p->out, "; mapping: the user's %c along %c, %d threads of %d points\n",
                           "xyz"[mapping.order[along]], "xyz"[along], mapping.block[along],
                           mapping.merged[along]);
    if (plan->grid_limit)
        hd_text_format(&p->out, "; the grid is repeated up to %s\n", hd_printed_name(p, plan->grid_limit));
    if (plan->gang)
        hd_text_format(&p->out, "; gangs along %c%s%s\n", "xyz"[plan->gang->axis],
                       plan -> gang -> has_interior ? ", with an interior" : "",
                       plan->gang->pauses ? ", which pause" : "");
    HD_EACH (add, plan->tallies)
        hd_text_format(&p->out, "; a tally for %s\n", hd_printed_name(p, add->args[0]));
}

const char *hd_dump(const hd_kernel_plan *plan, const char *pass)
{
    hd_printer p = {{.arena = plan->arena}, plan->f, .slot_names = name_slots(plan->arena, plan->program)};
    const char *target = !plan->program->body ? "" : plan->gpu ? ", for a GPU" : ", for the CPU";
    hd_text_format(&p.out, "--- %s after %s%s\n", plan->program->place->function, pass, target);
    print_decisions(&p, plan);
    hd_print_function(&p);
    return hd_text_string(&p.out);
}
