/* Other ways to see an array's memory: in another shape, axis order or dtype, or one field of each element.
 */
#include "compiler/lower/expressions.h"

#include <string.h>

static hd_inst *times(hd_lowering *l, hd_inst *a, int64_t b)
{
    return hd_op2(l->f, HD_OP_MULTIPLY, a, hd_index(l, b));
}

static hd_inst *differs(hd_lowering *l, hd_inst *a, int64_t b)
{
    return hd_op2(l->f, HD_OP_NOT_EQUAL, a, hd_index(l, b));
}

/* With the memory and the offset of `array`. The caller fills in the rest. */
static hd_value new_view(hd_lowering *l, hd_value array, const hd_type *element, int axes, char layout,
                         bool unaligned)
{
    if (axes > HD_MAX_AXES)
        hd_unsupported(l, "merge some of them", "an array may have %d axes", HD_MAX_AXES);
    hd_value view = {.type = hd_array_type(l->arena, element, axes, layout, unaligned)};
    view.parts = HD_NEW(l->arena, hd_inst *, view.type->part_count);
    memcpy((void *)view.parts, (void *)array.parts, HD_ARRAY_SHAPE * sizeof(void *));
    return view;
}

/* Gives `view` that shape, and the strides that pack it in C order, in steps of `unit`. Returns its span. */
static hd_inst *pack(hd_lowering *l, hd_value view, int first_axis, hd_inst *const *shape, int64_t unit)
{
    hd_inst *span = hd_index(l, unit);
    for (int axis = view.type->count - 1; axis >= first_axis; axis--) {
        hd_shape_of(view)[axis] = shape[axis - first_axis];
        hd_strides_of(view)[axis] = span;
        span = hd_op2(l->f, HD_OP_MULTIPLY, span, shape[axis - first_axis]);
    }
    return span;
}

/* How many offsets one element takes. */
static int64_t unit_of(const hd_type *array)
{
    return array->unaligned ? hd_element_size(array->element) : 1;
}

hd_value hd_array_within(hd_lowering *l, hd_location at, const hd_type *element, int axes,
                         hd_inst *const *shape)
{
    hd_value whole = {.parts = (hd_inst *[]){at.base, NULL, hd_index(l, 0)}};
    hd_value view = new_view(l, whole, element, axes, 'C', at.unaligned);
    hd_inst *extent = pack(l, view, 0, shape, unit_of(view.type));
    if (at.unaligned)
        extent = hd_op2(l->f, HD_OP_SUBTRACT, extent, hd_index(l, unit_of(view.type) - 1));
    if (at.extent)
        extent = hd_op2(l->f, HD_OP_MAX, hd_op2(l->f, HD_OP_MIN, extent, at.extent), hd_index(l, 0));
    view.parts[HD_ARRAY_EXTENT] = extent;
    return view;
}

hd_value hd_array_over(hd_lowering *l, hd_inst *base, const hd_type *element, int axes, hd_inst *const *shape)
{
    return hd_array_within(l, (hd_location){.base = base}, element, axes, shape);
}

