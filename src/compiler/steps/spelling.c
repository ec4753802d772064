/* What the source calls a value, worked out from the steps, since a kernel need not have any source. */
#include "compiler/steps/code.h"

#include "base/text.h"

enum { DEEPEST = 6, MOST_ITEMS = 8, LONGEST_SIDE = 100 };

static const char unknown[] = "...";

/* The step that control came from; past a jump or an exit, that is a jump to here. */
static int step_before(const hd_code *code, int at)
{
    const hd_step *steps = code->steps.at;
    hd_step_kind kind = at ? steps[at - 1].kind : HD_STEP_POP;
    if (kind != HD_STEP_JUMP && (kind < HD_STEP_RETURN || kind > HD_STEP_UNSUPPORTED))
        return at - 1;
    int from = at - 1;
    while (from >= 0 && !(hd_step_jumps(&steps[from]) && steps[from].arg == at))
        from--;
    return from;
}

static int swapped(const hd_step *swap, int depth)
{
    return !depth ? swap->arg - 1 : depth == swap->arg - 1 ? 0 : depth;
}

/* The step that made the item which lies under `depth` others when step `at` starts; or -1. */
static int find_maker(const hd_code *code, int at, int depth)
{
    for (int before; (before = step_before(code, at)) >= 0; at = before) {
        const hd_step *step = &code->steps.at[before];
        if (step->kind == HD_STEP_COPY)
            depth = depth ? depth - 1 : step->arg - 1;
        else if (step->kind == HD_STEP_SWAP)
            depth = swapped(step, depth);
        else if (depth < hd_step_pushes(step))
            return before;
        else
            depth += hd_step_pops(step) - hd_step_pushes(step);
    }
    return -1;
}

/* Whether the step gives only one side of a conditional expression. */
static bool is_one_side(const hd_code *code, int at)
{
    for (int from = at - 1; from >= 0 && from > at - LONGEST_SIDE; from--)
        if (hd_step_jumps(&code->steps.at[from]) && code->steps.at[from].arg == at + 1)
            return true;
    return false;
}

static const char *spell_constant(hd_arena *arena, hd_literal literal)
{
    if (literal.type->kind == HD_STRING)
        return hd_format(arena, "'%s'", literal.type->text);
    if (literal.type->kind == HD_NUMBER && literal.type->scalar == HD_I64 && literal.bits)
        return hd_format(arena, "%lld", (long long)literal.bits[0]);
    const hd_type *type = literal.type;
    if ((type->kind != HD_TUPLE && type->kind != HD_SLICE) || !type->count || type->count > MOST_ITEMS)
        return type->kind == HD_NONE ? "" : unknown;
    hd_text items = {.arena = arena};
    int count = type->kind == HD_SLICE && type->items[2]->kind == HD_NONE ? 2 : type->count;
    for (int i = 0, part = 0; i < count; part += type->items[i++]->part_count) {
        hd_text_add(&items, !i ? "" : type->kind == HD_TUPLE ? ", " : ":");
        hd_text_add(&items, spell_constant(arena, (hd_literal){type->items[i],
                                                               literal.bits ? literal.bits + part : NULL}));
    }
    return hd_text_string(&items);
}

static const char *spell(hd_arena *arena, const hd_code *code, int user, int depth, int nesting)
{
    int at = nesting < DEEPEST ? find_maker(code, user, depth) : -1;
    if (at < 0 || is_one_side(code, at))
        return unknown;
    const hd_step *step = &code->steps.at[at];
    hd_text items = {.arena = arena};
    switch (step->kind) {
    case HD_STEP_LOAD: return code->locals.at[step->arg];
    case HD_STEP_GLOBAL:
    case HD_STEP_CELL: return step->name;
    case HD_STEP_CONSTANT: return spell_constant(arena, step->literal);
    case HD_STEP_ATTRIBUTE:
        return hd_format(arena, "%s.%s", spell(arena, code, at, 0, nesting + 1), step->name);
    case HD_STEP_GET_ITEM:
        return hd_format(arena, "%s[%s]", spell(arena, code, at, 1, nesting + 1),
                         spell(arena, code, at, 0, nesting + 1));
    case HD_STEP_TUPLE:
    case HD_STEP_SLICE:
        for (int i = step->arg - 1; i >= 0 && step->arg <= MOST_ITEMS; i--) {
            hd_text_add(&items, spell(arena, code, at, i, nesting + 1));
            hd_text_add(&items, !i ? "" : step->kind == HD_STEP_TUPLE ? ", " : ":");
        }
        return items.length ? hd_text_string(&items) : unknown;
    default: return unknown;
    }
}

const char *hd_spell_operand(hd_arena *arena, const hd_code *code, const hd_step *step, int depth)
{
    const char *spelling = spell(arena, code, (int)(step - code->steps.at), depth, 0);
    return *spelling == '.' || !*spelling ? NULL : spelling;
}

const char *hd_spell_target(const hd_code *code, const hd_step *step)
{
    const hd_step *end = code->steps.at + code->steps.count;
    for (int depth = 0; ++step < end && !hd_step_jumps(step);) {
        if (step->kind == HD_STEP_SWAP)
            depth = swapped(step, depth);
        else if (depth < hd_step_pops(step))
            return step->kind == HD_STEP_STORE ? code->locals.at[step->arg] : NULL;
        else
            depth += hd_step_pushes(step) - hd_step_pops(step);
    }
    return NULL;
}

/* SSA alone cannot tell: after `b = a`, both names are one value. */
hd_assignee hd_find_assignee(const hd_code *code, const hd_step *step, int from_top)
{
    hd_assignee found = {.variable = -1};
    int at = find_maker(code, (int)(step - code->steps.at), from_top);
    for (; at >= 0 && !is_one_side(code, at); found.depth++) {
        step = &code->steps.at[at];
        if (step->kind != HD_STEP_GET_ITEM && step->kind != HD_STEP_ATTRIBUTE)
            return (hd_assignee){step->kind == HD_STEP_LOAD ? step->arg : -1, found.depth};
        at = find_maker(code, at, hd_step_pops(step) - 1);
    }
    return found;
}

const hd_step *hd_find_update(const hd_step *assignment)
{
    const hd_step *step = assignment - 1;
    while (step->kind == HD_STEP_SWAP)
        step--;
    return step < assignment - 1 && step->kind == HD_STEP_BINARY && step->name ? step : NULL;
}
