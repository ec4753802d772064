/* Types a routine, and finds out what the loop engine needs to know of it. */
#include "compiler/routine.h"

#include "compiler/emit/emit.h"
#include "compiler/lower/lower.h"
#include "compiler/pipeline.h"

#include <limits.h>

enum { MOST_LIGHT_INSTRUCTIONS = 150, CALL_COST = 20 };

typedef struct {
    hd_adapter adapter; /* first, so that a callback can find the rest */
    hd_host *host;
    const hd_routine_request *request;
    bool prune_all;
    hd_value *operands;
    int *length_slots;
    hd_block *skipped;
    const hd_type *result;
    hd_function *lowered;
    hd_routine *routine;
} typing;

static hd_value no_index(hd_lowering *l)
{
    return hd_compound(l, HD_TUPLE, 0, NULL);
}

/* With one value for each dimension, a loop over one operand's axis is seen to fit another's. */
static void share_lengths(hd_lowering *l, typing *t)
{
    const hd_routine_request *request = t->request;
    hd_insts lengths = {0};
    t->length_slots = HD_NEW(l->arena, int, request->operands->count);
    for (int k = 0; k < request->operands->count; k++) {
        hd_value array = t->operands[k];
        for (int axis = 0; axis < array.type->count; axis++) {
            int dimension = request->dimensions[lengths.count], first = 0;
            while (request->dimensions[first] != dimension)
                first++;
            hd_inst **length = &array.parts[HD_ARRAY_SHAPE + axis];
            bool shared = first < lengths.count && !hd_is_const(lengths.at[first]);
            t->length_slots[k] = (int)(shared ? lengths.at[first] : *length)->number;
            if (request->lengths[dimension] != HD_UNKNOWN)
                *length = hd_integer(l->f, HD_I64, request->lengths[dimension]);
            else if (shared)
                *length = lengths.at[first];
            HD_PUSH(l->arena, lengths, *length);
        }
        if (array.type->count == 0) {
            array.parts[HD_ARRAY_EXTENT] = hd_integer(l->f, HD_I64, 1);
            array.parts[HD_ARRAY_OFFSET] = hd_integer(l->f, HD_I64, 0);
        }
    }
}

static hd_value as_argument(hd_lowering *l, hd_value operand, const hd_type *parameter)
{
    if (parameter->kind != HD_ARRAY)
        return hd_cast(l, hd_array_get(l, operand, no_index(l)), parameter);
    if (parameter->count == operand.type->count)
        return operand;
    hd_value row = hd_array_get(l, operand, (hd_value){.type = &hd_none_type});
    row.parts[HD_ARRAY_SHAPE + 1] = hd_integer(l->f, HD_I64, 1); /* so that out[1] is seen to be outside */
    return row;
}

static void store_result(hd_lowering *l, const typing *t, hd_value value)
{
    hd_array_set(l, t->operands[0], no_index(l), value);
}

static bool returns_result(const hd_routine_request *request)
{
    return request->signature.arguments->count + request->masked < request->operands->count;
}

static hd_value load_arguments(hd_lowering *l, hd_adapter *adapter, hd_value given)
{
    typing *t = (typing *)adapter;
    const hd_routine_request *request = t->request;
    const hd_type *parameters = request->signature.arguments;
    int count = given.type->count - request->masked;
    t->operands = hd_items(l, given);
    share_lengths(l, t);
    if (request->masked) {
        hd_block *called = hd_block_new(l->f);
        t->skipped = hd_block_new(l->f);
        hd_branch(l->f, hd_truth(l, hd_array_get(l, t->operands[count], no_index(l))), called, t->skipped);
        hd_block_start(l->f, called);
    }
    hd_value *args = HD_NEW(l->arena, hd_value, parameters->count);
    for (int i = 0; i < parameters->count; i++)
        args[i] = as_argument(l, t->operands[(request->output_count + i) % count], parameters->items[i]);
    if (returns_result(request) &&
        !hd_is_reference(request->signature.result)) /* what is left if the function raises */
        store_result(l, t, hd_from_literal(l, (hd_literal){.type = request->signature.result}));
    return hd_compound(l, HD_TUPLE, parameters->count, args);
}

static void store_outputs(hd_lowering *l, hd_adapter *adapter, hd_value result)
{
    const typing *t = (typing *)adapter;
    if (l->f->block && returns_result(t->request))
        store_result(l, t, result);
    else if (result.type->kind != HD_NONE)
        hd_type_error(l, "store it in the output, as in `out[0] = value`",
                      "a function under guvectorize cannot return a value, but this one returns %s",
                      hd_name_of(l, result));
    if (!t->request->masked)
        return;
    if (l->f->block)
        hd_add(l->f, (hd_inst){.op = HD_OP_RETURN, .type = HD_VOID});
    hd_block_start(l->f, t->skipped);
}

static hd_value pass_as_given(hd_lowering *l, hd_adapter *adapter, hd_value given)
{
    return given;
}

