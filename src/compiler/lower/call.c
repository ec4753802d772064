/* Calls: of Python functions, which are inlined; of builtins; and of types. */
#include "compiler/lower/by_value.h"
#include "compiler/lower/elements.h"
#include "compiler/lower/expressions.h"

#include "base/text.h"

#include <string.h>

enum { DEEPEST_CALL = 100 };

typedef struct {
    const char *callee;
    int count;
    const hd_value *args;
    const hd_type *names;
    hd_value closure; /* without a type, unless an inner function is called */
} call_site;

/* Python's own name for operator.add is _operator.add, after the C module behind it. */
static const char *public_name(const char *builtin)
{
    return builtin + (builtin[0] == '_' && strchr(builtin, '.'));
}

static int positional_count(call_site site)
{
    return site.count - (site.names ? site.names->count : 0);
}

/* Puts the keyword arguments in the places that `parameters` names. */
static void bind_keywords(hd_lowering *l, call_site site, int count, const char *const *parameters,
                          hd_value *bound)
{
    for (int i = positional_count(site), name = 0; i < site.count; i++, name++) {
        const char *keyword = site.names->items[name]->text;
        int at = 0;
        while (at < count && !(parameters[at] && strcmp(parameters[at], keyword) == 0))
            at++;
        if (at == count || bound[at].type)
            hd_type_error(
                l, "check the call against the function's parameters", "%s() got %s '%s'", site.callee,
                at == count ? "an unexpected keyword argument" : "two values for the argument", keyword);
        bound[at] = site.args[i];
    }
}

static _Noreturn void wrong_count(hd_lowering *l, call_site site, const char *bound, int expected)
{
    hd_type_error(l, "check the call against the function's parameters",
                  "%s() takes %s%d argument%s, but got %d", site.callee, bound, expected,
                  expected == 1 ? "" : "s", site.count);
}

static hd_value default_of(hd_lowering *l, const hd_code *code, call_site site, int parameter)
{
    if (!site.closure.type)
        return code->defaults[parameter].type ? hd_from_literal(l, code->defaults[parameter]) : (hd_value){0};
    bool by_position = parameter < code->positional_count;
    hd_value given = hd_item(site.closure, by_position ? HD_CLOSURE_DEFAULTS : HD_CLOSURE_KEYWORDS);
    int at = by_position ? parameter - code->positional_count + given.type->count
                         : hd_name_index(given.type, code->locals.at[parameter]);
    return at < 0 ? (hd_value){0} : hd_item(given, at);
}

static hd_value bind_parameters(hd_lowering *l, const hd_code *code, call_site site)
{
    int given = positional_count(site),
        taken = given < code->positional_count ? given : code->positional_count;
    hd_value *bound = HD_NEW(l->arena, hd_value, code->parameter_count + 1);
    if (given > taken && !code->has_star)
        wrong_count(l, site, "", code->positional_count);
    for (int i = 0; i < taken; i++)
        bound[i] = site.args[i];
    bound[code->parameter_count] = hd_compound(l, HD_TUPLE, given - taken, site.args + taken);
    bind_keywords(l, site, code->parameter_count, code->locals.at, bound);
    for (int i = 0; i < code->parameter_count; i++) {
        bound[i] = bound[i].type ? bound[i] : default_of(l, code, site, i);
        if (!bound[i].type)
            hd_type_error(l, "check the call against the function's parameters",
                          "%s() is missing its argument '%s'", site.callee, code->locals.at[i]);
    }
    return hd_compound(l, HD_TUPLE, code->parameter_count + code->has_star, bound);
}

const hd_value *hd_bind(hd_lowering *l, const hd_code *code, hd_value args)
{
    call_site site = {code->place.function, args.type->count, .args = hd_items(l, args)};
    return hd_items(l, bind_parameters(l, code, site));
}

