/* The shape facts, which only a large launch on a GPU has. They end the facts, in this order:
 *
 *     the launch's shape | a layout for each array | a bound for each length | the estimates
 *
 * The estimates are logarithms, a byte each: of the threads along each axis, of the typical row, of each
 * length, and of each array's extent. One is 0 wherever no cost model would ask for it, since each value that
 * it takes costs a variant.
 */
#include "compiler/analysis/analysis.h"

#include <string.h>

typedef struct {
    uint8_t block[3][2];   /* the low byte first */
    uint8_t size, extents; /* two bits for each axis */
} launch_shape;

/* An array's layout. */
enum {
    ROW_LENGTH = 7,    /* of packed rows of 2 to 4, which are points or colours */
    GROUP_ALIGNED = 8, /* one load can take such a row, or a complex number or a record */
    START_ALIGNED = 16,
    PACKED = 64,      /* each row follows the last with no gap; only for rows whose exact length is a fact */
    ROWS_ALIGNED = 32 /* each stride but the unit one is a multiple of the widest load */
};
enum { LONGEST_ROW = 4, WIDEST_LOAD = 16 };

/* A length's bound is the length itself up to LONGEST_EXACT, or to WIDEST_WINDOW for a filter's; or one of
 * these classes; or 0 for no bound. That a row is not empty removes the `raise` from `row.max()`, which would
 * keep the launch as it was written. */
enum { LONGEST_EXACT = 32, WIDEST_WINDOW = 129, ZERO, MODEST, LONG, MOST_MODEST = UINT16_MAX };

enum { ABOUT_ROW = 3, ABOUT_LENGTHS };

/* Where each part starts in the facts. */
typedef struct {
    int shape, layouts, bounds, estimates, about_extents;
} sections;

int hd_shape_facts_size(const hd_program *program)
{
    return (int)sizeof(launch_shape) + 2 * program->arrays.count + 2 * program->lengths.count + ABOUT_LENGTHS;
}

static sections sections_of(const hd_program *program)
{
    sections at = {.shape = program->fact_bytes - hd_shape_facts_size(program)};
    at.layouts = at.shape + (int)sizeof(launch_shape);
    at.bounds = at.layouts + program->arrays.count;
    at.estimates = at.bounds + program->lengths.count;
    at.about_extents = at.estimates + ABOUT_LENGTHS + program->lengths.count;
    return at;
}

/* The bytes that one load could take of a short row, or of a complex number or a record. */
static uint64_t group_alignment(const hd_array_use *array, int row)
{
    uint64_t bytes = (uint64_t)array->item_size * (uint64_t)(row ? row : 1) | WIDEST_LOAD;
    return bytes & -bytes;
}

static bool has_aligned_rows(const hd_array_use *array, const uint64_t *slots, int packed_axis)
{
    bool aligned = array->type->count > 1;
    for (int axis = 0; axis < array->type->count; axis++) {
        uint64_t stride = slots[hd_stride_slot(array, axis)];
        bool last = axis == array->type->count - 1;
        aligned &= last ? stride == 1
                        : axis == packed_axis || stride * (uint64_t)array->item_size % WIDEST_LOAD == 0;
    }
    return aligned;
}

static bool bounds_loop(const hd_program *program, int slot)
{
    HD_EACH (length, program->lengths)
        if (length == slot)
            return true;
    return false;
}

static uint8_t find_layout(const hd_program *program, const hd_array_use *array, const uint64_t *slots)
{
    const uint64_t *parts = slots + array->slot;
    int last = array->type->count - 1;
    if (!array->used || array->type->unaligned)
        return 0;
    uint64_t length = last > 0 ? parts[HD_ARRAY_SHAPE + last] : 0;
    bool gapless = length >= 2 && length <= LONGEST_EXACT && slots[hd_stride_slot(array, last)] == 1 &&
                   slots[hd_stride_slot(array, last - 1)] == length;
    bool packed = gapless && length <= LONGEST_ROW;
    int row = packed ? (int)length : 0,
        found = row | (gapless && bounds_loop(program, array->slot + HD_ARRAY_SHAPE + last) ? PACKED : 0);
    uint64_t alignment = group_alignment(array, row);
    if (alignment > (uint64_t)hd_element_alignment(array->type->element) &&
        parts[HD_ARRAY_BASE] % alignment == 0)
        found |= GROUP_ALIGNED;
    /* A kernel with no loop moves whole words of 4 or 8 bytes fast enough one by one. */
    bool gains = program->body->loops.count || program->syncs || array->item_size < 4 || packed;
    if (gains && parts[HD_ARRAY_BASE] % WIDEST_LOAD == 0)
        found |= START_ALIGNED | (has_aligned_rows(array, slots, packed ? last - 1 : -1) ? ROWS_ALIGNED : 0);
    return (uint8_t)found;
}

