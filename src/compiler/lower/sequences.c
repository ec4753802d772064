/* Ranges, and what every sequence can do: be measured, looped over and unpacked. */
#include "compiler/lower/expressions.h"

/* The lengths that a flat array or a shape's indices run over. */
static hd_inst **lengths_of(hd_value sequence, int *axes)
{
    hd_value whole = hd_item(sequence, 0);
    *axes = whole.type->count;
    return sequence.type->kind == HD_FLAT ? hd_shape_of(whole) : whole.parts;
}

/* NULL unless the items of `sequence` can be taken by their position. */
static hd_inst *indexed_length(hd_lowering *l, hd_value sequence)
{
    hd_kind kind = sequence.type->kind;
    if (hd_has_items(sequence.type))
        return hd_index(l, sequence.type->count);
    if (hd_is_expression(sequence.type))
        return hd_expression_shape(sequence)[0];
    if (kind != HD_FLAT && kind != HD_INDICES)
        return kind == HD_ARRAY && sequence.type->count ? hd_shape_of(sequence)[0] : NULL;
    int axes;
    hd_inst **lengths = lengths_of(sequence, &axes), *count = hd_index(l, 1);
    for (int axis = 0; axis < axes; axis++)
        count = hd_op2(l->f, HD_OP_MULTIPLY, count, lengths[axis]);
    return count;
}

hd_value hd_flat_index(hd_lowering *l, hd_value sequence, hd_value index)
{
    int axes;
    hd_inst **lengths = lengths_of(sequence, &axes);
    hd_inst *given = hd_need_integer(l, index, "a flat index"), *size = indexed_length(l, sequence);
    hd_inst *rest = hd_resolve_index(l, given, size);
    hd_check_index(l, 1, &size, 0, given, rest);
    hd_value *indices = HD_NEW(l->arena, hd_value, axes);
    for (int axis = axes - 1; axis >= 0; axis--) {
        indices[axis] = hd_number(l, axis ? hd_op2(l->f, HD_OP_MODULO, rest, lengths[axis]) : rest);
        rest = hd_op2(l->f, HD_OP_FLOOR_DIVIDE, rest, lengths[axis]);
    }
    return hd_compound(l, HD_TUPLE, axes, indices);
}

/* A range counts in 64 bits whatever its type; the range pass narrows that where it can. */
enum { START, STOP, STEP };
static hd_inst *range_bound(hd_lowering *l, hd_value range, int which)
{
    hd_inst *bound = range.parts[which];
    return bound->type == HD_I32 ? hd_convert(l->f, bound, HD_I64) : bound;
}

hd_value hd_iterate(hd_lowering *l, hd_value sequence)
{
    sequence = hd_as_base(l, hd_as_sequence(l, hd_own_items(l, sequence)));
    if (sequence.type->kind == HD_ZIP)
        return sequence;
    if (sequence.type->kind != HD_RANGE && !indexed_length(l, sequence))
        hd_type_error(l, hd_sequence_hint(l, sequence, "loop over a range, a tuple or an array"),
                      "cannot loop over %s", hd_name_of(l, sequence));
    hd_inst *first =
        sequence.type->kind == HD_RANGE ? range_bound(l, sequence, START) : hd_integer(l->f, HD_I64, 0);
    return hd_compound(l, HD_ITERATOR, 2, (hd_value[]){sequence, hd_number(l, first)});
}

hd_inst *hd_has_next(hd_lowering *l, hd_value iterator)
{
    if (iterator.type->kind == HD_ZIP) {
        hd_inst *all = hd_integer(l->f, HD_BOOL, iterator.type->count);
        for (int i = 0; i < iterator.type->count; i++)
            all = hd_op2(l->f, HD_OP_AND, all, hd_has_next(l, hd_item(iterator, i)));
        return all;
    }
    hd_value sequence = hd_item(iterator, 0);
    hd_inst *position = hd_item(iterator, 1).parts[0];
    if (sequence.type->kind != HD_RANGE)
        return hd_op2(l->f, HD_OP_LESS, position, indexed_length(l, sequence));
    hd_inst *stop = range_bound(l, sequence, STOP), *step = range_bound(l, sequence, STEP);
    hd_inst *backwards = hd_op2(l->f, HD_OP_LESS, step, hd_integer(l->f, step->type, 0));
    hd_inst *above = hd_op2(l->f, HD_OP_LESS, stop, position);
    return hd_select(l->f, backwards, above, hd_op2(l->f, HD_OP_LESS, position, stop));
}

