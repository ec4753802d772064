/* Calls of a function that has a derivative of its own. The derivative is lowered beside the call, on a path
 * that only a backward pass takes. It is given the arguments and the result's gradient, and returns the
 * arguments' gradients.
 *
 *     y = f(x)        ->        y = derived f(x)
 *                               if is_backward:
 *                                   accumulate x, derivative(x, seed y)
 *
 * passes/strip.c removes all of this from the kernel that is launched.
 */
#include "compiler/grad/inline.h"
#include "compiler/lower/lower.h"

static hd_inst *apply(hd_lowering *l, hd_op op, hd_inst *operand, int64_t number)
{
    return hd_add(l->f, (hd_inst){op, operand->type, .count = 1, .args = &operand, .number = number});
}

/* Applies `op` to each float among the value's parts. */
static hd_value map_floats(hd_lowering *l, hd_op op, hd_value value)
{
    value.parts = hd_copy(l->arena, (void *)value.parts, (size_t)value.type->part_count * sizeof(void *));
    for (int i = 0; i < value.type->part_count; i++)
        if (hd_is_float(value.parts[i]->type))
            value.parts[i] = apply(l, op, value.parts[i], l->f->inst_count);
        else if (op == HD_OP_SEED && value.parts[i]->type != HD_PTR)
            value.parts[i] = hd_integer(l->f, value.parts[i]->type, 0);
    return value;
}

static bool has_floats(const hd_type *type)
{
    for (int i = 0; i < type->part_count; i++)
        if (hd_is_float(type->parts[i]))
            return true;
    return false;
}

static void accumulate(hd_lowering *l, hd_value argument, hd_value gradient)
{
    if (gradient.type->kind == HD_NONE || !has_floats(argument.type))
        return;
    bool by_items = argument.type->kind == HD_TUPLE && gradient.type->kind == HD_TUPLE &&
                    argument.type->count == gradient.type->count;
    for (int i = 0; by_items && i < argument.type->count; i++)
        accumulate(l, hd_item(argument, i), hd_item(gradient, i));
    if (by_items)
        return;
    gradient = hd_cast(l, gradient, argument.type);
    for (int i = 0; i < argument.type->part_count; i++) {
        hd_inst *args[] = {argument.parts[i], gradient.parts[i]};
        if (hd_is_float(args[0]->type))
            hd_add(l->f, (hd_inst){HD_OP_ACCUMULATE, HD_VOID, .count = 2, .args = args});
    }
}

static void lower_derivative(hd_lowering *l, const hd_code *code, hd_value args, hd_value result)
{
    hd_value seed = map_floats(l, HD_OP_SEED, result);
    hd_value all = hd_tuple_concatenate(l, HD_TUPLE, args, hd_compound(l, HD_TUPLE, 1, &seed));
    hd_value callee = {.type = hd_static_type(l->arena, HD_FUNCTION, "the derivative", code->derivative)};
    l->in_derivative = true;
    hd_value gradients = hd_call(l, callee, all.type->count, hd_items(l, all), NULL);
    l->in_derivative = false;
    if (!l->f->block && l->again)
        return;
    if (!l->f->block)
        hd_type_error(l, "a kernel's derivative is only for its launches, so call a device function",
                      "the derivative of %s() never returns, or is a kernel", code->place.function);
    int count = args.type->count;
    if (count == 1 && !(gradients.type->kind == HD_TUPLE && gradients.type->count == 1))
        gradients = hd_compound(l, HD_TUPLE, 1, &gradients);
    if (gradients.type->kind != HD_TUPLE || gradients.type->count != count)
        hd_type_error(l, "return a tuple, with None for an argument that has no gradient",
                      "the derivative of %s() must give a gradient for each of its %d arguments, not %s",
                      code->place.function, count, hd_name_of(l, gradients));
    if (!code->warp && result.type->part_count && !has_floats(result.type) && has_floats(args.type) &&
        gradients.type->part_count)
        hd_type_error(l, "return it as a float", "%s() has a derivative, but gives %s, which has no gradient",
                      code->place.function, hd_name_of(l, result));
    accumulate(l, args, gradients);
}

/* A pure instruction may come to be shared with code outside the call, and DERIVED cuts those off anyway. */
static void make_opaque(const hd_function *f, int first_id)
{
    for (int id = f->blocks.count - 1; id >= 0; id--)
        for (int i = f->blocks.at[id]->insts.count - 1; i >= 0; i--) {
            hd_inst *inst = f->blocks.at[id]->insts.at[i];
            inst->opaque |= inst->id >= first_id && hd_has(inst, HD_READS | HD_ACTS);
        }
}