/* The odd logarithm that is nearest to `value`'s, plus one. So each class spans a factor of four. */
static uint8_t rough_class(uint64_t value, int most)
{
    int logarithm = value ? (63 - __builtin_clzll(value)) | 1 : -1;
    return (uint8_t)((logarithm < most ? logarithm : most) + 1);
}

/* The logarithm of the next power of two, plus one. */
static uint8_t upper_class(uint64_t value, int most)
{
    int logarithm = value > 1 ? 64 - __builtin_clzll(value - 1) : 0;
    return (uint8_t)((logarithm < most ? logarithm : most) + 1);
}

static int64_t class_value(uint8_t class)
{
    return class ? (int64_t)1 << (class - 1) : 0;
}

/* The most items that a loop of the program may have to go through. */
static uint64_t find_most_work(const hd_program *program, const uint64_t *slots)
{
    uint64_t most = 0;
    HD_EACH (array, program->arrays)
        if (array.used && slots[array.slot + HD_ARRAY_EXTENT] > most)
            most = slots[array.slot + HD_ARRAY_EXTENT];
    return most;
}

/* The items that the indexed loops of all threads have to go through. */
static double find_walked(const hd_program *program, const uint64_t *slots, double most_work)
{
    uint64_t most = 0;
    HD_EACH (array, program->arrays)
        if (array.walked && slots[array.slot + HD_ARRAY_EXTENT] > most)
            most = slots[array.slot + HD_ARRAY_EXTENT];
    return most ? (double)most : most_work;
}

static bool has_atomics(const hd_program *program)
{
    HD_EACH (array, program->arrays)
        if (array.combined)
            return true;
    return false;
}

/* The most turns that a loop of the program, or one inside another, may take, as far as its lengths tell. */
static double find_most_turns(const hd_program *program, const uint64_t *slots)
{
    int64_t most = 0, second = 1;
    HD_EACH (slot, program->lengths) {
        int64_t length = (int64_t)slots[slot], shorter = length < most ? length : most;
        second = shorter > second ? shorter : second;
        most = length > most ? length : most;
    }
    HD_EACH (loop, program->body->loops)
        if (loop->parent)
            return (double)most * (double)second;
    return (double)most;
}

/* Of an array that is too large for shared memory, it matters only whether it fits in a GPU's cache. */
static uint8_t bins_class(uint64_t extent)
{
    enum { SHARED_LOGARITHM = 17, CACHED_LOGARITHM = 20 };
    bool between = extent > 1 << SHARED_LOGARITHM && extent <= 1 << CACHED_LOGARITHM;
    return upper_class(between ? 1 << CACHED_LOGARITHM : extent, CACHED_LOGARITHM + 1);
}

enum { MOST_LOGARITHM = 29 };

/* Among short rows, a factor of two decides whether they are worth loading together. */
static uint8_t class_of_row(uint64_t length)
{
    enum { SHORT_ROW = 16 };
    return (length <= SHORT_ROW ? upper_class : rough_class)(length, MOST_LOGARITHM);
}

static void find_lengths(const hd_program *program, const uint64_t *slots, uint8_t *facts)
{
    sections at = sections_of(program);
    HD_EACH (slot, program->lengths) {
        uint64_t length = slots[slot],
                 longest = program->windows >> slot_at & 1 ? WIDEST_WINDOW : LONGEST_EXACT;
        facts[at.bounds + slot_at] = !length                 ? ZERO
                                     : length <= longest     ? (uint8_t)length
                                     : length <= MOST_MODEST ? MODEST
                                     : (int64_t)length > 0   ? LONG
                                                             : 0;
        facts[at.estimates + ABOUT_LENGTHS + slot_at] =
            (int64_t)length > 0 ? rough_class(length, MOST_LOGARITHM) : 0;
    }
    HD_EACH (array, program->arrays) {
        facts[at.layouts + array_at] = find_layout(program, &array, slots);
        if (array.combined)
            facts[at.about_extents + array_at] = bins_class(slots[array.slot + HD_ARRAY_EXTENT]);
    }
}

