/* What Warp's dialect tells the user about a step: which call of a builtin was wrong, and under
 * `config.verify_fp`, where a float is not finite. Both surround the ordinary lowering of the step.
 */
#include "compiler/lower/warp/warp.h"

#include "base/text.h"

#include <string.h>

typedef struct {
    hd_lowering *l;
    const hd_step *step;
    int count;
    const hd_value *args;
    hd_value result;
} attempt;

static void lower_plainly(void *context)
{
    attempt *a = context;
    a->l->is_reported = true;
    a->result = hd_lower_step(a->l, a->step, a->count, a->args);
}

/* CPython calls a pair: a callee and NO_SELF in either order, or a callee and its first argument. */
static const hd_type *callee_of(const attempt *a)
{
    return a->args[a->args[0].type->kind == HD_NO_SELF].type;
}

/* What the program calls the builtin or the type; or NULL for any other callee. */
static const char *builtin_name(hd_lowering *l, const hd_type *callee)
{
    if (callee->kind == HD_DTYPE)
        return hd_type_name(l->arena, callee->element);
    if (callee->kind == HD_BUILTIN && strncmp(callee->text, "warp.", strlen("warp.")) == 0)
        return hd_format(l->arena, "wp.%s", callee->text + strlen("warp."));
    const hd_callee *read =
        callee->kind == HD_FUNCTION ? hd_map_get(&l->lessons->callees, callee->handle) : NULL;
    bool is_warps = read && read->code->internal && read->code->warp;
    return is_warps ? hd_format(l->arena, "wp.%s", callee->text + (callee->text[0] == '_')) : NULL;
}

static const char *argument_types(const attempt *a)
{
    enum { LONGEST = 200 }; /* which leaves room for the error's own text */
    const hd_type *names = a->step->literal.type;
    int first = a->args[0].type->kind == HD_NO_SELF || a->args[1].type->kind == HD_NO_SELF ? 2 : 1;
    int first_named = a->count - (names ? names->count : 0);
    hd_text text = {.arena = a->l->arena};
    for (int i = first; i < a->count; i++) {
        const char *type = hd_name_of(a->l, a->args[i]);
        hd_text_add(&text, i > first ? ", " : "");
        if (names && i >= first_named)
            hd_text_format(&text, "%s=", names->items[i - first_named]->text);
        if (strlen(hd_text_string(&text)) + strlen(type) > LONGEST) {
            hd_text_add(&text, "...");
            break;
        }
        hd_text_add(&text, type);
    }
    return hd_text_string(&text);
}

/* Most builtins are Python, so an error arises deep inside one, and speaks of values that the user never saw.
 */
static void lower_call(attempt *a)
{
    hd_lowering *l = a->l;
    const hd_frame *frame = l->frame;
    hd_error *err = l->arena->err;
    hd_status status = hd_arena_run(l->arena, lower_plainly, a, err);
    if (status == HD_OK)
        return;
    l->frame = frame;
    const char *cause = hd_format(l->arena, "%s", err->text);
    const char *name =
        status == HD_ERR_TYPING || status == HD_ERR_UNSUPPORTED ? builtin_name(l, callee_of(a)) : NULL;
    if (name)
        hd_arena_fail(l->arena, status, "in %s(%s): %s", name, argument_types(a), cause);
    hd_arena_fail(l->arena, status, "%s", cause);
}

/* Whether every float in these values is finite. */
static hd_inst *all_finite(hd_lowering *l, int count, const hd_value *values)
{
    hd_inst *all = hd_integer(l->f, HD_BOOL, 1);
    for (int i = 0; i < count; i++)
        for (int k = 0; k < values[i].type->part_count; k++) {
            hd_inst *part = values[i].parts[k];
            if (!hd_is_float(part->type))
                continue;
            part = hd_is_half(part->type) ? hd_convert(l->f, part, HD_F32) : part;
            all = hd_op2(l->f, HD_OP_AND, all, hd_op1(l->f, HD_OP_ISFINITE, part));
        }
    return all;
}

/* Prints the value if it is not finite, unless one of its `causes` was not either. */
static void verify(hd_lowering *l, const char *event, hd_value value, int count, const hd_value *causes)
{
    if (value.type->kind != HD_NUMBER && !hd_is_warp_value(value.type))
        return;
    hd_inst *is_new = hd_op2(l->f, HD_OP_AND, all_finite(l, count, causes),
                             hd_op2(l->f, HD_OP_XOR, all_finite(l, 1, &value), hd_integer(l->f, HD_BOOL, 1)));
    if (hd_is_const(is_new) && !is_new->bits)
        return;
    const hd_place *place = l->f->place;
    const char *text =
        hd_format(l->arena, "%s:%d: verify_fp: %s %s", place->file, place->line, place->function, event);
    hd_block *found = hd_block_new(l->f), *after = hd_block_new(l->f);
    hd_branch(l->f, is_new, found, after);
    hd_block_start(l->f, found);
    hd_lower_warp_print(l, (hd_builtin_call){.count = 2, .args = (hd_value[]){hd_string(l, text), value}});
    hd_jump(l->f, after);
    hd_block_start(l->f, after);
}

static void verify_floats(const attempt *a)
{
    hd_lowering *l = a->l;
    const hd_value *args = a->args;
    switch (a->step->kind) {
    case HD_STEP_BINARY: verify(l, "computed", a->result, a->count, args); break;
    case HD_STEP_CALL: {
        const char *name = builtin_name(l, callee_of(a));
        if (name && strncmp(name, "wp.atomic_", strlen("wp.atomic_")) == 0)
            verify(l, "stored", args[a->count - 1], 0, NULL);
        else if (name)
            verify(l, "computed", a->result, a->count, args);
        break;
    }
    case HD_STEP_GET_ITEM:
        if (args[0].type->kind == HD_ARRAY)
            verify(l, "loaded", a->result, 0, NULL);
        break;
    case HD_STEP_SET_ITEM:
        if (args[1].type->kind == HD_ARRAY)
            verify(l, "stored", args[0], 0, NULL);
        break;
    default: break;
    }
}

hd_value hd_lower_with_reports(hd_lowering *l, const hd_step *step, int count, const hd_value *args)
{
    attempt a = {l, step, count, .args = args};
    if (step->kind == HD_STEP_CALL)
        lower_call(&a);
    else
        lower_plainly(&a);
    if (l->verifies_floats && l->f->block)
        verify_floats(&a);
    return a.result;
}