hd_value hd_mark_derived(hd_lowering *l, const hd_code *code, hd_value args, hd_value result, int first_id)
{
    if (l->in_derivative) /* nothing differentiates a derivative */
        return result;
    hd_function *f = l->f;
    make_opaque(f, first_id);
    result = map_floats(l, HD_OP_DERIVED, result);
    hd_block *backward = hd_block_new(f), *after = hd_block_new(f);
    hd_branch(f, hd_unpinned(f, HD_OP_IS_BACKWARD, HD_BOOL, 0), backward, after);
    hd_block_start(f, backward);
    lower_derivative(l, code, args, result);
    if (f->block)
        hd_jump(f, after);
    hd_block_start(f, after);
    return result;
}

static hd_value lower_gradient_of(hd_lowering *l, hd_builtin_call call)
{
    hd_value array = hd_present(l, call.args[0]);
    if (!l->in_derivative || array.type->kind != HD_ARRAY)
        hd_type_error(l, "return the gradients of numbers from the derivative",
                      "gradient_of() takes an array, and only in a function's derivative");
    array.parts = hd_copy(l->arena, (void *)array.parts, (size_t)array.type->part_count * sizeof(void *));
    array.parts[HD_ARRAY_BASE] = apply(l, HD_OP_TWIN, array.parts[HD_ARRAY_BASE], 0);
    return array;
}

/* The function comes first. It is lowered apart, so nothing of its caller's but the arguments may reach it.
 */
static hd_value lower_call_of_gradient(hd_lowering *l, hd_builtin_call call)
{
    hd_value args = hd_compound(l, HD_TUPLE, call.count - 1, call.args + 1);
    for (int i = 0; i < call.count; i++)
        if (call.args[i].type->kind == HD_CLOSURE || call.args[i].type->kind == HD_ARRAY ||
            (!i && call.args[i].type->part_count))
            hd_type_error(l, "a tape gives gradients by arrays", "grad() cannot take %s",
                          hd_name_of(l, call.args[i]));
    hd_lowering outer = *l;
    hd_inlined_gradient gradient = {l->f, args.type, .parts = args.parts};
    args.parts = hd_begin_inlined_gradient(&gradient);
    l->f = gradient.f;
    l->thread_ids = (hd_value){0};
    l->in_derivative = false;
    hd_value result = hd_call(l, call.args[0], args.type->count, hd_items(l, args), NULL);
    l->f = outer.f;
    l->thread_ids = outer.thread_ids;
    l->in_derivative = outer.in_derivative;
    l->widenings = outer.widenings;
    if (gradient.f->captured.count)
        hd_type_error(l, "pass its items", "grad() cannot take a function that names a device array");
    args.parts = l->again ? hd_compound(l, HD_TUPLE, call.count - 1, call.args + 1).parts
                          : hd_end_inlined_gradient(&gradient, result.type->part_count, result.parts);
    hd_value *gradients = hd_items(l, args);
    int count = 0;
    for (int i = 0; i < args.type->count; i++) /* a function among the arguments has no gradient */
        if (gradients[i].type->part_count)
            gradients[count++] = gradients[i];
    return count == 1 ? gradients[0] : hd_compound(l, HD_TUPLE, count, gradients);
}

static hd_value lower_gradient_function(hd_lowering *l, hd_builtin_call call)
{
    hd_value method[] = {{.type = hd_static_type(l->arena, HD_BUILTIN, "heddle.call_gradient", NULL)},
                         call.args[0]};
    return hd_compound(l, HD_BOUND, 2, method);
}

static hd_value lower_is_differentiated(hd_lowering *l, hd_builtin_call call)
{
    return hd_number(l, hd_unpinned(l->f, HD_OP_IS_BACKWARD, HD_BOOL, HD_OR_TRACED));
}

const hd_builtin hd_gradient_builtins[] = {
    {"heddle.call_gradient", 2, HD_ANY_NUMBER, .lower = lower_call_of_gradient},
    {"warp.grad", 1, 1, .lower = lower_gradient_function, .keywords = {"func"}},
    {"heddle.is_differentiated", 0, 0, .lower = lower_is_differentiated},
    {"heddle.gradient_of", 1, 1, .lower = lower_gradient_of, .keywords = {"array"}},
    {0},
};