static const hd_signature *choose_signature(hd_lowering *l, const hd_code *code, hd_value args)
{
    int chosen = hd_signature_choose(code->signatures.at, code->signatures.count, args.type, true);
    if (chosen >= 0)
        return &code->signatures.at[chosen];
    hd_text known = {.arena = l->arena};
    HD_EACH (signature, code->signatures)
        hd_text_format(&known, "%s%s", signature_at ? " or " : "",
                       hd_type_name(l->arena, signature.arguments));
    hd_type_error(l, hd_format(l->arena, "its signature takes %s", hd_text_string(&known)),
                  "cannot call %s with %s", code->place.function, hd_name_of(l, args));
}

static hd_value call_function(hd_lowering *l, void *function, call_site site)
{
    hd_callee callee = hd_read_callee(l, function);
    if (callee.code->earlier_overload)
        callee = hd_choose_warp_overload(l, callee, site.count, site.args, site.names);
    hd_value args = bind_parameters(l, callee.code, site);
    args = callee.code->annotations ? hd_as_annotated(l, callee.code, args) : args;
    const hd_signature *signature =
        callee.code->signatures.count ? choose_signature(l, callee.code, args) : NULL;
    if (signature)
        args = hd_cast(l, args, hd_aligned_like(l->arena, signature->arguments, args.type));
    bool weak = hd_has_weak_floats(l->frame, callee.code, site.callee);
    args = weak || !l->frame->weak ? args : hd_strengthened(l, args);

    hd_value both[] = {args, site.closure.type ? site.closure : (hd_value){.type = &hd_none_type}};
    args = hd_compound(l, HD_TUPLE, 2, both);
    for (const hd_frame *outer = l->frame; outer->caller; outer = outer->caller)
        if (outer->code->handle == callee.code->handle && hd_type_equal(outer->arguments, args.type))
            return hd_recurse(l, outer, args);
    hd_frame frame = {l->frame,
                      l->f->place,
                      callee.code,
                      args.type,
                      l->frame->depth + 1,
                      l->frame->debug || callee.code->debug,
                      .check = l->frame->check || callee.code->check == HD_CHECKED,
                      .weak = weak,
                      .cells = HD_NEW(l->arena, hd_value, callee.code->locals.count)};
    if (frame.depth > DEEPEST_CALL)
        hd_unsupported(l, "keep the types of a recursive call's arguments the same", "calls may nest %d deep",
                       DEEPEST_CALL);
    args = hd_enter_recursion(l, &frame, args);
    frame.closure = site.closure.type ? hd_item(args, 1) : site.closure;

    const hd_step *step = l->step;
    hd_cursor cursor = l->cursor;
    int first_id = l->f->inst_count;
    l->frame = &frame;
    hd_value result =
        hd_lower_body(l, callee.ssa, hd_items(l, hd_item(args, 0)), signature ? signature->result : NULL);
    l->frame = frame.caller;
    l->step = step;
    l->cursor = cursor;
    l->f->place = frame.call_place;
    result = hd_leave_recursion(l, &frame, result);
    if (callee.code->derivative && l->f->block) {
        hd_refuse_expressions(l, args);
        hd_refuse_expressions(l, result);
        result = hd_mark_derived(l, callee.code, hd_item(args, 0), result, first_id);
    }
    result = weak && !l->frame->weak ? hd_strengthened(l, result) : result;
    return callee.code->references ? hd_return_references(l, callee.code, site.count, site.names, result)
                                   : result;
}

hd_value hd_call_library(hd_lowering *l, const char *name, int count, const hd_value *args)
{
    void *function = l->host->library(l->host, name);
    if (!function)
        hd_arena_fail(l->arena, HD_ERR_INTERNAL, "the library has no %s", name);
    return call_function(l, function, (call_site){name, count, args, .names = NULL});
}

const hd_builtin *hd_builtin_named(const char *name)
{
    static const hd_builtin *const tables[] = {
        hd_cuda_builtins,     hd_sequence_builtins,   hd_number_builtins,   hd_atomic_builtins,
        hd_thread_builtins,   hd_bit_builtins,        hd_print_builtins,    hd_storage_builtins,
        hd_complex_builtins,  hd_view_builtins,       hd_class_builtins,    hd_operator_builtins,
        hd_foreign_builtins,  hd_warp_builtins,       hd_subclass_builtins, hd_by_value_builtins,
        hd_gradient_builtins, hd_expression_builtins, hd_character_builtins};
    for (int i = 0; i < HD_COUNT(tables); i++)
        for (const hd_builtin *builtin = tables[i]; builtin->name; builtin++)
            if (strcmp(builtin->name, name) == 0)
                return builtin;
    return NULL;
}

