/* Comparing and searching the elements of "S" and "U" arrays. python/heddle/library/_text.py has the loops.
 */
#include "compiler/lower/elements.h"

/* The type of a text's characters, or HD_VOID if it is no text. */
static hd_scalar character_of(const hd_type *type)
{
    return type->kind == HD_CHARACTERS ? type->scalar
           : type->kind == HD_BYTES    ? HD_U8
           : type->kind == HD_STRING   ? HD_U32
                                       : HD_VOID;
}

static hd_value codes_of_string(hd_lowering *l, const char *text)
{
    HD_LIST(uint32_t) codes = {0};
    while (*text) {
        uint32_t code = hd_next_character(&text);
        HD_PUSH(l->arena, codes, code);
    }
    hd_inst *length = hd_index(l, codes.count);
    HD_PUSH(l->arena, codes, 0); /* so that an empty string has memory too */
    hd_constants bytes = {(const uint8_t *)codes.at, .size = codes.count * (int64_t)sizeof *codes.at};
    hd_inst model = {.op = HD_OP_CONSTANTS, .type = HD_PTR, .data = hd_copy(l->arena, &bytes, sizeof bytes)};
    return hd_array_over(l, hd_add(l->f, model), hd_number_type(HD_U32), 1, &length);
}

/* The arguments are a text, and an element that it must be of one kind with. */
static hd_value lower_codes(hd_lowering *l, hd_builtin_call call)
{
    hd_value text = call.args[0];
    const hd_type *type = text.type;
    if (character_of(type) != character_of(call.args[1].type))
        hd_type_error(l, "a 'U' dtype takes a str, and an 'S' dtype takes bytes", "cannot match %s with %s",
                      hd_name_of(l, call.args[1]), hd_name_of(l, text));
    if (type->kind != HD_CHARACTERS)
        return type->kind == HD_BYTES ? hd_as_sequence(l, text) : codes_of_string(l, type->text);
    hd_location at = {text.parts[HD_ARRAY_BASE], hd_index(l, 0), text.parts[HD_ARRAY_EXTENT],
                      type->unaligned};
    return hd_array_within(l, at, hd_number_type(type->scalar), 1, (hd_inst *[]){hd_index(l, type->count)});
}

hd_value hd_characters_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    hd_scalar first = character_of(a.type), second = character_of(b.type);
    if ((a.type->kind != HD_CHARACTERS && b.type->kind != HD_CHARACTERS) || first == HD_VOID ||
        second == HD_VOID)
        return (hd_value){0};
    if (op == HD_PY_IN)
        return hd_call_library(l, "text._contains", 2, (hd_value[]){b, a});
    if (op < HD_PY_LESS || op > HD_PY_GREATER_EQUAL)
        return (hd_value){0};
    /* Python finds a str and bytes unequal, but a program that compares them has made a mistake. */
    hd_value order = hd_call_library(l, "text._compare", 2, (hd_value[]){a, b});
    return hd_binary(l, op, order, hd_number(l, hd_index(l, 0)));
}

const hd_builtin hd_character_builtins[] = {{"heddle.codes", 2, 2, .lower = lower_codes}, {0}};
