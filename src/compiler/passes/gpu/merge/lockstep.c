/* Builds the code of a real thread, whose instances go through the steps together. With two instances:
 *
 *     where i < n:  v = x[i]                   if i < n:       v0 = x[i]
 *                   w = v * k          ->      if i + 32 < n:  v1 = x[i + 32]
 *                                              w0, w1 = v0 * k, v1 * k
 *
 * Arithmetic is done whether or not its guard holds. Each access gets a branch of its own, which ptxas turns
 * into a predicate, so that all the instances' loads are in flight at once.
 */
#include "compiler/passes/gpu/merge/merge.h"

#include <limits.h>

/* A step that costs an instance more than this is skipped where no instance has a use for it. */
enum { MOST_SPECULATED = 24 };

/* A branch or a loop that is being built. */
typedef struct region {
    struct region *outer;
    hd_inst *known; /* it holds inside */
    hd_block *after;
    hd_block scope; /* for hd_add, which reuses only what was made in a region that is still open */
} region;

typedef struct {
    const hd_merge_kernel *k;
    const hd_grouping *g;
    hd_function *f;
    hd_region_copy copy;
    hd_block *done;
    region *open;
    int regions;
    uint8_t alike[1 << HD_MERGE_AXES][HD_MOST_INSTANCES];   /* the first instance that agrees on those axes */
    hd_inst *coordinates[HD_MERGE_AXES][HD_MOST_INSTANCES]; /* by digit */
    hd_inst **bases;                                        /* by array: of the team's own copies */
} lockstep;

static int first_alike(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const lockstep *l = c->context;
    return l->alike[l->k->axes[old->id]][instance];
}

#define EACH_COPY(instance, l, old)                                  \
    for (int instance = 0; instance < (l)->g->instances; instance++) \
        if (first_alike(&(l)->copy, old, instance) == instance)

static hd_inst *value_of(const lockstep *l, const hd_inst *old, int instance)
{
    return hd_copied(&l->copy, old, instance);
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const lockstep *l = c->context;
    if (old->op == HD_OP_THREAD_INDEX || old->op == HD_OP_BLOCK_INDEX) {
        int axis = (int)old->number + (old->op == HD_OP_BLOCK_INDEX ? HD_FIRST_BLOCK_AXIS : 0);
        return l->coordinates[axis][hd_digit_of(l->g, instance, axis)];
    }
    for (int i = 0; old->type == HD_PTR && i < l->k->arrays.count; i++)
        if (l->k->arrays.at[i].base == old)
            return l->bases[i];
    return old->op == HD_OP_GRID_DIM ? hd_at_position(l->k->plan, l->f, old, NULL) : NULL;
}

/* Regions. */

static void open_region(lockstep *l, hd_inst *known, hd_block *after)
{
    region made = {l->open, known, after, .scope = {.enter = l->regions++, .leave = INT_MAX}};
    l->open = hd_copy(l->f->arena, &made, sizeof made);
    l->f->scope = &l->open->scope;
}

static void close_region(lockstep *l)
{
    region *closed = l->open;
    closed->scope.leave = l->regions;
    l->open = closed->outer;
    l->f->scope = &l->open->scope;
    hd_block_start(l->f, closed->after);
}

static void begin_if(lockstep *l, hd_inst *condition)
{
    open_region(l, condition, hd_begin_if(l->f, condition));
}

static void end_if(lockstep *l)
{
    hd_jump(l->f, l->open->after);
    close_region(l);
}

static void end_unless(lockstep *l, hd_inst *condition)
{
    hd_require(l->f, condition, l->done);
    open_region(l, condition, NULL);
}

static bool is_false(const hd_inst *condition)
{
    return hd_is_const(condition) && !condition->bits;
}

static bool implies(const hd_inst *known, const hd_inst *condition)
{
    return known == condition || (known && known->op == HD_OP_AND &&
                                  (implies(known->args[0], condition) || implies(known->args[1], condition)));
}

static bool is_sure(const lockstep *l, const hd_inst *condition)
{
    for (const region *around = l->open; around; around = around->outer)
        if (implies(around->known, condition))
            return true;
    return hd_is_const(condition) && condition->bits;
}

