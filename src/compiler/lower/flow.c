/* Control flow: branches, joins, returns, and the retries that find a loop's types. */
#include "compiler/lower/expressions.h"

#include <string.h>

/* Steps count too, since those that work on constants leave no instruction. */
enum { MOST_STEPS = 1000000, MOST_INSTRUCTIONS = 2000000 };

/* A lowered block that waits for its jump, since the conversions before that depend on the other ways in. */
typedef struct {
    hd_block *block; /* NULL if this way is never taken */
    int length;
    hd_value *values; /* one for each variable that merges */
    const hd_place *place;
} way;

typedef struct {
    way *ways; /* one for each predecessor */
    way returning;
    /* Of a loop header. */
    way before_loop;
    int blocks_before_loop;
    hd_block *header;
    const hd_type **types; /* its phis' types, which only widen */
} block_state;

typedef struct hd_body {
    hd_lowering *l;
    const hd_function *ssa;
    const hd_value *args;
    const hd_type *declared_result;
    hd_value *values;
    block_state *states;
    const hd_block **loops; /* hd_enclosing_loops, once some loop is lowered again */
    /* A variable that is undefined now may get a type from a back edge, so its use is not yet an error. */
    const hd_inst *undefined_use;
    const char *undefined_name;
} body;

static void move_to(hd_lowering *l, const hd_inst *inst)
{
    l->f->place = l->frame->code->internal && l->frame->caller ? l->frame->call_place : inst->place;
}

static way suspend(hd_lowering *l, hd_value *values)
{
    return (way){l->f->block, l->f->block->insts.count, values, l->f->place};
}

/* Forgets whatever an earlier try at a loop put after the way's own code. */
static void resume(hd_lowering *l, way in)
{
    l->f->block = in.block;
    in.block->insts.count = in.length;
    in.block->next_count = 0;
}

static const hd_type *join_types(hd_lowering *l, const hd_type *a, const hd_type *b, const char *variable)
{
    const hd_type *joined = a ? hd_type_join(l->arena, a, b) : b;
    if (joined || !a)
        return joined;
    const char *subject = variable ? hd_format(l->arena, "the variable '%s'", variable) : "this value";
    if (a->kind == HD_STRING && b->kind == HD_STRING)
        return hd_static_type(
            l->arena, HD_CONFLICT,
            hd_format(l->arena, "strings are constants, but %s is '%s' on one path and '%s' on another",
                      subject, a->text, b->text),
            NULL);
    const hd_type *both[] = {a, b}; /* storing an array expression in them may settle it */
    hd_type conflict = {HD_CONFLICT, .items = hd_copy(l->arena, (void *)both, sizeof both),
                        .text = hd_format(l->arena, "%s is %s on one path and %s on another", subject,
                                          hd_type_name(l->arena, a), hd_type_name(l->arena, b))};
    return hd_copy(l->arena, &conflict, sizeof conflict);
}

static const char *variable_of(const hd_block *block, int phi)
{
    return block ? block->insts.at[phi]->text : NULL;
}

/* Notes that `a` and `b` meet in a phi of `block`, the latter by way of the predecessor `slot`. */
static void note_merging(hd_lowering *l, const hd_block *block, int phi, int slot, const hd_type *a,
                         const hd_type *b, hd_insts choices)
{
    const char *variable = variable_of(block, phi);
    const hd_inst *given = block->insts.at[phi]->args[slot];
    bool made_on_the_way = given->block && given->block->id > block->dominator->id && given->op != HD_OP_PHI;
    const hd_place *place = made_on_the_way ? given->place : hd_terminator(block->preds.at[slot])->place;
    hd_note_join(l, place, variable ? hd_format(l->arena, "the variable '%s'", variable) : "this value", a, b,
                 choices);
}

static hd_insts choices_of(hd_lowering *l, int way_count, const way *ways, int index)
{
    hd_insts choices = {0};
    for (int w = 0; w < way_count; w++)
        for (int part = 0; ways[w].block && part < ways[w].values[index].type->part_count; part++)
            HD_PUSH(l->arena, choices, ways[w].values[index].parts[part]);
    return choices;
}

/* Notes where value `index` of the ways turns from integers to `joined`, unless some way has that type
 * already.
 */
