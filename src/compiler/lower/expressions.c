/* Making array expressions, and taking views and elements of them. */
#include "compiler/lower/expressions.h"

#include <string.h>

static int rank_of(const hd_type *type)
{
    return type->kind == HD_ARRAY ? type->count : hd_is_expression(type) ? (int)type->size : 0;
}

hd_inst **hd_expression_shape(hd_value expression)
{
    if (expression.type->kind == HD_ARRAY)
        return hd_shape_of(expression);
    int at = HD_EXPRESSION_OPERANDS;
    while (!hd_is_array_like(expression.type->items[at]))
        at++;
    return hd_expression_shape(hd_item(expression, at));
}

hd_value hd_expression_arrays(hd_lowering *l, hd_value expression)
{
    if (hd_is_reference(expression.type)) {
        hd_location at = {expression.parts[HD_ARRAY_BASE], NULL, expression.parts[HD_ARRAY_EXTENT],
                          expression.type->unaligned};
        expression = hd_array_within(l, at, expression.type, 0, NULL);
    }
    if (!hd_is_expression(expression.type))
        return hd_compound(l, HD_TUPLE, expression.type->kind == HD_ARRAY, &expression);
    hd_value arrays = hd_compound(l, HD_TUPLE, 0, NULL);
    for (int i = HD_EXPRESSION_OPERANDS; i < expression.type->count; i++)
        arrays = hd_tuple_concatenate(l, HD_TUPLE, arrays, hd_expression_arrays(l, hd_item(expression, i)));
    return arrays;
}

static hd_value with_items(hd_lowering *l, hd_type like, int rank, const hd_value *items)
{
    like.size = rank;
    return hd_compound_as(l, &like, items);
}

/* The index as a tuple, with slices in place of `...`, which would reach into the operands' further axes. */
static hd_value spelled_out(hd_lowering *l, hd_value expression, hd_value index)
{
    index = hd_present(l, index);
    index = index.type->kind == HD_TUPLE ? index : hd_compound(l, HD_TUPLE, 1, &index);
    int unnamed = rank_of(expression.type), ellipses = 0;
    for (int i = 0; i < index.type->count; i++) {
        hd_kind kind = index.type->items[i]->kind;
        ellipses += kind == HD_ELLIPSIS;
        unnamed -= kind != HD_ELLIPSIS && kind != HD_NONE;
    }
    if (unnamed < 0 || ellipses > 1)
        hd_refuse_expressions(l, expression);
    hd_value none = {.type = &hd_none_type},
             all = hd_compound(l, HD_SLICE, 3, (hd_value[]){none, none, none});
    HD_LIST(hd_value) indices = {0};
    for (int i = 0; i < index.type->count; i++) {
        bool is_ellipsis = index.type->items[i]->kind == HD_ELLIPSIS;
        for (int k = 0; k < (is_ellipsis ? unnamed : 1); k++)
            HD_PUSH(l->arena, indices, is_ellipsis ? all : hd_item(index, i));
    }
    return hd_compound(l, HD_TUPLE, indices.count, indices.at);
}

hd_value hd_expression_get(hd_lowering *l, hd_value expression, hd_value index)
{
    index = spelled_out(l, expression, index);
    int count = expression.type->count, rank = rank_of(expression.type);
    for (int i = 0; i < index.type->count; i++) {
        hd_kind kind = index.type->items[i]->kind;
        rank += kind == HD_NONE ? 1 : kind == HD_SLICE ? 0 : -1;
    }
    hd_value *items = hd_items(l, expression);
    for (int i = HD_EXPRESSION_OPERANDS; i < count && l->f->block; i++)
        if (hd_is_array_like(items[i].type))
            items[i] =
                (items[i].type->kind == HD_ARRAY ? hd_array_get : hd_expression_get)(l, items[i], index);
    if (!l->f->block)
        return (hd_value){.type = &hd_none_type};
    if (rank)
        return with_items(l, *expression.type, rank, items);
    return hd_call(l, items[HD_EXPRESSION_FUNCTION], count - HD_EXPRESSION_OPERANDS,
                   items + HD_EXPRESSION_OPERANDS, NULL);
}

/* A view in which `rank` new axes take the place of the first `replaced`. */
typedef struct {
    int replaced, rank;
    int sources[HD_MAX_AXES]; /* the old axis behind each new one, or a negative number */
    hd_inst *shape[HD_MAX_AXES];
} arrangement;

