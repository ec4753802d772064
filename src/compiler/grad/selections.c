/* A loop that *selects* one of its turns' values, such as the largest, has a gradient for only a few turns.
 *
 *     for k in range(n):                  The sweep notes the last turn that changed `best`, and the last
 *         best = max(best, x[k])          that tied with it. Only those, and any between, are gone back
 * through.
 *
 * In all of them but the first, `best` has its final value. So they need no checkpoints.
 */
#include "compiler/grad/reverse.h"

static bool is_extremum(const hd_inst *inst)
{
    return inst->op == HD_OP_MIN || inst->op == HD_OP_MAX;
}

/* Whether a turn leaves `phi` as it is, or replaces it with a value that is not computed from it. */
static bool is_kept_or_replaced(const hd_function *f, const hd_ir_loop *loop, const hd_inst *phi)
{
    const hd_inst *next = phi->args[HD_RETURNING];
    bool merges = next->op == HD_OP_PHI && !next->block->is_header;
    if (!(merges || next->op == HD_OP_SELECT || is_extremum(next)) || next->block->loop != loop)
        return false;
    HD_EACH_IN_LOOP (user, f, loop) {
        bool compares = hd_is_float(phi->type) && hd_ops[user->op].rule == HD_TEST;
        for (int i = 0; i < user->count && !compares; i++)
            if ((user->args[i] == phi && (user != next || (next->op == HD_OP_SELECT && !i))) ||
                (user->args[i] == next && user != phi))
                return false;
    }
    return true;
}

static bool only_computes(const hd_survey *s, const hd_ir_loop *loop)
{
    HD_EACH_IN_LOOP (inst, s->f, loop)
        if ((hd_has(inst, HD_ACTS) && !hd_has(inst, HD_ENDS)) || hd_is_fleeting(s, inst) ||
            (hd_is_access(inst) && hd_region_of(s, inst)->replayed) || inst->op == HD_OP_TWIN)
            return false;
    return true;
}

const hd_inst *hd_find_selection(const hd_survey *s, const hd_ir_loop *loop)
{
    const hd_inst *found = NULL;
    for (int i = 0; i < hd_phi_count(loop->header); i++) {
        const hd_inst *phi = loop->header->insts.at[i];
        hd_induction counter;
        if (hd_find_induction(phi, &counter) && !hd_in_loop(loop, counter.step->block))
            continue;
        if (!is_kept_or_replaced(s->f, loop, phi) || (found && hd_is_float(phi->type)) ||
            hd_is_half(phi->type))
            return NULL;
        found = hd_is_float(phi->type) ? phi : found;
    }
    return found && !s->launch.is_inlined && only_computes(s, loop) ? found : NULL;
}

void hd_make_selection(const hd_reverser *r, hd_loop_record *record, const hd_inst *phi)
{
    hd_function *f = r->f;
    record->selection = (hd_selection){phi, hd_variable_new(f, hd_integer(f, HD_I64, 0)),
                                       hd_variable_new(f, hd_integer(f, HD_I64, 0)),
                                       hd_variable_new(f, hd_real(f, phi->type, 0))};
}

static void set_if(hd_function *f, hd_inst *condition, hd_variable variable, hd_inst *value)
{
    hd_set(f, variable, hd_select(f, condition, value, hd_get(f, variable)));
}

static void begin_loop(const hd_reverser *r, const hd_selection *noted)
{
    hd_set(r->f, noted->first, hd_integer(r->f, HD_I64, 0));
    hd_set(r->f, noted->last, hd_integer(r->f, HD_I64, -1));
    hd_set(r->f, noted->before, hd_forward(r, noted->phi->args[HD_ENTERING]));
}

static void end_turn(const hd_reverser *r, const hd_selection *noted, hd_inst *turn)
{
    hd_function *f = r->f;
    const hd_inst *next = noted->phi->args[HD_RETURNING];
    hd_inst *before = hd_forward(r, noted->phi), *after = hd_forward(r, next);
    hd_inst *has_changed = hd_op2(f, HD_OP_NOT_EQUAL, before, after), *counts = has_changed;
    for (int i = next->op == HD_OP_SELECT; next->op != HD_OP_PHI && i < next->count; i++)
        if (next->args[i] != noted->phi)
            counts = hd_op2(f, HD_OP_OR, counts, hd_op2(f, HD_OP_EQUAL, hd_forward(r, next->args[i]), after));
    set_if(f, has_changed, noted->first, turn);
    set_if(f, has_changed, noted->before, before);
    set_if(f, counts, noted->last, turn);
}

void hd_note_selection(const hd_reverser *r, const hd_block *from, int side)
{
    const hd_block *target = from->next[side];
    const hd_loop_record *record = &r->records[target->loop->header->id];
    const hd_selection *noted = &record->selection;
    if (!noted->phi)
        return;
    const hd_inst *next = noted->phi->args[HD_RETURNING];
    if (target->is_header && target->id > from->id)
        begin_loop(r, noted);
    else if (target->is_header)
        end_turn(r, noted, hd_get(r->f, record->turns));
    else if (next->op == HD_OP_PHI && next->block == target &&
             next->args[from->next_slot[side]] != noted->phi)
        hd_set(r->f, noted->last, hd_get(r->f, record->turns));
}
