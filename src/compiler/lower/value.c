/* Values: putting them together, taking them apart, and changing their types. */
#include "compiler/lower/lower.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

hd_value hd_number(hd_lowering *l, hd_inst *inst)
{
    return (hd_value){hd_number_type(inst->type), hd_copy(l->arena, &inst, sizeof(void *))};
}

/* The parts of a captured array that lives on a device. */
static void pass_capture(hd_lowering *l, const hd_constants *array, hd_inst **parts)
{
    if (!l->host->passes_captures)
        hd_unsupported(l, "pass it as an argument, or capture a NumPy array",
                       "only a kernel can capture a device array");
    int slot = l->slot_count, at = 0;
    for (; at < l->f->captured.count && l->f->captured.at[at] != array; at++)
        slot += l->f->captured.at[at]->type->part_count;
    if (at == l->f->captured.count) {
        ((hd_constants *)array)->name = l->step ? l->step->name : NULL;
        HD_PUSH(l->arena, l->f->captured, array);
    }
    for (int part = 0; part < array->type->part_count; part++)
        parts[part] =
            hd_unpinned(l->f, HD_OP_PARAM, array->type->parts[part], (uint64_t)slot + (uint64_t)part);
}

/* Without `bits`, all zeros. */
static hd_value constant(hd_lowering *l, const hd_type *type, const uint64_t *bits)
{
    hd_value value = {type, HD_NEW(l->arena, hd_inst *, type->part_count)};
    for (int i = 0; i < type->part_count; i++) {
        hd_inst model = {.op = bits && type->parts[i] == HD_PTR ? HD_OP_CONSTANTS : HD_OP_CONST,
                         .type = type->parts[i],
                         .bits = bits ? bits[i] : 0};
        if (model.op == HD_OP_CONSTANTS && ((const hd_constants *)model.data)->handle)
            pass_capture(l, model.data, value.parts + i);
        else if (!value.parts[i])
            value.parts[i] = hd_add(l->f, model);
    }
    return value;
}

static const char passed_prefix[] = "heddle.passed.";

/* The builtin "heddle.passed.2" is item 2 of what the innermost call of the library's call_passing() got. */
static hd_value passed_value(hd_lowering *l, const char *builtin)
{
    const hd_frame *frame = l->frame;
    while (frame->caller &&
           !(frame->code->internal && strcmp(frame->code->place.function, "call_passing") == 0))
        frame = frame->caller;
    if (!frame->caller)
        hd_arena_fail(l->arena, HD_ERR_INTERNAL, "%s is used outside call_passing()", builtin);
    hd_value passed = hd_item(hd_item(frame->given, 0), 0);
    return hd_item(passed, (int)strtol(builtin + strlen(passed_prefix), NULL, 10));
}

hd_value hd_from_literal(hd_lowering *l, hd_literal literal)
{
    if (literal.type->kind == HD_BUILTIN && hd_starts_with(literal.type->text, passed_prefix))
        return passed_value(l, literal.type->text);
    const hd_builtin *builtin =
        literal.type->kind == HD_BUILTIN ? hd_builtin_named(literal.type->text) : NULL;
    if (builtin && builtin->most == HD_NOT_CALLED)
        return hd_weakened(l, builtin->lower(l, (hd_builtin_call){.builtin = builtin}));
    hd_value value = constant(l, literal.type, literal.bits);
    return l->frame->code->warp ? hd_warp_literal(l, value)
           : l->frame->weak     ? hd_weak_literal(l, value)
                                : value;
}

/* Counts items at every level, but stops soon after a limit: `t = t, t` doubles them on each line. */
static int measure(const hd_type *type, int depth)
{
    int size = depth > HD_MAX_NESTING ? HD_MAX_PARTS + 1 : 1;
    for (int i = 0; hd_is_compound(type) && i < type->count && size <= HD_MAX_PARTS; i++)
        size += measure(type->items[i], depth + 1);
    return size;
}

int hd_count_items(hd_lowering *l, int size, const hd_type *type)
{
    size += measure(type, 0) - 1;
    if (size >= HD_MAX_PARTS)
        hd_unsupported(l, "pass an array instead", "a tuple may have %d items in all, nested %d deep",
                       HD_MAX_PARTS, HD_MAX_NESTING);
    return size;
}

hd_value hd_compound_as(hd_lowering *l, const hd_type *like, const hd_value *items)
{
    int count = like->count;
    const hd_type **types = HD_NEW(l->arena, const hd_type *, count);
    hd_insts parts = {0};
    for (int i = 0; i < count; i++) {
        types[i] = items[i].type;
        for (int part = 0; part < types[i]->part_count; part++)
            HD_PUSH(l->arena, parts, items[i].parts[part]);
    }
    const hd_type *type = hd_compound_like(l->arena, like, types);
    hd_count_items(l, 0, type);
    return (hd_value){type, parts.at};
}

