/* Between a kernel's values and the parameters of a function that is linked. foreign.h has the layout. */
#include "compiler/lower/lower.h"

/* What numba's own functions return when their result is None. */
enum { STATUS_NONE = -2 };

static _Noreturn void refuse_type(hd_lowering *l, const hd_type *type, const char *verb)
{
    hd_unsupported(l,
                   "it takes numbers, pointers, arrays, records and tuples, and gives numbers or flat tuples",
                   "linked code cannot %s %s", verb, hd_type_name(l->arena, type));
}

static bool is_passed_by_items(const hd_type *type)
{
    return hd_has_items(type) || type->kind == HD_ENUM || type->kind == HD_INT_ENUM;
}

/* C would pad a nested struct where a flat one has no padding. */
static void check_result(hd_lowering *l, const hd_type *type, bool nested)
{
    if (is_passed_by_items(type) && !nested)
        for (int i = 0; i < type->count; i++)
            check_result(l, type->items[i], true);
    else if (!hd_is_numeric(type) && !hd_is_time(type) && type->kind != HD_NONE)
        refuse_type(l, type, "return");
}

static const hd_type *returned_as(hd_lowering *l, const hd_type *result)
{
    static const hd_scalar address = HD_PTR;
    static const hd_type pointer = {HD_NUMBER, HD_PTR, .part_count = 1, .parts = &address};
    if (result->layout == HD_POINTER)
        return &pointer;
    check_result(l, result, false);
    return result;
}

/* Only the CPU looks at an extent. The shape and the strides are 1, or are still to come. */
static hd_value array_at(hd_lowering *l, const hd_type *type, hd_inst *address)
{
    hd_value array = {type, HD_NEW(l->arena, hd_inst *, type->part_count)};
    array.parts[HD_ARRAY_BASE] = address;
    array.parts[HD_ARRAY_EXTENT] = hd_index(l, INT64_MAX);
    array.parts[HD_ARRAY_OFFSET] = hd_index(l, 0);
    for (int part = HD_ARRAY_SHAPE; part < type->part_count; part++)
        array.parts[part] = hd_index(l, 1);
    return array;
}

static hd_inst *first_element(hd_lowering *l, hd_value array)
{
    hd_location at = {array.parts[HD_ARRAY_BASE], array.parts[HD_ARRAY_OFFSET], array.parts[HD_ARRAY_EXTENT],
                      array.type->unaligned};
    return hd_address(l, at, hd_element_size(array.type->element));
}

static int64_t stride_unit(const hd_type *array)
{
    return array->unaligned ? 1 : hd_element_size(array->element);
}

static void pass_array(hd_lowering *l, hd_value array, hd_insts *passed)
{
    const hd_type *type = array.type;
    hd_inst *header[] = {hd_index(l, 0), hd_index(l, 0), hd_array_size(l, array),
                         hd_index(l, hd_element_size(type->element)), first_element(l, array)};
    for (int i = 0; i < HD_COUNT(header); i++)
        HD_PUSH(l->arena, *passed, header[i]);
    for (int axis = 0; axis < type->count; axis++)
        HD_PUSH(l->arena, *passed, hd_shape_of(array)[axis]);
    for (int axis = 0; axis < type->count; axis++) {
        hd_inst *bytes =
            hd_op2(l->f, HD_OP_MULTIPLY, hd_strides_of(array)[axis], hd_index(l, stride_unit(type)));
        HD_PUSH(l->arena, *passed, bytes);
    }
}

static void pass(hd_lowering *l, hd_value value, hd_insts *passed)
{
    const hd_type *type = value.type;
    if (type->layout == HD_POINTER)
        HD_PUSH(l->arena, *passed, first_element(l, value));
    else if (type->kind == HD_ARRAY)
        pass_array(l, value, passed);
    else if (type->kind == HD_RECORD)
        HD_PUSH(l->arena, *passed, value.parts[HD_ARRAY_BASE]);
    else if (is_passed_by_items(type))
        for (int i = 0; i < type->count; i++)
            pass(l, hd_item(value, i), passed);
    else if (hd_is_numeric(type) || hd_is_time(type))
        for (int i = 0; i < type->part_count; i++)
            HD_PUSH(l->arena, *passed, value.parts[i]);
    else
        refuse_type(l, type, "take");
}

