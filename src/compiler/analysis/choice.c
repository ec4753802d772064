/* Judges a function that returns one of two floats, by comparing them.
 *
 * Such a function can tell only so much about its arguments: their order, and whether each is infinite or
 * NaN. So running it on a few samples shows all that it does.
 */
#include "compiler/routine.h"

#include <math.h>

/* Three finite numbers give every order of three arguments, and the zeros show which of two equals is kept.
 */
static const double samples[] = {-INFINITY, -0.0, 0.0, 1, 2, INFINITY, NAN};
enum { SAMPLE_COUNT = HD_COUNT(samples), NOT_UNDERSTOOD = -1 };

/* For each pair of samples, the position of the one that is returned. */
typedef struct {
    int of[SAMPLE_COUNT][SAMPLE_COUNT];
} picks;

typedef struct {
    const hd_program *program;
    int arguments[2];
    int *values; /* by id: the position of a sample, or a bool */
} trial;

static bool compare(hd_op op, double a, double b)
{
    switch (op) {
    case HD_OP_LESS: return a < b;
    case HD_OP_LESS_EQUAL: return a <= b;
    case HD_OP_EQUAL: return a == b;
    case HD_OP_NOT_EQUAL: return a != b;
    case HD_OP_ISNAN: return isnan(a);
    case HD_OP_ISINF: return isinf(a);
    default: return isfinite(a);
    }
}

static int value_of(const trial *t, const hd_inst *inst)
{
    return hd_is_const(inst) ? inst->bits != 0 : t->values[inst->id];
}

/* `edge` is the position, among its block's predecessors, of the one that control came from. */
static int evaluate(const trial *t, const hd_inst *inst, int edge)
{
    if (inst->op == HD_OP_LOAD)
        return t->arguments[hd_base(inst)->number != t->program->arrays.at[1].slot];
    if (inst->op == HD_OP_PHI || inst->op == HD_OP_STORE)
        return value_of(t, inst->op == HD_OP_PHI ? inst->args[edge] : hd_stored(inst));
    if (!inst->count)
        return 0;
    int first = value_of(t, inst->args[0]), last = value_of(t, inst->args[inst->count - 1]);
    if (hd_is_float(inst->args[0]->type)) /* a test or a conversion */
        return inst->type == HD_BOOL ? compare(inst->op, samples[first], samples[last]) : first;
    switch (inst->op) {
    case HD_OP_BRANCH: return first;
    case HD_OP_SELECT: return first ? value_of(t, inst->args[1]) : last;
    case HD_OP_NOT: return !first;
    case HD_OP_AND: return first && last;
    case HD_OP_OR: return first || last;
    case HD_OP_XOR: return first != last;
    default: return NOT_UNDERSTOOD;
    }
}

static int run(const trial *t)
{
    int stored = NOT_UNDERSTOOD, edge = 0;
    for (const hd_block *block = t->program->body->blocks.at[0]; block;) {
        HD_EACH (inst, block->insts) {
            t->values[inst->id] = evaluate(t, inst, edge);
            if (t->values[inst->id] == NOT_UNDERSTOOD)
                return NOT_UNDERSTOOD;
            stored = inst->op == HD_OP_STORE ? t->values[inst->id] : stored;
        }
        int side = block->next_count == 2 && !t->values[hd_terminator(block)->id];
        edge = block->next_slot[side];
        block = block->next_count ? block->next[side] : NULL;
    }
    return stored;
}

static bool is_associative(const picks *p)
{
    for (int a = 0; a < SAMPLE_COUNT; a++)
        for (int b = 0; b < SAMPLE_COUNT; b++)
            for (int c = 0; c < SAMPLE_COUNT; c++)
                if (p->of[p->of[a][b]][c] != p->of[a][p->of[b][c]])
                    return false;
    return true;
}

static bool behaves_as(const picks *p, hd_extremum form)
{
    for (int a = 0; a < SAMPLE_COUNT; a++)
        for (int b = 0; b < SAMPLE_COUNT; b++) {
            int winner = form.first_by_default ? b : a, other = form.first_by_default ? a : b;
            bool wins =
                compare(form.or_equal ? HD_OP_LESS_EQUAL : HD_OP_LESS,
                        samples[form.greatest ? other : winner], samples[form.greatest ? winner : other]);
            if (p->of[a][b] != (wins ? winner : other))
                return false;
        }
    return true;
}

/* Whether, of two numbers that differ, it picks the same in either order. */
static bool is_symmetric(const picks *p)
{
    for (int a = 0; a < SAMPLE_COUNT; a++)
        for (int b = 0; b < SAMPLE_COUNT; b++)
            if (samples[a] < samples[b] && p->of[a][b] != p->of[b][a])
                return false;
    return true;
}

hd_grouping hd_judge_choice(hd_arena *arena, const hd_program *program)
{
    picks p;
    int *values = HD_NEW(arena, int, program->body->inst_count);
    for (int a = 0; a < SAMPLE_COUNT; a++)
        for (int b = 0; b < SAMPLE_COUNT; b++) {
            p.of[a][b] = run(&(trial){program, {a, b}, values});
            if (p.of[a][b] == NOT_UNDERSTOOD)
                return (hd_grouping){HD_FROM_THE_LEFT, .chooses = true};
        }
    if (is_associative(&p))
        return (hd_grouping){HD_ASSOCIATIVE, .chooses = true,
                             .role = is_symmetric(&p) ? HD_FINDS_EXTREMUM : HD_COMBINES};
    for (int bits = 0; bits < 8; bits++) {
        hd_extremum form = {bits & 1, bits & 2, bits & 4};
        if (behaves_as(&p, form))
            return (hd_grouping){HD_ASSOCIATIVE_WITHOUT_NAN, true, form, HD_FINDS_EXTREMUM};
    }
    return (hd_grouping){HD_FROM_THE_LEFT, .chooses = true};
}