/* A value of no use, for an instance that fails a guard. */
static hd_inst *nothing(const lockstep *l, const hd_inst *like)
{
    return like->type == HD_PTR ? (hd_inst *)hd_origin(like) : hd_unpinned(l->f, HD_OP_CONST, like->type, 0);
}

/* Brings a value out of the `if` that has just ended. */
static hd_inst *carry_out(const lockstep *l, hd_inst *value, const hd_block *inside)
{
    if (!value->block || value->block->id < inside->id)
        return value;
    hd_inst *phi = hd_phi(l->f, value->type, 2, NULL);
    phi->args[phi->count++] = nothing(l, value);
    phi->args[phi->count++] = value;
    return phi;
}

/* Guards. */

/* By real thread: the user's thread that is this instance. */
static const int *threads_of(const lockstep *l, int instance)
{
    return l->g->threads + (ptrdiff_t)l->alike[HD_THREAD_AXES][instance] * l->g->team;
}

/* The value that a table has in all the real threads for this instance, or NULL. */
static hd_inst *tabulated(const lockstep *l, const int32_t *table, int instance)
{
    const int *threads = threads_of(l, instance);
    for (int real = 0; real < l->g->team; real++)
        if (table[threads[real]] == HD_UNKNOWN || table[threads[real]] != table[threads[0]])
            return NULL;
    return hd_integer(l->f, HD_BOOL, table[threads[0]]);
}

/* Whether `instance` passes those of the guard's tests that depend on some of `axes`, or else on none. */
static hd_inst *passes_tests(const lockstep *l, const hd_guard *guard, int instance, int axes, bool depending)
{
    if (!guard)
        return hd_integer(l->f, HD_BOOL, true);
    hd_inst *outer = passes_tests(l, guard->outer, instance, axes, depending);
    if ((bool)(l->k->axes[guard->test->id] & axes) != depending)
        return outer;
    hd_inst *test = value_of(l, guard->test, instance);
    return is_sure(l, test) ? outer : hd_op2(l->f, HD_OP_AND, outer, test);
}

/* Whether the guard holds in any instance that agrees with `instance` on `axes`. */
static hd_inst *any_passes(const lockstep *l, const hd_guard *guard, int instance, int axes)
{
    int tested = hd_guard_axes(l->k, guard, NULL), others = tested & ~axes & l->g->merged_axes;
    hd_inst *any = hd_integer(l->f, HD_BOOL, false);
    for (int i = 0; i < l->g->instances; i++) {
        if (l->alike[tested][i] != i || l->alike[tested & axes][i] != l->alike[tested & axes][instance])
            continue;
        hd_inst *known = guard ? tabulated(l, guard->passes, i) : NULL;
        any = hd_op2(l->f, HD_OP_OR, any,
                     known && is_false(known) ? known : passes_tests(l, guard, i, others, true));
    }
    hd_inst *all = passes_tests(l, guard, instance, others, false);
    return hd_op2(l->f, HD_OP_AND, is_sure(l, all) ? hd_integer(l->f, HD_BOOL, true) : all,
                  is_sure(l, any) ? hd_integer(l->f, HD_BOOL, true) : any);
}

/* Instructions. */

static void build_arithmetic(lockstep *l, const hd_inst *old, bool speculated)
{
    hd_inst model = *old;
    model.proved &= !speculated; /* the proof may have rested on the guard */
    model.args = HD_NEW(l->f->arena, hd_inst *, old->count);
    EACH_COPY (instance, l, old) {
        hd_inst *known = old->type == HD_BOOL ? tabulated(l, hd_table_of(l->k->exact, old), instance) : NULL;
        for (int i = 0; i < old->count; i++)
            model.args[i] = value_of(l, old->args[i], instance);
        hd_set_copied(&l->copy, old, instance, known ? known : hd_add(l->f, model));
    }
}

/* Which of an array's copies an instance uses. */
static int copy_number(const lockstep *l, const hd_merged_array *array, int instance)
{
    int number = 0;
    for (int axis = HD_MERGE_AXES - 1; axis >= HD_FIRST_BLOCK_AXIS; axis--)
        if (array->axes >> axis & 1)
            number = number * l->g->counts[axis] + hd_digit_of(l->g, instance, axis);
    return number;
}