/* Whether a loop over it needs code of its own for each item. */
static bool is_mixed(const hd_type *tuple)
{
    enum { MOST_TURNS = 256 };
    for (int i = 1; i < tuple->count && tuple->count <= MOST_TURNS; i++)
        if (!hd_type_equal(tuple->items[i], tuple->items[0]))
            return true;
    return false;
}

static hd_value next_of_each(hd_lowering *l, hd_value zip)
{
    int count = zip.type->count;
    hd_value *iterators = hd_items(l, zip), *items = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++) {
        hd_value both = hd_next(l, iterators[i]);
        if (!l->f->block)
            return both;
        items[i] = hd_item(both, 0);
        iterators[i] = hd_item(both, 1);
    }
    hd_value both[] = {hd_compound(l, HD_TUPLE, count, items), hd_compound(l, HD_ZIP, count, iterators)};
    return hd_compound(l, HD_TUPLE, 2, both);
}

hd_value hd_next(hd_lowering *l, hd_value iterator)
{
    if (iterator.type->kind == HD_ZIP)
        return next_of_each(l, iterator);
    hd_value sequence = hd_item(iterator, 0), position = hd_item(iterator, 1), item;
    hd_inst *step = hd_integer(l->f, HD_I64, 1);
    if (sequence.type->kind == HD_RANGE) {
        item = hd_weakened(l, hd_cast(l, position, sequence.type->items[START]));
        step = range_bound(l, sequence, STEP);
    } else if (sequence.type->kind == HD_INDICES) {
        item = hd_weakened(l, hd_flat_index(l, sequence, position));
    } else if (hd_has_items(sequence.type)) {
        if (!hd_is_const(position.parts[0]) && is_mixed(sequence.type) &&
            hd_unroll(l, sequence.type->count + 1))
            return hd_abandon(l);
        item = hd_tuple_pick(l, sequence, position.parts[0]);
    } else {
        item = hd_get_item(l, sequence, position);
    }
    hd_value advanced[] = {sequence, hd_number(l, hd_op2(l->f, HD_OP_ADVANCE, position.parts[0], step))};
    return hd_compound(l, HD_TUPLE, 2, (hd_value[]){item, hd_compound(l, HD_ITERATOR, 2, advanced)});
}

static hd_value unpack_iterator(hd_lowering *l, hd_value iterator, int count, const char *complaint)
{
    hd_value *items = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++) {
        hd_raise_if(l, hd_op1(l->f, HD_OP_NOT, hd_has_next(l, iterator)), "ValueError", complaint);
        hd_value both = hd_next(l, iterator);
        if (!l->f->block)
            return both;
        items[i] = hd_item(both, 0);
        iterator = hd_item(both, 1);
    }
    hd_raise_if(l, hd_has_next(l, iterator), "ValueError", complaint);
    return hd_compound(l, HD_TUPLE, count, items);
}

hd_value hd_unpack(hd_lowering *l, hd_value sequence, int count)
{
    bool has_items = hd_has_items(sequence.type);
    if (has_items && sequence.type->count == count)
        return sequence;
    const char *complaint = hd_format(l->arena, "expected %d values to unpack", count);
    if (sequence.type->kind == HD_RANGE || sequence.type->kind == HD_ZIP)
        return unpack_iterator(l, hd_iterate(l, sequence), count, complaint);
    hd_inst *length = hd_is_array_like(sequence.type) ? indexed_length(l, sequence) : NULL;
    if (!length)
        hd_type_error(l, "give one name for each item", "cannot unpack %s into %d value%s",
                      hd_name_of(l, sequence), count, count == 1 ? "" : "s");
    hd_raise_if(l, hd_op2(l->f, HD_OP_NOT_EQUAL, length, hd_integer(l->f, HD_I64, count)), "ValueError",
                complaint);
    hd_value *items = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++)
        items[i] = hd_get_item(l, hd_as_base(l, sequence), hd_number(l, hd_integer(l->f, HD_I64, i)));
    return hd_compound(l, HD_TUPLE, count, items);
}