static void note_rounding(hd_lowering *l, int way_count, const way *ways, int index, const hd_type *joined,
                          const hd_block *names)
{
    for (int w = 0; w < way_count; w++)
        if (ways[w].block && hd_type_equal(ways[w].values[index].type, joined))
            return;
    const hd_type *before = NULL;
    for (int w = 0; w < way_count && joined->kind != HD_CONFLICT; w++) {
        if (!ways[w].block)
            continue;
        const hd_type *type = ways[w].values[index].type;
        bool rounds = before && hd_join_rounds(before, type);
        if (rounds && names)
            note_merging(l, names, index, w, before, type, choices_of(l, way_count, ways, index));
        else if (rounds)
            hd_note_join(l, ways[w].place, index ? "a nonlocal variable" : "the function's result", before,
                         type, choices_of(l, way_count, ways, index));
        before = join_types(l, before, type, NULL);
    }
}

static hd_inst *merge_part(hd_lowering *l, int count, hd_value *const *values, int index, int part)
{
    hd_inst *first = values[0][index].parts[part];
    int same = 1;
    while (same < count && values[same][index].parts[part] == first)
        same++;
    if (same == count)
        return first;
    hd_inst *phi = hd_phi(l->f, first->type, count, NULL);
    for (int i = 0; i < count; i++)
        phi->args[phi->count++] = values[i][index].parts[part];
    return phi;
}

static hd_value *cast_all(hd_lowering *l, int count, const hd_value *values, const hd_type *const *types)
{
    hd_value *cast = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++) {
        cast[i] = hd_cast(l, values[i], types[i]);
        hd_note_widening_join(l, values[i], cast[i]);
    }
    return cast;
}

/* Brings the ways together in a new block, and returns their `count` merged values; NULL if none is taken. */
static hd_value *join(hd_lowering *l, int way_count, const way *ways, int count, const hd_block *names)
{
    HD_LIST(way) taken = {0};
    const hd_type **types = HD_NEW(l->arena, const hd_type *, count);
    for (int w = 0; w < way_count; w++)
        if (ways[w].block) {
            HD_PUSH(l->arena, taken, ways[w]);
            for (int i = 0; i < count; i++)
                types[i] = join_types(l, types[i], ways[w].values[i].type, variable_of(names, i));
        }
    l->f->block = NULL;
    if (!taken.count)
        return NULL;
    for (int i = 0; i < count; i++)
        note_rounding(l, way_count, ways, i, types[i], names);

    hd_block *block = hd_block_new(l->f);
    hd_value **cast = HD_NEW(l->arena, hd_value *, taken.count);
    HD_EACH (in, taken) {
        resume(l, in);
        cast[in_at] = cast_all(l, count, in.values, types);
        hd_jump(l->f, block);
    }
    hd_block_start(l->f, block);
    hd_value *merged = HD_NEW(l->arena, hd_value, count);
    for (int i = 0; i < count; i++) {
        merged[i] = (hd_value){types[i], HD_NEW(l->arena, hd_inst *, types[i]->part_count)};
        for (int part = 0; part < types[i]->part_count; part++)
            merged[i].parts[part] = merge_part(l, taken.count, cast, i, part);
    }
    return merged;
}

static hd_value value_of(body *b, const hd_inst *inst)
{
    switch (inst->op) {
    case HD_OP_PY_ARGUMENT: return b->args[inst->number];
    case HD_OP_PY_UNDEFINED:
        return (hd_value){.type = hd_static_type(b->l->arena, HD_UNDEFINED, inst->text, NULL)};
    case HD_OP_PY_NO_SELF: return (hd_value){.type = hd_static_type(b->l->arena, HD_NO_SELF, NULL, NULL)};
    default: return b->values[inst->id];
    }
}

hd_value hd_value_of(hd_lowering *l, const hd_inst *inst)
{
    return value_of(l->cursor.body, inst);
}

static bool is_assigned_above(const hd_code *code, const char *variable, int line)
{
    HD_EACH (step, code->steps)
        if (step.kind == HD_STEP_STORE && step.place.line < line &&
            strcmp(code->locals.at[step.arg], variable) == 0)
            return true;
    return false;
}

/* As in numba, it is a typing error only if no line above assigns the variable; otherwise this path may be
 * one that never runs. Typing goes on, for the sake of the back edges. */
static void use_undefined(body *b, const hd_inst *inst, const char *variable)
{
    hd_lowering *l = b->l;
    if (!b->undefined_use && !is_assigned_above(l->frame->code, variable, inst->place->line)) {
        b->undefined_use = inst;
        b->undefined_name = variable;
    }
    hd_raise_if(l, hd_integer(l->f, HD_BOOL, true), "UnboundLocalError",
                hd_format(l->arena, "the variable '%s' is used before it has a value", variable));
}

