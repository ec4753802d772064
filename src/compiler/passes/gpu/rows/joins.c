/* Finds the states of an hd_turn that are reductions, so that threads may each take some of the turns.
 *
 *     count += a[k] > 0                Partial counts are added.
 *     total += a[k]                    So are partial sums of floats, but only under fastmath.
 *     if a[k] > best:                  The better of two partial results wins. If they are equal, the one
 *         best, where = a[k], k        from the earlier turn does; with `>=`, that from the later.
 */
#include "compiler/passes/gpu/rows/turn.h"

static bool is_free(hd_turn *t, const hd_inst *node)
{
    return hd_stage_of(t, node) < HD_SERIAL;
}

/* The op that joins the partial results of `node`, if the state is its operand `side`; else PHI. */
static hd_op join_of(const hd_inst *node, int side, bool fastmath)
{
    bool regroups = fastmath || !hd_is_float(node->type);
    switch (node->op) {
    case HD_OP_MIN:
    case HD_OP_MAX:
    case HD_OP_AND:
    case HD_OP_OR:
    case HD_OP_XOR: return node->op;
    case HD_OP_ADD: return regroups ? HD_OP_ADD : HD_OP_PHI;
    case HD_OP_SUBTRACT: return regroups && side == 0 ? HD_OP_ADD : HD_OP_PHI;
    case HD_OP_FMA: return regroups && side == 2 ? HD_OP_ADD : HD_OP_PHI;
    default: return HD_OP_PHI;
    }
}

/* Whether `node` is the state with free values folded into it, all by `state->join`. */
static bool accumulates(hd_turn *t, hd_state *state, const hd_inst *node, bool fastmath, int *budget)
{
    if (node == state->value || --*budget < 0)
        return node == state->value;
    if (node->op == HD_OP_SELECT)
        return is_free(t, node->args[0]) && accumulates(t, state, node->args[1], fastmath, budget) &&
               accumulates(t, state, node->args[2], fastmath, budget);
    int side = 0, bound = 0;
    for (int i = 0; i < node->count; i++)
        if (!is_free(t, node->args[i])) {
            side = i;
            bound++;
        }
    hd_op join = join_of(node, side, fastmath);
    if (bound != 1 || join == HD_OP_PHI || (state->join != HD_OP_PHI && state->join != join))
        return false;
    state->join = join;
    return accumulates(t, state, node->args[side], fastmath, budget);
}

/* If the state takes a free value under some condition, and else stays, this gives the select. */
static const hd_inst *replacement_of(hd_turn *t, const hd_state *state)
{
    const hd_inst *node = state->next;
    while (node->op == HD_OP_SELECT && node->args[2] == state->value && !is_free(t, node->args[1])) {
        const hd_inst *inner = node->args[1];
        if (inner->op != HD_OP_SELECT || inner->args[0]->op != HD_OP_AND ||
            inner->args[0]->args[0] != node->args[0])
            return NULL;
        node = inner; /* its condition includes the outer one */
    }
    return node->op == HD_OP_SELECT && node->args[2] == state->value ? node : NULL;
}

static bool tests_nan(const hd_inst *node, const hd_inst *value)
{
    return node->op == HD_OP_NOT_EQUAL && node->args[0] == value && node->args[1] == value;
}

/* Gives `better`, if `condition` is NumPy's rule that the first NaN wins:
 * `not isnan(state) and (isnan(offered) or better)`. */
static const hd_inst *without_nan_rule(const hd_inst *condition, const hd_inst *state, const hd_inst *offered)
{
    hd_inst *const *args = condition->args;
    bool matches = condition->op == HD_OP_AND && args[0]->op == HD_OP_NOT &&
                   tests_nan(args[0]->args[0], state) && args[1]->op == HD_OP_OR &&
                   tests_nan(args[1]->args[0], offered) && args[1]->args[1]->op == HD_OP_LESS;
    return matches ? args[1]->args[1] : NULL;
}

/* Sets the leader's test, if `condition` compares it with `offered` and is otherwise free. */
static void find_test(hd_turn *t, hd_state *leader, const hd_inst *condition, const hd_inst *offered)
{
    while (condition->op == HD_OP_AND && (is_free(t, condition->args[0]) || is_free(t, condition->args[1])))
        condition = condition->args[is_free(t, condition->args[0])];
    const hd_inst *state = leader->value, *test = without_nan_rule(condition, state, offered);
    leader->nan_wins = test != NULL;
    test = test ? test : condition;
    hd_inst *const *args = test->args;
    if ((test->op == HD_OP_LESS || test->op == HD_OP_LESS_EQUAL) &&
        ((args[0] == state && args[1] == offered) || (args[1] == state && args[0] == offered)))
        leader->test = test;
}

static bool follows_a_leader(hd_turn *t, hd_state *state)
{
    const hd_inst *own = replacement_of(t, state);
    for (int i = 0; own && i < t->states.count; i++) {
        hd_state *leader = &t->states.at[i];
        const hd_inst *other = replacement_of(t, leader);
        if (!other || other->args[0] != own->args[0])
            continue;
        find_test(t, leader, own->args[0], other->args[1]);
        state->join = HD_OP_SELECT;
        state->leader = i;
        if (leader->test)
            return true;
    }
    return false;
}

static void track_turn(hd_turn *t, int leader)
{
    hd_inst *when = hd_new_input(t, HD_I32, NULL),
            *changes = replacement_of(t, &t->states.at[leader])->args[0];
    hd_node_of(t, when)->on_turn = true;
    hd_inst *next = hd_select(t->f, changes, t->number, when);
    hd_node_of(t, when)->stage = hd_node_of(t, next)->stage = HD_SERIAL;
    t->states.at[leader].when = t->states.count;
    HD_PUSH(t->f->arena, t->states,
            ((hd_state){NULL, when, hd_i32(t->f, -1), next, HD_OP_SELECT, .leader = leader}));
}

bool hd_find_joins(hd_turn *t, bool fastmath)
{
    enum { MOST_VISITED = 256 }; /* selects in a row share operands, so the search could take long */
    HD_EACH (effect, t->effects)
        if (!is_free(t, effect))
            return false;
    int count = t->states.count;
    for (int i = 0; i < count; i++) {
        hd_state *state = &t->states.at[i];
        int budget = MOST_VISITED;
        bool joins = accumulates(t, state, state->next, fastmath, &budget) && state->join != HD_OP_PHI;
        if (!joins && !follows_a_leader(t, state))
            return false;
    }
    for (int i = 0; i < count; i++)
        if (t->states.at[i].test && t->states.at[i].leader == i)
            track_turn(t, i);
    return true;
}
