#include "compiler/dump.h"

#include "compiler/analysis/accesses.h"
#include "compiler/ir/print.h"
#include "compiler/passes/cpu/gang/gang.h"

static const char *name_part(hd_arena *arena, hd_argument argument, int part)
{
    static const char *const fixed[] = {
        [HD_ARRAY_BASE] = "base", [HD_ARRAY_EXTENT] = "extent", [HD_ARRAY_OFFSET] = "offset"};
    const hd_type *type = argument.type;
    int axis = part - HD_ARRAY_SHAPE;
    if (type->kind != HD_ARRAY)
        return type->part_count > 1 ? hd_format(arena, "%s.%d", argument.name, part) : argument.name;
    if (axis < 0)
        return hd_format(arena, "%s.%s", argument.name, fixed[part]);
    return hd_format(arena, axis < type->count ? "%s.shape%d" : "%s.stride%d", argument.name,
                     axis % type->count);
}

static const char *const *name_slots(hd_arena *arena, const hd_program *program)
{
    static const char *const extra[HD_PRECOMPUTED_SLOT] = {"faults", "user_grid.x", "user_grid.y",
                                                           "user_grid.z"};
    const hd_argument *arguments = hd_name_arguments(arena, program);
    int count = program->parameters->part_count;
    const char **names = HD_NEW(arena, const char *, count + HD_EXTRA_SLOTS);
    for (int slot = 0; slot < count; slot++) /* an exported function's parameters have no other names */
        names[slot] = hd_format(arena, "parameter%d", slot);
    for (int slot = 0; slot < count; slot++)
        for (int part = 0; arguments[slot].type && part < arguments[slot].type->part_count; part++)
            names[slot + part] = name_part(arena, arguments[slot], part);
    for (int i = 0; i < HD_EXTRA_SLOTS; i++)
        names[count + i] = i < HD_PRECOMPUTED_SLOT ? extra[i]
                           : i < HD_BLOCK_SLOT ? hd_format(arena, "precomputed%d", i - HD_PRECOMPUTED_SLOT)
                                               : hd_format(arena, "user_block.%c", "xyz"[i - HD_BLOCK_SLOT]);
    return names;
}

static void print_decisions(hd_printer *p, const hd_kernel_plan *plan)
{
    hd_mapping mapping = plan->mapping;
    for (int along = 0; mapping.block[0] && along < 3; along++)
        if (mapping.span[along] > 1 || mapping.block[along] > 1)
            hd_text_format(&p->out, "; mapping: the user's %c along %c, threads: %d, points: %u\n",
                           "xyz"[mapping.order[along]], "xyz"[along], mapping.block[along],
                           mapping.span[along]);
    if (mapping.blocks)
        hd_text_format(&p->out, "; persistent blocks: %u\n", mapping.blocks);
    for (int i = 0; plan->restricted && i < plan->program->arrays.count; i++)
        if (plan->restricted[plan->program->arrays.at[i].slot])
            hd_text_format(&p->out, "; restrict %s\n", p->slot_names[plan->program->arrays.at[i].slot]);
    if (plan->grid_limit)
        hd_text_format(&p->out, "; the grid is repeated up to %s\n", hd_printed_name(p, plan->grid_limit));
    const hd_gang *gang = plan->gang;
    if (gang)
        hd_text_format(&p->out, "; gangs along %c%s%s%s\n", "xyz"[gang->axis],
                       gang -> has_interior ? ", with an interior" : "",
                       gang->phases.count ? ", in phases" : "", gang->pauses ? ", which pause" : "");
    HD_EACH (add, plan->tallies)
        hd_text_format(&p->out, "; a tally for %s\n", hd_printed_name(p, hd_base(add)));
}

