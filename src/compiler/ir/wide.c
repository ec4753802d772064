/* Loads and stores of several neighbouring items at once; see build.h. The items pass through words of 32
 * bits, with the first item in the lowest bits. */
#include "compiler/ir/build.h"

enum { WORD_BYTES = 4 };

/* `memory` from `offset` on, as the widest type of which `bytes` is a multiple. */
static hd_memory in_units(hd_function *f, hd_memory memory, hd_inst *offset, int bytes)
{
    int size = hd_scalars[memory.type].size, width = (bytes | HD_WIDEST_ACCESS) & -(bytes | HD_WIDEST_ACCESS);
    hd_inst *args[] = {memory.base, offset, memory.extent, hd_integer(f, HD_I64, size)};
    hd_inst *start = hd_add(f, (hd_inst){.op = HD_OP_ADDRESS, .type = HD_PTR, .count = 4, .args = args});
    hd_inst *left = hd_op2(f, HD_OP_SUBTRACT, memory.extent, hd_convert(f, offset, HD_I64));
    left = hd_op2(f, HD_OP_MAX, left, hd_integer(f, HD_I64, 0));
    return (hd_memory){start, hd_op2(f, HD_OP_FLOOR_DIVIDE, left, hd_integer(f, HD_I64, width / size)),
                       width == HD_WIDEST_ACCESS ? HD_QUAD : hd_scalar_of('u', width)};
}

static hd_inst *shifted(hd_function *f, hd_op op, hd_inst *value, int bytes)
{
    return bytes ? hd_op2(f, op, value, hd_integer(f, value->type, 8 * (int64_t)bytes)) : value;
}

/* The value of `type` whose bytes start at byte `at` of `words`. */
static hd_inst *extract(hd_function *f, hd_inst *const *words, int at, hd_scalar type)
{
    hd_inst *const *first = words + at / WORD_BYTES;
    if (type == HD_QUAD)
        return hd_add(f, (hd_inst){.op = HD_OP_PACK, .type = type, .count = 4, .args = (hd_inst **)first});
    hd_scalar bits = hd_scalar_of('u', hd_scalars[type].size);
    hd_inst *value = hd_convert(f, shifted(f, HD_OP_SHIFT_RIGHT, *first, at % WORD_BYTES), bits);
    if (bits == HD_U64)
        value = hd_op2(f, HD_OP_OR, value, shifted(f, HD_OP_SHIFT_LEFT, hd_convert(f, first[1], bits), 4));
    return hd_reinterpret(f, value, type);
}

/* Puts the bytes of `value` into `words` from byte `at` on. Those before them are there already. */
static void insert(hd_function *f, hd_inst **words, int at, hd_inst *value)
{
    hd_inst **first = words + at / WORD_BYTES;
    for (int i = 0; value->type == HD_QUAD && i < 4; i++) {
        hd_inst *args[] = {value, hd_i32(f, i)};
        first[i] = hd_add(f, (hd_inst){.op = HD_OP_WORD, .type = HD_U32, .count = 2, .args = args});
    }
    if (value->type == HD_QUAD)
        return;
    hd_inst *bits = hd_reinterpret(f, value, hd_scalar_of('u', hd_scalars[value->type].size));
    hd_inst *low = shifted(f, HD_OP_SHIFT_LEFT, hd_convert(f, bits, HD_U32), at % WORD_BYTES);
    *first = at % WORD_BYTES ? hd_op2(f, HD_OP_OR, *first, low) : low;
    if (bits->type == HD_U64)
        first[1] = hd_convert(f, shifted(f, HD_OP_SHIFT_RIGHT, bits, 4), HD_U32);
}

void hd_load_items(hd_function *f, hd_memory memory, hd_inst *offset, int count, hd_inst **items)
{
    if (count == 1) {
        *items = hd_load_item(f, memory, offset);
        return;
    }
    int size = hd_scalars[memory.type].size, bytes = count * size;
    hd_inst **words = HD_NEW(f->arena, hd_inst *, bytes / WORD_BYTES + 1);
    hd_memory units = in_units(f, memory, offset, bytes);
    for (int at = 0, width = hd_scalars[units.type].size; at < bytes; at += width)
        insert(f, words, at, hd_load_item(f, units, hd_i32(f, at / width)));
    for (int i = 0; i < count; i++)
        items[i] = extract(f, words, i * size, memory.type);
}

void hd_store_items(hd_function *f, hd_memory memory, hd_inst *offset, int count, hd_inst *const *items)
{
    if (count == 1) {
        hd_store_item(f, memory, offset, *items);
        return;
    }
    int size = hd_scalars[memory.type].size, bytes = count * size;
    hd_inst **words = HD_NEW(f->arena, hd_inst *, bytes / WORD_BYTES + 1);
    for (int i = 0; i < count; i++)
        insert(f, words, i * size, items[i]);
    hd_memory units = in_units(f, memory, offset, bytes);
    for (int at = 0, width = hd_scalars[units.type].size; at < bytes; at += width)
        hd_store_item(f, units, hd_i32(f, at / width), extract(f, words, at, units.type));
}
