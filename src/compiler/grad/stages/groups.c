/* Sorts the updates into gathers. Updates whose offsets differ by a few rows or columns are shifted, so that
 * one thread does all that reach one element:
 *
 *     du[i - 1] += g[i]          e = i - 1
 *     du[i + 1] += g[i]    ->    e = i + 1          du[e] += g[e + 1] + g[e - 1]
 *
 * Any grouping and any shift would give the right result. The choice only affects the time.
 */
#include "compiler/grad/stages/gathers.h"

#include <string.h>

enum { LONGEST_SHIFT = 64, MOST_VISITS = 128, MOST_SUMS = 48 };

/* One update in the dimensions of a gather. */
typedef struct {
    const hd_update *update;
    hd_box box; /* of the nest's variables */
    int owner_count;
    int pivots[HD_MOST_VARIABLES];     /* by owner: the variable that is worked out from it */
    hd_form owners[HD_MOST_VARIABLES]; /* in the nest's variables */
    hd_form offset;                    /* in the owners */
    hd_variable_set summed;
} placement;

/* The variables that take more than one value. */
static hd_variable_set free_variables(const placement *p)
{
    hd_variable_set found = 0;
    HD_EACH_VARIABLE(v, p->update->domain->variables)
    found |= (hd_variable_set)(hd_length_along(&p->box, v) > 1) << v;
    return found;
}

/* The owners come in the order of their strides. Without a linear offset, each variable is an owner. */
static void find_owners(hd_nest *nest, placement *p)
{
    hd_form guess = hd_guess_form(nest, hd_offset(p->update->inst), p->update->domain->variables);
    const hd_form *offset = p->update->offset;
    hd_variable_set left = free_variables(p) & (offset ? hd_variables_in(offset) : p->update->owners);
    p->summed = free_variables(p);
    for (; left; p->owner_count++) {
        int pivot = __builtin_ctz(left);
        HD_EACH_VARIABLE(v, offset ? left : 0)
        {
            int64_t excess = hd_magnitude(offset->times[v]) - hd_magnitude(offset->times[pivot]);
            if (excess < 0 || (!excess && hd_length_along(&p->box, v) > hd_length_along(&p->box, pivot)))
                pivot = v;
        }
        int64_t stride = p->offset.times[p->owner_count] = hd_magnitude(guess.times[pivot]);
        hd_form *owner = &p->owners[p->owner_count];
        HD_EACH_VARIABLE(v, left)
        if (offset ? hd_magnitude(offset->times[v]) == stride : v == pivot)
            owner->times[v] = offset && offset->times[v] < 0 ? -1 : 1;
        left &= ~hd_variables_in(owner);
        p->summed &= ~(1U << pivot);
        p->pivots[p->owner_count] = pivot;
    }
    p->offset.constant = offset ? offset->constant : 0;
    HD_EACH_VARIABLE(v, offset ? ~free_variables(p) : 0)
    p->offset.constant += offset->times[v] * p->box.low[v];
}

static int64_t longest_shift(const placement *p, int owner)
{
    int64_t half = hd_length_along(&p->box, p->pivots[owner]) / 2;
    return half < LONGEST_SHIFT ? half : LONGEST_SHIFT;
}

static bool are_neighbours(const placement *p, const placement *other)
{
    int last = p->owner_count - 1;
    return hd_base(p->update->inst) == hd_base(other->update->inst) &&
           memcmp(p->offset.times, other->offset.times, sizeof p->offset.times) == 0 &&
           hd_magnitude(p->offset.constant - other->offset.constant) <=
               longest_shift(p, last) * p->offset.times[last];
}

/* The median of the neighbours' offsets, which for most stencils is the centre. */
static int64_t find_centre(const placement *p, const placement *all, int count)
{
    int64_t centre = p->offset.constant;
    int best = count + 1;
    for (const placement *a = all; a < all + count; a++) {
        int balance = 0;
        for (const placement *b = all; are_neighbours(p, a) && b < all + count; b++)
            if (are_neighbours(p, b))
                balance +=
                    (b->offset.constant > a->offset.constant) - (b->offset.constant < a->offset.constant);
        if (are_neighbours(p, a) && hd_magnitude(balance) < best) {
            best = (int)hd_magnitude(balance);
            centre = a->offset.constant;
        }
    }
    return centre;
}

/* The parts of a vector are not shifted against each other. */
static void shift_to(placement *p, int64_t centre)
{
    int64_t item = p->offset.times[0];
    int64_t distance = item * (hd_floor_quotient(p->offset.constant, item) - hd_floor_quotient(centre, item));
    for (int owner = p->owner_count - 1; owner >= 0; owner--) {
        int64_t stride = p->offset.times[owner], shift = hd_floor_quotient(distance + stride / 2, stride);
        if (hd_magnitude(shift) > longest_shift(p, owner))
            continue;
        distance -= shift * stride;
        p->offset.constant -= shift * stride;
        p->owners[owner].constant = shift;
    }
}