hd_value hd_array_part(hd_lowering *l, hd_value array, const hd_field *field, bool unaligned)
{
    const hd_type *type = array.type;
    unaligned |= type->unaligned || !hd_field_is_aligned(l, type->element, field);
    int64_t size = hd_element_size(field->type), whole = hd_element_size(type->element);
    unaligned |= whole % size != 0;
    int64_t scale = (type->unaligned ? 1 : whole) / (unaligned ? 1 : size);
    l->f->rescales |= scale > 1;

    char layout = (char)(size == whole ? type->layout : 'A');
    hd_value view = new_view(l, array, field->type, type->count + field->axes, layout, unaligned);
    for (int axis = 0; axis < type->count; axis++) {
        hd_shape_of(view)[axis] = hd_shape_of(array)[axis];
        hd_strides_of(view)[axis] = times(l, hd_strides_of(array)[axis], scale);
    }
    hd_inst *shape[HD_MAX_AXES];
    for (int axis = 0; axis < field->axes; axis++)
        shape[axis] = hd_index(l, field->shape[axis]);
    int64_t inner = pack(l, view, type->count, shape, unit_of(view.type))->number - unit_of(view.type) + 1;

    hd_inst *extent = array.parts[HD_ARRAY_EXTENT], *zero = hd_index(l, 0);
    hd_inst *reach = hd_op2(l->f, HD_OP_ADD, times(l, extent, scale), hd_index(l, inner - scale));
    view.parts[HD_ARRAY_BASE] =
        hd_address(l, (hd_location){array.parts[HD_ARRAY_BASE], hd_index(l, field->offset), extent, true}, 1);
    view.parts[HD_ARRAY_EXTENT] = inner > 0 ? hd_select(l->f, differs(l, extent, 0), reach, zero) : zero;
    view.parts[HD_ARRAY_OFFSET] = times(l, array.parts[HD_ARRAY_OFFSET], scale);
    return view;
}

static hd_value permuted(hd_lowering *l, hd_value array, const int *order, char layout)
{
    const hd_type *type = array.type;
    hd_value view = new_view(l, array, type->element, type->count, layout, type->unaligned);
    for (int axis = 0; axis < type->count; axis++) {
        int from = order ? order[axis] : type->count - 1 - axis;
        hd_shape_of(view)[axis] = hd_shape_of(array)[from];
        hd_strides_of(view)[axis] = hd_strides_of(array)[from];
    }
    return view;
}

hd_value hd_transposed(hd_lowering *l, hd_value array)
{
    char layout = array.type->layout;
    return permuted(l, array, NULL,
                    (char)(array.type->count < 2 || layout == 'A' ? layout : 'C' + 'F' - layout));
}

static hd_value need_array(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = hd_present(l, call.args[0]);
    if (array.type->kind != HD_ARRAY)
        hd_type_error(l, "give it an array", "%s() cannot work on %s", call.builtin->name,
                      hd_name_of(l, array));
    return array;
}

/* What follows the array, whether that is one tuple or several numbers. */
static hd_value rest_as_tuple(hd_lowering *l, hd_builtin_call call)
{
    if (call.count == 2 && hd_has_items(call.args[1].type))
        return call.args[1];
    return hd_compound(l, HD_TUPLE, call.count - 1, call.args + 1);
}

static hd_value lower_transpose(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = need_array(l, call), given = rest_as_tuple(l, call);
    if (call.count == 1)
        return hd_transposed(l, array);
    int axes = array.type->count, order[HD_MAX_AXES];
    uint64_t seen = 0;
    for (int i = 0; i < axes && given.type->count == axes; i++) {
        int64_t axis = hd_need_constant(l, hd_item(given, i), "an axis");
        order[i] = (int)(axis < -axes || axis >= axes ? axes : axis < 0 ? axis + axes : axis);
        seen |= (uint64_t)1 << order[i];
    }
    if (given.type->count != axes || seen != ((uint64_t)1 << axes) - 1)
        hd_type_error(l, "name each axis once", "axes don't match %s", hd_name_of(l, array));
    return permuted(l, array, order, 'A');
}

/* Whether the axes from `first_axis` on have gaps, or are not in C order. */
static hd_inst *is_scattered(hd_lowering *l, hd_value array, int first_axis)
{
    hd_inst *scattered = hd_integer(l->f, HD_BOOL, false), *span = hd_index(l, unit_of(array.type));
    for (int axis = array.type->count - 1; axis >= first_axis; axis--) {
        hd_inst *length = hd_shape_of(array)[axis];
        hd_inst *astray = hd_op2(l->f, HD_OP_NOT_EQUAL, hd_strides_of(array)[axis], span);
        scattered = hd_op2(l->f, HD_OP_OR, scattered, hd_op2(l->f, HD_OP_AND, astray, differs(l, length, 1)));
        span = hd_op2(l->f, HD_OP_MULTIPLY, span, length);
    }
    return hd_op2(l->f, HD_OP_AND, scattered, differs(l, span, 0));
}

