/* Folds one axis of a grid into two, where the kernel itself divides its position into a row and a column.
 *
 *     p = cuda.grid(1)                     j, i = cuda.grid(2)         in a grid that is n wide
 *     i, j = p // n, p % n       ->        p = i * n + j
 *
 * Only then does a load such as a[i, k] keep still along an axis. The grid's new shape depends on the
 * arguments, so the kernel works it out itself, as it does for a grid-stride loop.
 */
#include "compiler/passes/gpu/tiles/tiles.h"

typedef struct {
    const hd_kernel_plan *plan;
    int low_axis, high_axis;
    const hd_inst *radix; /* a parameter or a constant */
} folding;

/* `value` without the conversions that keep every number from 0 to `most`. */
static const hd_inst *bare_up_to(const hd_inst *value, hd_wide most)
{
    while (value->op == HD_OP_CONVERT && hd_is_integer(value->type) && hd_is_integer(value->args[0]->type) &&
           hd_type_range(value->type).high >= most)
        value = value->args[0];
    return value;
}

static const hd_inst *bare(const hd_inst *value)
{
    return bare_up_to(value, HD_SMALL);
}

/* The most that `value` can be, if it is an argument or a constant from 0 to HD_SMALL; else 0. */
static hd_wide longest(const hd_assumptions *assumed, const hd_inst *value)
{
    value = bare(value);
    if (!hd_is_integer(value->type) || (value->op != HD_OP_PARAM && !hd_is_const(value)))
        return 0;
    hd_wide constant = hd_bits_to_integer(value->type, value->bits);
    hd_range range = hd_is_const(value) ? (hd_range){constant, constant} : assumed->slots[value->number];
    return hd_range_within(range, (hd_range){0, HD_SMALL}) ? range.high : 0;
}

static bool is_radix(const folding *s, const hd_inst *value)
{
    value = bare(value);
    return value->op == s->radix->op && value->bits == s->radix->bits;
}

/* The length `m`, if `value` is `m` times the radix and cannot have overflowed; else NULL. */
static const hd_inst *other_factor(const folding *s, const hd_inst *value)
{
    const hd_inst *product = bare(value);
    for (int side = 0; product->op == HD_OP_MULTIPLY && side < 2; side++) {
        hd_wide most = longest(s->plan->assumed, s->radix) * longest(s->plan->assumed, product->args[!side]);
        if (is_radix(s, product->args[side]) && most && most <= hd_type_range(product->type).high &&
            bare_up_to(value, most) == product)
            return product->args[!side];
    }
    return NULL;
}

/* These two are asked only of a dividend that is not negative. */
static bool is_quotient(const hd_inst *value)
{
    return value->op == HD_OP_FLOOR_DIVIDE || value->op == HD_OP_QUOTIENT;
}

static bool is_remainder(const hd_inst *value)
{
    return value->op == HD_OP_MODULO || value->op == HD_OP_REST;
}

/* The axis whose position `value` is, or -1. An earlier folding leaves blocks of one thread. */
static int position_axis(const hd_assumptions *assumed, const hd_inst *value)
{
    value = bare(value);
    bool alone = value->op == HD_OP_BLOCK_INDEX && assumed->block[value->number] == 1;
    return alone ? (int)value->number : hd_position_axis(value, assumed->block);
}

/* The axis of the position that `value` is, or is a remainder of; or -1. */
static int divided_axis(const hd_assumptions *assumed, const hd_inst *value)
{
    value = bare(value);
    return position_axis(assumed, is_remainder(value) ? value->args[0] : value);
}

static hd_inst *coordinate(hd_function *f, int axis)
{
    return hd_real_index(f, HD_OP_BLOCK_INDEX, axis);
}

static hd_inst *as_i32(hd_function *f, const hd_inst *length)
{
    length = bare(length);
    return hd_convert(f, hd_unpinned(f, length->op, length->type, length->bits), HD_I32);
}

