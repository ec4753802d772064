/* Leaves to the host the float64 arithmetic that depends only on a launch's arguments. Each thread would
 * repeat it, and most GPUs are 32 or 64 times slower at float64 than at float32.
 *
 *     v1: f64 = multiply dx, dx
 *     v2: f64 = divide dt, v1
 *     v3: f32 = convert v2             ->      v4: f32 = multiply v0, precomputed0
 *     v4: f32 = multiply v0, v3
 */
#include "compiler/passes/passes.h"

/* A GPU's parameters may take 4 KiB. */
enum { MOST_PARAMETERS = 512 };
enum { KNOWN = 1, VARIES = 2, WIDE = 4, COMPUTES = 8 };

typedef struct {
    hd_recipe *recipe;
    uint8_t *traits; /* by id; 0 if the host cannot compute it */
    int *steps;      /* by id: one more than its place in the recipe, or 0 */
    int first_slot, result_count;
} hoisting;

static int traits_of(const hoisting *h, const hd_inst *inst)
{
    if (inst->block)
        return h->traits[inst->id];
    return !hd_recipe_takes(inst) ? 0 : inst->op == HD_OP_PARAM ? KNOWN | VARIES : KNOWN;
}

static int find_traits(const hoisting *h, const hd_inst *inst)
{
    if (!hd_recipe_takes(inst))
        return 0;
    int traits = inst->type != HD_F64 ? 0 : inst->op == HD_OP_CONVERT ? WIDE : WIDE | COMPUTES;
    for (int i = 0; i < inst->count; i++) {
        if (!traits_of(h, inst->args[i]))
            return 0;
        traits |= traits_of(h, inst->args[i]) | (inst->args[i]->type == HD_F64 ? WIDE : 0);
    }
    return traits;
}

/* Returns false if the recipe is full. `depth` bounds the recursion, since steps are added on the way back.
 */
static bool add_step(hoisting *h, const hd_inst *inst, int depth)
{
    if (h->steps[inst->id])
        return true;
    hd_recipe_step step = {inst->op, inst->type, .bits = inst->bits};
    for (int i = 0; i < inst->count; i++) {
        if (depth == HD_MOST_RECIPE_STEPS || !add_step(h, inst->args[i], depth + 1))
            return false;
        step.args[i] = (uint8_t)(h->steps[inst->args[i]->id] - 1);
    }
    if (h->recipe->count == HD_MOST_RECIPE_STEPS)
        return false;
    h->recipe->steps[h->recipe->count] = step;
    h->steps[inst->id] = ++h->recipe->count;
    return true;
}

static int slot_of(const hoisting *h, const hd_inst *inst)
{
    return h->steps[inst->id] ? h->recipe->steps[h->steps[inst->id] - 1].result : 0;
}

/* NVRTC folds what has only constants. */
static void hoist(hd_kernel_plan *plan, hoisting *h, const hd_inst *inst)
{
    int traits = traits_of(h, inst);
    if (!(traits & VARIES) || !(traits & WIDE) || slot_of(h, inst) ||
        h->result_count == HD_MOST_PRECOMPUTED || !add_step(h, inst, 0))
        return;
    h->recipe->steps[h->steps[inst->id] - 1].result = h->first_slot + h->result_count++;
    if (traits & COMPUTES)
        hd_remark_done(plan, inst->place, "float64 arithmetic on the arguments is done once, by the host");
}

static hd_inst *replace(hd_rewriter *r, const hd_inst *old)
{
    int slot = slot_of(r->rules.context, old);
    return slot ? hd_unpinned(r->to, HD_OP_PARAM, old->type, (uint64_t)slot) : NULL;
}

hd_function *hd_precompute(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    int slot_count = plan->program->parameters->part_count;
    if (slot_count + HD_EXTRA_SLOTS > MOST_PARAMETERS)
        return NULL;
    hoisting h = {HD_NEW(plan->arena, hd_recipe, 1), HD_NEW(plan->arena, uint8_t, f->inst_count),
                  HD_NEW(plan->arena, int, f->inst_count), .first_slot = slot_count + HD_PRECOMPUTED_SLOT};
    h.recipe->flushes = plan->fastmath && plan->gpu;
    HD_EACH_INST (inst, f)
        h.traits[inst->id] = (uint8_t)find_traits(&h, inst);
    HD_EACH_INST (inst, f)
        for (int i = 0; !h.traits[inst->id] && i < inst->count; i++)
            hoist(plan, &h, inst->args[i]);
    if (!h.result_count)
        return NULL;
    plan->recipe = h.recipe;
    f = hd_rewrite(plan->arena, f, (hd_rewrite_rules){.replace = replace, .context = &h});
    return hd_rewrite(plan->arena, f, (hd_rewrite_rules){0}); /* drops what only the results needed */
}
