/* The facts of a launch: how they are found in its arguments, and what they let the compiler assume.
 *
 * There is one byte for the launch, one for each array, then one bit for each counter. Each fact is true of
 * nearly every launch or of nearly none, so that a kernel needs few variants.
 */
#include "compiler/passes/passes.h"

#include <string.h>

enum { SMALL_ARRAYS = 1, SMALL_GRID = 2, FEW_BLOCKS = 4 };
enum { STARTS_AT_BASE = 1, ALONE = 2, UNIT_AXIS = 4 /* times one more than the last axis of stride 1 */ };
enum { MOST_FEW_BLOCKS = HD_SMALL / 1024, MOST_ARRAYS_COMPARED = 32 };

int hd_facts_size(const hd_program *program)
{
    return 1 + program->arrays.count + (program->counters.count + 7) / 8;
}

static int stride_slot(const hd_array_use *array, int axis)
{
    return array->slot + HD_ARRAY_SHAPE + array->type->count + axis;
}

static uint64_t end_of(const hd_array_use *array, const uint64_t *slots)
{
    uint64_t size = (uint64_t)array->item_size, extent = slots[array->slot + HD_ARRAY_EXTENT];
    return slots[array->slot] + (array->type->unaligned ? extent + size - 1 : extent * size);
}

/* Arrays that are only read may overlap as they like. */
static void find_overlaps(const hd_program *program, const uint64_t *slots, uint8_t *facts)
{
    const hd_array_use *arrays = program->arrays.at;
    for (int i = 0; i < program->arrays.count; i++) {
        if (!arrays[i].written)
            continue;
        uint64_t start = slots[arrays[i].slot], end = end_of(&arrays[i], slots);
        for (int j = 0; j < program->arrays.count; j++)
            if (j != i && arrays[j].used && slots[arrays[j].slot] < end &&
                start < end_of(&arrays[j], slots)) {
                facts[i] &= (uint8_t)~ALONE;
                facts[j] &= (uint8_t)~ALONE;
            }
    }
}

void hd_facts_find(const hd_program *program, const uint64_t *slots, const uint32_t grid[3],
                   const uint32_t block[3], uint8_t *facts)
{
    if (program->cooperative) { /* one variant, since how many blocks fit depends on its registers */
        memset(facts, 0, (size_t)program->fact_bytes);
        return;
    }
    bool small = true, compared = program->arrays.count <= MOST_ARRAYS_COMPARED;
    for (int i = 0; i < program->arrays.count; i++) {
        const hd_array_use *array = &program->arrays.at[i];
        const uint64_t *parts = slots + array->slot;
        int unit = 0;
        small &= parts[HD_ARRAY_EXTENT] <= HD_SMALL && parts[HD_ARRAY_OFFSET] <= HD_SMALL;
        small &= !program->body->rescales || end_of(array, slots) - parts[HD_ARRAY_BASE] <= HD_SMALL;
        for (int axis = 0; axis < array->type->count; axis++) {
            uint64_t stride = slots[stride_slot(array, axis)];
            small &= parts[HD_ARRAY_SHAPE + axis] <= HD_SMALL && stride + HD_SMALL <= 2 * (uint64_t)HD_SMALL;
            unit = stride == 1 ? axis + 1 : unit;
        }
        int known = (parts[HD_ARRAY_OFFSET] ? 0 : STARTS_AT_BASE) | (compared ? ALONE : 0) | unit * UNIT_AXIS;
        facts[1 + i] = array->used ? (uint8_t)known : 0;
    }
    if (compared)
        find_overlaps(program, slots, facts + 1);
    facts[0] =
        (uint8_t)((small ? SMALL_ARRAYS : 0) | ((uint64_t)grid[0] * block[0] <= HD_SMALL ? SMALL_GRID : 0) |
                  (grid[0] <= MOST_FEW_BLOCKS ? FEW_BLOCKS : 0));
    uint8_t *bits = facts + 1 + program->arrays.count;
    memset(bits, 0, (size_t)(program->counters.count + 7) / 8);
    for (int i = 0; i < program->counters.count; i++)
        bits[i / 8] |= (uint8_t)((slots[program->counters.at[i]] <= HD_SMALL) << i % 8);
}