hd_value hd_compound(hd_lowering *l, hd_kind kind, int count, const hd_value *items)
{
    return hd_compound_as(l, &(hd_type){.kind = kind, .count = count}, items);
}

static hd_value item_at(hd_value compound, int index, int first_part)
{
    const hd_type *type = compound.type->items[index];
    static hd_inst *no_parts[2]; /* an empty compound has no list to point into */
    return (hd_value){type, type->part_count ? compound.parts + first_part : no_parts};
}

hd_value hd_item(hd_value compound, int index)
{
    int first_part = 0;
    for (int i = 0; i < index; i++)
        first_part += compound.type->items[i]->part_count;
    return item_at(compound, index, first_part);
}

hd_value *hd_items(hd_lowering *l, hd_value compound)
{
    hd_value *items = HD_NEW(l->arena, hd_value, compound.type->count);
    for (int i = 0, first_part = 0; i < compound.type->count; first_part += items[i++].type->part_count)
        items[i] = item_at(compound, i, first_part);
    return items;
}

static hd_value cast_element(hd_lowering *l, hd_value value, const hd_type *type)
{
    const hd_type *from = value.type;
    if (from->kind == HD_NUMBER && type->kind == HD_NUMBER) {
        hd_value cast = hd_number(l, hd_convert(l->f, hd_exact(value.parts[0]), type->scalar));
        return (hd_value){type->weak ? type : cast.type, cast.parts};
    }
    if (hd_is_numeric(from) && type->kind == HD_COMPLEX)
        return hd_complex(l, type, value.parts[0],
                          from->kind == HD_COMPLEX ? value.parts[1] : hd_index(l, 0));
    if (from->kind == HD_NUMBER && hd_is_time(type) && !hd_is_float(from->scalar))
        return (hd_value){type, hd_cast(l, value, hd_number_type(HD_I64)).parts};
    if (hd_is_time(type) && from->kind == type->kind)
        return hd_time_cast(l, value, type);
    const hd_type *joined = hd_is_reference(type) ? hd_type_join(l->arena, from, type) : NULL;
    return joined && joined->kind == type->kind ? (hd_value){joined, value.parts} : (hd_value){0};
}

static hd_value cast_aggregate(hd_lowering *l, hd_value value, const hd_type *type)
{
    const hd_type *from = value.type;
    if (from->kind != type->kind || from->count != type->count || from->handle != type->handle)
        return (hd_value){0};
    if (type->kind == HD_ARRAY && hd_type_equal(from->element, type->element) &&
        from->unaligned <= type->unaligned) {
        if (from->unaligned != type->unaligned)
            value = hd_array_part(l, value, &(hd_field){.type = type->element}, true);
        return (hd_value){type, value.parts};
    }
    if (!hd_is_compound(type))
        return (hd_value){0};
    hd_value *items = hd_items(l, value);
    for (int i = 0; i < type->count; i++)
        items[i] = hd_cast(l, items[i], type->items[i]);
    return hd_compound_as(l, type, items);
}

hd_value hd_cast(hd_lowering *l, hd_value value, const hd_type *type)
{
    const hd_type *from = value.type;
    if (from->kind == HD_UNDEFINED || type->kind == HD_CONFLICT ||
        (from->kind == HD_NONE && type->kind == HD_OPTIONAL))
        return constant(l, type, NULL);
    if (hd_type_equal(from, type))
        return value;
    if (type->kind == HD_OPTIONAL && from->kind != HD_OPTIONAL) {
        hd_value items[] = {hd_number(l, hd_integer(l->f, HD_BOOL, true)), hd_cast(l, value, type->items[1])};
        return hd_compound(l, HD_OPTIONAL, 2, items);
    }
    if (from->kind == HD_OPTIONAL && type->kind != HD_OPTIONAL)
        return hd_cast(l, hd_present(l, value), type);
    if (from->kind == HD_STRING && type->kind == HD_STRING && strcmp(from->text, type->text) == 0)
        return (hd_value){type, value.parts};
    if (from->kind == HD_INT_ENUM && type->kind != HD_INT_ENUM)
        return hd_cast(l, hd_item(value, 0), type);
    hd_value cast = hd_is_element(type) ? cast_element(l, value, type) : cast_aggregate(l, value, type);
    if (!cast.type)
        hd_type_error(l, "make the value and the signature agree", "cannot convert %s to %s",
                      hd_name_of(l, value), hd_type_name(l->arena, type));
    return (hd_value){hd_with_classes(l->arena, cast.type, type->classes), cast.parts};
}

