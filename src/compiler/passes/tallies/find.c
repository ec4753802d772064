/* Finds the atomics that may be put off until the launch ends, since nothing can tell when they happen.
 *
 *     atomic.add(sums, k, x)                               These are a tally.
 *     atomic.min(ends, 0, x); atomic.max(ends, 1, x)       These are two, since they share no element.
 *     slot = atomic.add(count, 0, 1)                       This is none, since its result is used.
 */
#include "compiler/passes/tallies/tallies.h"

bool hd_are_alike(const hd_inst *a, const hd_inst *b)
{
    bool alike = a->op == b->op && a->type == b->type && a->bits == b->bits && a->count == b->count;
    for (int i = 0; alike && a != b && i < a->count; i++)
        alike = hd_are_alike(a->args[i], b->args[i]);
    return alike;
}

/* The integers `rest + k * modulus`. A modulus of 0 leaves just one. */
typedef struct {
    hd_wide rest, modulus;
} progression;

static hd_wide common_divisor(hd_wide a, hd_wide b)
{
    return b ? common_divisor(b, a % b) : a < 0 ? -a : a;
}

/* This looks only through OFFSET, which cannot wrap around on the way to an element that exists. */
static progression progression_of(const hd_inst *offset)
{
    if (hd_is_const(offset))
        return (progression){offset->number, 0};
    const hd_inst *stride = offset->op == HD_OP_OFFSET ? offset->args[HD_OFFSET_STRIDE] : NULL;
    if (!stride || !hd_is_const(stride) || stride->number <= 0 || stride->number > HD_SMALL)
        return (progression){0, 1};
    progression start = progression_of(offset->args[HD_OFFSET_START]),
                index = progression_of(offset->args[HD_OFFSET_INDEX]);
    if (index.modulus > HD_SMALL || index.rest > HD_SMALL || index.rest < -HD_SMALL)
        index = (progression){0, 1};
    return (progression){start.rest + index.rest * stride->number,
                         common_divisor(start.modulus, index.modulus * stride->number)};
}

static bool share_no_element(const hd_inst *a, const hd_inst *b, const hd_inst_ranges *ranges)
{
    progression p = progression_of(hd_offset(a)), q = progression_of(hd_offset(b));
    hd_wide modulus = common_divisor(p.modulus, q.modulus), distance = p.rest - q.rest;
    hd_range r = ranges[a->id].operands[HD_ACCESS_OFFSET], s = ranges[b->id].operands[HD_ACCESS_OFFSET];
    return (modulus ? distance % modulus : distance) != 0 || r.high < s.low || s.high < r.low;
}

/* An update that may reach the same element as one by another operation, or NULL. Those do not commute. */
static const hd_inst *find_clash(const hd_kernel_plan *plan, hd_insts updates)
{
    const hd_inst_ranges *ranges = NULL;
    HD_EACH (a, updates)
        for (int i = 0; i < a_at; i++) {
            if (updates.at[i]->op == a->op)
                continue;
            ranges = ranges ? ranges : hd_find_ranges(plan->arena, plan->f, plan->assumed);
            if (!hd_are_alike(hd_base(a), hd_base(updates.at[i])) ||
                !share_no_element(a, updates.at[i], ranges))
                return a;
        }
    return NULL;
}

/* How the code uses one array. */
typedef struct {
    hd_insts updates; /* whose results are unused */
    const hd_inst *other;
} usage;

/* Whether `update` can be part of a tally beside `others`. Each has a base and an extent that can be worked
 * out at any time. Two bases may be views of one array, such as its `real` and its `imag`. */
static bool goes_with(const hd_inst *update, hd_insts others)
{
    bool suits =
        hd_depends_only_on_arguments(hd_base(update)) && hd_depends_only_on_arguments(hd_extent(update));
    HD_EACH (other, others)
        suits = suits && other->type == update->type &&
                (!hd_are_alike(hd_base(other), hd_base(update)) ||
                 hd_are_alike(hd_extent(other), hd_extent(update)));
    return suits;
}

static usage find_usage(const hd_kernel_plan *plan, const hd_array_use *array, const int *uses)
{
    usage found = {0};
    HD_EACH_INST (inst, plan->f)
        for (int i = 0; i < inst->count && inst->op != HD_OP_ADDRESS; i++) {
            const hd_inst *origin = hd_origin(inst->args[i]);
            if (origin->op != HD_OP_PARAM || origin->number != array->slot)
                continue;
            if (hd_is_update(inst) && !uses[inst->id] && goes_with(inst, found.updates))
                HD_PUSH(plan->arena, found.updates, inst);
            else
                found.other = inst;
        }
    return found;
}

/* A fence, or a loop that waits, by which another launch or the host may learn that an update has been done.
 */
static const hd_inst *find_signal(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_FENCE || inst->op == HD_OP_FENCE_SYSTEM || inst->op == HD_OP_POLL)
            return inst;
    return NULL;
}

/* Why the array's updates must stay as they are, or NULL. */
static const char *find_obstacle(const hd_kernel_plan *plan, const hd_array_use *array, usage used)
{
    if (used.other)
        return hd_is_atomic(used.other)
                   ? "another atomic on it has a result that is used, or cannot be combined"
                   : "the kernel also reaches it without an atomic";
    if (!plan->assumed->alone[array->slot])
        return "it may overlap another argument";
    if (find_signal(plan->f))
        return "the kernel has a fence, or waits for other threads";
    return find_clash(plan, used.updates) ? "different operations may reach the same element" : NULL;
}

static void add_tallies(hd_arena *arena, hd_tallies *tallies, hd_insts updates)
{
    int start = tallies->count;
    HD_EACH (update, updates) {
        int at = start;
        while (at < tallies->count && (tallies->at[at].first->op != update->op ||
                                       !hd_are_alike(hd_base(tallies->at[at].first), hd_base(update))))
            at++;
        if (at == tallies->count)
            HD_PUSH(arena, *tallies, ((hd_tally){.first = update}));
        HD_PUSH(arena, tallies->at[at].updates, update);
    }
}

hd_tallies hd_find_tallies(hd_kernel_plan *plan, bool explain)
{
    const hd_program *program = plan->program;
    hd_tallies tallies = {0};
    if (!program->syncs || program->cooperative || program->links)
        return tallies;
    const int *uses = hd_count_uses(plan->arena, plan->f);
    for (int i = 0; i < program->arrays.count; i++) {
        const hd_array_use *array = &program->arrays.at[i];
        usage used = array->combined ? find_usage(plan, array, uses) : (usage){0};
        if (!used.updates.count)
            continue;
        const char *obstacle = find_obstacle(plan, array, used);
        const hd_inst *first = used.updates.at[0];
        if (!obstacle)
            add_tallies(plan->arena, &tallies, used.updates);
        else if (explain)
            hd_remark_missed(plan, first->place, "the atomics on %s are not combined, since %s",
                             hd_array_name(plan, hd_base(first)), obstacle);
    }
    return tallies;
}