/* Fills in the visit's values, and gives the box of the dimensions. */
static hd_box change_variables(hd_arena *arena, const placement *p, hd_visit *visit)
{
    hd_box box = {0};
    int dimension = p->owner_count;
    for (int v = 0; v < HD_MOST_VARIABLES; v++)
        visit->values[v] = hd_constant_form(p->update->domain->variables >> v & 1 ? p->box.low[v] : 0);
    HD_EACH_VARIABLE(v, p->summed)
    {
        box.low[dimension] = p->box.low[v];
        box.high[dimension] = p->box.high[v];
        visit->values[v] = hd_variable_form(dimension++);
    }
    for (int owner = 0; owner < p->owner_count; owner++) {
        hd_range range = hd_form_range(&p->owners[owner], &p->box);
        box.low[owner] = (int64_t)range.low;
        box.high[owner] = (int64_t)range.high;
        int pivot = p->pivots[owner];
        visit->values[pivot] = (hd_form){0};
        hd_form others = hd_substitute(&p->owners[owner], visit->values);
        others = hd_form_sum(hd_variable_form(owner), -1, &others);
        visit->values[pivot] = hd_form_sum((hd_form){0}, p->owners[owner].times[pivot], &others);
    }
    hd_constraints known = {0};
    HD_EACH (constraint, p->update->domain->constraints)
        HD_PUSH(arena, known, hd_substitute(&constraint, visit->values));
    HD_EACH (constraint, p->update->straight)
        HD_PUSH(arena, known, hd_substitute(&constraint, visit->values));
    hd_tighten(&box, known);
    return box;
}

static bool may_join(const hd_gather *g, const placement *p, const hd_box *box)
{
    hd_box both = g->box;
    hd_enclose(&both, box);
    double room = hd_volume(&both, ~0U) / 2;
    return g->owner_count == p->owner_count && g->summed == p->summed && g->visits.count < MOST_VISITS &&
           g->sums.count < MOST_SUMS && room < hd_volume(box, ~0U) && room < hd_volume(&g->box, ~0U) &&
           !g->sums.at[0].first->offset == !p->update->offset;
}

static int sum_for(hd_arena *arena, hd_gather *g, const placement *p, const hd_box *box)
{
    const hd_inst *inst = p->update->inst;
    HD_EACH (sum, g->sums)
        if (p->update->offset && hd_base(sum.first->inst) == hd_base(inst) &&
            hd_accessed_type(sum.first->inst) == hd_accessed_type(inst) &&
            hd_forms_are_equal(&sum.offset, &p->offset)) {
            hd_enclose(&g->sums.at[sum_at].box, box);
            return sum_at;
        }
    HD_PUSH(arena, g->sums, ((hd_sum){p->update, p->offset, *box}));
    return g->sums.count - 1;
}

static hd_visit *visit_like(hd_arena *arena, hd_gather *g, const hd_visit *model)
{
    HD_EACH (visit, g->visits)
        if (visit->block->loop == model->block->loop &&
            memcmp(visit->values, model->values, sizeof model->values) == 0) {
            hd_enclose(&visit->box, &model->box);
            return visit;
        }
    HD_PUSH(arena, g->visits, hd_copy(arena, model, sizeof *model));
    return g->visits.at[g->visits.count - 1];
}

static void add_update(hd_arena *arena, hd_gathers *gathers, const placement *p)
{
    hd_visit visit = {p->update->inst->block, .box = p->box};
    hd_box box = change_variables(arena, p, &visit);
    if (!hd_volume(&box, ~0U))
        return;
    int at = 0;
    while (at < gathers->count && !may_join(gathers->at[at], p, &box))
        at++;
    hd_gather fresh = {p->owner_count, p->owner_count + __builtin_popcount(p->summed), p->summed, .box = box};
    if (at == gathers->count)
        HD_PUSH(arena, *gathers, hd_copy(arena, &fresh, sizeof fresh));
    hd_gather *g = gathers->at[at];
    hd_enclose(&g->box, &box);
    hd_summand summand = {p->update, sum_for(arena, g, p, &box)};
    hd_visit *joined = visit_like(arena, g, &visit);
    HD_PUSH(arena, joined->summands, summand);
}

hd_gathers hd_group_updates(const hd_updates *u)
{
    hd_arena *arena = u->nest->arena;
    int count = u->movable.count;
    placement *all = HD_NEW(arena, placement, count);
    for (int i = 0; i < count; i++) {
        all[i] = (placement){&u->movable.at[i], .box = u->movable.at[i].domain->box};
        hd_tighten(&all[i].box, all[i].update->straight);
        find_owners(u->nest, &all[i]);
    }
    hd_gathers gathers = {0};
    for (int i = 0; i < count; i++) {
        placement p = all[i];
        if (p.update->offset && p.owner_count)
            shift_to(&p, find_centre(&p, all, count));
        if (hd_volume(&p.box, ~0U))
            add_update(arena, &gathers, &p);
    }
    return gathers;
}