/* The stride of an axis that is broadcast to `length`. An earlier broadcast is undone first, so that in
 * `a[i] += b[i] * c` the operand `a[i]` ends up as the very view that is written. */
static hd_inst *stretched_stride(hd_lowering *l, hd_value array, int axis, hd_inst *length)
{
    hd_inst *own = hd_shape_of(array)[axis], *stride = hd_strides_of(array)[axis];
    bool may_be_zero = stride->op == HD_OP_SELECT && hd_is_const(stride->args[2]) && !stride->args[2]->bits;
    const hd_inst *test = may_be_zero ? stride->args[0] : NULL;
    if (length != own && test && test->op == HD_OP_EQUAL && (test->args[0] == own || test->args[1] == own)) {
        own = test->args[test->args[0] == own];
        stride = stride->args[1];
    }
    if (length == own)
        return stride;
    return hd_select(l->f, hd_op2(l->f, HD_OP_EQUAL, length, own), stride, hd_index(l, 0));
}

static hd_value arranged_array(hd_lowering *l, hd_value array, const arrangement *how)
{
    const hd_type *type = array.type;
    int rank = type->count - how->replaced + how->rank;
    if (rank > HD_MAX_AXES)
        hd_unsupported(l, "merge some of them", "an array may have %d axes", HD_MAX_AXES);
    hd_value view = {.type = hd_array_type(l->arena, type->element, rank, 'A', type->unaligned)};
    view.parts = HD_NEW(l->arena, hd_inst *, view.type->part_count);
    memcpy((void *)view.parts, (void *)array.parts, HD_ARRAY_SHAPE * sizeof(void *));
    for (int axis = 0; axis < rank; axis++) {
        int from = axis < how->rank ? how->sources[axis] : axis - how->rank + how->replaced;
        hd_inst *length = axis < how->rank ? how->shape[axis] : hd_shape_of(array)[from];
        hd_shape_of(view)[axis] = length;
        hd_strides_of(view)[axis] = from < 0 ? hd_index(l, 0) : stretched_stride(l, array, from, length);
    }
    return view;
}

static hd_value arranged(hd_lowering *l, hd_value operand, const arrangement *how)
{
    if (!hd_is_expression(operand.type))
        return operand.type->kind == HD_ARRAY ? arranged_array(l, operand, how) : operand;
    hd_value *items = hd_items(l, operand);
    for (int i = HD_EXPRESSION_OPERANDS; i < operand.type->count; i++)
        items[i] = arranged(l, items[i], how);
    return with_items(l, *operand.type, rank_of(operand.type) - how->replaced + how->rank, items);
}

/* `how` has only its sources. */
static hd_value permuted(hd_lowering *l, hd_value operand, arrangement *how)
{
    how->replaced = how->rank = rank_of(operand.type);
    for (int axis = 0; axis < how->rank; axis++)
        how->shape[axis] = hd_expression_shape(operand)[how->sources[axis]];
    return arranged(l, operand, how);
}

static bool is_among(const char *name, int count, const char *const *names)
{
    return hd_name_index(&(hd_type){.count = count, .names = names}, name) >= 0;
}

hd_value hd_expression_attribute(hd_lowering *l, hd_value expression, const char *name)
{
    static const char *const measures[] = {"shape", "size", "ndim", "dtype", "itemsize", "nbytes"};
    static const char *const methods[] = {"all", "any",  "argmax", "argmin", "astype", "copy", "dot",
                                          "max", "mean", "min",    "prod",   "std",    "sum",  "var"};
    int rank = rank_of(expression.type);
    if (strcmp(name, "T") == 0) {
        arrangement how = {0};
        for (int axis = 0; axis < rank; axis++)
            how.sources[axis] = rank - 1 - axis;
        return permuted(l, expression, &how);
    }
    if (is_among(name, HD_COUNT(methods), methods)) {
        const char *function = hd_format(l->arena, "array.%s", name);
        hd_value callee = {.type = hd_static_type(l->arena, HD_BUILTIN, function, NULL)};
        return hd_compound(l, HD_BOUND, 2, (hd_value[]){callee, expression});
    }
    if (!is_among(name, HD_COUNT(measures), measures))
        hd_refuse_expressions(l, expression);
    hd_value alike = hd_array_over(l, hd_unpinned(l->f, HD_OP_CONST, HD_PTR, 0), expression.type->element,
                                   rank, hd_expression_shape(expression));
    return hd_get_attribute(l, alike, name);
}