/* The threads from which each size of launch starts. */
enum { MEDIUM = 1 << 16, LARGE = 1 << 19, VAST = 1 << 22 };

int64_t hd_fewest_threads(const hd_assumptions *assumed)
{
    static const int starts[] = {
        [HD_MEDIUM_LAUNCH] = MEDIUM, [HD_LARGE_LAUNCH] = LARGE, [HD_VAST_LAUNCH] = VAST};
    return starts[assumed->size];
}

void hd_facts_find_shape(const hd_program *program, const uint64_t *slots, const uint32_t grid[3],
                         const uint32_t block[3], int magnification, uint8_t *facts)
{
    enum { MUCH_WORK = 1 << 18, MANY_UPDATES = 1 << 22 };
    enum { MANY_TURNS = 1 << 24, LONG_AXIS = 64, MOST_THREADS = 1024, MOST_IN_Z = 64 };
    bool loops = program->body->loops.count > 0;
    double in_block = (double)block[0] * block[1] * block[2],
           threads = in_block * grid[0] * grid[1] * grid[2];
    double seen = threads * magnification, work = loops ? (double)find_most_work(program, slots) : 0;
    /* Each thread may go through all the items, as in a histogram of the distances between points. */
    bool contended = work * seen >= MANY_UPDATES && has_atomics(program);
    if (seen < MEDIUM && work * magnification < MUCH_WORK && !contended &&
        (!loops || threads * find_most_turns(program, slots) < MANY_TURNS))
        return;
    /* A launch that is not allowed must reach the check as it is. */
    if (program->cooperative || !threads || in_block > MOST_THREADS || block[2] > MOST_IN_Z ||
        grid[1] > UINT16_MAX || grid[2] > UINT16_MAX)
        return;
    sections at = sections_of(program);
    launch_shape *shape = (launch_shape *)(facts + at.shape);
    shape->size = HD_NARROW_LAUNCH + (seen >= MEDIUM) + (seen >= LARGE) + (seen >= VAST);
    for (int axis = 0; axis < 3; axis++) {
        uint64_t extent = (uint64_t)grid[axis] * block[axis];
        shape->block[axis][0] = (uint8_t)block[axis];
        shape->block[axis][1] = (uint8_t)(block[axis] >> 8);
        shape->extents |=
            (uint8_t)(((extent > 1) + (extent >= LONG_AXIS) + (extent > UINT16_MAX)) << 2 * axis);
        facts[at.estimates + axis] = loops && extent > 1 ? rough_class(extent, MOST_LOGARITHM) : 0;
    }
    if (program->indexed_loops)
        facts[at.estimates + ABOUT_ROW] =
            class_of_row((uint64_t)(find_walked(program, slots, work) / threads) + 1);
    find_lengths(program, slots, facts);
    facts[0] &=
        facts[0] & HD_SMALL_GRID ? (uint8_t)~HD_FEW_BLOCKS : UINT8_MAX; /* the block's size says more */
}

bool hd_facts_have_shape(const hd_program *program, const uint8_t *facts)
{
    return ((const launch_shape *)(facts + sections_of(program).shape))->size;
}

void hd_facts_drop_shape(const hd_program *program, uint8_t *facts)
{
    memset(facts + sections_of(program).shape, 0, (size_t)hd_shape_facts_size(program));
}

static bool is_exact(uint8_t bound)
{
    return bound && bound <= WIDEST_WINDOW;
}

bool hd_facts_have_lengths(const hd_program *program, const uint8_t *facts)
{
    sections at = sections_of(program);
    for (int i = at.bounds; i < at.estimates; i++)
        if (is_exact(facts[i]))
            return true;
    return false;
}

void hd_facts_drop_lengths(const hd_program *program, uint8_t *facts)
{
    sections at = sections_of(program);
    for (int i = at.bounds; i < at.estimates; i++)
        facts[i] = is_exact(facts[i]) ? MODEST : facts[i];
    for (int i = at.layouts; i < at.bounds; i++)
        facts[i] &= (uint8_t)~PACKED;
}