/* So large a product might wrap around to the right size. */
static hd_inst *is_vast(hd_lowering *l, int axes, hd_inst *const *shape)
{
    hd_inst *size = hd_real(l->f, HD_F32, 1);
    for (int axis = 0; axis < axes; axis++)
        size = hd_op2(l->f, HD_OP_MULTIPLY, size, hd_convert(l->f, shape[axis], HD_F32));
    return axes > 1 ? hd_op2(l->f, HD_OP_LESS, hd_real(l->f, HD_F32, 0x1p63), size)
                    : hd_integer(l->f, HD_BOOL, false);
}

static hd_value reshaped(hd_lowering *l, hd_value array, hd_value given)
{
    hd_function *f = l->f;
    int axes = given.type->count;
    hd_value view = new_view(l, array, array.type->element, axes, 'C', array.type->unaligned);
    hd_inst **shape = HD_NEW(l->arena, hd_inst *, axes), *size = hd_array_size(l, array);
    hd_inst *known = hd_index(l, 1), *zero = hd_index(l, 0), *unknowns = zero;
    for (int axis = 0; axis < axes; axis++) {
        shape[axis] = hd_convert(f, hd_need_integer(l, hd_item(given, axis), "a length"), HD_I64);
        hd_inst *open = hd_op2(f, HD_OP_LESS, shape[axis], zero);
        known = hd_op2(f, HD_OP_MULTIPLY, known, hd_select(f, open, hd_index(l, 1), shape[axis]));
        unknowns = hd_op2(f, HD_OP_ADD, unknowns, hd_convert(f, open, HD_I64));
    }
    if (axes > 1)
        hd_raise_if(l, hd_op2(f, HD_OP_LESS, hd_index(l, 1), unknowns), "ValueError",
                    "a new shape may have only one unknown length");
    hd_inst *rest = hd_op2(f, HD_OP_FLOOR_DIVIDE, size, known);
    for (int axis = 0; axis < axes; axis++)
        shape[axis] = hd_select(f, hd_op2(f, HD_OP_LESS, shape[axis], zero), rest, shape[axis]);
    pack(l, view, 0, shape, unit_of(array.type));
    hd_raise_if(l, is_scattered(l, array, 0), "ValueError", "reshape() supports contiguous arrays only");
    hd_inst *changed = hd_op2(f, HD_OP_NOT_EQUAL, hd_array_size(l, view), size);
    hd_raise_if(l, hd_op2(f, HD_OP_OR, changed, is_vast(l, axes, shape)), "ValueError",
                "total size of new array must be unchanged");
    return view;
}

static hd_value lower_reshape(hd_lowering *l, hd_builtin_call call)
{
    return reshaped(l, need_array(l, call), rest_as_tuple(l, call));
}

static hd_value lower_ravel(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = need_array(l, call), size = hd_number(l, hd_array_size(l, array));
    return array.type->count == 1 ? array : reshaped(l, array, hd_compound(l, HD_TUPLE, 1, &size));
}