hd_value *hd_with_literals(hd_lowering *l, int count, const hd_value *operands)
{
    hd_value *marked = hd_copy(l->arena, operands, (size_t)count * sizeof *marked);
    for (int i = 0; i < count; i++)
        if (marked[i].type->weak && hd_is_const(marked[i].parts[0]))
            marked[i].type = hd_python_number_type(marked[i].type);
    return marked;
}

hd_value hd_array_operator(hd_lowering *l, hd_operator op, int count, const hd_value *operands)
{
    /* clang-format off */
    static const char *const ufuncs[HD_PY_NOT + 1] = {
        [HD_PY_ADD] = "add", [HD_PY_SUBTRACT] = "subtract", [HD_PY_MULTIPLY] = "multiply",
        [HD_PY_DIVIDE] = "divide", [HD_PY_FLOOR_DIVIDE] = "floor_divide", [HD_PY_MODULO] = "remainder",
        [HD_PY_POWER] = "power", [HD_PY_MATMUL] = "matmul", [HD_PY_AND] = "bitwise_and",
        [HD_PY_OR] = "bitwise_or", [HD_PY_XOR] = "bitwise_xor", [HD_PY_SHIFT_LEFT] = "left_shift",
        [HD_PY_SHIFT_RIGHT] = "right_shift", [HD_PY_LESS] = "less", [HD_PY_LESS_EQUAL] = "less_equal",
        [HD_PY_EQUAL] = "equal", [HD_PY_NOT_EQUAL] = "not_equal", [HD_PY_GREATER] = "greater",
        [HD_PY_GREATER_EQUAL] = "greater_equal", [HD_PY_PLUS] = "positive", [HD_PY_MINUS] = "negative",
        [HD_PY_INVERT] = "invert"};
    /* clang-format on */
    if (!(hd_is_array_like(operands[0].type) || hd_is_array_like(operands[count - 1].type)) || !ufuncs[op] ||
        l->frame->code->warp)
        return (hd_value){0};
    hd_value *args = hd_with_literals(l, count, operands);
    for (int i = 0; i < count; i++) {
        const hd_type *type = args[i].type;
        bool is_text = type->kind == HD_STRING || type->kind == HD_BYTES;
        if (!hd_is_array_like(type) && !hd_is_element(type) && !hd_has_items(type) && !is_text)
            return (hd_value){0};
        if (type->layout == HD_POINTER)
            return (hd_value){0};
    }
    hd_meet(l, count, args);
    return hd_call_library(l, hd_format(l->arena, "numpy.%s", ufuncs[op]), count, args);
}

/* The code that computes an element is dropped again, since only its type is wanted. */
static const hd_type *element_type_of(hd_lowering *l, hd_value expression)
{
    hd_block *open = l->f->block;
    int block_count = l->f->blocks.count, rank = rank_of(expression.type);
    hd_value index[HD_MAX_AXES];
    hd_block_start(l->f, hd_block_new(l->f));
    for (int axis = 0; axis < rank; axis++)
        index[axis] = hd_number(l, hd_op1(l->f, HD_OP_HIDE, hd_index(l, 0)));
    hd_value element = hd_expression_get(l, expression, hd_compound(l, HD_TUPLE, rank, index));
    l->f->blocks.count = block_count;
    l->f->block = open;
    if (!hd_is_element(element.type) && element.type->kind != HD_VECTOR)
        hd_type_error(l, "check the operands", "an array's element cannot be %s", hd_name_of(l, element));
    return hd_dtype_type(l->arena, element.type)->element;
}

/* The arguments are the rank, the function, and the operands. */
static hd_value lower_expression(hd_lowering *l, hd_builtin_call call)
{
    hd_value *items = hd_copy(l->arena, call.args, (size_t)call.count * sizeof *items);
    int rank = (int)hd_need_constant(l, call.args[0], "a rank");
    items[HD_EXPRESSION_BIRTH] = hd_number(l, hd_index(l, 0));
    hd_type like = {HD_BOUND, .count = call.count, .element = &hd_none_type};
    like.element = element_type_of(l, with_items(l, like, rank, items));
    return with_items(l, like, rank, items);
}