/* Fills `args`. Returns an operand that is undefined, if any. */
static const hd_value *read_operands(body *b, const hd_inst *inst, hd_value *args)
{
    const hd_value *undefined = NULL;
    for (int i = 0; i < inst->count; i++)
        args[i] = value_of(b, inst->args[i]);
    hd_note_operands(b->l, inst->count, args);
    for (int i = 0; i < inst->count; i++) {
        if (args[i].type->kind == HD_CONFLICT)
            hd_type_error(b->l, "give it one type on every path, or use two variables", "%s",
                          args[i].type->text);
        if (args[i].type->kind == HD_UNDEFINED && !undefined)
            undefined = &args[i];
    }
    if (undefined)
        use_undefined(b, inst, undefined->type->text);
    return undefined;
}

const hd_step *hd_step_of(const hd_inst *inst, hd_step_kind kind)
{
    const hd_step *step = inst->op == HD_OP_PY_STEP ? inst->data : NULL;
    return step && step->kind == kind ? step : NULL;
}

/* Adds the edge from the open block to a loop's header. */
static void enter_header(body *b, const hd_block *loop, const hd_value *values)
{
    const block_state *state = &b->states[loop->id];
    int count = hd_phi_count(loop);
    const hd_value *cast = cast_all(b->l, count, values, state->types);
    hd_jump(b->l->f, state->header);
    for (int i = 0; i < count; i++)
        for (int part = 0; part < cast[i].type->part_count; part++) {
            hd_inst *phi = b->values[loop->insts.at[i]->id].parts[part];
            phi->args[phi->count++] = cast[i].parts[part];
        }
}

/* True if `values` made the loop's types wider. */
static bool widen_loop(body *b, const hd_block *loop, const hd_value *values)
{
    const hd_type **types = b->states[loop->id].types;
    bool widened = false;
    for (int i = 0, count = hd_phi_count(loop); i < count; i++) {
        const hd_type *joined = join_types(b->l, types[i], values[i].type, variable_of(loop, i));
        widened |= !types[i] || !hd_type_equal(joined, types[i]);
        types[i] = joined;
    }
    return widened;
}

int hd_last_back_edge(const hd_block *block)
{
    int last = block->id;
    for (int i = 0; block->is_header && i < block->preds.count; i++)
        last = block->preds.at[i]->id > last ? block->preds.at[i]->id : last;
    return last;
}

const hd_block **hd_enclosing_loops(hd_arena *arena, const hd_function *ssa)
{
    const hd_block **loops = HD_NEW(arena, const hd_block *, ssa->blocks.count), *loop = NULL;
    HD_EACH (block, ssa->blocks) {
        while (loop && hd_last_back_edge(loop) < block->id)
            loop = loops[loop->id];
        loops[block->id] = loop;
        loop = block->is_header ? block : loop;
    }
    return loops;
}

/* CPython tests a `while` at its top and again at its bottom, so it is two loops, and a `continue` in the
 * inner one jumps to the outer one's header. */
static void drop_last_try(body *b, const hd_block *loop)
{
    int kept = b->l->f->blocks.count = b->states[loop->id].blocks_before_loop;
    b->loops = b->loops ? b->loops : hd_enclosing_loops(b->l->arena, b->ssa);
    for (const hd_block *outer = b->loops[loop->id]; outer; outer = b->loops[outer->id]) {
        hd_block *header = hd_dominates(outer, loop) ? b->states[outer->id].header : NULL;
        while (header && header->preds.at[header->preds.count - 1]->id >= kept) {
            header->preds.count--;
            for (int i = 0, count = hd_phi_count(header); i < count; i++)
                header->insts.at[i]->count--;
        }
    }
}

static void start_loop(body *b, const hd_block *loop)
{
    hd_lowering *l = b->l;
    block_state *state = &b->states[loop->id];
    int count = hd_phi_count(loop);
    if (b->undefined_use && b->undefined_use->block->id >= loop->id)
        b->undefined_use = NULL;

    state->header = hd_block_new(l->f);
    hd_block_start(l->f, state->header);
    for (int i = 0; i < count; i++) {
        const hd_type *type = state->types[i];
        hd_value *value = &b->values[loop->insts.at[i]->id];
        *value = (hd_value){type, HD_NEW(l->arena, hd_inst *, type->part_count)};
        for (int part = 0; part < type->part_count; part++)
            value->parts[part] = hd_phi(l->f, type->parts[part], loop->preds.count, NULL);
    }
    resume(l, state->before_loop);
    enter_header(b, loop, state->before_loop.values);
    l->f->block = state->header;
    /* A `for` ends by itself; a `while` may be waiting. */
    if (!hd_step_of(loop->insts.at[count], HD_STEP_HAS_NEXT))
        hd_add(l->f, (hd_inst){.op = HD_OP_POLL, .type = HD_VOID});
}