static hd_value lower_range(hd_lowering *l, hd_builtin_call call)
{
    hd_inst *given[3];
    bool all_unsigned = true, all_narrow = true;
    for (int i = 0; i < call.count; i++) {
        given[i] = hd_need_number(l, call.args[i], "an argument of range()"); /* numba truncates floats */
        all_unsigned &= hd_is_unsigned(given[i]->type);
        all_narrow &= hd_scalar_join(given[i]->type, HD_I32) == HD_I32;
    }
    hd_scalar type = all_unsigned ? HD_U64 : all_narrow ? HD_I32 : HD_I64;
    hd_inst *bounds[] = {hd_integer(l->f, type, 0), NULL, hd_integer(l->f, type, 1)};
    hd_value items[3];
    for (int i = 0; i < call.count; i++)
        bounds[call.count == 1 ? STOP : i] = hd_convert(l->f, given[i], type);
    for (int i = 0; i < 3; i++)
        items[i] = hd_number(l, bounds[i]);
    hd_raise_if(l, hd_op2(l->f, HD_OP_EQUAL, bounds[STEP], hd_integer(l->f, type, 0)), "ValueError",
                "range() arg 3 must not be zero");
    return hd_compound(l, HD_RANGE, 3, items);
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static int64_t count_characters(const char *utf8)
{
    int64_t count = 0;
    for (; *utf8; utf8++)
        count += !continues_character(*utf8);
    return count;
}

static hd_value lower_ord(hd_lowering *l, hd_builtin_call call)
{
    const hd_type *type = call.args[0].type;
    bool is_byte = type->kind == HD_BYTES && type->text[0] && !type->text[1];
    if (!is_byte && (type->kind != HD_STRING || count_characters(type->text) != 1))
        hd_type_error(l, "an element of bytes, or of an array of uint8, is a number already",
                      "ord() needs a constant string of one character, not %s",
                      type->kind == HD_STRING ? hd_format(l->arena, "'%s'", type->text)
                                              : hd_name_of(l, call.args[0]));
    int64_t code = (uint8_t)type->text[0];
    int following = 0;
    while (type->text[following + 1])
        code = code << 6 | (type->text[++following] & 0x3f);
    /* The first byte of several starts with their count, and each byte adds five bits net. */
    return hd_number(l, hd_index(l, following ? code & ((1 << (5 * following + 6)) - 1) : code));
}

static hd_value lower_len(hd_lowering *l, hd_builtin_call call)
{
    hd_value sequence = hd_as_sequence(l, call.args[0]);
    hd_inst *length = indexed_length(l, sequence);
    if (sequence.type->kind == HD_RANGE) {
        hd_inst *start = range_bound(l, sequence, START), *stop = range_bound(l, sequence, STOP);
        length = hd_count_steps(l, start, stop, range_bound(l, sequence, STEP));
    }
    if (sequence.type->kind == HD_STRING)
        length = hd_index(l, count_characters(sequence.type->text));
    if (sequence.type->kind == HD_CHARACTERS)
        return hd_call_library(l, "text._length", 1, &sequence);
    if (sequence.type->kind == HD_DICT)
        length = hd_index(l, sequence.type->count);
    if (!length)
        hd_type_error(
            l,
            hd_sequence_hint(l, sequence, "len() needs a tuple, a range, or an array with at least one axis"),
            "%s has no len()", hd_name_of(l, sequence));
    return hd_number(l, length);
}

static hd_value lower_slice(hd_lowering *l, hd_builtin_call call)
{
    hd_value bounds[] = {{.type = &hd_none_type}, {.type = &hd_none_type}, {.type = &hd_none_type}};
    for (int i = 0; i < call.count; i++)
        bounds[call.count == 1 ? STOP : i] = call.args[i];
    return hd_compound(l, HD_SLICE, 3, bounds);
}

static hd_value lower_zip(hd_lowering *l, hd_builtin_call call)
{
    hd_value *iterators = HD_NEW(l->arena, hd_value, call.count);
    for (int i = 0; i < call.count; i++)
        iterators[i] = hd_iterate(l, call.args[i]);
    return hd_compound(l, HD_ZIP, call.count, iterators);
}

/* The counter gets a true end where there is one, for the range pass. */
static hd_value lower_enumerate(hd_lowering *l, hd_builtin_call call)
{
    hd_value sequence = hd_as_base(l, hd_as_sequence(l, hd_own_items(l, call.args[0])));
    hd_inst *start =
        call.count == 2 ? hd_need_integer(l, call.args[1], "the start of enumerate()") : hd_index(l, 0);
    hd_inst *length = indexed_length(l, sequence);
    hd_value bounds[] = {
        hd_number(l, hd_convert(l->f, start, HD_I64)),
        hd_number(l, length ? hd_compute(l, HD_OP_ADD, HD_I64, start, length) : hd_index(l, INT64_MAX)),
        hd_number(l, hd_index(l, 1))};
    return lower_zip(
        l, (hd_builtin_call){.count = 2, (hd_value[]){hd_compound(l, HD_RANGE, 3, bounds), sequence}});
}

static hd_value lower_ndindex(hd_lowering *l, hd_builtin_call call)
{
    bool packed = call.count == 1 && hd_has_items(call.args[0].type);
    hd_value shape = packed ? call.args[0] : hd_compound(l, HD_TUPLE, call.count, call.args);
    hd_value *lengths = hd_items(l, shape);
    for (int axis = 0; axis < shape.type->count; axis++) {
        hd_inst *length = hd_need_integer(l, lengths[axis], "a length");
        lengths[axis] = hd_number(l, hd_compute(l, HD_OP_MAX, HD_I64, length, hd_index(l, 0)));
    }
    shape = hd_compound(l, HD_TUPLE, shape.type->count, lengths);
    return hd_compound(l, HD_INDICES, 1, &shape);
}

static hd_value lower_tuple(hd_lowering *l, hd_builtin_call call)
{
    hd_value given = call.count ? hd_own_items(l, call.args[0]) : hd_compound(l, HD_TUPLE, 0, NULL);
    if (!hd_has_items(given.type))
        hd_type_error(l, "a tuple's length is part of its type: write its items out",
                      "cannot make a tuple of %s", hd_name_of(l, given));
    return hd_compound(l, HD_TUPLE, given.type->count, hd_items(l, given));
}

static hd_value lower_tuple_index(hd_lowering *l, hd_builtin_call call)
{
    const hd_value *items = hd_items(l, call.args[0]);
    hd_inst *absent = hd_index(l, -1), *first = absent;
    for (int i = call.args[0].type->count - 1; i >= 0; i--)
        first = hd_select(l->f, hd_truth(l, hd_binary(l, HD_PY_EQUAL, items[i], call.args[1])),
                          hd_index(l, i), first);
    hd_raise_if(l, hd_op2(l->f, HD_OP_EQUAL, first, absent), "ValueError", "tuple.index(x): x not in tuple");
    return hd_number(l, first);
}

static hd_value lower_getitem(hd_lowering *l, hd_builtin_call call)
{
    return hd_get_item(l, call.args[0], call.args[1]);
}

static hd_value lower_setitem(hd_lowering *l, hd_builtin_call call)
{
    hd_set_item(l, hd_present(l, call.args[0]), call.args[1], call.args[2]);
    return (hd_value){.type = &hd_none_type};
}

static hd_value lower_contains(hd_lowering *l, hd_builtin_call call)
{
    return hd_binary(l, HD_PY_IN, call.args[1], call.args[0]);
}

const hd_builtin hd_sequence_builtins[] = {
    {"_operator.contains", 2, 2, .lower = lower_contains},
    {"_operator.getitem", 2, 2, .lower = lower_getitem},
    {"_operator.setitem", 3, 3, .lower = lower_setitem},
    {"ord", 1, 1, .lower = lower_ord},
    {"tuple.index", 2, 2, .lower = lower_tuple_index},
    {"enumerate", 1, 2, .lower = lower_enumerate, .keywords = {"iterable", "start"}},
    {"literal_unroll", 1, 1, .lower = lower_tuple},
    {"numpy.ndindex", 0, HD_MAX_AXES, .lower = lower_ndindex},
    {"tuple", 0, 1, .lower = lower_tuple},
    {"zip", 0, HD_ANY_NUMBER, .lower = lower_zip},
    {"len", 1, 1, .lower = lower_len},
    {"range", 1, 3, .lower = lower_range},
    {"slice", 1, 3, .lower = lower_slice},
    {0},
};