static void note_result(hd_lowering *l, hd_adapter *adapter, hd_value result)
{
    result = l->f->block ? hd_present(l, result) : result;
    result = result.type->kind == HD_INT_ENUM ? hd_item(result, 0) : result;
    if (!hd_is_element(result.type))
        hd_type_error(l, "for an array or several results, use guvectorize",
                      "a function under vectorize must return one number, but this one returns %s",
                      result.type->kind == HD_CONFLICT ? "different types" : hd_name_of(l, result));
    ((typing *)adapter)->result = result.type;
}

static bool needs_grid(const hd_inst *inst)
{
    if (inst->op == HD_OP_STORAGE)
        return ((const hd_storage *)inst->data)->shared;
    if (hd_has(inst, HD_UNPINNED))
        return inst->op == HD_OP_LANE || (inst->op >= HD_OP_THREAD_INDEX && inst->op <= HD_OP_DYNAMIC_BYTES);
    return hd_has(inst, HD_YIELDS) && inst->op != HD_OP_POLL;
}

void hd_refuse_grid(hd_arena *arena, const hd_function *f, const char *caller)
{
    HD_EACH_INST (inst, f)
        for (int i = -1; i < inst->count; i++)
            if (needs_grid(i < 0 ? inst : inst->args[i]))
                hd_arena_fail(arena, HD_ERR_UNSUPPORTED,
                              "%s has no grid, so it cannot use thread indices, shared arrays, barriers "
                              "or warp operations\n  File \"%s\", line %d, in %s\n"
                              "  hint: pass np.arange(n) for an index, or write a kernel with cuda.jit",
                              caller, inst->place->file, inst->place->line, inst->place->function);
}

static void lower(void *context)
{
    typing *t = context;
    const hd_routine_request *request = t->request;
    hd_signature signature = {request->operands, t->adapter.elementwise ? request->signature.result : NULL};
    t->lowered = hd_lower_adapted(t->host, request->function, &signature, t->prune_all, &t->adapter);
    hd_refuse_grid(t->host->arena, t->lowered, "a ufunc");
}

static bool is_access_to(const hd_inst *inst, int slot)
{
    return hd_ops[inst->op].rule == HD_ACCESS && hd_base(inst)->op == HD_OP_PARAM &&
           hd_base(inst)->number == slot;
}

/* Whether every path stores to a single number before it ends, and before it loads anything that may be it.
 */
static bool is_overwritten(const hd_function *f, const hd_array_use *array)
{
    const hd_block *storing = NULL;
    HD_EACH_INST (inst, f) {
        if (!storing && inst->op == HD_OP_STORE && is_access_to(inst, array->slot))
            storing = inst->block;
        bool loads = hd_has(inst, HD_READS) && inst->count &&
                     (is_access_to(inst, array->slot) || hd_base(inst)->block);
        bool ends = hd_has(inst, HD_ENDS) && inst->block->next_count == 0;
        if ((loads || ends) && !(storing && hd_dominates(storing, inst->block)))
            return false;
    }
    return array->type->count == 0 && !hd_is_reference(array->type->element);
}

static bool is_heavy(const hd_function *f)
{
    int count = 0;
    HD_EACH_INST (inst, f) {
        bool on_operand = hd_ops[inst->op].rule == HD_ACCESS && hd_base(inst)->op == HD_OP_PARAM;
        if (inst->block->loop || (hd_has(inst, HD_ACTS) && !hd_has(inst, HD_ENDS) && !on_operand))
            return true;
        count++;
    }
    return count > MOST_LIGHT_INSTRUCTIONS;
}

static int cost_of(const hd_inst *inst)
{
    const char *text = hd_ops[inst->op].text;
    bool calls = inst->op == HD_OP_DIVIDE || inst->op == HD_OP_LIBDEVICE ||
                 (text && text[0] == '@' && inst->op != HD_OP_FMA);
    return calls ? CALL_COST : inst->op != HD_OP_PHI && !hd_has(inst, HD_ENDS);
}

static int find_loop_cost(const hd_function *f)
{
    int cost = 0;
    HD_EACH (loop, f->loops) {
        if (loop->parent)
            return INT_MAX;
        HD_EACH_IN_LOOP (inst, f, loop)
            cost += cost_of(inst);
    }
    return cost;
}

/* The device arrays that the function names have the slots that follow, so they are simply more operands. */
static void add_captured(hd_arena *arena, const typing *t, hd_program *program, int *length_slots)
{
    const hd_type *given = t->request->operands;
    const hd_type **types = HD_NEW(arena, const hd_type *, given->count + t->lowered->captured.count);
    int count = 0, slot = given->part_count, axes = 0;
    for (; count < given->count; axes += types[count++]->count) {
        types[count] = given->items[count];
        length_slots[count] = t->length_slots[count];
    }
    HD_EACH (array, t->lowered->captured) {
        HD_PUSH(arena, program->captured, array->handle);
        length_slots[count] = slot + HD_ARRAY_SHAPE + array->type->count - 1;
        types[count++] = array->type;
        slot += array->type->part_count;
        axes += array->type->count;
    }
    if (count > HD_MOST_ROUTINE_OPERANDS || axes > HD_MOST_ROUTINE_AXES)
        hd_arena_fail(
            arena, HD_ERR_UNSUPPORTED,
            "with the device arrays that it captures, a ufunc may have %d operands, and %d core axes in all",
            HD_MOST_ROUTINE_OPERANDS, HD_MOST_ROUTINE_AXES);
    program->arguments = program->parameters = hd_compound_type(arena, HD_TUPLE, count, types);
}