/* We cannot see what the callee does, so it may write all that it can reach, but for captured constants. */
static void expose(hd_lowering *l, hd_inst *pointer)
{
    if (hd_origin(pointer)->op != HD_OP_CONSTANTS)
        hd_add(l->f, (hd_inst){.op = HD_OP_EXPOSE, .type = HD_VOID, .count = 1, .args = &pointer});
}

hd_value hd_call_foreign(hd_lowering *l, const hd_foreign *callee, hd_value arguments)
{
    hd_signature signature = callee->signature;
    if (hd_signature_choose(&signature, 1, arguments.type, true) < 0)
        hd_type_error(
            l, hd_format(l->arena, "it is declared to take %s", hd_type_name(l->arena, signature.arguments)),
            "cannot call %s with %s", callee->name, hd_name_of(l, arguments));
    hd_foreign *called = hd_copy(l->arena, callee, sizeof *callee);
    called->returned = returned_as(l, signature.result);
    hd_insts passed = {0};
    pass(l, hd_cast(l, arguments, signature.arguments), &passed);
    HD_EACH (inst, passed)
        if (inst->type == HD_PTR)
            expose(l, inst);
    if (callee->cooperative)
        hd_add(l->f, (hd_inst){.op = HD_OP_THIS_GRID, .type = HD_VOID});
    hd_inst *status = hd_add(l->f, (hd_inst){.op = HD_OP_FOREIGN_CALL,
                                             .type = HD_I32,
                                             .count = passed.count,
                                             .args = passed.at,
                                             .data = called});

    hd_value result = {called->returned, HD_NEW(l->arena, hd_inst *, called->returned->part_count)};
    for (int i = 0; i < result.type->part_count; i++)
        result.parts[i] = hd_add(l->f, (hd_inst){.op = HD_OP_FOREIGN_RESULT,
                                                 .type = result.type->parts[i],
                                                 .count = 1,
                                                 .args = &status,
                                                 .number = i});
    if (callee->abi == HD_NUMBA_ABI) {
        hd_inst *odd = hd_op2(l->f, HD_OP_NOT_EQUAL, status, hd_integer(l->f, HD_I32, STATUS_NONE));
        hd_raise_if(l, hd_op2(l->f, HD_OP_AND, hd_convert(l->f, status, HD_BOOL), odd), "RuntimeError",
                    hd_format(l->arena, "the linked function %s did not return 0", callee->name));
    }
    return result.type == signature.result ? result : array_at(l, signature.result, result.parts[0]);
}

/* cffi's `ffi.from_buffer(array)`: a pointer to the first element. */
static hd_value lower_from_buffer(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = hd_present(l, call.args[0]);
    if (array.type->kind != HD_ARRAY)
        hd_type_error(l, NULL, "from_buffer() needs an array, not %s", hd_name_of(l, array));
    const hd_type *type = hd_array_type(l->arena, array.type->element, 1, HD_POINTER, array.type->unaligned);
    hd_inst *parts[] = {array.parts[HD_ARRAY_BASE], array.parts[HD_ARRAY_EXTENT],
                        array.parts[HD_ARRAY_OFFSET], hd_index(l, 0),
                        hd_index(l, type->unaligned ? hd_element_size(type->element) : 1)};
    return (hd_value){type, hd_copy(l->arena, (void *)parts, sizeof parts)};
}

const hd_builtin hd_foreign_builtins[] = {{"FFI.from_buffer", 1, 1, .lower = lower_from_buffer}, {0}};

typedef struct {
    hd_adapter adapter; /* first, so that a callback can find the rest */
    hd_lowering *l;
    const hd_type *result;
    const hd_type *returned;
    HD_LIST(hd_scalar) parameters;
} receiver;

