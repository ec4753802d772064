/* The facts of a launch: how they are found in its arguments, and what they let the compiler assume.
 *
 * There is one byte for the launch, one for each array, one bit for each counter, then a GPU launch's shape
 * (shapes.c).
 * Each fact is true of nearly every launch or of nearly none, so that a kernel needs few variants.
 */
#include "compiler/analysis/analysis.h"

#include <string.h>

enum {
    STARTS_AT_BASE = 1,
    ALONE = 2,     /* it overlaps no other array, or neither is written */
    DISTINCT = 4,  /* no two indices reach one element; found out only where a pass may ask */
    UNIT_AXIS = 8, /* times one more than the last axis of stride 1 */
    MOST_UNIT_AXES = UINT8_MAX / UNIT_AXIS
};
enum { MOST_FEW_BLOCKS = HD_SMALL / 1024, MOST_ARRAYS_COMPARED = 32 };

int hd_facts_size(const hd_program *program)
{
    return 1 + program->arrays.count + (program->counters.count + 7) / 8 + hd_shape_facts_size(program);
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

/* Whether each axis, from the fastest to the slowest, steps past all that the faster ones span. */
static bool are_nested(const hd_array_use *array, const uint64_t *slots, bool last_is_fastest)
{
    uint64_t span = 1;
    for (int i = 0, axes = array->type->count; i < axes; i++) {
        int axis = last_is_fastest ? axes - 1 - i : i;
        uint64_t length = slots[array->slot + HD_ARRAY_SHAPE + axis],
                 stride = slots[hd_stride_slot(array, axis)];
        stride = (int64_t)stride < 0 ? -stride : stride;
        if (length > 1 && stride < span)
            return false;
        span += length > 1 ? stride * (length - 1) : 0;
    }
    return true;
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
            uint64_t stride = slots[hd_stride_slot(array, axis)];
            small &= parts[HD_ARRAY_SHAPE + axis] <= HD_SMALL && stride + HD_SMALL <= 2 * (uint64_t)HD_SMALL;
            unit = stride == 1 && axis < MOST_UNIT_AXES ? axis + 1 : unit;
        }
        int known = (parts[HD_ARRAY_OFFSET] ? 0 : STARTS_AT_BASE) | (compared ? ALONE : 0) | unit * UNIT_AXIS;
        bool asked =
            array->updated || (array->written && array->type->count > 1 && program->body->loops.count);
        if (asked && (are_nested(array, slots, true) || are_nested(array, slots, false)))
            known |= DISTINCT;
        facts[1 + i] = array->used ? (uint8_t)known : 0;
    }
    if (compared)
        find_overlaps(program, slots, facts + 1);
    facts[0] = (uint8_t)((small ? HD_SMALL_ARRAYS : 0) |
                         ((uint64_t)grid[0] * block[0] <= HD_SMALL ? HD_SMALL_GRID : 0) |
                         (grid[0] <= MOST_FEW_BLOCKS ? HD_FEW_BLOCKS : 0));
    uint8_t *bits = facts + 1 + program->arrays.count;
    memset(bits, 0, (size_t)(facts + program->fact_bytes - bits));
    for (int i = 0; i < program->counters.count; i++)
        bits[i / 8] |= (uint8_t)((slots[program->counters.at[i]] <= HD_SMALL) << i % 8);
}

void hd_facts_assume(const hd_program *program, uint8_t *facts)
{
    memset(facts, 0, (size_t)program->fact_bytes);
    HD_EACH (array, program->arrays) {
        const hd_type *type = array.type;
        if (type->layout != 'A' && type->count && type->count <= MOST_UNIT_AXES && !type->unaligned &&
            !program->cooperative)
            facts[1 + array_at] =
                (uint8_t)(STARTS_AT_BASE | (type->layout == 'C' ? type->count : 1) * UNIT_AXIS);
    }
}

void hd_facts_assume_ordinary(const hd_program *program, uint8_t *facts)
{
    hd_facts_assume(program, facts);
    if (program->cooperative)
        return;
    facts[0] = HD_SMALL_ARRAYS | HD_SMALL_GRID;
    HD_EACH (array, program->arrays)
        facts[1 + array_at] |= array.used ? ALONE : 0;
    for (int i = 0; i < program->counters.count; i++)
        facts[1 + program->arrays.count + i / 8] |= (uint8_t)(1 << i % 8);
}

static void read_array(hd_assumptions *assumed, const hd_array_use *array, int facts)
{
    hd_range *parts = assumed->slots + array->slot;
    hd_range size = {0, assumed->small_arrays ? HD_SMALL : INT64_MAX};
    int unit = facts / UNIT_AXIS - 1;
    parts[HD_ARRAY_EXTENT] = size;
    parts[HD_ARRAY_OFFSET] = facts & STARTS_AT_BASE ? (hd_range){0, 0} : size;
    for (int axis = 0; axis < array->type->count; axis++) {
        parts[HD_ARRAY_SHAPE + axis] = size;
        if (axis == unit || assumed->small_arrays)
            assumed->slots[hd_stride_slot(array, axis)] =
                axis == unit ? (hd_range){1, 1} : (hd_range){-HD_SMALL, HD_SMALL};
    }
    if (array->type->count == 1 && unit == 0 && facts & STARTS_AT_BASE)
        assumed->same_as[array->slot + HD_ARRAY_EXTENT] = array->slot + HD_ARRAY_SHAPE;
    assumed->alone[array->slot] = facts & ALONE && array->written;
    assumed->apart[array->slot] = facts & ALONE;
    assumed->distinct[array->slot] = facts & DISTINCT;
}

hd_assumptions hd_facts_read(hd_arena *arena, const hd_program *program, const uint8_t *facts)
{
    int count = program->parameters->part_count + HD_EXTRA_SLOTS;
    hd_assumptions assumed = {
        .slots = HD_NEW(arena, hd_range, count),
        .same_as = HD_NEW(arena, int, count),
        .alignments = HD_NEW(arena, uint8_t, count),
        .factors = HD_NEW(arena, uint8_t, count),
        .apart = HD_NEW(arena, bool, count),
        .distinct = HD_NEW(arena, bool, count),
        .alone = HD_NEW(arena, bool, count),
        .about = HD_NEW(arena, int64_t, count),
        .small_arrays = facts[0] & HD_SMALL_ARRAYS,
        .most_blocks = facts[0] & HD_FEW_BLOCKS   ? MOST_FEW_BLOCKS
                       : facts[0] & HD_SMALL_GRID ? HD_SMALL
                                                  : INT32_MAX,
        .most_threads = facts[0] & HD_SMALL_GRID ? HD_SMALL : INT64_MAX,
    };
    for (int slot = 0; slot < count; slot++) {
        bool is_extra = slot >= program->parameters->part_count;
        assumed.slots[slot] =
            is_extra ? (hd_range){1, INT32_MAX} : hd_type_range(program->parameters->parts[slot]);
        assumed.same_as[slot] = slot;
    }
    HD_EACH (array, program->arrays)
        read_array(&assumed, &array, facts[1 + array_at]);
    const uint8_t *bits = facts + 1 + program->arrays.count;
    HD_EACH (slot, program->counters)
        if (bits[slot_at / 8] >> slot_at % 8 & 1) {
            hd_wide high = assumed.slots[slot].high;
            assumed.slots[slot] = (hd_range){0, high < HD_SMALL ? high : HD_SMALL};
        }
    hd_shape_facts_read(&assumed, program, facts);
    return assumed;
}