static hd_value lower_broadcast(hd_lowering *l, hd_builtin_call call)
{
    arrangement how = {.replaced = rank_of(call.args[0].type), .rank = call.args[1].type->count};
    if (how.rank > HD_MAX_AXES)
        hd_unsupported(l, "merge some of them", "an array may have %d axes", HD_MAX_AXES);
    for (int axis = 0; axis < how.rank; axis++) {
        how.sources[axis] = axis - (how.rank - how.replaced);
        how.shape[axis] = call.args[1].parts[axis];
    }
    return arranged(l, call.args[0], &how);
}

static hd_value lower_move_to_end(hd_lowering *l, hd_builtin_call call)
{
    int rank = rank_of(call.args[0].type);
    int64_t moved = hd_need_constant(l, call.args[1], "an axis");
    if (!hd_is_array_like(call.args[0].type) || moved < -rank || moved >= rank)
        hd_type_error(l, "give an array, and one of its axes", "%s has no axis %lld",
                      hd_name_of(l, call.args[0]), (long long)moved);
    moved += moved < 0 ? rank : 0;
    arrangement how = {0};
    for (int axis = 0; axis < rank; axis++)
        how.sources[axis] = axis == rank - 1 ? (int)moved : axis + (axis >= moved);
    return permuted(l, call.args[0], &how);
}

static hd_value lower_arrays_in(hd_lowering *l, hd_builtin_call call)
{
    return hd_expression_arrays(l, call.args[0]);
}

static hd_value lower_is_expression(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_integer(l->f, HD_BOOL, hd_is_expression(call.args[0].type)));
}

static bool is_literal(hd_value value)
{
    return hd_is_numeric(value.type) && hd_is_python_number(value.type) && hd_is_const(value.parts[0]);
}

static hd_value lower_is_literal(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_integer(l->f, HD_BOOL, is_literal(call.args[0])));
}

/* Bools, integers, floats and complex numbers, in that order. */
static int category_of(const hd_type *number)
{
    return number->kind == HD_COMPLEX ? 3 : hd_is_float(number->scalar) ? 2 : number->scalar != HD_BOOL;
}

static const hd_type *beside_literal(const hd_type *type, const hd_type *literal)
{
    if (category_of(literal) <= category_of(type))
        return type;
    return hd_is_float(type->scalar) ? hd_complex_holding(type) : literal;
}

static hd_value lower_result_type(hd_lowering *l, hd_builtin_call call)
{
    const hd_type *types[2];
    for (int i = 0; i < 2; i++) {
        types[i] = hd_is_array_like(call.args[i].type) ? call.args[i].type->element : call.args[i].type;
        if (!hd_is_numeric(types[i]))
            return (hd_value){.type = &hd_none_type};
    }
    bool first = is_literal(call.args[0]), second = is_literal(call.args[1]);
    const hd_type *type = first == second ? hd_type_join(l->arena, types[0], types[1])
                                          : beside_literal(types[first], types[second]);
    return (hd_value){.type = hd_dtype_type(l->arena, type)};
}

/* The arguments are a new local array, and a shape whose size fits in it. */
static hd_value lower_packed(hd_lowering *l, hd_builtin_call call)
{
    hd_value room = call.args[0], shape = call.args[1];
    hd_value view =
        hd_array_over(l, room.parts[HD_ARRAY_BASE], room.type->element, shape.type->count, shape.parts);
    view.parts[HD_ARRAY_EXTENT] = room.parts[HD_ARRAY_EXTENT];
    return view;
}

static hd_value lower_select(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_select(l->f, call.args[0].parts[0], call.args[1].parts[0], call.args[2].parts[0]));
}

const hd_builtin hd_expression_builtins[] = {
    {"heddle.arrays_in", 1, 1, .lower = lower_arrays_in},
    {"heddle.broadcast", 2, 2, .lower = lower_broadcast},
    {"heddle.expression", 3, HD_ANY_NUMBER, .lower = lower_expression},
    {"heddle.is_expression", 1, 1, .lower = lower_is_expression},
    {"heddle.is_literal", 1, 1, .lower = lower_is_literal},
    {"heddle.move_to_end", 2, 2, .lower = lower_move_to_end},
    {"heddle.packed", 2, 2, .lower = lower_packed},
    {"heddle.result_type", 2, 2, .lower = lower_result_type},
    {"heddle.select", 3, 3, .lower = lower_select},
    {0},
};