static void start_block(body *b, const hd_block *block)
{
    hd_lowering *l = b->l;
    block_state *state = &b->states[block->id];
    int count = hd_phi_count(block);
    move_to(l, block->insts.at[0]);
    hd_value *merged = join(l, block->preds.count, state->ways, count, block);
    if (!merged)
        return;
    if (!block->is_header) {
        for (int i = 0; i < count; i++)
            b->values[block->insts.at[i]->id] = merged[i];
        return;
    }
    state->before_loop = suspend(l, merged);
    state->blocks_before_loop = l->f->blocks.count;
    widen_loop(b, block, merged);
    start_loop(b, block);
}

/* Leaves the open block by edge number `side`. Returns the loop that must be lowered again, if any. */
static const hd_block *leave(body *b, const hd_block *block, int side)
{
    const hd_block *target = block->next[side];
    int slot = block->next_slot[side], count = hd_phi_count(target);
    hd_value *values = HD_NEW(b->l->arena, hd_value, count);
    for (int i = 0; i < count; i++)
        values[i] = value_of(b, target->insts.at[i]->args[slot]);
    for (int i = 0; i < count && target->id <= block->id; i++)
        if (hd_join_rounds(b->states[target->id].types[i], values[i].type))
            note_merging(b->l, target, i, slot, b->states[target->id].types[i], values[i].type,
                         (hd_insts){0});
    if (target->id > block->id)
        b->states[target->id].ways[slot] = suspend(b->l, values);
    else if (widen_loop(b, target, values))
        return target;
    else
        enter_header(b, target, values);
    return NULL;
}

/* Whether numba, too, would know the condition before it types the branch. */
static bool is_plain_constant(body *b, const hd_inst *inst)
{
    const hd_step *step = inst->op == HD_OP_PY_STEP ? inst->data : NULL;
    if (!step)
        return value_of(b, inst).type->kind == HD_NONE;
    switch (step->kind) {
    case HD_STEP_CONSTANT:
    case HD_STEP_GLOBAL:
    case HD_STEP_CELL:
    case HD_STEP_HAS_NEXT: return true;
    case HD_STEP_ATTRIBUTE: return strcmp(step->name, "ndim") == 0;
    case HD_STEP_UNARY:
        return step->arg == HD_PY_NOT && hd_step_of(inst->args[0], HD_STEP_BINARY) &&
               is_plain_constant(b, inst->args[0]);
    case HD_STEP_CALL: return inst->count == 3 && value_of(b, inst->args[2]).type->kind == HD_TUPLE; /* len */
    case HD_STEP_BINARY:
        if (step->arg == HD_PY_IS)
            return true;
        for (int i = 0; i < 2; i++)
            if (hd_step_of(inst->args[i], HD_STEP_BINARY) || !is_plain_constant(b, inst->args[i]))
                return false;
        return step->arg >= HD_PY_LESS && step->arg <= HD_PY_GREATER_EQUAL;
    default: return false;
    }
}

static const hd_block *branch(body *b, const hd_block *block, const hd_value *test)
{
    hd_lowering *l = b->l;
    hd_inst *condition = test ? hd_truth(l, *test) : hd_integer(l->f, HD_BOOL, false);
    if (!l->f->block) /* in the test's own __bool__ */
        return NULL;
    if (test && hd_is_const(condition) &&
        (l->prune_all || l->frame->code->internal || l->frame->code->warp ||
         is_plain_constant(b, hd_terminator(block)->args[0])))
        return leave(b, block, !condition->bits);
    hd_block *sides[] = {hd_block_new(l->f), hd_block_new(l->f)};
    const hd_block *again = NULL;
    hd_branch(l->f, condition, sides[0], sides[1]);
    for (int side = 0; side < 2 && !again; side++) {
        hd_block_start(l->f, sides[side]);
        again = leave(b, block, side);
    }
    return again;
}

