/* The intrinsics that take an array and the index of one element: atomics, and accesses with a cache hint. */
#include "compiler/lower/lower.h"

#include <string.h>

static const char *name_in_cuda(hd_builtin_call call)
{
    return call.builtin->name + strlen("cuda.");
}

/* `kinds` are NumPy's letters for the elements that the intrinsic takes. */
static hd_value need_array(hd_lowering *l, hd_builtin_call call, const char *kinds, int fewest_bytes,
                           const char *wanted)
{
    hd_value array = hd_present(l, call.args[0]);
    const char *name = name_in_cuda(call);
    if (array.type->kind != HD_ARRAY)
        hd_type_error(l, "pass the array itself, and then the index", "%s operates on arrays, not %s", name,
                      hd_name_of(l, array));
    const hd_scalar_info *element = &hd_scalars[array.type->scalar];
    if (!strchr(kinds, element->kind) || element->size < fewest_bytes)
        hd_type_error(l, "use an array of another dtype", "%s requires array of %s, not %s", name, wanted,
                      hd_name_of(l, array));
    if (array.type->unaligned)
        hd_type_error(l, "copy the array, or give a record's dtype align=True",
                      "%s needs elements that are aligned in memory, unlike those of %s", name,
                      hd_name_of(l, array));
    return array;
}

static hd_location locate(hd_lowering *l, hd_value array, hd_value index)
{
    const char *hint = "give one integer for each axis, in a tuple if there are several";
    index = hd_present(l, index);
    bool is_tuple = index.type->kind == HD_TUPLE;
    hd_value indices = is_tuple ? index : hd_compound(l, HD_TUPLE, 1, &index);
    for (int i = 0; i < indices.type->count; i++) {
        const hd_type *type = hd_present(l, hd_item(indices, i)).type;
        if (type->kind != HD_NUMBER || !hd_is_integer(type->scalar))
            hd_type_error(l, hint, "%s is not a valid index", hd_name_of(l, index));
    }
    if (indices.type->count != array.type->count)
        hd_type_error(l, hint, "cannot pick one element of %s. Expected %d indices, got %s",
                      hd_name_of(l, array), array.type->count,
                      is_tuple ? hd_format(l->arena, "%d", index.type->count) : "a scalar");
    return hd_array_locate(l, array, indices);
}

/* An atomic's index may be any real number, unlike an array's. */
static hd_value truncated_index(hd_lowering *l, hd_value index)
{
    index = hd_present(l, index);
    if (index.type->kind == HD_NUMBER)
        return hd_number(l, hd_truncated(l, index, "an index"));
    if (index.type->kind != HD_TUPLE)
        return index;
    hd_value *items = hd_items(l, index);
    for (int i = 0; i < index.type->count; i++)
        items[i] = truncated_index(l, items[i]);
    return hd_compound(l, HD_TUPLE, index.type->count, items);
}

static hd_inst *operand(hd_lowering *l, hd_builtin_call call, hd_value array, int index)
{
    const char *what = hd_format(l->arena, "a value given to %s()", call.builtin->name);
    return hd_convert(l->f, hd_need_number(l, call.args[index], what), array.type->scalar);
}

static hd_value access(hd_lowering *l, hd_op op, hd_value array, hd_value index, hd_inst *first,
                       hd_inst *second)
{
    hd_location at = locate(l, array, index);
    hd_inst *args[] = {at.base, at.offset, at.extent, first, second};
    bool reads = hd_ops[op].effects & HD_READS;
    hd_inst *inst = hd_add(l->f, (hd_inst){.op = op,
                                           .type = reads ? array.type->scalar : HD_VOID,
                                           .count = hd_ops[op].arity,
                                           .args = args});
    return reads ? hd_number(l, inst) : (hd_value){.type = &hd_none_type};
}

static hd_value atomic_array(hd_lowering *l, hd_builtin_call call)
{
    hd_op op = call.builtin->op;
    bool has_halves = hd_is_half(hd_present(l, call.args[0]).type->scalar);
    hd_value array =
        op == HD_OP_ATOMIC_INC || op == HD_OP_ATOMIC_DEC ? need_array(l, call, "u", 4, "uint32 or uint64")
        : op == HD_OP_ATOMIC_AND || op == HD_OP_ATOMIC_OR || op == HD_OP_ATOMIC_XOR
            ? need_array(l, call, "iu", 4, "32-bit or 64-bit integers")
            : need_array(l, call, "iuf", has_halves ? 2 : 4, "32-bit or 64-bit integers or floats");
    const hd_inst *base = hd_origin(array.parts[HD_ARRAY_BASE]);
    if (base->op == HD_OP_STORAGE && !((const hd_storage *)base->data)->shared)
        hd_type_error(l, "no other thread can see it, so a plain assignment will do",
                      "%s cannot work on a local array", name_in_cuda(call));
    return array;
}