/* A remainder is 0 if its divisor is. */
static hd_inst *unless_zero(hd_function *f, const hd_inst *length, hd_inst *remainder)
{
    return hd_select(f, hd_convert(f, as_i32(f, length), HD_BOOL), remainder, hd_i32(f, 0));
}

/* A radix of 0, or one that is longer than the axis, makes every quotient 0. The axis is then one row. */
static hd_inst *row_length(const folding *s, hd_function *f)
{
    hd_inst *whole = hd_op2(f, HD_OP_MAX, hd_user_extent(s->plan, f, s->low_axis), hd_i32(f, 1));
    hd_inst *radix = as_i32(f, s->radix);
    return hd_select(f, hd_convert(f, radix, HD_BOOL), hd_op2(f, HD_OP_MIN, radix, whole), whole);
}

static hd_inst *old_position(const folding *s, hd_function *f)
{
    hd_inst *start = hd_exact(f, HD_OP_MULTIPLY, coordinate(f, s->high_axis), row_length(s, f));
    return hd_exact(f, HD_OP_ADD, start, coordinate(f, s->low_axis));
}

/* A value as high * radix + low. Both are NULL if they are unknown. */
typedef struct {
    hd_inst *high, *low;
} digits;

static digits find_digits(const folding *s, hd_function *f, const hd_inst *value)
{
    value = bare(value);
    const hd_inst *rows = is_remainder(value) ? other_factor(s, value->args[1]) : NULL;
    if (position_axis(s->plan->assumed, rows ? value->args[0] : value) != s->low_axis)
        return (digits){0};
    digits found = {coordinate(f, s->high_axis), coordinate(f, s->low_axis)};
    if (!rows)
        return found;
    return (digits){hd_op2(f, HD_OP_MODULO, found.high, as_i32(f, rows)),
                    unless_zero(f, rows, unless_zero(f, s->radix, found.low))};
}

/* Whether `value` is `whole // radix * radix`. */
static bool is_rounded_down(const folding *s, const hd_inst *value, const hd_inst *whole)
{
    value = bare(value);
    for (int side = 0; value->op == HD_OP_MULTIPLY && side < 2; side++) {
        const hd_inst *row = bare(value->args[side]);
        if (is_radix(s, value->args[!side]) && is_quotient(row) && is_radix(s, row->args[1]) &&
            bare(row->args[0]) == bare(whole))
            return true;
    }
    return false;
}

/* What `old` is as an int32, if it picks digits; else NULL. */
static hd_inst *pick_digits(const folding *s, hd_function *f, const hd_inst *old)
{
    bool divides = is_quotient(old) || is_remainder(old);
    digits of = divides || old->op == HD_OP_SUBTRACT ? find_digits(s, f, old->args[0]) : (digits){0};
    if (!of.high || !hd_is_integer(old->type))
        return NULL;
    if (!divides)
        return is_rounded_down(s, old->args[1], old->args[0]) ? of.low : NULL;
    if (is_radix(s, old->args[1]))
        return is_quotient(old) ? of.high : unless_zero(f, s->radix, of.low);
    const hd_inst *rows = is_quotient(old) ? other_factor(s, old->args[1]) : NULL;
    return rows ? hd_op2(f, HD_OP_FLOOR_DIVIDE, of.high, as_i32(f, rows)) : NULL;
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const folding *s = c->context;
    hd_function *f = c->to;
    bool of_launch = old->op >= HD_OP_THREAD_INDEX && old->op <= HD_OP_GRID_DIM;
    int axis = of_launch              ? (int)old->number
               : old->op == HD_OP_ADD ? position_axis(s->plan->assumed, old)
                                      : -1;
    if (axis == s->low_axis || axis == s->high_axis) {
        hd_inst *position[3] = {0};
        position[axis] = axis == s->low_axis ? old_position(s, f) : hd_i32(f, 0);
        return hd_at_position(s->plan, f, old, position);
    }
    hd_inst *picked = pick_digits(s, f, old);
    return picked ? hd_convert(f, picked, old->type) : NULL;
}

