/* What each phase takes from the others, and which of a block's threads have anything to do in it.
 *
 *     t = cuda.threadIdx.x             `t` is made again in the second phase, and `x` comes from the frame.
 *     x = a[t]                         That phase has the gate `t < n`, so it visits only the gangs that
 *     cuda.syncthreads()               have one of the first n threads.
 *     if t < n:
 *         a[t + 1] = x
 */
#include "compiler/passes/cpu/gang/gang.h"

static bool is_order(const hd_inst *inst)
{
    return inst->op == HD_OP_LESS || inst->op == HD_OP_LESS_EQUAL || inst->op == HD_OP_EQUAL ||
           inst->op == HD_OP_NOT_EQUAL;
}

static bool is_at_hand(const hd_gang *g, const hd_inst *value)
{
    return !value->block || hd_form_of(g, value)->home == HD_COMMON ||
           hd_form_of(g, value)->home == HD_REMADE;
}

/* Whether it takes no more than an addition or two to compute `inst` again. */
static bool is_quickly_remade(const hd_gang *g, const hd_inst *inst)
{
    bool is_linear = inst->op == HD_OP_CONVERT || inst->op == HD_OP_ADD || inst->op == HD_OP_SUBTRACT ||
                     inst->op == HD_OP_MULTIPLY || inst->op == HD_OP_OFFSET;
    bool quick = is_linear ? hd_is_even(hd_form_of(g, inst)) : is_order(inst) || inst->op == HD_OP_NOT;
    for (int i = 0; quick && i < inst->count; i++)
        quick = is_at_hand(g, inst->args[i]);
    return quick;
}

static bool is_entry_phi(const hd_gang *g, const hd_inst *inst)
{
    return inst->op == HD_OP_PHI &&
           g->phases.at[hd_form_of(g, inst)->phase].insts.at[0]->block == inst->block;
}

static void import(hd_gang *g, hd_phase *phase, const hd_inst *value, bool *imported)
{
    hd_form *form = &g->forms[value->id];
    bool is_made_here = &g->phases.at[form->phase] == phase && !is_entry_phi(g, value);
    if (!value->block || form->home == HD_COMMON || is_made_here || imported[value->id])
        return;
    imported[value->id] = true;
    if (form->home != HD_REMADE)
        form->home = HD_FRAMED;
    /* A value that each loop over lanes works out again needs its operands too. */
    for (int i = 0; i < value->count && (form->home == HD_REMADE || (!form->held && !hd_is_even(form))); i++)
        import(g, phase, value->args[i], imported);
    HD_PUSH(g->arena, phase->imports, (hd_inst *)value);
}

static void find_imports(hd_gang *g, hd_phase *phase)
{
    bool *imported = HD_NEW(g->arena, bool, g->f->inst_count);
    HD_EACH (inst, phase->insts) {
        for (int i = 0; i < inst->count && inst->op != HD_OP_PHI; i++)
            import(g, phase, inst->args[i], imported);
        const hd_block *block = inst->block;
        if (inst->op != HD_OP_JUMP || g->schedule.idle[block->next[0]->id])
            continue;
        for (int i = 0; i < hd_phi_count(block->next[0]); i++)
            import(g, phase, block->next[0]->insts.at[i]->args[block->next_slot[0]], imported);
    }
}

static bool ends_threads(const hd_gang *g, const hd_inst *inst)
{
    bool ends = hd_has(inst, HD_ENDS) && !inst->block->next_count;
    for (int side = 0; hd_has(inst, HD_ENDS) && side < inst->block->next_count; side++)
        ends |= g->schedule.idle[inst->block->next[side]->id];
    return ends;
}