static hd_value *bind_builtin(hd_lowering *l, const hd_builtin *builtin, call_site site)
{
    hd_value *bound = HD_NEW(l->arena, hd_value, site.count + HD_COUNT(builtin->keywords));
    for (int i = 0; i < positional_count(site); i++)
        bound[i] = site.args[i];
    bind_keywords(l, site, HD_COUNT(builtin->keywords), builtin->keywords, bound);
    bool exact = builtin->fewest == builtin->most;
    if (site.count < builtin->fewest)
        wrong_count(l, site, exact ? "" : "at least ", builtin->fewest);
    if (site.count > builtin->most)
        wrong_count(l, site, exact ? "" : "at most ", builtin->most);
    for (int i = 0; i < site.count; i++)
        if (!bound[i].type)
            hd_type_error(l, "check the call against the function's parameters",
                          "%s() is missing its argument '%s'", site.callee, builtin->keywords[i]);
    return bound;
}

/* This is what super().__new__ comes to. */
static hd_value call_new(hd_lowering *l, call_site site)
{
    const hd_type *class = positional_count(site) ? site.args[0].type : &hd_none_type;
    if (class->kind != HD_NAMED && class->kind != HD_DTYPE)
        hd_type_error(l, "pass on `cls`", "the first argument of __new__() must be a class");
    return hd_make_instance(l, class, site.count - 1, site.args + 1, site.names);
}

static hd_value call_by_name(hd_lowering *l, call_site site)
{
    const hd_builtin *builtin = hd_builtin_named(site.callee);
    builtin = builtin ? builtin : hd_libdevice_builtin(l, site.callee);
    if (builtin) {
        site.callee = public_name(site.callee);
        return builtin->lower(l, (hd_builtin_call){builtin, site.count, bind_builtin(l, builtin, site)});
    }
    for (int op = 0; op < HD_OP_COUNT; op++)
        if (hd_ops[op].python_name && strcmp(hd_ops[op].python_name, site.callee) == 0) {
            hd_builtin row = {.fewest = hd_ops[op].arity, .most = hd_ops[op].arity};
            return hd_call_op(l, (hd_op)op, site.callee, bind_builtin(l, &row, site));
        }
    void *function = l->host->library(l->host, site.callee);
    if (!function)
        hd_unsupported(l, hd_missing_function_hint(site.callee), "kernels do not support %s()",
                       public_name(site.callee));
    call_site given = site;
    if (l->frame->weak && hd_starts_with(site.callee, "numpy."))
        given.args = hd_with_literals(l, site.count, site.args);
    hd_value result = call_function(l, function, given);
    hd_note_call(l, site.callee, site.count, site.args, result.type);
    return result;
}

static hd_value call_builtin(hd_lowering *l, call_site site)
{
    if (strcmp(site.callee, "object.__new__") == 0)
        return call_new(l, site);
    hd_value *args = hd_copy(l->arena, site.args, (size_t)site.count * sizeof *args);
    hd_value own = hd_own_builtin(l, site.callee, site.count, args);
    if (own.type)
        return own;
    site.args = args;
    if (!l->frame->weak)
        return call_by_name(l, site);
    bool is_power = strcmp(site.callee, "math.pow") == 0 && site.count == 2 && !site.names;
    hd_value power = is_power ? hd_weak_power(l, args[0], args[1]) : (hd_value){0};
    if (power.type)
        return power;
    hd_meet_arguments(l, site.callee, site.count, args);
    return hd_weak_result(l, site.callee, site.count, args, call_by_name(l, site));
}

static hd_value call_type(hd_lowering *l, const hd_type *type, call_site site)
{
    if (hd_is_warp_value(type))
        return hd_make_warp_value(l, type, site.count, site.args, site.names);
    site.callee = hd_type_name(l->arena, type);
    return hd_construct(l, type, site.count, bind_builtin(l, &(hd_builtin){.most = HD_ANY_NUMBER}, site));
}