void hd_facts_assume(const hd_program *program, uint8_t *facts)
{
    memset(facts, 0, (size_t)program->fact_bytes);
    HD_EACH (array, program->arrays) {
        const hd_type *type = array.type;
        if (type->layout != 'A' && type->count && !type->unaligned && !program->cooperative)
            facts[1 + array_at] =
                (uint8_t)(STARTS_AT_BASE | (type->layout == 'C' ? type->count : 1) * UNIT_AXIS);
    }
}

static void read_array(hd_assumptions *assumed, const hd_program *program, const hd_array_use *array,
                       int facts)
{
    hd_range *parts = assumed->slots + array->slot;
    hd_range size = {0, assumed->small_arrays ? HD_SMALL : INT64_MAX};
    int unit = facts / UNIT_AXIS - 1;
    parts[HD_ARRAY_EXTENT] = size;
    parts[HD_ARRAY_OFFSET] = facts & STARTS_AT_BASE ? (hd_range){0, 0} : size;
    for (int axis = 0; axis < array->type->count; axis++) {
        parts[HD_ARRAY_SHAPE + axis] = size;
        if (axis == unit || assumed->small_arrays)
            assumed->slots[stride_slot(array, axis)] =
                axis == unit ? (hd_range){1, 1} : (hd_range){-HD_SMALL, HD_SMALL};
    }
    if (array->type->count == 1 && unit == 0 && facts & STARTS_AT_BASE)
        assumed->same_as[array->slot + HD_ARRAY_EXTENT] = array->slot + HD_ARRAY_SHAPE;
    assumed->alone[array->slot] = facts & ALONE && array->written;
    /* Other threads write too, and C compilers move a restricted pointer's loads across barriers. */
    assumed->unaliased[array->slot] = facts & ALONE && !program->polls && !(array->written && program->syncs);
}

hd_assumptions hd_facts_read(hd_arena *arena, const hd_program *program, const uint8_t *facts)
{
    const hd_type *arguments = program->parameters;
    hd_assumptions assumed = {
        .slots = HD_NEW(arena, hd_range, arguments->part_count),
        .same_as = HD_NEW(arena, int, arguments->part_count),
        .unaliased = HD_NEW(arena, bool, arguments->part_count),
        .alone = HD_NEW(arena, bool, arguments->part_count),
        .small_arrays = facts[0] & SMALL_ARRAYS,
        .most_blocks = facts[0] & FEW_BLOCKS   ? MOST_FEW_BLOCKS
                       : facts[0] & SMALL_GRID ? HD_SMALL
                                               : INT32_MAX,
        .most_threads = facts[0] & SMALL_GRID ? HD_SMALL : INT64_MAX,
    };
    for (int slot = 0; slot < arguments->part_count; slot++) {
        assumed.slots[slot] = hd_type_range(arguments->parts[slot]);
        assumed.same_as[slot] = slot;
    }
    HD_EACH (array, program->arrays)
        read_array(&assumed, program, &array, facts[1 + array_at]);
    const uint8_t *bits = facts + 1 + program->arrays.count;
    HD_EACH (slot, program->counters)
        if (bits[slot_at / 8] >> slot_at % 8 & 1) {
            hd_wide high = assumed.slots[slot].high;
            assumed.slots[slot] = (hd_range){0, high < HD_SMALL ? high : HD_SMALL};
        }
    return assumed;
}

static hd_inst *specialize(hd_rewriter *r, const hd_inst *old)
{
    const hd_assumptions *assumed = r->pass.context;
    if (old->op == HD_OP_MAY_OVERLAP) {
        const hd_inst *a = hd_origin(old->args[0]), *b = hd_origin(old->args[1]);
        bool apart = a->op == HD_OP_PARAM && b->op == HD_OP_PARAM && a->number != b->number &&
                     assumed->alone[a->number];
        return apart ? hd_integer(r->to, HD_BOOL, false) : NULL;
    }
    if (old->op != HD_OP_PARAM)
        return NULL;
    hd_range range = assumed->slots[old->number];
    if (hd_is_integer(old->type) && range.low == range.high)
        return hd_integer(r->to, old->type, (int64_t)range.low);
    return hd_floating(r->to, HD_OP_PARAM, old->type, (uint64_t)assumed->same_as[old->number]);
}

hd_function *hd_specialize(hd_arena *arena, const hd_function *f, const hd_assumptions *assumed)
{
    return hd_rewrite(arena, f, (hd_pass){"specializing", specialize, .context = assumed});
}
