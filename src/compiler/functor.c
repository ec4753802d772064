/* Types an algorithm's operand as a functor, and emits the functors of a kernel. */
#include "compiler/functor.h"

#include "compiler/emit/emit.h"
#include "compiler/lower/by_value.h"
#include "compiler/pipeline.h"

enum { OPERAND, VALUES, RESULT, ARGUMENT_COUNT };
enum { LOOP_BULK = 150, CALL_BULK = 60, DIVISION_BULK = 20, WIDEST_ACCESS = 16 };
static const int64_t last_position = INT64_MAX / 2;

typedef struct {
    hd_adapter adapter; /* first, so that a callback can find the rest */
    hd_host *host;
    const hd_functor_request *request;
    hd_functor *functor;
    const hd_type *arguments;
    bool prune_all;
    hd_value given;
    hd_function *lowered;
} typing;

static bool is_callable(const hd_type *type)
{
    return type->kind == HD_FUNCTION || type->kind == HD_BUILTIN || type->kind == HD_DTYPE ||
           type->kind == HD_NAMED;
}

static hd_operand_form form_of(const hd_type *operand)
{
    if (operand->kind == HD_ARRAY)
        return HD_FORM_ARRAY;
    const hd_type *first = operand->kind == HD_TUPLE && operand->count ? operand->items[0] : operand;
    return is_callable(first) ? HD_FORM_FUNCTION : HD_FORM_CONSTANT;
}

static bool is_iterator(const hd_type *operand)
{
    const hd_type *length = operand->kind == HD_TUPLE && operand->count > 1 ? operand->items[1] : operand;
    return length->kind == HD_NONE || (length->kind == HD_NUMBER && length->scalar == HD_I64);
}

static void check_form(const typing *t)
{
    const hd_functor *functor = t->functor;
    bool operates = functor->kind == HD_FUNCTOR_OPERATES;
    bool fits = functor->form == HD_FORM_FUNCTION ? operates || is_iterator(functor->operand)
                : functor->form == HD_FORM_ARRAY  ? !operates
                                                  : functor->kind == HD_FUNCTOR_READS;
    if (!fits)
        hd_arena_fail(t->host->arena, HD_ERR_TYPING, "%s must be %s, not %s", t->request->name,
                      operates ? "a function" : "an array or an iterator",
                      hd_type_name(t->host->arena, functor->operand));
}

/* An algorithm keeps its positions inside the array, so a contiguous one needs no guard. */
static hd_location locate(hd_lowering *l, hd_value array, hd_value position)
{
    if (array.type->layout == 'C' && !array.type->unaligned)
        return (hd_location){array.parts[HD_ARRAY_BASE], position.parts[0], hd_index(l, INT64_MAX), false};
    return hd_array_locate(l, array, hd_flat_index(l, hd_compound(l, HD_FLAT, 1, &array), position));
}

static hd_value call_operand(hd_lowering *l, const hd_functor *functor, hd_value operand, hd_value values)
{
    hd_value whole = operand.type->kind == HD_TUPLE ? operand : hd_compound(l, HD_TUPLE, 1, &operand);
    const hd_value *items = hd_items(l, whole);
    int before_state = functor->kind == HD_FUNCTOR_OPERATES ? 1 : 2;
    hd_value state = hd_compound(l, HD_TUPLE, whole.type->count - before_state, items + before_state);
    hd_value args = hd_tuple_concatenate(l, HD_TUPLE, values, state);
    return hd_call(l, items[0], args.type->count, hd_items(l, args), NULL);
}

static void write_to_array(hd_lowering *l, const typing *t, hd_value array, hd_value values)
{
    const hd_type *element = array.type->element;
    hd_location at = locate(l, array, hd_item(values, 0));
    hd_value value = hd_item(values, 1);
    const hd_type *stored = hd_by_value(l, hd_load(l, element, at)).type;
    if (!hd_converts_by_position(value.type, stored))
        hd_arena_fail(l->arena, HD_ERR_TYPING, "%s is an array of %s, which cannot hold %s", t->request->name,
                      hd_type_name(l->arena, element), hd_name_of(l, value));
    hd_store_by_value(l, element, at, hd_convert_by_position(l, value, stored));
}

static bool is_plain_value(const hd_type *type)
{
    for (int part = 0; part < type->part_count; part++)
        if (type->parts[part] == HD_PTR)
            return false;
    return type->part_count > 0;
}