hd_value hd_unwrapped(hd_lowering *l, hd_value value)
{
    if (value.type->kind != HD_OPTIONAL)
        return value;
    hd_raise_if(l, hd_op1(l->f, HD_OP_NOT, value.parts[0]), "TypeError",
                hd_format(l->arena, "expected %s, got None", hd_name_of(l, hd_item(value, 1))));
    return hd_item(value, 1);
}

hd_value hd_present(hd_lowering *l, hd_value value)
{
    value = hd_unwrapped(l, value);
    return value.type->kind == HD_INT_ENUM ? hd_item(value, 0) : value;
}

hd_value hd_as_sequence(hd_lowering *l, hd_value value)
{
    value = hd_present(l, value);
    if (value.type->kind != HD_BYTES)
        return value;
    hd_constants bytes = {(const uint8_t *)value.type->text, .size = (int64_t)strlen(value.type->text)};
    hd_inst *base = hd_add(
        l->f,
        (hd_inst){.op = HD_OP_CONSTANTS, .type = HD_PTR, .data = hd_copy(l->arena, &bytes, sizeof bytes)});
    return hd_array_over(l, base, hd_number_type(HD_U8), 1, (hd_inst *[]){hd_index(l, bytes.size)});
}

hd_inst *hd_truth(hd_lowering *l, hd_value value)
{
    hd_value own = hd_own_truth(l, value);
    if (own.type)
        return hd_truth(l, hd_as_base(l, own));
    if (value.type->kind == HD_ARRAY && l->frame->code->warp) /* an array that was passed as None is empty */
        return hd_convert(l->f, value.parts[HD_ARRAY_EXTENT], HD_BOOL);
    switch (value.type->kind) {
    case HD_NUMBER:
    case HD_TIMEDELTA:
    case HD_INT_ENUM: return hd_convert(l->f, value.parts[0], HD_BOOL);
    case HD_COMPLEX: {
        hd_inst *real = hd_convert(l->f, value.parts[0], HD_BOOL);
        return hd_op2(l->f, HD_OP_OR, real, hd_convert(l->f, value.parts[1], HD_BOOL));
    }
    case HD_OPTIONAL: return hd_op2(l->f, HD_OP_AND, value.parts[0], hd_truth(l, hd_item(value, 1)));
    case HD_CHARACTERS: return hd_truth(l, hd_call_library(l, "text._length", 1, &value));
    case HD_NONE: return hd_integer(l->f, HD_BOOL, false);
    case HD_TUPLE:
    case HD_LIST:
    case HD_DICT: return hd_integer(l->f, HD_BOOL, value.type->count);
    case HD_STRING:
    case HD_BYTES: return hd_integer(l->f, HD_BOOL, value.type->text[0]);
    case HD_DTYPE:
    case HD_BUILTIN:
    case HD_CLOSURE:
    case HD_FUNCTION: return hd_integer(l->f, HD_BOOL, true);
    default:
        hd_type_error(l, "test one element, the size, or `is None`", "%s is neither true nor false",
                      hd_name_of(l, value));
    }
}

hd_inst *hd_need_number(hd_lowering *l, hd_value value, const char *what)
{
    value = hd_present(l, value);
    if (value.type->kind == HD_NUMBER)
        return value.parts[0];
    hd_type_error(l,
                  value.type->kind == HD_ARRAY     ? "index the array to get one element"
                  : value.type->kind == HD_COMPLEX ? "take its .real, or its abs()"
                                                   : "give a bool, an integer or a float",
                  "%s must be a number, not %s", what, hd_name_of(l, value));
}

hd_inst *hd_need_integer(hd_lowering *l, hd_value value, const char *what)
{
    value = hd_present(l, value);
    if (value.type->kind == HD_NUMBER && hd_is_integer(value.type->scalar))
        return value.parts[0];
    const char *hint =
        value.type->kind != HD_NUMBER ? "use one integer at a time, in a loop if need be"
        : value.type->scalar == HD_BOOL
            ? "convert it with int()"
            : "convert it with int(); `/`, math.floor and a variable that is a float on any path "
              "all give floats";
    hd_type_error(l, hint, "%s must be an integer, not %s", what, hd_name_of(l, value));
}

hd_inst *hd_truncated(hd_lowering *l, hd_value value, const char *what)
{
    hd_inst *number = hd_need_number(l, value, what);
    return hd_is_integer(number->type) ? number : hd_convert(l->f, number, HD_I64);
}

int64_t hd_need_constant(hd_lowering *l, hd_value value, const char *what)
{
    hd_inst *inst = hd_need_integer(l, value, what);
    if (!hd_is_const(inst))
        hd_type_error(l, "use a literal, a global or a closure variable",
                      "%s must be a constant, not a run-time %s", what, hd_name_of(l, value));
    return inst->type == HD_U64 && inst->number < 0 ? INT64_MAX : inst->number;
}