/* `offset * width + start`, with the constant added last, where an access adds it at no cost. */
static hd_inst *interleave(const lockstep *l, hd_inst *offset, int width, int start)
{
    hd_function *f = l->f;
    hd_affine sum = hd_find_affine(offset, NULL);
    bool small = sum.constant > -HD_MOST_SHARED_BYTES && sum.constant < HD_MOST_SHARED_BYTES;
    for (int i = 0; i < sum.count; i++)
        small &= !sum.terms[i].times && sum.terms[i].coefficient > 0;
    if (!small)
        sum = (hd_affine){{{offset, NULL, 1}}, .count = 1};
    hd_inst *scaled = hd_i32(f, 0);
    for (int i = 0; i < sum.count; i++)
        scaled = hd_op2(f, HD_OP_ADD, scaled,
                        hd_op2(f, HD_OP_MULTIPLY, hd_convert(f, (hd_inst *)sum.terms[i].value, HD_I32),
                               hd_i32(f, (int)sum.terms[i].coefficient * width)));
    return hd_op2(f, HD_OP_ADD, scaled, hd_i32(f, (int)sum.constant * width + start));
}

static hd_inst model_of(const lockstep *l, const hd_inst *old, int instance)
{
    hd_inst model = *old;
    model.args = HD_NEW(l->f->arena, hd_inst *, old->count);
    for (int i = 0; i < old->count; i++)
        model.args[i] = value_of(l, old->args[i], instance);
    const hd_merged_array *array = hd_merged_array_of(l->k, old);
    int copies = array ? hd_count_copies(l->g, array->axes) : 1;
    if (copies > 1) {
        int width = hd_interleaving(l->g, array), number = copy_number(l, array, instance);
        int start = number / width * width * array->count + number % width;
        model.args[HD_ACCESS_OFFSET] = interleave(l, hd_offset(&model), width, start);
        model.args[HD_ACCESS_EXTENT] = hd_integer(l->f, HD_I64, (int64_t)copies * array->count);
    }
    return model;
}

/* Lists the instances whose items lie beside that of `first`, and returns how many there are. */
static int find_neighbours(const lockstep *l, const hd_inst *access, int first, int *found)
{
    const hd_merged_array *array = hd_merged_array_of(l->k, access);
    int width = hd_interleaving(l->g, array), start = copy_number(l, array, first);
    int others = l->k->axes[access->id] & ~array->axes;
    EACH_COPY (instance, l, access) {
        int place = copy_number(l, array, instance) - start;
        if (l->alike[others][instance] == l->alike[others][first] && place >= 0 && place < width)
            found[place] = instance;
    }
    return width;
}

/* Where one thread alone passes a guard, NVRTC may work out the address, and then load it in all threads.
 * They drop the value, but compute-sanitizer would report a race. */
static bool invites_speculation(const lockstep *l, const hd_inst *access, const hd_guard *guard, int instance)
{
    if (!l->k->plan->gpu || access->op != HD_OP_LOAD || !hd_merged_array_of(l->k, access))
        return false;
    const int *threads = threads_of(l, instance);
    int passing = 0;
    for (int real = 0; real < l->g->team; real++)
        passing += hd_passes(guard, threads[real]) != 0;
    return passing == 1;
}

/* Does the work of `count` instances, and gives each one's result. */
static void act(lockstep *l, const hd_inst *old, const hd_guard *guard, const int *instances, int count,
                hd_inst **results)
{
    hd_inst model = model_of(l, old, instances[0]);
    if (invites_speculation(l, old, guard, instances[0]))
        model.args[HD_ACCESS_OFFSET] = hd_op1(l->f, HD_OP_HIDE, hd_convert(l->f, hd_offset(&model), HD_I64));
    if (count == 1) {
        *results = hd_add(l->f, model);
    } else if (old->op == HD_OP_LOAD) {
        hd_load_items(l->f, hd_memory_of(&model), hd_offset(&model), count, results);
    } else {
        for (int i = 0; i < count; i++)
            results[i] = value_of(l, hd_stored(old), instances[i]);
        hd_store_items(l->f, hd_memory_of(&model), hd_offset(&model), count, results);
    }
}