static void return_value(body *b, const hd_block *block, hd_value value)
{
    hd_lowering *l = b->l;
    const hd_type *declared = b->declared_result;
    if (declared && declared->kind == HD_NONE && value.type->kind != HD_NONE && !l->frame->caller)
        hd_type_error(l, "store the result in an array argument, or pass device=True",
                      "a CUDA kernel must have void return type, but this one returns %s",
                      hd_name_of(l, value));
    value = declared ? hd_cast(l, value, declared) : hd_settle_cells(l, value);
    hd_value *values = HD_NEW(l->arena, hd_value, 1 + l->frame->code->nonlocals.count);
    values[0] = value;
    HD_EACH (local, l->frame->code->nonlocals)
        values[1 + local_at] = *hd_published(l, local);
    b->states[block->id].returning = suspend(l, values);
}

static void count_step(hd_lowering *l)
{
    if (++l->lessons->steps > MOST_STEPS || l->f->inst_count > MOST_INSTRUCTIONS)
        hd_unsupported(
            l, "use loops in place of repeated calls, or split the kernel",
            "with every call inlined, a kernel may have %d Python operations, which make %d instructions",
            MOST_STEPS, MOST_INSTRUCTIONS);
}

/* Returns the loop that must be lowered again, if any. */
static const hd_block *lower_block(body *b, const hd_block *block)
{
    hd_lowering *l = b->l;
    b->states[block->id].returning.block = NULL;
    for (int side = 0; side < block->next_count; side++)
        b->states[block->next[side]->id].ways[block->next_slot[side]].block = NULL;

    for (int i = hd_phi_count(block); i < block->insts.count && l->f->block; i++) {
        const hd_inst *inst = block->insts.at[i];
        move_to(l, inst);
        l->cursor = (hd_cursor){b, inst, b->ssa};
        count_step(l);
        hd_value *args = HD_NEW(l->arena, hd_value, inst->count);
        const hd_step *publishing = hd_step_of(inst, HD_STEP_PUBLISH);
        if (publishing) { /* whether it has a value matters only if it is read */
            *hd_published(l, publishing->arg) = value_of(b, inst->args[0]);
            continue;
        }
        const hd_value *undefined = read_operands(b, inst, args);
        hd_check_iterators(l, inst, args);
        switch (inst->op) {
        case HD_OP_JUMP: return leave(b, block, 0);
        case HD_OP_BRANCH: return branch(b, block, undefined ? NULL : args);
        case HD_OP_RETURN:
            if (undefined)
                hd_abandon(l);
            else
                return_value(b, block, args[0]);
            break;
        case HD_OP_PY_ITEM:
            b->values[inst->id] = undefined ? *undefined : hd_item(args[0], (int)inst->number);
            break;
        default:
            b->values[inst->id] = undefined ? *undefined : hd_lower_step(l, inst->data, inst->count, args);
            b->values[inst->id] = hd_track_result(l, inst->data, b->values[inst->id]);
            hd_note_widening(l, inst->count, args, b->values[inst->id]);
            if (l->host->note && !l->frame->caller)
                l->host->note(l->host, inst->place, b->values[inst->id].type);
        }
    }
    return NULL;
}

hd_value hd_lower_body(hd_lowering *l, const hd_function *ssa, const hd_value *args, const hd_type *result)
{
    int count = ssa->blocks.count;
    body b = {l,
              ssa,
              args,
              result,
              .values = HD_NEW(l->arena, hd_value, ssa->inst_count),
              .states = HD_NEW(l->arena, block_state, count)};
    HD_EACH (block, ssa->blocks) {
        b.states[block->id].ways = HD_NEW(l->arena, way, block->preds.count);
        b.states[block->id].types = HD_NEW(l->arena, const hd_type *, hd_phi_count(block));
    }
    for (int id = 0; id < count;) {
        const hd_block *again = lower_block(&b, ssa->blocks.at[id]);
        id = again ? again->id : id + 1;
        if (again) {
            drop_last_try(&b, again);
            start_loop(&b, again);
        } else if (id < count) {
            start_block(&b, ssa->blocks.at[id]);
        }
    }
    if (b.undefined_use && !l->again) {
        l->f->place = b.undefined_use->place;
        hd_type_error(l, "assign it before this line", "the variable '%s' is used before it has a value",
                      b.undefined_name);
    }

    way *returns = HD_NEW(l->arena, way, count);
    for (int id = 0; id < count; id++)
        returns[id] = b.states[id].returning;
    hd_value *merged = join(l, count, returns, 1 + l->frame->code->nonlocals.count, NULL);
    HD_EACH (local, l->frame->code->nonlocals)
        if (merged)
            *hd_published(l, local) = merged[1 + local_at];
    return merged ? *merged : (hd_value){.type = &hd_none_type};
}