int hd_facts_distance(const hd_program *program, const uint8_t *a, const uint8_t *b)
{
    int first = sections_of(program).estimates, distance = 0;
    if (memcmp(a, b, (size_t)first) != 0)
        return -1;
    for (int i = first; i < program->fact_bytes; i++)
        distance += a[i] > b[i] ? a[i] - b[i] : b[i] - a[i];
    return distance;
}

static void read_layout(hd_assumptions *assumed, const hd_array_use *array, int layout)
{
    int row = layout & ROW_LENGTH, last = array->type->count - 1;
    if (row)
        assumed->slots[array->slot + HD_ARRAY_SHAPE + last] =
            assumed->slots[hd_stride_slot(array, last - 1)] = (hd_range){row, row};
    if (layout & PACKED)
        assumed->slots[hd_stride_slot(array, last - 1)] = assumed->slots[array->slot + HD_ARRAY_SHAPE + last];
    assumed->alignments[array->slot] = layout & START_ALIGNED   ? WIDEST_LOAD
                                       : layout & GROUP_ALIGNED ? (uint8_t)group_alignment(array, row)
                                                                : 0;
    for (int axis = 0; layout & ROWS_ALIGNED && axis < last - (row != 0); axis++)
        assumed->factors[hd_stride_slot(array, axis)] = (uint8_t)(WIDEST_LOAD / group_alignment(array, 0));
}

/* For a kernel with no loop, the launch's size and the classes of its axes are all that is known. */
static void guess_threads(hd_assumptions *assumed)
{
    static const int logarithms[] = {[HD_MEDIUM_LAUNCH] = 17, [HD_LARGE_LAUNCH] = 20, [HD_VAST_LAUNCH] = 24};
    enum { SHORT_LOGARITHM = 4 };
    int left = logarithms[assumed->size], long_axes = 0;
    for (int axis = 0; axis < 3; axis++) {
        left -= assumed->extents[axis] == HD_SHORT_AXIS ? SHORT_LOGARITHM : 0;
        long_axes += assumed->extents[axis] >= HD_LONG_AXIS;
    }
    for (int axis = 0; axis < 3; axis++) {
        hd_axis_class class = assumed->extents[axis];
        int logarithm = class >= HD_LONG_AXIS && left > 0 ? left / long_axes : class ? SHORT_LOGARITHM : 0;
        if (!assumed->about_threads[axis])
            assumed->about_threads[axis] = (int64_t)1 << logarithm;
    }
}

void hd_shape_facts_read(hd_assumptions *assumed, const hd_program *program, const uint8_t *facts)
{
    sections at = sections_of(program);
    const launch_shape *shape = (const launch_shape *)(facts + at.shape);
    assumed->size = shape->size;
    if (!shape->size)
        return;
    for (int axis = 0; axis < 3; axis++) {
        assumed->block[axis] = shape->block[axis][0] | shape->block[axis][1] << 8;
        assumed->extents[axis] = shape->extents >> 2 * axis & 3;
        assumed->about_threads[axis] = class_value(facts[at.estimates + axis]);
    }
    guess_threads(assumed);
    assumed->about_row = class_value(facts[at.estimates + ABOUT_ROW]);
    if (assumed->most_threads <= HD_SMALL)
        assumed->most_blocks = assumed->most_threads / assumed->block[0];
    HD_EACH (slot, program->lengths) {
        uint8_t bound = facts[at.bounds + slot_at];
        hd_wide high = assumed->slots[slot].high;
        high = bound == LONG || high < MOST_MODEST ? high : MOST_MODEST;
        if (bound)
            assumed->slots[slot] =
                is_exact(bound) ? (hd_range){bound, bound} : (hd_range){bound != ZERO, high};
        assumed->about[slot] = class_value(facts[at.estimates + ABOUT_LENGTHS + slot_at]);
    }
    HD_EACH (array, program->arrays) {
        read_layout(assumed, &array, facts[at.layouts + array_at]);
        int extent = assumed->same_as[array.slot + HD_ARRAY_EXTENT];
        if (array.combined)
            assumed->about[extent] = class_value(facts[at.about_extents + array_at]);
    }
}
