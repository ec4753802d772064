/* The ways into a Warp function: a call, which its annotations govern; and a launch, over up to four axes. */
#include "compiler/lower/warp/warp.h"

#include <string.h>

typedef enum { NO_FIT, OTHER_KIND, CONVERTED, GENERIC, EXACT } fit;

static fit argument_fit(const hd_type *declared, const hd_type *given)
{
    given = given->kind == HD_OPTIONAL ? given->items[1] : given;
    given = given->kind == HD_INT_ENUM && declared->kind == HD_NUMBER ? given->items[0] : given;
    if (hd_type_matches(declared, given))
        return hd_is_pattern(declared) ? GENERIC : EXACT;
    if (declared->kind != HD_NUMBER || given->kind != HD_NUMBER)
        return NO_FIT;
    return hd_is_float(declared->scalar) == hd_is_float(given->scalar) ? CONVERTED
           : hd_is_float(declared->scalar)                             ? OTHER_KIND
                                                                       : NO_FIT;
}

/* The parameter that takes the call's argument `index`, or -1. */
static int parameter_for(const hd_code *code, int index, int count, const hd_type *names)
{
    int positional = count - (names ? names->count : 0);
    if (index < positional)
        return index < code->positional_count ? index : -1;
    hd_type parameters = {.count = code->parameter_count, .names = code->locals.at};
    return hd_name_index(&parameters, names->items[index - positional]->text);
}

static fit call_fit(hd_lowering *l, const hd_code *code, int count, const hd_value *args,
                    const hd_type *names)
{
    fit worst = EXACT;
    bool *given = HD_NEW(l->arena, bool, code->parameter_count);
    for (int i = 0; i < count; i++) {
        int parameter = parameter_for(code, i, count, names);
        if (parameter < 0)
            return NO_FIT;
        fit own = argument_fit(code->annotations->items[parameter], args[i].type);
        worst = own < worst ? own : worst;
        given[parameter] = true;
    }
    for (int i = 0; i < code->parameter_count; i++)
        if (!given[i] && !code->defaults[i].type)
            return NO_FIT;
    return worst;
}

hd_callee hd_choose_warp_overload(hd_lowering *l, hd_callee newest, int count, const hd_value *args,
                                  const hd_type *names)
{
    hd_callee best = newest;
    fit best_fit = NO_FIT;
    const char *known = "its overloads take";
    for (void *function = newest.code->handle; function;) {
        hd_callee callee = hd_read_callee(l, function);
        fit own = call_fit(l, callee.code, count, args, names);
        best = own > best_fit ? callee : best;
        best_fit = own > best_fit ? own : best_fit;
        known = hd_format(l->arena, "%s %s", known, hd_type_name(l->arena, callee.code->annotations));
        function = callee.code->earlier_overload;
    }
    if (best_fit == NO_FIT)
        hd_type_error(l, known, "cannot call %s with %s", newest.code->place.function,
                      hd_name_of(l, hd_compound(l, HD_TUPLE, count, args)));
    return best;
}

hd_value hd_as_annotated(hd_lowering *l, const hd_code *code, hd_value args)
{
    hd_value *items = hd_items(l, args);
    for (int i = 0; i < code->parameter_count; i++) {
        const hd_type *declared = code->annotations->items[i];
        if (argument_fit(declared, items[i].type) == NO_FIT)
            hd_type_error(l, "convert the argument, or annotate the parameter with typing.Any",
                          "the parameter '%s' of %s is %s, but got %s", code->locals.at[i],
                          code->place.function, hd_type_name(l->arena, declared), hd_name_of(l, items[i]));
        if (items[i].type->kind == HD_OPTIONAL && !hd_is_pattern(declared))
            items[i] = hd_present(l, items[i]);
        if (declared->kind == HD_NUMBER)
            items[i] = hd_construct(l, declared, 1, &items[i]);
    }
    return hd_compound(l, HD_TUPLE, args.type->count, items);
}

hd_value hd_return_references(hd_lowering *l, const hd_code *code, int count, const hd_type *names,
                              hd_value returned)
{
    if (!l->f->block)
        return returned;
    if (l->step->kind != HD_STEP_CALL && l->step->kind != HD_STEP_CALL_STAR)
        hd_unsupported(l, "call it by its name", "%s changes an argument, so it cannot serve as an operator",
                       code->place.function);
    for (int i = 0; i < count; i++) {
        int parameter = parameter_for(code, i, count, names);
        if (parameter < 0 || parameter >= HD_MOST_REFERENCES || !(code->references >> parameter & 1))
            continue;
        int earlier = __builtin_popcountll(code->references & ((1ULL << parameter) - 1));
        /* Warp hands its builtins a copy of an element or of a field. */
        hd_write_back(l, count - 1 - i, hd_item(returned, 1 + earlier), code->internal);
    }
    return hd_item(returned, 0);
}

static hd_inst *grid_position(hd_lowering *l, int axis)
{
    hd_inst *block = hd_unpinned(l->f, HD_OP_BLOCK_INDEX, HD_I32, (uint64_t)axis);
    hd_inst *before = hd_compute(l, HD_OP_MULTIPLY, HD_I64, block,
                                 hd_unpinned(l->f, HD_OP_BLOCK_DIM, HD_I32, (uint64_t)axis));
    return hd_compute(l, HD_OP_ADD, HD_I64, before,
                      hd_unpinned(l->f, HD_OP_THREAD_INDEX, HD_I32, (uint64_t)axis));
}

static void return_unless(hd_lowering *l, hd_inst *condition)
{
    hd_block *outside = hd_block_new(l->f), *inside = hd_block_new(l->f);
    hd_branch(l->f, condition, inside, outside);
    hd_block_start(l->f, outside);
    hd_add(l->f, (hd_inst){.op = HD_OP_RETURN, .type = HD_VOID});
    hd_block_start(l->f, inside);
}

hd_value hd_enter_warp_kernel(hd_lowering *l, hd_value given)
{
    hd_value dim = hd_item(given, given.type->count - 1), *indices = hd_items(l, dim);
    int count = dim.type->count, grid_axes = dim.parts[0]->type == HD_I64 ? 1 : 3;
    hd_inst *rest = NULL;
    for (int axis = count - 1, taken = 0; axis >= 0; axis--) {
        hd_inst *length = hd_convert(l->f, dim.parts[axis], HD_I64);
        hd_inst *index = taken < grid_axes ? grid_position(l, taken++) : rest;
        if (axis && taken == grid_axes) { /* the grid's last axis runs over all that remain */
            rest = hd_op2(l->f, HD_OP_FLOOR_DIVIDE, index, length);
            index = hd_op2(l->f, HD_OP_MODULO, index, length);
        } else {
            return_unless(l, hd_op2(l->f, HD_OP_LESS, index, length));
        }
        indices[axis] = hd_number(l, hd_convert(l->f, index, HD_I32));
    }
    l->verifies_floats = l->frame->code->verifies_floats;
    l->thread_ids = hd_compound(l, HD_TUPLE, count, indices);
    return hd_compound(l, HD_TUPLE, given.type->count - 1, hd_items(l, given));
}
