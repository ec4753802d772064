/* Loads once what several of a thread's points, or several unrolled turns, load from an array that is never
 * written. Constants are first gathered at the end of each sum, so that equal offsets become one value.
 *
 *     v1 = load a[i + 1]                     v1 = load a[i + 1]
 *     v2 = load a[(i + 2) - 1]      ->       v3 = add v1, v1
 *     v3 = add v1, v2
 *
 * NVRTC would find these too, but it takes seconds over a few hundred loads.
 */
#include "base/map.h"
#include "compiler/passes/gpu/layout.h"

typedef struct known_load {
    const hd_inst *old;
    hd_inst *made;
    const struct known_load *earlier; /* at the same offset */
} known_load;

typedef struct {
    const hd_kernel_plan *plan;
    hd_map *loads; /* from an offset in the new function to its latest known_load */
} reuse;

static bool adds_constant(const hd_inst *inst)
{
    bool adds = (inst->op == HD_OP_ADD || inst->op == HD_OP_SUBTRACT) && inst->type == HD_I32 && inst->proved;
    return adds && hd_is_const(inst->args[1]) && inst->args[1]->number > -HD_SMALL &&
           inst->args[1]->number < HD_SMALL;
}

static int64_t added_constant(const hd_inst *sum)
{
    return sum->op == HD_OP_ADD ? sum->args[1]->number : -sum->args[1]->number;
}

static hd_inst *gather_constants(hd_function *f, const hd_inst *sum)
{
    hd_inst *rest = sum->args[0];
    bool nested = adds_constant(rest);
    int64_t constant = added_constant(sum) + (nested ? added_constant(rest) : 0);
    return hd_exact(f, HD_OP_ADD, nested ? rest->args[0] : rest, hd_integer(f, HD_I32, constant));
}

/* `start + (i + 2) * 1` becomes `(start + i) + 2`, so that a row's loads differ only in a constant. An offset
 * is at most HD_SMALL, so the new sum cannot overflow. */
static hd_inst *gather_in_offset(hd_function *f, hd_inst model)
{
    const hd_inst *index = model.args[HD_OFFSET_INDEX], *stride = model.args[HD_OFFSET_STRIDE];
    int64_t constant =
        adds_constant(index) && hd_is_const(stride) ? added_constant(index) * stride->number : 0;
    if (!model.proved || !constant || constant <= -HD_SMALL / 2 || constant >= HD_SMALL / 2)
        return NULL;
    model.args[HD_OFFSET_INDEX] = index->args[0];
    return hd_exact(f, HD_OP_ADD, hd_add(f, model), hd_i32(f, (int)constant));
}

static hd_inst *load_once(hd_rewriter *r, const hd_inst *old, hd_inst model)
{
    hd_arena *arena = r->to->arena;
    hd_map *loads = ((const reuse *)r->rules.context)->loads;
    const known_load *latest = hd_map_get(loads, hd_offset(&model));
    for (const known_load *known = latest; known; known = known->earlier)
        if (hd_base(known->made) == hd_base(&model) && hd_extent(known->made) == hd_extent(&model) &&
            known->made->type == model.type && known->made->bits == model.bits &&
            hd_dominates(known->old->block, old->block))
            return known->made;
    known_load made = {old, hd_add(r->to, model), latest};
    hd_map_set(arena, loads, hd_offset(&model), hd_copy(arena, &made, sizeof made));
    return made.made;
}

static hd_inst *replace(hd_rewriter *r, const hd_inst *old)
{
    if (old->op == HD_OP_LOAD && hd_is_read_only(((const reuse *)r->rules.context)->plan, old))
        return load_once(r, old, hd_mapped_model(r, old));
    if (old->op == HD_OP_OFFSET && ((const reuse *)r->rules.context)->plan->assumed->small_arrays)
        return gather_in_offset(r->to, hd_mapped_model(r, old));
    if ((old->op != HD_OP_ADD && old->op != HD_OP_SUBTRACT) || old->rare)
        return NULL;
    hd_inst model = hd_mapped_model(r, old);
    hd_inst *swapped[] = {model.args[1], model.args[0]};
    model.args = old->op == HD_OP_ADD && hd_is_const(model.args[0]) ? swapped : model.args;
    return adds_constant(&model) ? gather_constants(r->to, &model) : NULL;
}

hd_function *hd_reuse_loads(hd_kernel_plan *plan)
{
    hd_map loads = {0};
    plan->f =
        hd_rewrite(plan->arena, plan->f, (hd_rewrite_rules){replace, .context = &(reuse){plan, &loads}});
    return hd_tidy(plan);
}