static hd_inst *next_parameter(receiver *r, hd_scalar type)
{
    HD_PUSH(r->l->arena, r->parameters, type);
    return hd_unpinned(r->l->f, HD_OP_PARAM, type, (uint64_t)r->parameters.count - 1);
}

static hd_value receive_array(receiver *r, const hd_type *type)
{
    hd_lowering *l = r->l;
    if (type->layout == HD_POINTER)
        return array_at(l, type, next_parameter(r, HD_PTR));
    for (int i = 0; i < 4; i++)
        next_parameter(r, i < 2 ? HD_PTR : HD_I64);
    hd_value array = array_at(l, type, next_parameter(r, HD_PTR));
    for (int axis = 0; axis < type->count; axis++)
        hd_shape_of(array)[axis] = next_parameter(r, HD_I64);
    int packed = type->layout == 'C' ? type->count - 1 : type->layout == 'F' ? 0 : -1;
    for (int axis = 0; axis < type->count; axis++) {
        hd_inst *bytes = next_parameter(r, HD_I64);
        bytes = axis == packed ? hd_index(l, hd_element_size(type->element)) : bytes;
        hd_strides_of(array)[axis] = hd_op2(l->f, HD_OP_FLOOR_DIVIDE, bytes, hd_index(l, stride_unit(type)));
    }
    return array;
}

static hd_value receive(receiver *r, const hd_type *type)
{
    hd_lowering *l = r->l;
    hd_value value = {type, HD_NEW(l->arena, hd_inst *, type->part_count)};
    const hd_type *record = type->layout == HD_ELEMENT_ONLY ? type->element : type;
    if (record->kind == HD_RECORD) {
        hd_inst *parts[] = {next_parameter(r, HD_PTR), hd_index(l, record->size)};
        return (hd_value){record, hd_copy(l->arena, parts, sizeof parts)};
    }
    if (is_passed_by_items(type)) {
        hd_value *items = HD_NEW(l->arena, hd_value, type->count);
        for (int i = 0; i < type->count; i++)
            items[i] = receive(r, type->items[i]);
        return hd_compound_as(l, type, items);
    }
    if (type->kind == HD_ARRAY)
        return receive_array(r, type);
    if (hd_is_numeric(type) || hd_is_time(type))
        for (int i = 0; i < type->part_count; i++)
            value.parts[i] = next_parameter(r, type->parts[i]);
    else if (type->kind != HD_NONE)
        refuse_type(l, type, "pass");
    return value;
}

static hd_value receive_arguments(hd_lowering *l, hd_adapter *adapter, hd_value given)
{
    receiver *r = (receiver *)adapter;
    r->l = l;
    r->parameters.count = 0; /* lowering may take several tries */
    return receive(r, given.type);
}

static void return_result(hd_lowering *l, hd_adapter *adapter, hd_value result)
{
    receiver *r = (receiver *)adapter;
    if (l->f->captured.count)
        hd_unsupported(l, "pass the array as an argument",
                       "code for others to call cannot capture a device array");
    r->result = r->result ? r->result : result.type;
    r->returned = returned_as(l, r->result);
    if (!l->f->block)
        return;
    hd_inst *address = r->result->layout == HD_POINTER ? first_element(l, result) : NULL;
    hd_add(l->f, (hd_inst){.op = HD_OP_RETURN,
                           .type = HD_VOID,
                           .count = r->returned->part_count,
                           .args = address ? &address : result.parts});
    l->f->block = NULL;
}

hd_function *hd_lower_exported(hd_host *host, void *function, hd_foreign *exported, bool prune_all,
                               const hd_type **parameters)
{
    hd_signature signature = exported->signature;
    receiver r = {.adapter = {.before = receive_arguments, .after = return_result},
                  .result = signature.result};
    hd_function *f = hd_lower_adapted(host, function, &signature, prune_all, &r.adapter);
    hd_type flat = {HD_TUPLE, .part_count = r.parameters.count, .parts = r.parameters.at};
    *parameters = hd_copy(host->arena, &flat, sizeof flat);
    exported->signature.result = r.result;
    exported->returned = r.returned;
    return f;
}