static hd_value make_named_tuple(hd_lowering *l, const hd_type *class, call_site site)
{
    hd_code code = {.locals = {.at = (const char **)class->names, .count = class->count},
                    .positional_count = class->count,
                    .parameter_count = class->count,
                    .defaults = class->handle};
    hd_type like = {HD_TUPLE, .count = class->count, .names = class->names, .text = class->text,
                    .classes = class->classes};
    return hd_compound_as(l, &like, hd_items(l, bind_parameters(l, &code, site)));
}

hd_value hd_make_instance(hd_lowering *l, const hd_type *class, int count, const hd_value *args,
                          const hd_type *names)
{
    call_site site = {class->text, count, args, .names = names};
    if (class->kind == HD_NAMED)
        return make_named_tuple(l, class, site);
    hd_value made = call_type(l, class->element, site);
    return (hd_value){hd_with_classes(l->arena, made.type, class->classes), made.parts};
}

static hd_value call_method(hd_lowering *l, hd_value method, call_site site)
{
    hd_value all = hd_tuple_concatenate(l, HD_TUPLE, method, hd_compound(l, HD_TUPLE, site.count, site.args));
    const hd_value *items = hd_items(l, all);
    return hd_call(l, items[0], site.count + 1, items + 1, site.names);
}

/* A message is a constant, so a value that is not one is shown by its type. A list is an f-string's pieces.
 */
static void add_to_message(hd_lowering *l, hd_text *message, hd_value value)
{
    const hd_type *type = value.type;
    const hd_inst *number = type->kind == HD_NUMBER ? value.parts[0] : NULL;
    if (type->kind == HD_STRING)
        hd_text_add(message, type->text);
    else if (number && hd_is_const(number) && hd_is_signed(number->type))
        hd_text_format(message, "%lld", (long long)number->number);
    else if (type->kind != HD_LIST)
        hd_text_format(message, "<%s>", hd_name_of(l, value));
    for (int i = 0; type->kind == HD_LIST && i < type->count; i++)
        add_to_message(l, message, hd_item(value, i));
}

static hd_value make_exception(hd_lowering *l, const char *class_name, call_site site)
{
    hd_text message = {.arena = l->arena};
    for (int i = 0; i < site.count; i++) {
        hd_text_add(&message, i ? ", " : "");
        add_to_message(l, &message, site.args[i]);
    }
    return (hd_value){.type = hd_static_type(l->arena, HD_EXCEPTION, class_name, message.bytes)};
}

hd_value hd_call(hd_lowering *l, hd_value callee, int count, const hd_value *args, const hd_type *names)
{
    hd_value chosen = hd_choose_overload(l, callee.type, count, args, names);
    callee = chosen.type ? chosen : callee;
    const hd_type *type = hd_present(l, callee).type;
    call_site site = {type->text, count, args, .names = names};
    const hd_foreign *foreign = type->kind == HD_OBJECT ? l->host->foreign(l->host, type->handle) : NULL;
    if (foreign) {
        site.callee = foreign->name;
        const hd_value *bound = bind_builtin(l, &(hd_builtin){.most = HD_ANY_NUMBER}, site);
        return hd_call_foreign(l, foreign, hd_compound(l, HD_TUPLE, count, bound));
    }
    switch (type->kind) {
    case HD_FUNCTION: return call_function(l, type->handle, site);
    case HD_CLOSURE:
        site.closure = hd_present(l, callee);
        site.callee = type->items[HD_CLOSURE_FUNCTION]->text;
        return call_function(l, type->items[HD_CLOSURE_FUNCTION]->handle, site);
    case HD_BUILTIN: return call_builtin(l, site);
    case HD_DTYPE:
    case HD_NAMED: return hd_own_construction(l, hd_present(l, callee), count, args, names);
    case HD_BOUND: return call_method(l, hd_present(l, callee), site);
    case HD_EXCEPTION: return make_exception(l, type->text, site);
    default: hd_type_error(l, hd_call_hint(l, type), "cannot call %s", hd_name_of(l, callee));
    }
}
