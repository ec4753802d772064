/* Whether a gather pays. Times are in those of one instruction for one lane, while all lanes are busy. */
#include "compiler/grad/stages/gathers.h"

typedef struct {
    double launch; /* with a margin, since each stage must be compiled too */
    double word;   /* from memory */
    double load;   /* from the cache */
    /* An update, by whether it is plain or atomic, and then whether its lanes' elements lie together. */
    double update[2][2];
    double tally; /* an atomic on an element that all lanes share */
} prices;

static const prices gpu_prices = {1e8, 29, 4, {{80, 58}, {400, 48}}, 70};
static const prices cpu_prices = {1e6, 4, 1, {{30, 6}, {100, 100}}, 40};

enum { NEAR = 4, CACHED_ITEMS = 1 << 14 };

static const prices *prices_for(const hd_nest *nest)
{
    return nest->request->gpu ? &gpu_prices : &cpu_prices;
}

static double launch_price(const hd_nest *nest)
{
    return nest->request->is_trial ? 0 : prices_for(nest)->launch;
}

static hd_form offset_of_fetch(const hd_updates *u, const hd_inst *inst, hd_variable_set variables)
{
    return u->is_fleeting[inst->id] ? hd_lay_out_scratch(u, inst).offset
                                    : hd_guess_form(u->nest, hd_offset(inst), variables);
}

hd_insts hd_list_needs(const hd_nest *nest, const hd_visit *visit)
{
    bool *seen = HD_NEW(nest->arena, bool, nest->f->inst_count);
    hd_insts needs = {0};
    HD_EACH (summand, visit->summands)
        HD_EACH (inst, summand.update->needs) {
            if (!seen[inst->id])
                HD_PUSH(nest->arena, needs, inst);
            seen[inst->id] = true;
        }
    return needs;
}

hd_fetches hd_find_fetches(const hd_updates *u, const hd_gather *g)
{
    hd_fetches fetches = {0};
    HD_EACH (visit, g->visits) {
        hd_insts needs = hd_list_needs(u->nest, visit);
        HD_EACH (inst, needs)
            if (u->is_fleeting[inst->id] || hd_has(inst, HD_READS)) {
                hd_form offset = offset_of_fetch(u, inst, hd_domain_of(u->nest, visit->block)->variables);
                HD_PUSH(u->nest->arena, fetches, ((hd_fetch){inst, hd_substitute(&offset, visit->values)}));
            }
    }
    return fetches;
}

/* The least distance between neighbouring threads' elements along any axis; 0 if they all share one. */
static int64_t stride_across_threads(hd_nest *nest, const hd_update *update)
{
    hd_form offset = hd_guess_form(nest, hd_offset(update->inst), update->domain->variables);
    int64_t least = 0;
    for (int axis = 0; axis < 3; axis++) {
        hd_variable_set digits = hd_variables_in(&hd_counter_along(nest, update->inst->block, axis)->form);
        int64_t stride = digits ? hd_magnitude(offset.times[__builtin_ctz(digits)]) : 0;
        least = stride && (!least || stride < least) ? stride : least;
    }
    return least;
}

/* The passes that combine atomics keep in a register what a loop adds to one element. */
static double present_cost(hd_nest *nest, const hd_update *update)
{
    const prices *p = prices_for(nest);
    hd_variable_set variables = update->domain->variables;
    for (const hd_ir_loop *loop = update->inst->block->loop; loop; loop = loop->parent) {
        hd_variable_set turns = hd_variables_in(&hd_counter_of(nest, loop)->form);
        if (turns & (update->owners | update->domain->threads))
            break;
        variables &= ~turns;
    }
    int64_t stride = stride_across_threads(nest, update);
    double each = p->update[hd_is_atomic(update->inst)][stride <= NEAR];
    if (!stride)
        each = update->owners ? p->tally : 1;
    else if (!nest->request->gpu && hd_volume(&update->domain->box, update->owners) <= CACHED_ITEMS)
        each = p->update[false][false];
    return each * hd_volume(&update->domain->box, variables);
}

/* Integers are mostly offsets, which take little once they are simplified. */
static double cost_of_visit(const hd_updates *u, const hd_visit *visit)
{
    hd_insts needs = hd_list_needs(u->nest, visit);
    double cost = visit->summands.count;
    HD_EACH (inst, needs)
        if (u->is_fleeting[inst->id] || hd_has(inst, HD_READS))
            cost += prices_for(u->nest)->load;
        else if (hd_is_float(inst->type))
            cost += hd_cost_of(inst);
    return cost;
}

static bool is_fetched_earlier(const hd_updates *u, hd_fetches fetches, int at)
{
    const hd_inst *inst = fetches.at[at].inst;
    for (int i = 0; i < at; i++) {
        const hd_inst *other = fetches.at[i].inst;
        bool are_loads = !u->is_fleeting[inst->id] && !u->is_fleeting[other->id];
        if (other == inst || (are_loads && hd_base(other) == hd_base(inst)))
            return true;
    }
    return false;
}

/* A window reaches each item from many points. */
static double count_items(const hd_gather *g, const hd_form *offset)
{
    hd_range range = hd_form_range(offset, &g->box);
    double points = hd_volume(&g->box, hd_variables_in(offset)), span = (double)(range.high - range.low + 1);
    return points < span ? points : span;
}

static double cost_of_sums(const hd_nest *nest, const hd_gather *g)
{
    double threads = 1, cost = 0;
    for (int axis = 0; axis < 3; axis++)
        HD_EACH (part, g->axes[axis])
            threads *= (double)part.count;
    threads *= g->kept.count ? hd_volume(&g->box, hd_owners_of(g)) : 1;
    int lanes = g->axes[0].count ? g->axes[0].at[0].dimension : 0;
    const prices *p = prices_for(nest);
    HD_EACH (sum, g->sums)
        cost += g->lanes_share_sums ? p->tally : p->update[!g->is_plain][sum.offset.times[lanes] <= NEAR];
    return threads * cost;
}

bool hd_gather_pays(const hd_updates *u, const hd_gather *g, hd_fetches fetches)
{
    hd_nest *nest = u->nest;
    double gain = -launch_price(nest) - cost_of_sums(nest, g);
    HD_EACH (visit, g->visits) {
        gain -= hd_volume(&g->box, hd_dimensions_of(g)) * cost_of_visit(u, visit);
        HD_EACH (summand, visit->summands)
            gain += present_cost(nest, summand.update);
    }
    HD_EACH (fetch, fetches) {
        bool is_saved = u->is_fleeting[fetch.inst->id];
        if (is_saved && !hd_lay_out_scratch(u, fetch.inst).count)
            return false;
        if (!is_fetched_earlier(u, fetches, fetch_at))
            gain -= (1 + is_saved) * prices_for(nest)->word * count_items(g, &fetch.offset);
    }
    return gain > 0 || nest->request->is_trial;
}

bool hd_unlocking_pays(hd_nest *nest, hd_insts atomics)
{
    const prices *p = prices_for(nest);
    double gain = -launch_price(nest);
    HD_EACH (inst, atomics) {
        const hd_domain *domain = hd_domain_of(nest, inst->block);
        gain += hd_volume(&domain->box, domain->variables) * p->update[true][true] / 2;
    }
    return gain > 0;
}
