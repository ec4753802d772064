/* What all stages have in common: their parameters, and the making of a program. */
#include "compiler/grad/stages/code.h"

#include "compiler/dump.h"
#include "compiler/grad/reverse.h"

#include <string.h>

/* A window's size or shift is worth having in the code. A length is not, since each would need new code. */
enum { LARGEST_LITERAL = 32, VECTOR_PARTS = HD_ARRAY_SHAPE + 2 };

hd_stage_writer hd_begin_stage_code(const hd_staging *staging, const uint32_t grid[3],
                                    const uint32_t block[3])
{
    hd_nest *nest = staging->updates->nest;
    hd_stage_writer w = {staging, nest, .f = hd_begin_function(nest->arena, nest->f)};
    memcpy(w.stage.grid, grid, sizeof w.stage.grid);
    memcpy(w.stage.block, block, sizeof w.stage.block);
    return w;
}

static int first_scratch_slot(const hd_stage_writer *w)
{
    return w->nest->request->program->parameters->part_count;
}

static hd_scalar type_of_number(int64_t number)
{
    return number <= HD_SMALL ? HD_I32 : HD_I64;
}

/* Only a parameter that is not negative has facts. */
hd_inst *hd_stage_number(hd_stage_writer *w, hd_scalar type, int64_t number)
{
    if (hd_magnitude(number) <= LARGEST_LITERAL)
        return hd_integer(w->f, type, number);
    if (number < 0)
        return hd_op2(w->f, HD_OP_SUBTRACT, hd_integer(w->f, type, 0), hd_stage_number(w, type, -number));
    int at = 0;
    while (at < w->stage.numbers.count && w->stage.numbers.at[at] != number)
        at++;
    if (at == w->stage.numbers.count)
        HD_PUSH(w->nest->arena, w->stage.numbers, number);
    int slot = first_scratch_slot(w) + VECTOR_PARTS * w->staging->saved.count + at;
    return hd_convert(w->f, hd_unpinned(w->f, HD_OP_PARAM, type_of_number(number), (uint64_t)slot), type);
}

hd_inst *hd_stage_position(hd_function *f, int axis)
{
    hd_inst *start = hd_exact(f, HD_OP_MULTIPLY, hd_unpinned(f, HD_OP_BLOCK_INDEX, HD_I32, (uint64_t)axis),
                              hd_unpinned(f, HD_OP_BLOCK_DIM, HD_I32, (uint64_t)axis));
    return hd_exact(f, HD_OP_ADD, start, hd_unpinned(f, HD_OP_THREAD_INDEX, HD_I32, (uint64_t)axis));
}

bool hd_find_scratch(const hd_stage_writer *w, const hd_inst *value, hd_memory *memory)
{
    HD_EACH (saved, w->staging->saved)
        if (saved == value) {
            uint64_t slot = (uint64_t)first_scratch_slot(w) + VECTOR_PARTS * (uint64_t)saved_at;
            *memory = (hd_memory){hd_unpinned(w->f, HD_OP_PARAM, HD_PTR, slot),
                                  hd_unpinned(w->f, HD_OP_PARAM, HD_I64, slot + HD_ARRAY_EXTENT),
                                  hd_scratch_type(value)};
            return true;
        }
    return false;
}

void hd_add_to_item(hd_function *f, hd_memory memory, hd_inst *offset, hd_inst *amount, bool is_plain)
{
    if (is_plain) {
        hd_scalar working = hd_adjoint_type(memory.type);
        hd_inst *before = hd_convert(f, hd_load_item(f, memory, offset), working);
        hd_inst *after = hd_op2(f, HD_OP_ADD, before, hd_convert(f, amount, working));
        hd_store_item(f, memory, offset, hd_convert(f, after, memory.type));
        return;
    }
    hd_inst *args[] = {memory.base, offset, memory.extent, hd_convert(f, amount, memory.type)};
    hd_add(f, (hd_inst){HD_OP_ATOMIC_ADD, memory.type, .count = HD_COUNT(args), .args = args});
}

/* The new parameters are named as captured arrays are. */
static void list_parameters(const hd_stage_writer *w, hd_program *program)
{
    hd_arena *arena = w->nest->arena;
    const hd_program *whole = w->nest->request->program;
    HD_LIST(const hd_type *) types = {0};
    for (int i = 0; i < whole->parameters->count; i++)
        HD_PUSH(arena, types, whole->parameters->items[i]);
    HD_EACH (name, whole->captured_names)
        HD_PUSH(arena, program->captured_names, name);
    HD_EACH (value, w->staging->saved) {
        HD_PUSH(arena, types, hd_array_type(arena, hd_number_type(hd_scratch_type(value)), 1, 'C', false));
        HD_PUSH(arena, program->captured_names, hd_format(arena, "saved%d", value_at));
    }
    HD_EACH (number, w->stage.numbers) {
        HD_PUSH(arena, types, hd_number_type(type_of_number(number)));
        HD_PUSH(arena, program->captured_names, hd_format(arena, "number%d", number_at));
    }
    program->parameters = hd_compound_type(arena, HD_TUPLE, types.count, types.at);
}

static const char *make_listing(const hd_kernel_plan *plan)
{
    const hd_type *parameters = plan->program->parameters;
    char *types = HD_NEW(plan->arena, char, parameters->part_count + 1);
    for (int slot = 0; slot < parameters->part_count; slot++)
        types[slot] = (char)('a' + parameters->parts[slot]);
    return hd_format(plan->arena, "%s%s", hd_dump(plan, "staging"), types);
}

/* A twin is indexed by its array's lengths and strides, so those must stay among the facts. */
static void keep_facts(hd_program *program, const hd_program *whole)
{
    for (hd_array_use *array = program->arrays.at; array < program->arrays.at + program->arrays.count;
         array++)
        HD_EACH (known, whole->arrays)
            if (known.slot == array->slot && !known.written) {
                array->used |= known.used;
                array->combined |= known.combined;
            }
}

static bool writes_anything(const hd_program *program)
{
    HD_EACH (array, program->arrays)
        if (array.written)
            return true;
    return false;
}

hd_stage hd_end_stage_code(hd_stage_writer *w, const char *suffix)
{
    static hd_function *(*const passes[])(hd_kernel_plan *) = {hd_tidy, hd_prune, hd_promote_variables,
                                                               hd_prune, hd_fuse};
    hd_arena *arena = w->nest->arena;
    const hd_program *whole = w->nest->request->program;
    hd_place *place = hd_copy(arena, whole->place, sizeof *place);
    place->function = hd_format(arena, "%s_%s", place->function, suffix);
    hd_program *program = HD_NEW(arena, hd_program, 1);
    *program = (hd_program){place, whole->code, .arguments = whole->arguments};
    list_parameters(w, program);
    hd_kernel_plan plan = {arena, program, .f = hd_end_function(w->f)};
    for (int i = 0; i < HD_COUNT(passes); i++) {
        hd_function *result = passes[i](&plan);
        plan.f = plan.own = result ? result : plan.own;
    }
    hd_verify(plan.f, suffix);
    program->body = plan.f;
    hd_find_effects(arena, program);
    keep_facts(program, whole);
    w->stage.program = writes_anything(program) ? program : NULL;
    w->stage.listing = make_listing(&plan);
    return w->stage;
}