static const char *describe_loop(hd_printer *p, const hd_block *header)
{
    if (!header->is_header)
        return NULL;
    hd_text out = {.arena = p->out.arena};
    hd_text_format(&out, "a loop to b%d", header->loop->latch->id);
    hd_counted_loop counted;
    if (!hd_find_counted_loop(header->loop, &counted))
        return hd_text_string(&out);
    hd_text_format(&out, " while %s %c%s %s", hd_printed_name(p, counted.counter.phi),
                   counted.below ? '<' : '>', counted.inclusive ? "=" : "",
                   hd_printed_name(p, counted.limit));
    if (counted.trips >= 0)
        hd_text_format(&out, ", %lld trips", (long long)counted.trips);
    return hd_text_string(&out);
}

static hd_printer new_printer(const hd_kernel_plan *plan)
{
    return (hd_printer){
        {.arena = plan->arena}, plan->f, name_slots(plan->arena, plan->program), .block_note = describe_loop};
}

const char *hd_dump(const hd_kernel_plan *plan, const char *pass)
{
    hd_printer p = new_printer(plan);
    const char *target = !plan->program->body ? "" : plan->gpu ? ", for a GPU" : ", for the CPU";
    hd_text_format(&p.out, "--- %s after %s%s\n", plan->program->place->function, pass, target);
    print_decisions(&p, plan);
    hd_print_function(&p);
    if (!plan->interior.f || plan->mapping.block[0])
        return hd_text_string(&p.out);
    hd_printer inside = new_printer(plan);
    inside.f = plan->interior.f;
    hd_print_function(&inside);
    return hd_format(plan->arena, "%s; the interior\n%s", hd_text_string(&p.out),
                     hd_text_string(&inside.out));
}

typedef struct {
    hd_grid_variation threads;
    const hd_variation **turns; /* by the loop's header */
    const hd_access_info *accesses;
} findings;

static void add_variation(hd_text *out, const char *direction, hd_variation v)
{
    if (!v.varies)
        return;
    hd_text_format(out, "%s%s: ", out->length ? ", " : "", direction);
    if (v.kind == HD_CONSTANT_STRIDE)
        hd_text_format(out, "stride %lld", (long long)v.stride);
    else
        hd_text_add(out, v.kind == HD_RUNTIME_STRIDE ? "some stride" : "no stride");
    hd_text_add(out, v.piecewise ? " piecewise" : "");
}

static void add_access(hd_printer *p, hd_text *out, const hd_access_info *access)
{
    hd_text_add(out, access->origin ? hd_printed_name(p, access->origin) : "any array");
    for (int axis = 0; access->indices && axis < access->array->type->count; axis++)
        hd_text_format(out, "[%s]", access->indices[axis] ? hd_printed_name(p, access->indices[axis]) : "0");
    hd_text_format(out, "%s%s", access->own ? ", own" : "", access->written_later ? ", written later" : "");
}

static const char *describe_inst(hd_printer *p, const hd_inst *inst)
{
    static const char *const axes[] = {"x", "y", "z"};
    const findings *found = p->context;
    hd_text out = {.arena = p->out.arena};
    if (hd_is_access(inst)) {
        add_access(p, &out, &found->accesses[inst->id]);
    } else if (hd_is_integer(inst->type)) {
        for (int axis = 0; axis < 3; axis++)
            add_variation(&out, axes[axis], found->threads.along[axis][inst->id]);
        for (const hd_ir_loop *loop = inst->block->loop; loop; loop = loop->parent)
            add_variation(&out, hd_format(out.arena, "b%d", loop->header->id),
                          found->turns[loop->header->id][inst->id]);
    }
    return out.length ? hd_text_string(&out) : NULL;
}

const char *hd_dump_analyses(const hd_kernel_plan *plan)
{
    hd_arena *arena = plan->arena;
    findings found = {hd_vary_on_all_axes(arena, plan->f, NULL),
                      HD_NEW(arena, const hd_variation *, plan->f->blocks.count),
                      hd_find_accesses(arena, plan->program, plan->f)};
    HD_EACH (loop, plan->f->loops)
        found.turns[loop->header->id] = hd_vary_in_loop(arena, plan->f, loop);
    hd_printer p = new_printer(plan);
    p.note = describe_inst;
    p.context = &found;
    hd_text_format(&p.out, "--- %s after analyses\n", plan->program->place->function);
    hd_print_function(&p);
    return hd_text_string(&p.out);
}