static void act_if(lockstep *l, const hd_inst *old, const hd_guard *guard, const int *instances, int count)
{
    int axes = l->k->axes[old->id] & (count > 1 ? HD_THREAD_AXES : ~0);
    hd_inst *passes = any_passes(l, guard, instances[0], axes);
    hd_inst *results[HD_WIDEST_ACCESS] = {0};
    bool branches = !is_false(passes) && !is_sure(l, passes);
    if (branches)
        begin_if(l, passes);
    const hd_block *inside = l->f->block;
    if (!is_false(passes))
        act(l, old, guard, instances, count, results);
    if (branches)
        end_if(l);
    for (int i = 0; old->type != HD_VOID && i < count; i++)
        hd_set_copied(&l->copy, old, instances[i],
                      !results[i] ? nothing(l, old)
                      : branches  ? carry_out(l, results[i], inside)
                                  : results[i]);
}

static void build_wide_access(lockstep *l, const hd_inst *old, const hd_guard *guard)
{
    const hd_merged_array *array = hd_merged_array_of(l->k, old);
    EACH_COPY (first, l, old) {
        if (copy_number(l, array, first) % hd_interleaving(l->g, array))
            continue;
        int instances[HD_WIDEST_ACCESS] = {0}, count = find_neighbours(l, old, first, instances);
        act_if(l, old, guard, instances, count);
    }
}

static void build_action(lockstep *l, const hd_inst *old, const hd_guard *guard)
{
    const hd_grouping *g = l->g;
    EACH_COPY (instance, l, old) {
        int at = old->id * g->instances + instance;
        if (g->forwarded && g->forwarded[at].value)
            hd_set_copied(&l->copy, old, instance,
                          value_of(l, g->forwarded[at].value, g->forwarded[at].instance));
        else if (!g->unread || !g->unread[at])
            act_if(l, old, guard, &instance, 1);
    }
}

static void build_barrier(lockstep *l)
{
    if (l->g->team == HD_WARP)
        hd_warp_barrier(l->f);
    else
        hd_add(l->f, (hd_inst){.op = HD_OP_BARRIER, .type = HD_VOID, .number = !l->k->retires});
}

/* Steps. */

static bool is_worth_skipping(const lockstep *l, const hd_merge_step *step)
{
    bool agreed = !(hd_guard_axes(l->k, step->guard, NULL) & l->g->merged_axes);
    int cost = 0;
    HD_EACH (inst, step->code->insts) {
        if (inst->op == HD_OP_BARRIER || (agreed && hd_has(inst, HD_READS | HD_ACTS)))
            return true;
        cost += hd_cost_of(inst);
    }
    return cost > MOST_SPECULATED;
}

static void build_inst(lockstep *l, const hd_inst *inst, const hd_guard *guard, bool some_pass)
{
    l->f->place = inst->place;
    int parting = hd_guard_axes(l->k, guard, NULL) & l->g->merged_axes;
    /* Data may make a branch rare, and then a costly function should run only for the instance that needs it.
     */
    bool avoided = hd_cost_of(inst) > 1 && hd_erratic_axes(l->k, guard) & l->g->merged_axes;
    if (hd_ops[inst->op].effects == HD_PURE && !avoided)
        build_arithmetic(l, inst, !some_pass || parting & l->k->axes[inst->id]);
    else if (inst->op == HD_OP_BARRIER)
        build_barrier(l);
    else if (hd_is_wide(l->k, l->g, inst, guard))
        build_wide_access(l, inst, guard);
    else
        build_action(l, inst, guard);
}

static void build_plain_step(lockstep *l, const hd_merge_step *step)
{
    if (!step->code->insts.count)
        return;
    hd_inst *any = any_passes(l, step->guard, 0, 0);
    bool skips = !is_sure(l, any) && is_worth_skipping(l, step);
    if (skips)
        begin_if(l, any);
    const hd_block *inside = l->f->block;
    HD_EACH (inst, step->code->insts)
        build_inst(l, inst, step->guard, is_sure(l, any));
    if (!skips)
        return;
    end_if(l);
    HD_EACH (inst, step->code->insts)
        EACH_COPY (instance, l, inst)
            if (inst->type != HD_VOID)
                hd_set_copied(&l->copy, inst, instance, carry_out(l, value_of(l, inst, instance), inside));
}