/* Whether a gang that comes to `inst` has to leave a trace of that: in memory, or for a later phase. */
static bool leaves_trace(const hd_gang *g, const hd_phase *phase, const hd_inst *inst)
{
    const hd_block *block = inst->block;
    if (inst == phase->exit && inst->op == HD_OP_JUMP)
        for (int i = 0; i < hd_phi_count(block->next[0]); i++)
            if (hd_form_of(g, block->next[0]->insts.at[i])->home == HD_FRAMED)
                return true;
    if (hd_has(inst, HD_ENDS))
        return inst->op == HD_OP_RAISE || (phase->exit && ends_threads(g, inst));
    return hd_has(inst, HD_READS | HD_WRITES) || inst->op == HD_OP_POLL ||
           (hd_form_of(g, inst)->home == HD_FRAMED && !is_entry_phi(g, inst));
}

/* Whether threads that start `block` go straight to the phase's end, with nothing to do on the way. */
static bool is_bypass(const hd_gang *g, const hd_phase *phase, const hd_block *block)
{
    if (g->schedule.idle[block->id])
        return !phase->exit;
    HD_EACH (inst, block->insts) {
        if (leaves_trace(g, phase, inst))
            return false;
        if (inst == phase->exit)
            return true;
    }
    return !block->is_header && block->next_count == 1 && is_bypass(g, phase, block->next[0]);
}

static bool is_solvable(const hd_gang *g, const hd_inst *test, bool truth)
{
    bool solvable = is_order(test) && test->op != (truth ? HD_OP_NOT_EQUAL : HD_OP_EQUAL);
    for (int i = 0; solvable && i < 2; i++) {
        const hd_inst *arg = test->args[i];
        solvable = hd_is_integer(arg->type) && arg->type != HD_U64 && is_at_hand(g, arg) &&
                   hd_is_even(hd_form_of(g, arg));
    }
    return solvable;
}

/* The gate is the phase's first branch, if nothing happens before it or on one of its sides. */
static void find_gate(const hd_gang *g, hd_phase *phase)
{
    const hd_inst *branch = NULL;
    HD_EACH (inst, phase->insts) {
        if (leaves_trace(g, phase, inst) || inst == phase->exit)
            return;
        if (inst->op == HD_OP_JUMP && inst->block->next[0]->preds.count == 1)
            continue;
        if (hd_has(inst, HD_ENDS)) {
            branch = inst;
            break;
        }
    }
    for (int side = 0; branch && branch->op == HD_OP_BRANCH && side < 2; side++) {
        const hd_inst *test = hd_condition(branch);
        bool negated = test->op == HD_OP_NOT, truth = side != negated;
        test = negated ? test->args[0] : test;
        if (is_bypass(g, phase, branch->block->next[side]) && is_solvable(g, test, truth)) {
            phase->gate = test;
            phase->truth = truth;
        }
    }
}

static void describe(const hd_gang *g, hd_phase *phase)
{
    const hd_inst *last = phase->insts.at[phase->insts.count - 1];
    if (!hd_has(last, HD_ENDS) || hd_leaves_phase(g, last->block, 0) || hd_leaves_phase(g, last->block, 1))
        phase->exit = last;
    HD_EACH (inst, phase->insts) {
        const hd_block *block = inst->block;
        phase->thins |= phase->exit && ends_threads(g, inst);
        phase->loops |= inst->op == HD_OP_JUMP && block->next[0]->id <= block->id && inst != phase->exit;
        phase->pauses |= inst->op == HD_OP_POLL;
        phase->works |= phase->loops || leaves_trace(g, phase, inst);
    }
    if (!phase->thins)
        find_gate(g, phase);
}

void hd_describe_phases(hd_gang *g)
{
    HD_EACH_INST (inst, g->f)
        if (hd_form_of(g, inst)->home != HD_COMMON && is_quickly_remade(g, inst))
            g->forms[inst->id].home = HD_REMADE;
    for (int i = 0; i < g->phases.count; i++)
        find_imports(g, &g->phases.at[i]);
    for (int i = 0; i < g->phases.count; i++)
        describe(g, &g->phases.at[i]);
}
