/* Arrays: their elements, views and attributes. */
#include "compiler/lower/lower.h"

#include <string.h>

typedef struct {
    hd_inst *offset;
    int axes;
    hd_inst *shape[HD_MAX_AXES], *strides[HD_MAX_AXES];
    bool is_element; /* as opposed to a view with no axes */
    char layout;
} selection;

static hd_inst **shape_of(hd_value array)
{
    return array.parts + HD_ARRAY_SHAPE;
}

static hd_inst **strides_of(hd_value array)
{
    return shape_of(array) + array.type->count;
}

static void add_axis(hd_lowering *l, selection *s, hd_inst *length, hd_inst *stride)
{
    if (s->axes == HD_MAX_AXES)
        hd_unsupported(l, "merge some of them", "an array may have %d axes", HD_MAX_AXES);
    s->shape[s->axes] = length;
    s->strides[s->axes++] = stride;
    s->is_element = false;
}

/* A view of the memory that `base` and `extent`, the first parts of `memory`, describe. */
static hd_value make_view(hd_lowering *l, hd_inst *const *memory, const hd_type *like, const selection *s)
{
    hd_value view = {.type = hd_array_type(l->arena, like->scalar, s->axes, s->layout, like->unaligned)};
    view.parts = HD_NEW(l->arena, hd_inst *, view.type->part_count);
    view.parts[HD_ARRAY_BASE] = memory[HD_ARRAY_BASE];
    view.parts[HD_ARRAY_EXTENT] = memory[HD_ARRAY_EXTENT];
    view.parts[HD_ARRAY_OFFSET] = s->offset;
    for (int axis = 0; axis < s->axes; axis++) {
        shape_of(view)[axis] = s->shape[axis];
        strides_of(view)[axis] = s->strides[axis];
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
    hd_inst **shape = shape_of(array), **strides = strides_of(array);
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
            hd_span span = hd_slice_span(l, indices[i], shape[axis]);
            add_axis(l, &s, span.length, hd_op2(l->f, HD_OP_MULTIPLY, strides[axis], span.step));
            start = span.start;
        } else {
            start = hd_position(l, hd_need_integer(l, indices[i], "an array's index"), shape[axis]);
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

/* A bool in memory is any byte, so it is loaded and stored as one. */
static hd_inst *access(hd_lowering *l, hd_op op, hd_value array, hd_inst *offset, hd_inst *value)
{
    hd_scalar element = array.type->scalar, stored = element == HD_BOOL ? HD_U8 : element;
    hd_inst *args[] = {array.parts[HD_ARRAY_BASE], offset, array.parts[HD_ARRAY_EXTENT],
                       value ? hd_convert(l->f, hd_convert(l->f, value, element), stored) : NULL};
    hd_inst *inst = hd_emit(l->f, (hd_inst){.op = op,
                                            .type = op == HD_OP_STORE ? HD_VOID : stored,
                                            .count = hd_ops[op].arity,
                                            .args = args,
                                            .number = array.type->unaligned});
    return op == HD_OP_STORE ? inst : hd_convert(l->f, inst, element);
}

hd_value hd_array_get(hd_lowering *l, hd_value array, hd_value index)
{
    selection s = select_from(l, array, index);
    if (s.is_element)
        return hd_number(l, access(l, HD_OP_LOAD, array, s.offset, NULL));
    return make_view(l, array.parts, array.type, &s);
}

hd_inst *hd_array_access(hd_lowering *l, hd_op op, hd_value array, hd_value index, hd_value value)
{
    selection s = select_from(l, array, index);
    if (s.axes)
        hd_type_error(l, "give an integer for every axis, in a loop if need be",
                      "the index %s names more than one element of %s", hd_name_of(l, index),
                      hd_name_of(l, array));
    const char *what = hd_format(l->arena, "an element of %s", hd_name_of(l, array));
    return access(l, op, array, s.offset, hd_need_number(l, value, what));
}

static hd_value scaled_tuple(hd_lowering *l, int count, hd_inst *const *numbers, int scale)
{
    hd_value items[HD_MAX_AXES];
    for (int i = 0; i < count; i++)
        items[i] = hd_number(l, hd_op2(l->f, HD_OP_MULTIPLY, numbers[i], hd_integer(l->f, HD_I64, scale)));
    return hd_compound(l, HD_TUPLE, count, items);
}

static hd_value scaled_size(hd_lowering *l, hd_value array, int scale)
{
    hd_inst *size = hd_integer(l->f, HD_I64, scale);
    for (int axis = 0; axis < array.type->count; axis++)
        size = hd_op2(l->f, HD_OP_MULTIPLY, size, shape_of(array)[axis]);
    return hd_number(l, size);
}

static hd_value transposed(hd_lowering *l, hd_value array)
{
    selection s = {array.parts[HD_ARRAY_OFFSET], .layout = array.type->layout};
    if (array.type->count > 1 && s.layout != 'A')
        s.layout = s.layout == 'C' ? 'F' : 'C';
    for (int axis = array.type->count - 1; axis >= 0; axis--)
        add_axis(l, &s, shape_of(array)[axis], strides_of(array)[axis]);
    return make_view(l, array.parts, array.type, &s);
}

hd_value hd_array_attribute(hd_lowering *l, hd_value array, const char *name)
{
    const hd_type *type = array.type;
    int item_size = hd_scalars[type->scalar].size;
    if (strcmp(name, "shape") == 0)
        return scaled_tuple(l, type->count, shape_of(array), 1);
    if (strcmp(name, "strides") == 0)
        return scaled_tuple(l, type->count, strides_of(array), type->unaligned ? 1 : item_size);
    if (strcmp(name, "size") == 0)
        return scaled_size(l, array, 1);
    if (strcmp(name, "nbytes") == 0)
        return scaled_size(l, array, item_size);
    if (strcmp(name, "ndim") == 0)
        return hd_number(l, hd_integer(l->f, HD_I64, type->count));
    if (strcmp(name, "itemsize") == 0)
        return hd_number(l, hd_integer(l->f, HD_I64, item_size));
    if (strcmp(name, "dtype") == 0)
        return (hd_value){.type = hd_dtype_type(l->arena, type->scalar)};
    return strcmp(name, "T") == 0 ? transposed(l, array) : (hd_value){0};
}

hd_value hd_array_over(hd_lowering *l, hd_inst *base, hd_scalar element, int axes, hd_inst *const *shape)
{
    selection s = {hd_integer(l->f, HD_I64, 0), .layout = 'C'};
    hd_inst *size = hd_integer(l->f, HD_I64, 1);
    for (int axis = 0; axis < axes; axis++)
        add_axis(l, &s, shape[axis], NULL);
    for (int axis = axes - 1; axis >= 0; axis--) {
        s.strides[axis] = size;
        size = hd_op2(l->f, HD_OP_MULTIPLY, size, shape[axis]);
    }
    return make_view(l, (hd_inst *[]){base, size}, hd_number_type(element), &s);
}