static hd_value as_result(hd_lowering *l, const hd_functor_request *request, hd_value value)
{
    const char *given = value.type->kind == HD_CONFLICT ? "different types" : hd_name_of(l, value);
    value = hd_by_value(l, value);
    bool is_whole = value.type->kind == HD_NUMBER && hd_is_whole(value.type->scalar);
    const char *wanted =
        request->gives_integer && !is_whole ? "an integer"
        : !request->result ? (is_plain_value(value.type) ? NULL : "numbers, or tuples of them")
        : hd_converts_by_position(value.type, request->result) ? NULL
                                                               : hd_type_name(l->arena, request->result);
    if (wanted)
        hd_arena_fail(l->arena, HD_ERR_TYPING, "%s must give %s, but gives %s", request->name, wanted, given);
    return request->result ? hd_convert_by_position(l, value, request->result) : value;
}

/* Where a member of that type starts in a C struct whose earlier members end at `end`. */
static int64_t member_offset(int64_t end, hd_scalar type)
{
    int size = hd_scalars[type].size;
    return (end + size - 1) / size * size;
}

int64_t hd_value_size(const hd_type *type)
{
    int64_t end = 0;
    hd_scalar widest = HD_U8;
    for (int part = 0; part < type->part_count; part++) {
        hd_scalar scalar = type->parts[part];
        end = member_offset(end, scalar) + hd_scalars[scalar].size;
        widest = hd_scalars[scalar].size > hd_scalars[widest].size ? scalar : widest;
    }
    return member_offset(end, widest);
}

static void store_result(hd_lowering *l, hd_inst *base, hd_value value)
{
    int64_t end = 0;
    for (int part = 0; part < value.type->part_count; part++) {
        hd_scalar type = value.type->parts[part];
        int64_t offset = member_offset(end, type), size = hd_scalars[type].size;
        hd_location at = {base, hd_index(l, offset / size), hd_index(l, INT64_MAX), false};
        hd_access(l, HD_OP_STORE, type, at, value.parts[part]);
        end = offset + size;
    }
}

static hd_value keep_arguments(hd_lowering *l, hd_adapter *adapter, hd_value given)
{
    ((typing *)adapter)->given = given;
    return hd_compound(l, HD_TUPLE, 0, NULL);
}

static void apply_operand(hd_lowering *l, hd_adapter *adapter, hd_value none)
{
    typing *t = (typing *)adapter;
    hd_functor *functor = t->functor;
    hd_value operand = hd_item(t->given, OPERAND), values = hd_item(t->given, VALUES), result = operand;
    l->f->place = hd_copy(l->arena, &(hd_place){.file = "", .function = t->request->name}, sizeof(hd_place));
    if (functor->form == HD_FORM_FUNCTION)
        result = call_operand(l, functor, operand, values);
    else if (functor->kind == HD_FUNCTOR_WRITES)
        write_to_array(l, t, operand, values);
    else if (functor->form == HD_FORM_ARRAY)
        result = hd_load(l, operand.type->element, locate(l, operand, hd_item(values, 0)));
    if (functor->kind == HD_FUNCTOR_WRITES || l->again)
        return;
    if (!l->f->block)
        hd_arena_fail(l->arena, HD_ERR_TYPING, "%s never returns", t->request->name);
    result = as_result(l, t->request, result);
    functor->result = result.type;
    store_result(l, hd_item(t->given, RESULT).parts[HD_ARRAY_BASE], result);
}

static void lower(void *context)
{
    typing *t = context;
    hd_arena *arena = t->host->arena;
    const hd_functor_request *request = t->request;
    hd_functor *functor = t->functor = HD_NEW(arena, hd_functor, 1);
    *functor = (hd_functor){.kind = request->kind,
                            .form = form_of(request->operand),
                            .operand = request->operand,
                            .values = request->values};
    check_form(t);
    functor->has_length = functor->form == HD_FORM_FUNCTION && functor->kind != HD_FUNCTOR_OPERATES &&
                          request->operand->items[1]->kind != HD_NONE;
    const hd_type *types[] = {request->operand, request->values,
                              hd_array_type(arena, hd_number_type(HD_U8), 0, 'C', false)};
    t->arguments = hd_compound_type(arena, HD_TUPLE, ARGUMENT_COUNT, types);
    t->lowered = hd_lower_adapted(t->host, request->entry, &(hd_signature){t->arguments, NULL}, t->prune_all,
                                  &t->adapter);
    hd_refuse_grid(arena, t->lowered, "an algorithm");
}

