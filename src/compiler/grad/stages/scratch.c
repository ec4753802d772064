/* A saved value has an item for each thread, and for each turn of the loops around it. */
#include "compiler/grad/stages/gathers.h"

/* An array may have so many items, or else as many as the launch's largest. */
enum { AFFORDABLE_ITEMS = 1 << 25 };

static int64_t most_items(const hd_stage_request *request)
{
    int64_t most = AFFORDABLE_ITEMS;
    HD_EACH (array, request->program->arrays) {
        int64_t extent = (int64_t)request->slots[array.slot + HD_ARRAY_EXTENT];
        most = extent + extent / 8 > most ? extent + extent / 8 : most;
    }
    return most < HD_SMALL ? most : HD_SMALL;
}

/* The offset of some access that moves with all the variables, or NULL. The threads are laid out to suit such
 * accesses, so the scratch array should follow them. */
static const hd_form *find_model(const hd_updates *u, hd_variable_set variables)
{
    HD_EACH (access, u->accesses) {
        const hd_form *offset = hd_form_among(u->nest, hd_offset(access), variables);
        if (offset && hd_variables_in(offset) == variables)
            return offset;
    }
    return NULL;
}

static int64_t stride_in(const hd_form *model, const hd_counter *counter)
{
    return model ? hd_magnitude(model->times[__builtin_ctz(hd_variables_in(&counter->form))]) : 0;
}

static void add_counter(hd_arena *arena, hd_scratch_layout *layout, const hd_counter *counter,
                        const hd_form *model)
{
    if (counter->count == 1)
        return;
    int at = layout->counters.count;
    HD_PUSH(arena, layout->counters, counter);
    for (; at && stride_in(model, layout->counters.at[at - 1]) > stride_in(model, counter); at--)
        layout->counters.at[at] = layout->counters.at[at - 1];
    layout->counters.at[at] = counter;
}

hd_scratch_layout hd_lay_out_scratch(const hd_updates *u, const hd_inst *value)
{
    hd_nest *nest = u->nest;
    const hd_block *block = value->block;
    hd_variable_set variables = hd_domain_of(nest, block)->variables;
    if (block->is_header)
        variables |= hd_variables_in(&hd_counter_of(nest, block->loop)->form);
    const hd_form *model = find_model(u, variables);
    hd_scratch_layout layout = {.count = 1};
    for (int axis = 0; axis < 3; axis++)
        add_counter(nest->arena, &layout, hd_counter_along(nest, block, axis), model);
    for (const hd_ir_loop *loop = block->loop; loop; loop = loop->parent)
        if (hd_counter_of(nest, loop)->strided_axis < 0)
            add_counter(nest->arena, &layout, hd_counter_of(nest, loop), model);
    HD_EACH (counter, layout.counters) {
        layout.pitches[counter_at] = layout.count;
        layout.offset = hd_form_sum(layout.offset, layout.count, &counter->form);
        layout.count *= counter->count;
        if (layout.count > most_items(nest->request))
            return (hd_scratch_layout){0};
    }
    return layout;
}