/* If the instances leave a loop together, they are all active while it runs. */
static bool is_needless(const lockstep *l, const hd_merge_step *head, const hd_inst *phi)
{
    return phi == head->code->insts.at[0] && !(l->k->axes[phi->id] & l->g->merged_axes);
}

static void build_head(lockstep *l, const hd_merge_step *head, hd_block *header)
{
    hd_jump(l->f, header);
    hd_block_start(l->f, header);
    HD_EACH (old, head->code->insts)
        EACH_COPY (instance, l, old) {
            hd_inst *value = value_of(l, old->args[HD_ENTERING], instance);
            if (!is_needless(l, head, old)) {
                hd_inst *phi = hd_phi(l->f, old->type, 2, NULL);
                phi->args[phi->count++] = value;
                value = phi;
            }
            hd_set_copied(&l->copy, old, instance, value);
        }
}

/* Starts another turn with no test, since the loop is known to go on. */
static void continue_loop(lockstep *l, const hd_merge_step *head)
{
    int instances = l->g->instances;
    hd_inst **next = HD_NEW(l->f->arena, hd_inst *, head->code->insts.count * instances);
    HD_EACH (old, head->code->insts)
        EACH_COPY (instance, l, old)
            next[old_at * instances + instance] = value_of(l, old->args[HD_RETURNING], instance);
    HD_EACH (old, head->code->insts)
        EACH_COPY (instance, l, old)
            if (!is_needless(l, head, old))
                hd_set_copied(&l->copy, old, instance, next[old_at * instances + instance]);
}

static void build_steps(lockstep *l, int first, int end);

static void build_loop(lockstep *l, int at)
{
    const hd_merge_step *head = &l->k->steps.at[at];
    int test = at;
    while (l->k->steps.at[test].kind != HD_LOOP_TEST || l->k->steps.at[test].other_end != at)
        test++;
    const hd_guard *stays = l->k->steps.at[test].guard;
    hd_block *header = hd_block_new(l->f);
    build_head(l, head, header);
    build_steps(l, at + 1, test);
    begin_if(l, any_passes(l, stays, 0, 0));
    hd_inst *going_on = value_of(l, stays->test, 0);
    hd_region_copy at_test = l->copy;
    at_test.values = hd_copy(l->f->arena, l->copy.values,
                             (size_t)l->k->f->inst_count * (size_t)l->g->instances * sizeof(hd_inst *));
    build_steps(l, test + 1, head->other_end);
    for (int turns = hd_choose_unrolling(l->k, l->g, at); turns > 1; turns--) {
        continue_loop(l, head);
        build_steps(l, at + 1, test);
        hd_set_copied(&l->copy, stays->test, 0, going_on);
        build_steps(l, test + 1, head->other_end);
    }
    HD_EACH (old, head->code->insts)
        EACH_COPY (instance, l, old) {
            hd_inst *phi = hd_copied(&at_test, old, instance);
            if (!is_needless(l, head, old))
                phi->args[phi->count++] = value_of(l, old->args[HD_RETURNING], instance);
        }
    hd_jump(l->f, header);
    close_region(l);
    l->copy = at_test;
}

static void build_steps(lockstep *l, int first, int end)
{
    for (int i = first; i < end; i++) {
        const hd_merge_step *step = &l->k->steps.at[i];
        if (step->staying)
            end_unless(l, any_passes(l, step->staying, 0, 0));
        if (step->kind == HD_PLAIN_STEP) {
            build_plain_step(l, step);
        } else {
            build_loop(l, i);
            i = step->other_end;
        }
    }
}

/* The start. */

static void place_threads(lockstep *l)
{
    const hd_grouping *g = l->g;
    hd_inst *rest = hd_real_index(l->f, HD_OP_THREAD_INDEX, 0);
    for (int along = 0, left = g->team; along < 3; along++) {
        int axis = along < 2 && g->swapped ? !along : along;
        hd_inst *length = hd_i32(l->f, g->part[axis]);
        left /= g->part[axis];
        hd_inst *first = g->part[axis] == 1 ? hd_i32(l->f, 0)
                         : left == 1        ? rest
                                            : hd_divide_natural(l->f, HD_OP_MODULO, rest, length);
        rest = hd_divide_natural(l->f, HD_OP_FLOOR_DIVIDE, rest, length);
        for (int digit = 0; digit < g->counts[axis]; digit++)
            l->coordinates[axis][digit] =
                hd_exact(l->f, HD_OP_ADD, first, hd_i32(l->f, digit * g->part[axis]));
    }
}