/* `bytes` counts bytes, and the result larger elements: so every offset must divide. */
static hd_value regrouped(hd_lowering *l, hd_value bytes, const hd_type *element, char layout, bool unaligned)
{
    hd_function *f = l->f;
    hd_value view = new_view(l, bytes, element, bytes.type->count, layout, unaligned);
    hd_inst *size = hd_index(l, hd_element_size(element)), *left_over = hd_index(l, 0);
    hd_inst *unit = unaligned ? hd_index(l, 1) : size;
    for (int part = HD_ARRAY_OFFSET; part < view.type->part_count; part++) {
        bool is_length = part >= HD_ARRAY_SHAPE && part < HD_ARRAY_SHAPE + view.type->count;
        view.parts[part] =
            is_length ? bytes.parts[part] : hd_op2(f, HD_OP_FLOOR_DIVIDE, bytes.parts[part], unit);
        if (!is_length)
            left_over = hd_op2(f, HD_OP_OR, left_over, hd_op2(f, HD_OP_MODULO, bytes.parts[part], unit));
    }
    hd_inst *last = hd_op2(f, HD_OP_SUBTRACT, bytes.parts[HD_ARRAY_EXTENT], size);
    last = hd_op2(f, HD_OP_ADD, hd_op2(f, HD_OP_FLOOR_DIVIDE, last, unit), hd_index(l, 1));
    view.parts[HD_ARRAY_EXTENT] = hd_op2(f, HD_OP_MAX, last, hd_index(l, 0));
    hd_inst *mask = hd_index(l, unaligned ? 0 : hd_element_alignment(element) - 1);
    left_over = hd_op2(f, HD_OP_OR, left_over,
                       hd_op2(f, HD_OP_AND, hd_address_bits(l, bytes.parts[HD_ARRAY_BASE]), mask));
    hd_raise_if(l, differs(l, left_over, 0), "ValueError",
                "the array's memory is not aligned for this dtype");
    return view;
}

static hd_value viewed_as(hd_lowering *l, hd_value array, const hd_type *element)
{
    const hd_type *type = array.type;
    int64_t from = hd_element_size(type->element), to = hd_element_size(element);
    if (from == to &&
        (type->unaligned || hd_element_alignment(element) <= hd_element_alignment(type->element)))
        return (hd_value){hd_array_type(l->arena, element, type->count, type->layout, type->unaligned),
                          array.parts};
    if (from != to && !type->count)
        hd_type_error(l, "reshape it first", "an array with no axes keeps its item size");
    if (type->layout == 'F' && type->count > 1 && from != to)
        return hd_transposed(l, viewed_as(l, hd_transposed(l, array), element));

    hd_field whole = {.type = hd_number_type(HD_U8), .axes = 1, .shape = &from};
    hd_value spread = hd_array_part(l, array, &whole, false);
    hd_value bytes = new_view(l, spread, whole.type, type->count, 'A', false);
    for (int axis = 0; axis < type->count; axis++) {
        hd_shape_of(bytes)[axis] = hd_shape_of(spread)[axis];
        hd_strides_of(bytes)[axis] = hd_strides_of(spread)[axis];
    }
    if (from != to) {
        int last = type->count - 1;
        hd_inst *length = times(l, hd_shape_of(array)[last], from);
        hd_raise_if(l, is_scattered(l, array, last), "ValueError",
                    "to change to a dtype of a different size, the last axis must be contiguous");
        hd_raise_if(l, differs(l, hd_op2(l->f, HD_OP_MODULO, length, hd_index(l, to)), 0), "ValueError",
                    "new type not compatible with array");
        hd_shape_of(bytes)[last] = hd_op2(l->f, HD_OP_FLOOR_DIVIDE, length, hd_index(l, to));
        hd_strides_of(bytes)[last] = hd_index(l, to);
    }
    return regrouped(l, bytes, element, type->layout, type->unaligned);
}

static hd_value lower_view(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = need_array(l, call);
    return call.count == 1 ? array : viewed_as(l, array, hd_need_dtype(l, call.args[1]));
}