static hd_value lower_atomic(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = atomic_array(l, call);
    hd_op op = call.builtin->op;
    if (!hd_is_float(array.type->scalar))
        op = op == HD_OP_ATOMIC_NANMIN ? HD_OP_ATOMIC_MIN : op == HD_OP_ATOMIC_NANMAX ? HD_OP_ATOMIC_MAX : op;
    return access(l, op, array, truncated_index(l, call.args[1]), operand(l, call, array, 2),
                  call.count > 3 ? operand(l, call, array, 3) : NULL);
}

/* A complex number or a vector gets one atomic for each of its parts. */
static hd_value add_by_parts(hd_lowering *l, hd_builtin_call call, hd_value array)
{
    const hd_type *element = array.type->element;
    hd_value value = hd_cast(l, call.args[2], element);
    hd_value old = {element, HD_NEW(l->arena, hd_inst *, element->part_count)};
    for (int i = 0; i < element->part_count; i++) {
        hd_field part = {.offset = (int64_t)i * hd_scalars[element->scalar].size,
                         .type = hd_number_type(element->scalar)};
        hd_value args[] = {hd_array_part(l, array, &part, false), call.args[1], hd_number(l, value.parts[i])};
        old.parts[i] = call.builtin->lower(l, (hd_builtin_call){call.builtin, HD_COUNT(args), args}).parts[0];
    }
    return old;
}

/* It subtracts if the builtin's `axis` is set. */
static hd_value lower_add(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = hd_present(l, call.args[0]);
    if (array.type->kind == HD_ARRAY &&
        (array.type->element->kind == HD_COMPLEX || array.type->element->kind == HD_VECTOR))
        return add_by_parts(l, call, array);
    array = atomic_array(l, call);
    hd_value index = truncated_index(l, call.args[1]);
    hd_inst *value = operand(l, call, array, 2);
    value = call.builtin->axis ? hd_compute(l, HD_OP_NEGATE, value->type, value, NULL) : value;
    return access(l, HD_OP_ATOMIC_ADD, array, index, value, NULL);
}

static hd_value lower_swap_first(hd_lowering *l, hd_builtin_call call)
{
    hd_value args[] = {call.args[0], hd_number(l, hd_integer(l->f, HD_I64, 0)), call.args[1], call.args[2]};
    return lower_atomic(l, (hd_builtin_call){call.builtin, HD_COUNT(args), args});
}

static hd_value lower_hinted(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = need_array(l, call, "iuf", 1, "integer or float type");
    return access(l, call.builtin->op, array, call.args[1],
                  call.count > 2 ? operand(l, call, array, 2) : NULL, NULL);
}

/* clang-format off */
#define ATOMIC(name, how, id) \
    {"cuda.atomic." name, 3, 3, .lower = (how), .op = HD_OP_ATOMIC_##id, .keywords = {"ary", "idx", "val"}}
#define LOAD(name, id) {"cuda." name, 2, 2, .lower = lower_hinted, .op = HD_OP_##id, .keywords = {"array", "i"}}
#define STORE(name, id) \
    {"cuda." name, 3, 3, .lower = lower_hinted, .op = HD_OP_##id, .keywords = {"array", "i", "value"}}
/* clang-format on */

const hd_builtin hd_atomic_builtins[] = {
    ATOMIC("add", lower_add, ADD),
    {"cuda.atomic.sub", 3, 3, .lower = lower_add, .op = HD_OP_ATOMIC_ADD, .axis = 1,
     .keywords = {"ary", "idx", "val"}},
    ATOMIC("and_", lower_atomic, AND),
    ATOMIC("or_", lower_atomic, OR),
    ATOMIC("xor", lower_atomic, XOR),
    ATOMIC("min", lower_atomic, MIN),
    ATOMIC("max", lower_atomic, MAX),
    ATOMIC("nanmin", lower_atomic, NANMIN),
    ATOMIC("nanmax", lower_atomic, NANMAX),
    ATOMIC("inc", lower_atomic, INC),
    ATOMIC("dec", lower_atomic, DEC),
    ATOMIC("exch", lower_atomic, EXCH),
    {"cuda.atomic.cas", 4, 4, .lower = lower_atomic, .op = HD_OP_ATOMIC_CAS,
     .keywords = {"ary", "idx", "old", "val"}},
    {"cuda.atomic.compare_and_swap", 3, 3, .lower = lower_swap_first, .op = HD_OP_ATOMIC_CAS,
     .keywords = {"ary", "old", "val"}},
    LOAD("ldca", LOAD_CA),
    LOAD("ldcg", LOAD_CG),
    LOAD("ldcs", LOAD_CS),
    LOAD("ldlu", LOAD_LU),
    LOAD("ldcv", LOAD_VOLATILE),
    STORE("stcg", STORE_CG),
    STORE("stcs", STORE_CS),
    STORE("stwb", STORE_WB),
    STORE("stwt", STORE_WT),
    {0},
};