/* A team past the grid's end has nothing to do. An instance past it runs the last block again. */
static void place_blocks(lockstep *l)
{
    hd_function *f = l->f;
    for (int axis = 0; axis < 3; axis++) {
        hd_inst *blocks =
            hd_at_position(l->k->plan, f, &(hd_inst){.op = HD_OP_GRID_DIM, .number = axis}, NULL);
        hd_inst *first = hd_real_index(f, HD_OP_BLOCK_INDEX, axis),
                **found = l->coordinates[HD_FIRST_BLOCK_AXIS + axis];
        if (l->g->teams > 1 && axis == l->g->teams_axis) {
            first = hd_scaled(f, first, l->g->teams, hd_real_index(f, HD_OP_THREAD_INDEX, 1));
            end_unless(l, hd_op2(f, HD_OP_LESS, first, blocks));
        }
        int count = l->g->counts[HD_FIRST_BLOCK_AXIS + axis];
        hd_inst *last = hd_op2(f, HD_OP_MAX, hd_exact(f, HD_OP_SUBTRACT, blocks, hd_i32(f, 1)), hd_i32(f, 0));
        for (int digit = 0; digit < count; digit++) {
            found[digit] = hd_scaled(f, first, count, hd_i32(f, digit));
            found[digit] = digit ? hd_op2(f, HD_OP_MIN, found[digit], last) : found[digit];
        }
    }
}

/* The copies of an array are static, even if it is dynamic. */
static hd_inst *place_array(const lockstep *l, const hd_merged_array *array)
{
    int copies = hd_count_copies(l->g, array->axes), unit = array->alignment / array->item_bytes;
    if (copies * l->g->teams == 1)
        return hd_add(l->f, *array->base);
    int each = (array->count * copies + unit - 1) / unit * unit;
    hd_storage storage = {true, array->element, (int64_t)each * l->g->teams, array->alignment};
    hd_inst *all = hd_add(l->f, (hd_inst){.op = HD_OP_STORAGE,
                                          .type = HD_PTR,
                                          .data = hd_copy(l->f->arena, &storage, sizeof storage)});
    if (l->g->teams == 1)
        return all;
    hd_inst *args[] = {all,
                       hd_scaled(l->f, hd_real_index(l->f, HD_OP_THREAD_INDEX, 1), each, hd_i32(l->f, 0)),
                       hd_integer(l->f, HD_I64, storage.count), hd_integer(l->f, HD_I64, array->item_bytes)};
    return hd_add(l->f, (hd_inst){.op = HD_OP_ADDRESS, .type = HD_PTR, .count = 4, .args = args});
}

static void find_alike(lockstep *l)
{
    for (int axes = 0; axes < 1 << HD_MERGE_AXES; axes++)
        for (int instance = 0; instance < l->g->instances; instance++)
            for (int axis = 0; axis < HD_MERGE_AXES; axis++)
                if (axes >> axis & 1)
                    l->alike[axes][instance] +=
                        (uint8_t)(hd_digit_of(l->g, instance, axis) * hd_count_copies(l->g, (1 << axis) - 1));
}

hd_function *hd_build_lockstep(const hd_merge_kernel *k, const hd_grouping *g)
{
    static const hd_copy_rules rules = {.first_alike = first_alike, .replace = replace};
    hd_arena *arena = k->plan->arena;
    lockstep *l = HD_NEW(arena, lockstep, 1);
    hd_function *f = hd_begin_function(arena, k->plan->f);
    *l = (lockstep){k, g, f, .copy = {f, k->f, g->instances, .rules = &rules, .context = l}};
    hd_start_copy(&l->copy);
    find_alike(l);
    l->done = hd_block_new(f);
    open_region(l, NULL, NULL);
    place_threads(l);
    place_blocks(l);
    l->bases = HD_NEW(arena, hd_inst *, k->arrays.count);
    HD_EACH (array, k->arrays)
        l->bases[array_at] = place_array(l, &array);
    build_steps(l, 0, k->steps.count);
    f->scope = NULL;
    hd_end_if(f, l->done);
    return hd_end_function(f);
}