static bool may_reduce(const hd_routine_request *request)
{
    const hd_type *const *operands = request->operands->items;
    return returns_result(request) && !request->masked && request->operands->count == 3 &&
           hd_type_equal(operands[0], operands[1]) && hd_type_equal(operands[0], operands[2]);
}

static void prepare(void *context)
{
    typing *t = context;
    hd_arena *arena = t->host->arena;
    const hd_routine_request *request = t->request;
    hd_program *program = HD_NEW(arena, hd_program, 1);
    program->place = &t->host->read(t->host, request->function)->place;
    program->widening = t->host->widening;
    int *length_slots = HD_NEW(arena, int, request->operands->count + t->lowered->captured.count);
    add_captured(arena, t, program, length_slots);
    hd_prepare_program(program, (hd_kernel_plan){arena, program, .routine = true, .fuse = request->fuse,
                                                 .raises = request->raises, .own = t->lowered});

    hd_routine *routine = t->routine = HD_NEW(arena, hd_routine, 1);
    *routine = (hd_routine){program, length_slots, .loop_cost = find_loop_cost(program->body),
                            .heavy = is_heavy(program->body)};
    for (int k = 0; k < program->arguments->count; k++) {
        routine->written |= (uint32_t)(program->arrays.at[k].written || (k == 0 && returns_result(request)))
                            << k;
        routine->overwritten |=
            (uint32_t)(k < request->output_count && (returns_result(request) || !program->links) &&
                       is_overwritten(program->body, &program->arrays.at[k]))
            << k;
    }
    routine->overwritten &= routine->written;
    if (may_reduce(request) && !program->captured.count)
        routine->grouping = hd_find_grouping(arena, program);
}

hd_status hd_routine_new(hd_host *host, const hd_routine_request *request, const hd_routine **routine,
                         hd_error *err)
{
    typing t = {{load_arguments, store_outputs, returns_result(request)}, host, .request = request};
    HD_TRY(hd_lower_either_way(host->arena, lower, &t, &t.prune_all, err));
    HD_TRY(hd_arena_run(host->arena, prepare, &t, err));
    *routine = t.routine;
    return HD_OK;
}

hd_status hd_routine_result(hd_host *host, void *function, hd_signature signature, const hd_type **result,
                            hd_error *err)
{
    hd_routine_request request = {function, signature, .operands = signature.arguments};
    typing t = {{pass_as_given, note_result, true}, host, .request = &request};
    HD_TRY(hd_lower_either_way(host->arena, lower, &t, &t.prune_all, err));
    *result = t.result;
    return HD_OK;
}

static hd_assumptions assume(hd_arena *arena, const hd_routine *routine, hd_routine_facts facts)
{
    const hd_program *program = routine->program;
    hd_assumptions assumed = hd_facts_read(arena, program, hd_alloc(arena, (size_t)program->fact_bytes));
    assumed.small_arrays = facts.small;
    for (int slot = 0; slot < program->arguments->part_count; slot++) {
        hd_range *range = &assumed.slots[slot];
        if (program->arguments->parts[slot] == HD_PTR)
            assumed.apart[slot] = facts.unaliased;
        else if (facts.known[slot] != HD_UNKNOWN)
            *range = (hd_range){facts.known[slot], facts.known[slot]};
        else if (facts.small)
            *range = (hd_range){range->low < 0 ? -HD_SMALL : 0, HD_SMALL};
    }
    /* A row without gaps has its length for an extent, which proves most accesses inside it. */
    for (int k = 0; k < program->arguments->count; k++) {
        const hd_array_use *array = &program->arrays.at[k];
        if (array->type->count == 1 && facts.known[array->slot + HD_ARRAY_SHAPE + 1] == 1)
            assumed.same_as[array->slot + HD_ARRAY_EXTENT] = routine->length_slots[k];
    }
    return assumed;
}

const char *hd_routine_emit(hd_arena *arena, const hd_routine *routine, hd_routine_facts facts,
                            const char *caller, bool *needs_faults, hd_remarks *remarks)
{
    hd_assumptions assumed = facts.known ? assume(arena, routine, facts) : (hd_assumptions){0};
    hd_kernel_plan plan = {arena, routine->program, .routine = true, .gpu = facts.gpu,
                           .assumed = facts.known ? &assumed : NULL};
    hd_plan_variant(&plan);
    *remarks = plan.remarks;
    return hd_emit_routine(&plan, caller, needs_faults);
}
