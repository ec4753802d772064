/* Indexing arrays. */
#include "compiler/lower/expressions.h"

typedef struct {
    hd_inst *offset;
    int axes;
    hd_inst *shape[HD_MAX_AXES], *strides[HD_MAX_AXES];
    bool is_element; /* as opposed to a view with no axes */
    char layout;
} selection;

static void add_axis(hd_lowering *l, selection *s, hd_inst *length, hd_inst *stride)
{
    if (s->axes == HD_MAX_AXES)
        hd_unsupported(l, "merge some of them", "an array may have %d axes", HD_MAX_AXES);
    s->shape[s->axes] = length;
    s->strides[s->axes++] = stride;
    s->is_element = false;
}

static hd_value make_view(hd_lowering *l, hd_value array, const selection *s)
{
    const hd_type *like = array.type;
    hd_value view = {.type = hd_array_type(l->arena, like->element, s->axes, s->layout, like->unaligned)};
    view.parts = HD_NEW(l->arena, hd_inst *, view.type->part_count);
    view.parts[HD_ARRAY_BASE] = array.parts[HD_ARRAY_BASE];
    view.parts[HD_ARRAY_EXTENT] = array.parts[HD_ARRAY_EXTENT];
    view.parts[HD_ARRAY_OFFSET] = s->offset;
    for (int axis = 0; axis < s->axes; axis++) {
        hd_shape_of(view)[axis] = s->shape[axis];
        hd_strides_of(view)[axis] = s->strides[axis];
    }
    return view;
}

/* The axes that `...` stands for, or that are left at the end if there is none. */
static int count_unnamed_axes(hd_lowering *l, hd_value array, int count, const hd_value *indices)
{
    int named = 0, ellipses = 0;
    for (int i = 0; i < count; i++) {
        ellipses += indices[i].type->kind == HD_ELLIPSIS;
        named += indices[i].type->kind != HD_ELLIPSIS && indices[i].type->kind != HD_NONE;
    }
    if (ellipses > 1)
        hd_type_error(l, "write `:` for the other axes", "an index may have only one `...`");
    if (named > array.type->count)
        hd_type_error(l, "give at most one index for each axis", "%d %s too many for %s", named,
                      named == 1 ? "index is" : "indices are", hd_name_of(l, array));
    return array.type->count - named;
}

static selection select_from(hd_lowering *l, hd_value array, hd_value index)
{
    index = hd_present(l, index);
    int count = index.type->kind == HD_TUPLE ? index.type->count : 1, axis = 0;
    const hd_value *indices = index.type->kind == HD_TUPLE ? hd_items(l, index) : &index;
    int unnamed = count_unnamed_axes(l, array, count, indices);
    hd_inst **shape = hd_shape_of(array), **strides = hd_strides_of(array);
    selection s = {array.parts[HD_ARRAY_OFFSET], .is_element = true,
                   .layout = array.type->layout == 'C' ? 'C' : 'A'};
    for (int i = 0; i < count; i++) {
        hd_kind kind = indices[i].type->kind;
        hd_inst *start = NULL;
        if (kind == HD_NONE) {
            add_axis(l, &s, hd_integer(l->f, HD_I64, 1), hd_integer(l->f, HD_I64, 0));
        } else if (kind == HD_ELLIPSIS) {
            s.is_element = false;
            for (; unnamed > 0; unnamed--, axis++)
                add_axis(l, &s, shape[axis], strides[axis]);
        } else if (kind == HD_SLICE) {
            hd_slice span = hd_resolve_slice(l, indices[i], shape[axis]);
            add_axis(l, &s, span.length, hd_op2(l->f, HD_OP_MULTIPLY, strides[axis], span.step));
            start = span.start;
        } else {
            hd_inst *given = hd_need_integer(l, indices[i], "an array's index");
            bool has_length = array.type->layout != HD_POINTER;
            start = has_length ? hd_resolve_index(l, given, shape[axis]) : hd_convert(l->f, given, HD_I64);
            if (has_length)
                hd_check_index(l, array.type->count, shape, axis, given, start);
        }
        if (start)
            s.offset = hd_op3(l->f, HD_OP_OFFSET, s.offset, start, strides[axis++]);
        if (!s.is_element)
            s.layout = 'A';
    }
    for (; axis < array.type->count; axis++)
        add_axis(l, &s, shape[axis], strides[axis]);
    return s;
}

static hd_location location_of(hd_value array, const selection *s)
{
    return (hd_location){array.parts[HD_ARRAY_BASE], s->offset, array.parts[HD_ARRAY_EXTENT],
                         array.type->unaligned};
}

