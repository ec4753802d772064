/* Gives every access one array, which is known when compiling. A pointer that depends on the path taken, as
 * after `a, b = b, a`, becomes an integer: a tag for its array, above the distance from that array's base.
 *
 *     p = phi a, b                  p = phi 0, 1 << 48
 *     v = load p[i]        ->       if p >> 48 == 0:  v = load a[i]
 *                                   else:             v = load b[i]
 */
#include "compiler/grad/survey.h"

enum { TAG_SHIFT = 48 };
/* A stray pointer may lie before its array, and this keeps its distance out of the tag. */
static const int64_t bias = (int64_t)1 << (TAG_SHIFT - 1);

typedef struct {
    hd_function *f;
    hd_insts bases;    /* by tag */
    hd_insts *targets; /* by the id of a merged pointer: the bases that it may point into */
} resolving;

static bool is_merged(const hd_inst *pointer)
{
    hd_op op = hd_origin(pointer)->op;
    return pointer->type == HD_PTR && (op == HD_OP_PHI || op == HD_OP_SELECT);
}

static int place_in(hd_arena *arena, hd_insts *list, const hd_inst *item)
{
    HD_EACH (known, *list)
        if (known == item)
            return known_at;
    HD_PUSH(arena, *list, (hd_inst *)item);
    return list->count - 1;
}

static void find_targets(resolving *r, hd_insts merged)
{
    hd_arena *arena = r->f->arena;
    for (int before = -1, total = 0; total != before;) {
        before = total;
        total = 0;
        HD_EACH (pointer, merged) {
            hd_insts *targets = &r->targets[pointer->id];
            for (int i = 0; i < pointer->count; i++)
                if (is_merged(pointer->args[i]))
                    HD_EACH (base, r->targets[pointer->args[i]->id])
                        place_in(arena, targets, base);
                else if (pointer->args[i]->type == HD_PTR)
                    place_in(arena, targets, hd_origin(pointer->args[i]));
            total += targets->count;
        }
    }
}

static hd_inst *distance_of(hd_function *f, const hd_inst *address)
{
    return hd_op2(f, HD_OP_MULTIPLY, hd_convert(f, hd_offset(address), HD_I64),
                  address->args[HD_ACCESS_VALUE]);
}

/* For a pointer that is not merged. */
static hd_inst *encode(resolving *r, const hd_inst *pointer)
{
    hd_function *f = r->f;
    if (pointer->op != HD_OP_ADDRESS)
        return hd_integer(f, HD_I64, ((int64_t)place_in(f->arena, &r->bases, pointer) << TAG_SHIFT) + bias);
    hd_inst *start = encode(r, hd_base(pointer));
    return hd_op2(f, HD_OP_ADD, start, distance_of(f, pointer));
}

static void make_integer(resolving *r, hd_inst *pointer)
{
    for (int i = 0; i < pointer->count; i++) {
        if (pointer->args[i]->type != HD_PTR)
            continue;
        hd_insert_before(r->f,
                         pointer->op == HD_OP_PHI ? hd_terminator(pointer->block->preds.at[i]) : pointer);
        pointer->args[i] = encode(r, pointer->args[i]);
    }
    if (pointer->op != HD_OP_ADDRESS)
        return;
    hd_insert_before(r->f, pointer);
    pointer->args[1] = distance_of(r->f, pointer);
    pointer->op = HD_OP_ADD;
    pointer->count = 2;
    pointer->bits = 0;
    pointer->proved = false;
}

static hd_inst *decode(hd_rewriter *w, const hd_inst *base, hd_inst *code)
{
    hd_function *f = w->to;
    hd_inst *low = hd_op2(f, HD_OP_AND, code, hd_integer(f, HD_I64, 2 * bias - 1));
    hd_inst *args[] = {hd_mapped(w, base), hd_op2(f, HD_OP_SUBTRACT, low, hd_integer(f, HD_I64, bias)),
                       hd_integer(f, HD_I64, 0), hd_integer(f, HD_I64, 1)};
    return hd_add(f, (hd_inst){HD_OP_ADDRESS, HD_PTR, .count = HD_COUNT(args), .args = args});
}

/* The rewrite shares pure instructions throughout an old block, so none may be made inside a new branch. */
static hd_inst *use_each_target(hd_rewriter *w, const hd_inst *old, hd_insts targets)
{
    resolving *r = (resolving *)w->rules.context;
    hd_function *f = w->to;
    hd_inst model = hd_mapped_model(w, old), *code = model.args[0], *made = NULL;
    hd_inst *tag = hd_op2(f, HD_OP_SHIFT_RIGHT, code, hd_integer(f, HD_I64, TAG_SHIFT));
    hd_variable result =
        old->type == HD_VOID ? (hd_variable){0} : hd_variable_new(f, hd_integer(f, old->type, 0));
    HD_EACH (base, targets) {
        model.args[0] = decode(w, base, code);
        hd_inst *is_it =
            hd_op2(f, HD_OP_EQUAL, tag, hd_integer(f, HD_I64, place_in(f->arena, &r->bases, base)));
        made = hd_has(old, HD_READS | HD_ACTS) ? NULL : hd_add(f, model);
        hd_block *otherwise = hd_begin_if(f, is_it);
        made = made ? made : hd_add(f, model);
        if (result.base)
            hd_set(f, result, made);
        hd_end_if(f, hd_begin_else(f, otherwise));
    }
    return result.base ? hd_get(f, result) : made;
}

static hd_inst *resolve(hd_rewriter *w, const hd_inst *old)
{
    const resolving *r = w->rules.context;
    bool follows = hd_is_access(old) || old->op == HD_OP_ADDRESS_BITS || old->op == HD_OP_EXPOSE;
    hd_insts targets = follows && old->args[0]->type != HD_PTR ? r->targets[old->args[0]->id] : (hd_insts){0};
    return targets.count ? use_each_target(w, old, targets) : NULL;
}

/* Whether each use of a merged pointer is one that can be resolved. */
static bool can_resolve(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++) {
            bool passes_on = inst->op == HD_OP_PHI || inst->op == HD_OP_SELECT;
            bool follows = hd_ops[inst->op].rule == HD_ACCESS || inst->op == HD_OP_ADDRESS_BITS ||
                           inst->op == HD_OP_EXPOSE;
            if (is_merged(inst->args[i])
                    ? !passes_on && !follows
                    : passes_on && inst->type == HD_PTR && inst->args[i]->type == HD_PTR &&
                          hd_origin(inst->args[i])->block)
                return false;
        }
    return true;
}

hd_function *hd_resolve_pointers(hd_kernel_plan *plan)
{
    hd_function *f = hd_editable(plan);
    hd_insts merged = {0};
    HD_EACH_INST (inst, f)
        if (is_merged(inst))
            HD_PUSH(plan->arena, merged, inst);
    if (!merged.count || !can_resolve(f))
        return f;
    resolving r = {f, .targets = HD_NEW(plan->arena, hd_insts, f->inst_count)};
    find_targets(&r, merged);
    HD_EACH (pointer, merged)
        pointer->type = HD_I64;
    HD_EACH (pointer, merged)
        make_integer(&r, pointer);
    f->before = NULL;
    f->rescales = true;
    plan->f = plan->own = hd_rewrite(plan->arena, f, (hd_rewrite_rules){resolve, .context = &r});
    hd_function *promoted = hd_promote_variables(plan);
    return promoted ? promoted : plan->own;
}