/* An array at a pointer, in C order or else in Fortran's. */
static hd_value lower_carray(hd_lowering *l, hd_builtin_call call)
{
    hd_value memory = need_array(l, call), given = rest_as_tuple(l, (hd_builtin_call){.count = 2, call.args});
    if (memory.type->layout != HD_POINTER)
        hd_type_error(l, "for an array, use reshape()", "%s() needs a pointer, not %s", call.builtin->name,
                      hd_name_of(l, memory));
    if (call.count == 3 && call.args[2].type->kind != HD_NONE) {
        memory.parts =
            hd_copy(l->arena, (void *)memory.parts, (size_t)memory.type->part_count * sizeof(void *));
        hd_shape_of(memory)[0] = hd_index(l, 0);
        memory = viewed_as(l, memory, hd_need_dtype(l, call.args[2]));
    }
    int axes = given.type->count, backwards = call.builtin->axis;
    hd_value view = new_view(l, memory, memory.type->element, axes, 'C', memory.type->unaligned);
    hd_inst *shape[HD_MAX_AXES];
    for (int axis = 0; axis < axes; axis++)
        shape[backwards ? axes - 1 - axis : axis] =
            hd_convert(l->f, hd_need_integer(l, hd_item(given, axis), "a length"), HD_I64);
    pack(l, view, 0, shape, unit_of(view.type));
    return backwards ? hd_transposed(l, view) : view;
}

/* For the library, which must know whether two arrays overlap. */
static hd_value lower_address(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = need_array(l, call);
    int64_t scale = hd_element_size(array.type->element) / unit_of(array.type);
    return hd_number(l, hd_op2(l->f, HD_OP_ADD, hd_address_bits(l, array.parts[HD_ARRAY_BASE]),
                               times(l, array.parts[HD_ARRAY_OFFSET], scale)));
}

static hd_value lower_may_overlap(hd_lowering *l, hd_builtin_call call)
{
    for (int i = 0; i < call.count; i++)
        hd_refuse_expressions(l, call.args[i]);
    hd_inst *bases[] = {call.args[0].parts[HD_ARRAY_BASE], call.args[1].parts[HD_ARRAY_BASE]};
    return hd_number(
        l, hd_add(l->f, (hd_inst){.op = HD_OP_MAY_OVERLAP, .type = HD_BOOL, .count = 2, .args = bases}));
}

static hd_value lower_hide(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_op1(l->f, HD_OP_HIDE, call.args[0].parts[0]));
}

static hd_value lower_first_element(hd_lowering *l, hd_builtin_call call)
{
    if (hd_is_expression(call.args[0].type))
        return hd_from_literal(l, (hd_literal){.type = call.args[0].type->element});
    hd_value array = need_array(l, call);
    hd_location first = {array.parts[HD_ARRAY_BASE], array.parts[HD_ARRAY_OFFSET],
                         array.parts[HD_ARRAY_EXTENT], array.type->unaligned};
    return hd_load(l, array.type->element, first);
}

static hd_value lower_is_constant(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_integer(l->f, HD_BOOL, hd_is_const(call.args[0].parts[0])));
}

const hd_builtin hd_view_builtins[] = {
    {"array.ravel", 1, 1, .lower = lower_ravel},
    {"array.reshape", 2, HD_ANY_NUMBER, .lower = lower_reshape},
    {"array.transpose", 1, HD_ANY_NUMBER, .lower = lower_transpose},
    {"array.view", 1, 2, .lower = lower_view, .keywords = {"self", "dtype"}},
    {"carray", 2, 3, .lower = lower_carray, .keywords = {"ptr", "shape", "dtype"}},
    {"farray", 2, 3, .lower = lower_carray, .axis = 1, .keywords = {"ptr", "shape", "dtype"}},
    {"numpy.ravel", 1, 1, .lower = lower_ravel},
    {"numpy.reshape", 2, 2, .lower = lower_reshape, .keywords = {"a", "shape"}},
    {"numpy.transpose", 1, 2, .lower = lower_transpose, .keywords = {"a", "axes"}},
    {"heddle.may_overlap", 2, 2, .lower = lower_may_overlap},
    {"heddle.hide", 1, 1, .lower = lower_hide},
    {"heddle.is_constant", 1, 1, .lower = lower_is_constant},
    {"heddle.first_element", 1, 1, .lower = lower_first_element},
    {"heddle.address", 1, 1, .lower = lower_address},
    {0},
};