static int bulk_of(const hd_inst *inst)
{
    if (inst->op == HD_OP_PRINT || inst->op == HD_OP_FOREIGN_CALL || inst->op == HD_OP_RECURSE)
        return LOOP_BULK;
    if (inst->op == HD_OP_DIVIDE || (inst->op >= HD_OP_FLOOR_DIVIDE && inst->op <= HD_OP_REST))
        return DIVISION_BULK;
    bool is_call = hd_cost_of(inst) > 1;
    return is_call && inst->type != HD_BOOL ? CALL_BULK : 1;
}

static int estimate_bulk(const hd_function *f)
{
    int bulk = f->loops.count * LOOP_BULK;
    HD_EACH_INST (inst, f)
        bulk += bulk_of(inst);
    return bulk;
}

static void prepare(void *context)
{
    typing *t = context;
    hd_arena *arena = t->host->arena;
    hd_program *program = HD_NEW(arena, hd_program, 1);
    program->place = &t->host->read(t->host, t->request->entry)->place;
    program->arguments = t->arguments;
    HD_LIST(const hd_type *) types = {0};
    for (int i = 0; i < ARGUMENT_COUNT; i++)
        HD_PUSH(arena, types, t->arguments->items[i]);
    HD_EACH (array, t->lowered->captured) {
        HD_PUSH(arena, program->captured, array->handle);
        HD_PUSH(arena, types, array->type);
    }
    program->parameters = hd_compound_type(arena, HD_TUPLE, types.count, types.at);
    hd_prepare_program(program, (hd_kernel_plan){arena, program, .routine = true, .fuse = t->request->fuse,
                                                 .raises = true, .own = t->lowered});
    t->functor->program = program;
    t->functor->bulk = estimate_bulk(program->body);
}

hd_status hd_functor_new(hd_host *host, const hd_functor_request *request, const hd_functor **functor,
                         hd_error *err)
{
    typing t = {{keep_arguments, apply_operand, false}, host, .request = request};
    HD_TRY(hd_lower_either_way(host->arena, lower, &t, &t.prune_all, err));
    HD_TRY(hd_arena_run(host->arena, prepare, &t, err));
    *functor = t.functor;
    return HD_OK;
}

/* An array's layout is part of its type, so a contiguous one is known to be so in every call. */
static void assume_contiguous(hd_assumptions *assumed, const hd_array_use *array)
{
    assumed->slots[array->slot + HD_ARRAY_OFFSET] = (hd_range){0, 0};
    if (array->type->count)
        assumed->slots[hd_stride_slot(array, array->type->count - 1)] = (hd_range){1, 1};
    if (array->type->count == 1)
        assumed->same_as[array->slot + HD_ARRAY_EXTENT] = array->slot + HD_ARRAY_SHAPE;
}

static const hd_assumptions *assume(hd_arena *arena, hd_functor_variant variant)
{
    const hd_program *program = variant.functor->program;
    hd_assumptions assumed = hd_facts_read(arena, program, hd_alloc(arena, (size_t)program->fact_bytes));
    if (variant.functor->kind != HD_FUNCTOR_OPERATES)
        assumed.slots[variant.functor->operand->part_count] = (hd_range){0, last_position};
    HD_EACH (array, program->arrays) {
        if (array.type->layout == 'C' && !array.type->unaligned)
            assume_contiguous(&assumed, &array);
        if (array_at < 64 && variant.aligned >> array_at & 1)
            assumed.alignments[array.slot] = WIDEST_ACCESS;
    }
    return hd_copy(arena, &assumed, sizeof assumed);
}

const char *hd_functors_emit(hd_arena *arena, const hd_functor_variant *variants, int count, bool gpu,
                             bool optimize, const char *caller)
{
    if (!count)
        return hd_with_prelude(arena, caller, gpu);
    hd_kernel_plan *plans = HD_NEW(arena, hd_kernel_plan, count);
    uint32_t outlined = 0;
    for (int k = 0; k < count; k++) {
        outlined |= (uint32_t)variants[k].outlined << k;
        plans[k] = (hd_kernel_plan){arena, variants[k].functor->program, .routine = true, .gpu = gpu,
                                    .assumed = optimize ? assume(arena, variants[k]) : NULL};
        hd_plan_variant(&plans[k]);
    }
    return hd_emit_routines(plans, count, outlined, caller);
}