hd_value hd_array_get(hd_lowering *l, hd_value array, hd_value index)
{
    selection s = select_from(l, array, index);
    return s.is_element ? hd_load(l, array.type->element, location_of(array, &s)) : make_view(l, array, &s);
}

/* The view's axis that the index at `at`, which is a slice, gives. */
static int axis_given_by(hd_lowering *l, hd_value array, int count, const hd_value *indices, int at)
{
    int axis = 0;
    for (int i = 0; i < at; i++) {
        hd_kind kind = indices[i].type->kind;
        axis += kind == HD_ELLIPSIS ? count_unnamed_axes(l, array, count, indices)
                                    : kind == HD_NONE || kind == HD_SLICE;
    }
    return axis;
}

/* What the indices select if the one at `at` is `:`, with the axis that this gives put first. */
static hd_value rows_to_pick(hd_lowering *l, hd_value array, int count, const hd_value *given, int at)
{
    hd_value none = {.type = &hd_none_type},
             *indices = hd_copy(l->arena, given, (size_t)count * sizeof *given);
    indices[at] = hd_compound(l, HD_SLICE, 3, (hd_value[]){none, none, none});
    selection s = select_from(l, array, hd_compound(l, HD_TUPLE, count, indices));
    int axis = axis_given_by(l, array, count, indices, at);
    hd_value rows = make_view(l, array, &s);
    hd_shape_of(rows)[0] = s.shape[axis];
    hd_shape_of(rows)[axis] = s.shape[0];
    hd_strides_of(rows)[0] = s.strides[axis];
    hd_strides_of(rows)[axis] = s.strides[0];
    return rows;
}

/* False, with nothing done, unless exactly one of the indices is an array with one axis. */
static bool scatter(hd_lowering *l, hd_value array, hd_value index, hd_value value)
{
    int count = index.type->kind == HD_TUPLE ? index.type->count : 1, arrays = 0, at = 0;
    const hd_value *indices = index.type->kind == HD_TUPLE ? hd_items(l, index) : &index;
    for (int i = 0; i < count; i++)
        if (indices[i].type->kind == HD_ARRAY) {
            arrays++;
            at = i;
        }
    if (arrays != 1 || indices[at].type->count != 1 || l->frame->code->warp)
        return false;
    hd_value args[] = {rows_to_pick(l, array, count, indices, at), indices[at], hd_present(l, value)};
    bool has_length = array.type->layout != HD_POINTER;
    args[0] = has_length ? args[0] : array;
    hd_call_library(l, has_length ? "array._assign_picked" : "array._assign_picked_unchecked", HD_COUNT(args),
                    args);
    return true;
}

/* Each number of a tuple is converted by itself, as in NumPy. A type that holds them all might round some. */
static hd_value as_elements(hd_lowering *l, hd_value value, const hd_type *element)
{
    if (value.type->kind != HD_TUPLE && value.type->kind != HD_LIST)
        return value;
    hd_value *items = hd_items(l, value);
    for (int i = 0; i < value.type->count; i++)
        items[i] = items[i].type->kind == HD_NUMBER ? hd_cast(l, items[i], element)
                                                    : as_elements(l, items[i], element);
    return hd_compound_as(l, value.type, items);
}

void hd_array_set(hd_lowering *l, hd_value array, hd_value index, hd_value value)
{
    if (scatter(l, array, index, value))
        return;
    selection s = select_from(l, array, index);
    if (s.axes && array.type->element->kind == HD_NUMBER)
        value = as_elements(l, value, array.type->element);
    const char *assign = hd_is_expression(value.type) ? "expressions.assign" : "array._assign";
    if (s.axes)
        hd_call_library(l, assign, 2, (hd_value[]){make_view(l, array, &s), hd_present(l, value)});
    else
        hd_store(l, array.type->element, location_of(array, &s), value);
}

hd_location hd_array_locate(hd_lowering *l, hd_value array, hd_value index)
{
    selection s = select_from(l, array, index);
    if (s.axes)
        hd_type_error(l, "give an integer for every axis, in a loop if need be",
                      "the index %s names more than one element of %s", hd_name_of(l, index),
                      hd_name_of(l, array));
    return location_of(array, &s);
}

hd_inst *hd_array_size(hd_lowering *l, hd_value array)
{
    hd_inst *size = hd_index(l, 1);
    for (int axis = 0; axis < array.type->count; axis++)
        size = hd_op2(l->f, HD_OP_MULTIPLY, size, hd_shape_of(array)[axis]);
    return size;
}