static bool find_folding(const hd_kernel_plan *plan, folding *s)
{
    const hd_assumptions *assumed = plan->assumed;
    *s = (folding){plan, .high_axis = hd_spare_axis(plan)};
    HD_EACH_INST (inst, plan->f) {
        int axis = is_quotient(inst) ? divided_axis(assumed, inst->args[0]) : -1;
        if (axis >= 0 && axis != s->high_axis && longest(assumed, inst->args[1]) &&
            hd_estimate(assumed, inst->args[1]) > 1 &&
            (!s->radix || hd_estimate(assumed, inst->args[1]) < hd_estimate(assumed, s->radix))) {
            s->low_axis = axis;
            s->radix = bare(inst->args[1]);
        }
    }
    return s->radix && s->high_axis >= 0;
}

int hd_spare_axis(const hd_kernel_plan *plan)
{
    for (int axis = 0; axis < 3; axis++)
        if (plan->assumed->extents[axis] == HD_FLAT_AXIS && !plan->extents[axis])
            return axis;
    return -1;
}

hd_function *hd_begin_extents(hd_kernel_plan *plan)
{
    hd_function *f = hd_begin_function(plan->arena, plan->f);
    for (int axis = 0; axis < 3; axis++)
        plan->extents[axis] = plan->extents[axis] ? hd_user_extent(plan, f, axis) : NULL;
    return f;
}

static void set_extent(hd_kernel_plan *plan, int axis, const hd_inst *extent, int64_t about)
{
    hd_assumptions *assumed = hd_copy(plan->arena, plan->assumed, sizeof *assumed);
    assumed->about_threads[axis] = about;
    assumed->extents[axis] = HD_LONG_AXIS;
    assumed->block[axis] = 1;
    assumed->most_blocks = axis ? assumed->most_blocks : HD_SMALL;
    assumed->most_threads = axis ? assumed->most_threads : HD_SMALL;
    plan->assumed = assumed;
    plan->extents[axis] = extent;
}

void hd_end_extents(hd_kernel_plan *plan, hd_function *f, int axis, const hd_inst *extent, int64_t about)
{
    set_extent(plan, axis, extent, about);
    plan->strided = hd_end_function(f);
}

static void fold_extent(const folding *s, hd_kernel_plan *folded)
{
    hd_function *f = hd_begin_extents(folded);
    hd_inst *width = row_length(s, f), *slack = hd_exact(f, HD_OP_SUBTRACT, width, hd_i32(f, 1));
    hd_inst *padded = hd_exact(f, HD_OP_ADD, hd_user_extent(s->plan, f, s->low_axis), slack);
    int64_t about_width = hd_estimate(s->plan->assumed, s->radix);
    set_extent(folded, s->low_axis, width, about_width);
    hd_end_extents(folded, f, s->high_axis, hd_divide_natural(f, HD_OP_FLOOR_DIVIDE, padded, width),
                   (s->plan->assumed->about_threads[s->low_axis] - 1) / about_width + 1);
}

bool hd_fold_grid(hd_kernel_plan *plan)
{
    static const hd_copy_rules rules = {.replace = replace};
    const hd_kernel_plan before = *plan;
    folding s;
    if (!find_folding(&before, &s))
        return false;
    hd_function *f = hd_begin_function(plan->arena, plan->f);
    hd_region_copy copy = {f, plan->f, 1, hd_block_new(f), &rules, .context = &s};
    hd_require(f, hd_op2(f, HD_OP_LESS, old_position(&s, f), hd_user_extent(plan, f, s.low_axis)), copy.end);
    hd_start_copy(&copy);
    hd_copy_whole(&copy);
    hd_block_start(f, copy.end);
    fold_extent(&s, plan);
    plan->f = hd_end_function(f);
    plan->f = plan->own = hd_tidy(plan);
    return true;
}
