/* What a program's own class defines, when it derives from a tuple, a number, an enum or the like. Its
 * methods and properties are inlined in the order that Python would try them. Whatever cannot be run is
 * refused where it is used, so that the base's behaviour never silently takes its place. */
#include "compiler/lower/expressions.h"

#include <string.h>

static const hd_value nothing = {0};

static bool is(const char *name, const char *wanted)
{
    return strcmp(name, wanted) == 0;
}

static bool is_class(const hd_type *type)
{
    return type->kind == HD_NAMED || type->kind == HD_DTYPE;
}

hd_value hd_as_base(hd_lowering *l, hd_value value)
{
    return (hd_value){hd_with_classes(l->arena, value.type, NULL), value.parts};
}

static hd_definition look_in(hd_lowering *l, const hd_class *class, void *after, const char *name)
{
    return class->handle ? l->host->defined(l->host, class->handle, after, name) : (hd_definition){0};
}

static bool are_same(hd_definition a, hd_definition b)
{
    return a.kind == b.kind && (!a.literal.type || a.literal.type == b.literal.type);
}

/* Looks in the classes after `after` in the order of resolution, or in all if that is NULL. */
static hd_definition find_after(hd_lowering *l, const hd_type *type, void *after, const char *name)
{
    const hd_class *first = type->classes;
    hd_definition found = first ? look_in(l, first, after, name) : (hd_definition){0};
    for (const hd_class *other = first ? first->other : NULL; other; other = other->other)
        if (!are_same(found, look_in(l, other, after, name)))
            hd_type_error(l, "give it one class on every path",
                          "this value is %s on one path and %s on another, which differ in %s",
                          first->handle ? first->name : "plain", other->handle ? other->name : "plain", name);
    return found;
}

/* As in numba, a kernel takes any array for its memory. Many subclasses only add to what the base does, and
 * their methods need the interpreter, so there is a warning and no error. */
static void warn_of_array(hd_lowering *l, const hd_type *type, const char *name)
{
    for (const hd_class *class = type->classes; class && !l->frame->code->internal; class = class->other)
        if (look_in(l, class, NULL, name).kind)
            hd_warn(l, l->f->place, "pass np.asarray() of it, if that is what you mean",
                    "a kernel takes a %s for a plain array, and does not use its %s", class->name, name);
}

static hd_definition find(hd_lowering *l, const hd_type *type, const char *name)
{
    if (type->kind != HD_ARRAY)
        return find_after(l, type, NULL, name);
    warn_of_array(l, type, name);
    return (hd_definition){0};
}

static bool defines(hd_lowering *l, const hd_type *type, const char *name)
{
    return find(l, type, name).kind != HD_INHERITED;
}

static const char *class_name(const hd_type *type)
{
    for (const hd_class *class = type->classes; class; class = class->other)
        if (class->handle)
            return class->name;
    return "object";
}

static _Noreturn void refuse(hd_lowering *l, const hd_type *type, const char *name, const char *hint)
{
    hd_unsupported(l, hint, "kernels do not support this use of %s.%s", class_name(type), name);
}

/* The path may have ended in an earlier method of the same step. */
static hd_value run(hd_lowering *l, hd_value callee, int count, const hd_value *args)
{
    hd_value result = l->f->block ? hd_call(l, callee, count, args, NULL) : (hd_value){.type = &hd_none_type};
    if (result.type->kind == HD_CONFLICT)
        hd_type_error(l, "return one type on every path", "%s", result.type->text);
    return result;
}

static hd_value class_of(hd_lowering *l, hd_value object)
{
    return is_class(object.type) ? object : hd_from_literal(l, find(l, object.type, "__class__").literal);
}

/* What `object.name` is, given its definition. The object may be the class itself. */
static hd_value bind(hd_lowering *l, hd_value object, const char *name, hd_definition found)
{
    bool is_built_in = found.kind == HD_OF_MIXIN || found.kind == HD_OF_FLAG;
    if (!found.literal.type || is_built_in || (found.kind == HD_PROPERTY && is_class(object.type)))
        refuse(l, object.type, name, "kernels can use a class's functions and properties");
    hd_value value = hd_from_literal(l, found.literal);
    if (found.kind == HD_PROPERTY)
        return run(l, value, 1, &object);
    if (found.kind == HD_CLASS_METHOD)
        return hd_compound(l, HD_BOUND, 2, (hd_value[]){value, class_of(l, object)});
    bool takes_object = found.kind == HD_METHOD && !is_class(object.type);
    return takes_object ? hd_compound(l, HD_BOUND, 2, (hd_value[]){value, object}) : value;
}

hd_value hd_own_method(hd_lowering *l, const char *name, int count, const hd_value *args)
{
    hd_definition found = is_class(args[0].type) ? (hd_definition){0} : find(l, args[0].type, name);
    return found.kind ? run(l, bind(l, args[0], name, found), count - 1, args + 1) : nothing;
}

/* super() is a method of the object, whose callee has the class that the search starts after. */
static bool is_super(const hd_type *type)
{
    return type->kind == HD_BOUND && type->items[0]->kind == HD_BUILTIN && is(type->items[0]->text, "super");
}

static hd_value builtin(hd_lowering *l, const char *name)
{
    return (hd_value){.type = hd_static_type(l->arena, HD_BUILTIN, name, NULL)};
}

/* The builtin that does what a base's method such as `__add__` does, or NULL. */
static const char *builtin_behind(hd_lowering *l, const char *method)
{
    static const char *const spellings[][2] = {{"_operator.", ""}, {"_operator.", "_"}, {"", ""}};
    int length = (int)strlen(method) - 4;
    for (int i = 0; length > 0 && strncmp(method, "__", 2) == 0 && i < HD_COUNT(spellings); i++) {
        const char *function =
            hd_format(l->arena, "%s%.*s%s", spellings[i][0], length, method + 2, spellings[i][1]);
        if (hd_builtin_named(function))
            return function;
    }
    return NULL;
}

/* The same builtin, but it takes its arguments without their classes. */
static hd_value on_base(hd_lowering *l, const char *function)
{
    return hd_compound(l, HD_BOUND, 2, (hd_value[]){builtin(l, "heddle.call_on_base"), builtin(l, function)});
}

/* `int.__add__` and its like, which a subclass may call in place of super(). */
static hd_value method_of_base(hd_lowering *l, const char *base, const char *name)
{
    bool is_base = is(base, "int") || is(base, "float") || is(base, "tuple") || is(base, "list") ||
                   is(base, "dict") || is(base, "str");
    const char *function = is_base ? builtin_behind(l, name) : NULL;
    return function ? on_base(l, function) : nothing;
}

static hd_value inherited_attribute(hd_lowering *l, hd_value super, const char *name)
{
    hd_value object = hd_item(super, 1);
    hd_definition found = find_after(l, object.type, super.type->items[0]->handle, name);
    if (found.kind)
        return bind(l, object, name, found);
    if (is(name, "__new__"))
        return builtin(l, "object.__new__");
    if (is(name, "__init__"))
        return builtin(l, "object.__init__");
    if (strncmp(name, "__", 2) != 0)
        return hd_get_attribute(l, hd_as_base(l, object), name);
    const char *function = builtin_behind(l, name);
    if (!function)
        hd_unsupported(l, "write out what it does", "kernels do not support super().%s", name);
    return hd_compound(l, HD_BOUND, 2, (hd_value[]){on_base(l, function), object});
}

hd_value hd_own_attribute(hd_lowering *l, hd_value object, const char *name)
{
    if (is_super(object.type))
        return inherited_attribute(l, object, name);
    if (object.type->kind == HD_BUILTIN)
        return method_of_base(l, object.type->text, name);
    if (!is_class(object.type) && defines(l, object.type, "__getattribute__"))
        refuse(l, object.type, "__getattribute__", "use properties");
    hd_definition found = find(l, object.type, name);
    if (!found.kind)
        return object.type->kind == HD_NAMED && is(name, "__new__") ? builtin(l, "object.__new__") : nothing;
    /* An overload is what the program wrote for kernels to use in its place. */
    hd_value overloaded = hd_overloaded_attribute(l, object, name);
    return overloaded.type ? overloaded : bind(l, object, name, found);
}

hd_value hd_own_items(hd_lowering *l, hd_value sequence)
{
    sequence = hd_unwrapped(l, sequence);
    hd_value items = hd_own_method(l, "__iter__", 1, &sequence);
    return items.type ? items : sequence;
}

hd_value hd_own_truth(hd_lowering *l, hd_value value)
{
    hd_value truth = hd_own_method(l, "__bool__", 1, &value);
    bool is_number = hd_is_numeric(value.type) || value.type->kind == HD_INT_ENUM;
    return truth.type || is_number ? truth : hd_own_method(l, "__len__", 1, &value);
}

hd_value hd_own_construction(hd_lowering *l, hd_value class, int count, const hd_value *args,
                             const hd_type *names)
{
    hd_definition new = find(l, class.type, "__new__"), init = find(l, class.type, "__init__");
    hd_value made = nothing;
    if (new.kind)
        made = hd_call(l, hd_compound(l, HD_BOUND, 2, (hd_value[]){bind(l, class, "__new__", new), class}),
                       count, args, names);
    else
        made = hd_make_instance(l, class.type, count, args, names);
    if (init.kind && l->f->block && made.type->classes)
        hd_call(l, bind(l, made, "__init__", init), count, args, names);
    return made;
}

/* clang-format off */
static const char *const operator_names[HD_PY_NOT + 1] = {
    [HD_PY_ADD] = "add", [HD_PY_SUBTRACT] = "sub", [HD_PY_MULTIPLY] = "mul", [HD_PY_DIVIDE] = "truediv",
    [HD_PY_FLOOR_DIVIDE] = "floordiv", [HD_PY_MODULO] = "mod", [HD_PY_POWER] = "pow", [HD_PY_MATMUL] = "matmul",
    [HD_PY_AND] = "and", [HD_PY_OR] = "or", [HD_PY_XOR] = "xor", [HD_PY_SHIFT_LEFT] = "lshift",
    [HD_PY_SHIFT_RIGHT] = "rshift", [HD_PY_LESS] = "lt", [HD_PY_LESS_EQUAL] = "le", [HD_PY_EQUAL] = "eq",
    [HD_PY_NOT_EQUAL] = "ne", [HD_PY_GREATER] = "gt", [HD_PY_GREATER_EQUAL] = "ge", [HD_PY_PLUS] = "pos",
    [HD_PY_MINUS] = "neg", [HD_PY_INVERT] = "invert"};
static const hd_operator mirrored[HD_PY_NOT + 1] = {
    [HD_PY_LESS] = HD_PY_GREATER, [HD_PY_LESS_EQUAL] = HD_PY_GREATER_EQUAL, [HD_PY_EQUAL] = HD_PY_EQUAL,
    [HD_PY_NOT_EQUAL] = HD_PY_NOT_EQUAL, [HD_PY_GREATER] = HD_PY_LESS, [HD_PY_GREATER_EQUAL] = HD_PY_LESS_EQUAL};
/* clang-format on */

static const char *method_name(hd_lowering *l, const char *prefix, hd_operator op)
{
    return hd_format(l->arena, "__%s%s__", prefix, operator_names[op]);
}

static bool declines(hd_value result)
{
    return result.type->kind == HD_OBJECT && is(result.type->text, "NotImplemented");
}

/* The bits that `~` flips, if the type is an IntFlag's with the usual `~`. */
static hd_literal bits_of_flag(hd_lowering *l, const hd_type *type)
{
    hd_definition found = {0};
    if (type->kind == HD_INT_ENUM)
        found = l->host->defined(l->host, type->handle, NULL, "__invert__");
    return found.kind == HD_OF_FLAG && found.literal.type->kind == HD_NUMBER ? found.literal
                                                                             : (hd_literal){0};
}

static hd_value as_flag(hd_lowering *l, const hd_type *flag, hd_value bits)
{
    return (hd_value){flag, hd_cast(l, bits, flag->items[0]).parts};
}

/* Flags of one class combine into another, so that `~` still knows which bits it has. */
static hd_value combine_flags(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    bool combines = op == HD_PY_AND || op == HD_PY_OR || op == HD_PY_XOR || op == HD_PY_IN;
    if (!combines || !hd_type_equal(a.type, b.type) || !bits_of_flag(l, a.type).type)
        return nothing;
    hd_value bits = hd_binary(l, op == HD_PY_IN ? HD_PY_AND : op, hd_item(a, 0), hd_item(b, 0));
    return op == HD_PY_IN ? hd_binary(l, HD_PY_EQUAL, bits, hd_item(a, 0)) : as_flag(l, a.type, bits);
}

hd_value hd_own_unary(hd_lowering *l, hd_operator op, hd_value a)
{
    hd_literal all = op == HD_PY_INVERT ? bits_of_flag(l, a.type) : (hd_literal){0};
    if (all.type) {
        hd_value bits = hd_binary(l, HD_PY_AND, hd_unary(l, op, hd_item(a, 0)), hd_from_literal(l, all));
        return all.type->scalar == a.type->items[0]->scalar ? as_flag(l, a.type, bits) : bits;
    }
    if (op == HD_PY_INVERT && find(l, a.type, "__invert__").kind == HD_OF_FLAG)
        return nothing; /* it has become a plain integer, or its class has more than 64 bits */
    return a.type->classes ? hd_own_method(l, method_name(l, "", op), 1, &a) : nothing;
}

hd_value hd_own_update(hd_lowering *l, hd_operator op, const hd_value *args)
{
    hd_value both[] = {hd_unwrapped(l, args[0]), args[1]};
    if (hd_is_array_like(both[0].type))
        hd_type_error(l, "write it as a statement, such as `a += b`", "cannot update %s in this way",
                      hd_name_of(l, both[0]));
    hd_value result = both[0].type->classes ? hd_own_method(l, method_name(l, "i", op), 2, both) : nothing;
    return result.type && !declines(result) ? result : hd_binary(l, op, both[0], both[1]);
}

/* Python's builtin bases, in an order in which each number takes those before it as its other operand. */
typedef enum { NO_BASE, STR_BASE, TUPLE_BASE, LIST_BASE, INT_BASE, FLOAT_BASE, COMPLEX_BASE } base;

static base base_of(const hd_type *type)
{
    switch (type->kind) {
    case HD_STRING: return STR_BASE;
    case HD_TUPLE: return TUPLE_BASE;
    case HD_LIST: return LIST_BASE;
    case HD_INT_ENUM: return INT_BASE;
    case HD_NUMBER: return hd_is_float(type->scalar) ? FLOAT_BASE : INT_BASE;
    case HD_COMPLEX: return COMPLEX_BASE;
    default: return NO_BASE;
    }
}

static void *only_class(const hd_type *type)
{
    return type->classes && !type->classes->other ? type->classes->handle : NULL;
}

bool hd_derives(hd_lowering *l, const hd_type *type, const hd_type *class)
{
    int count = 0, deriving = 0;
    for (const hd_class *each = type->classes; each; each = each->other, count++)
        deriving +=
            each->handle && only_class(class) && l->host->derives(l->host, each->handle, only_class(class));
    if (deriving && deriving < count)
        hd_type_error(l, "give it one class on every path", "this value is a %s on only some paths",
                      class_name(class));
    return deriving;
}

/* The right operand's method comes first if its class derives from the left one's, and has more to say. */
static bool goes_first(hd_lowering *l, hd_operator op, const hd_type *right, const hd_type *left,
                       const char *name)
{
    if (!left->classes)
        return base_of(left) == base_of(right);
    return only_class(left) != only_class(right) && hd_derives(l, right, left) &&
           (mirrored[op] || !are_same(find(l, left, name), find(l, right, name)));
}

/* Whether the method that the left operand inherits takes the right one, whose own is then never asked. */
static bool base_answers(hd_operator op, const hd_type *left, const hd_type *right)
{
    base first = base_of(left), second = base_of(right);
    if (first >= INT_BASE && second >= INT_BASE)
        return first >= second && op != HD_PY_MATMUL;
    return mirrored[op] ? first && first == second
                        : only_class(left) && only_class(left) == only_class(right);
}

/* Compares the plain value of a member, which a kernel does not hold, by trying each member that it may be.
 */
static hd_value compare_plain_value(hd_lowering *l, const char *name, hd_literal table, hd_value member,
                                    hd_value other)
{
    if (!table.type || table.type->kind != HD_TUPLE)
        refuse(l, member.type, name, "compare it with another member of its enum");
    hd_value pairs = hd_from_literal(l, table);
    hd_inst *equal = hd_integer(l->f, HD_BOOL, false);
    for (int i = 0; i < pairs.type->count; i++) {
        hd_value pair = hd_item(pairs, i);
        hd_inst *is_it = hd_truth(l, hd_binary(l, HD_PY_IS, member, hd_item(pair, 0)));
        hd_inst *matches = hd_truth(l, hd_binary(l, HD_PY_EQUAL, hd_item(pair, 1), other));
        equal = hd_op2(l->f, HD_OP_OR, equal, hd_op2(l->f, HD_OP_AND, is_it, matches));
    }
    return hd_number(l, is(name, "__ne__") ? hd_op1(l->f, HD_OP_NOT, equal) : equal);
}

/* Without a type if the first operand has no such method of its own. */
static hd_value ask(hd_lowering *l, const char *name, hd_value a, hd_value b)
{
    hd_definition found = is_class(a.type) ? (hd_definition){0} : find(l, a.type, name);
    if (found.kind == HD_OF_MIXIN) {
        bool by_identity = b.type->kind == HD_NONE || b.type->handle == a.type->handle;
        return by_identity ? nothing : compare_plain_value(l, name, found.literal, a, b);
    }
    if (found.kind || base_of(a.type) || !is(name, "__ne__"))
        return hd_own_method(l, name, 2, (hd_value[]){a, b});
    hd_value same = ask(l, "__eq__", a, b); /* object's own `!=` asks that */
    return same.type && !declines(same) ? hd_unary(l, HD_PY_NOT, same) : same;
}

static hd_value ask_both(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    if (op == HD_PY_IS || (!a.type->classes && !b.type->classes))
        return nothing;
    if (op == HD_PY_IN) {
        hd_value found = hd_own_method(l, "__contains__", 2, (hd_value[]){b, a});
        return found.type ? hd_number(l, hd_truth(l, found)) : nothing;
    }
    const char *forward = method_name(l, "", op);
    const char *reflected = mirrored[op] ? method_name(l, "", mirrored[op]) : method_name(l, "r", op);
    bool right_first = goes_first(l, op, b.type, a.type, reflected);
    hd_value right = right_first ? ask(l, reflected, b, a) : nothing;
    if (right.type && !declines(right))
        return right;
    hd_value left = ask(l, forward, a, b);
    if (left.type ? !declines(left) : base_answers(op, a.type, b.type))
        return left;
    right = right_first ? right : ask(l, reflected, b, a);
    if (right.type && !declines(right))
        return right;
    if (!left.type && !right.type)
        return nothing;
    /* A method has declined. The other operand's base may still answer, and otherwise they are unequal. */
    if (!right.type && base_answers(op, b.type, a.type) && (mirrored[op] || base_of(b.type) >= INT_BASE))
        return nothing;
    if (op == HD_PY_EQUAL || op == HD_PY_NOT_EQUAL)
        return hd_number(l, hd_integer(l->f, HD_BOOL, op == HD_PY_NOT_EQUAL));
    hd_type_error(l, "give it operands that the method takes", "%s.%s returns NotImplemented for %s",
                  class_name(left.type ? a.type : b.type), left.type ? forward : reflected,
                  hd_name_of(l, left.type ? b : a));
}

hd_value hd_own_binary(hd_lowering *l, hd_operator op, hd_value a, hd_value b)
{
    hd_value result = ask_both(l, op, a, b);
    return result.type || a.type->kind != HD_INT_ENUM ? result : combine_flags(l, op, a, b);
}

static void refuse_if_defined(hd_lowering *l, hd_value value, const char *name, const char *hint)
{
    if (defines(l, value.type, name))
        refuse(l, value.type, name, hint);
}

void hd_check_ordering(hd_lowering *l, hd_op op, hd_value value)
{
    refuse_if_defined(l, value, op == HD_OP_MIN ? "__lt__" : "__gt__", "compare the values with `if`");
}

hd_value hd_own_builtin(hd_lowering *l, const char *name, int count, hd_value *args)
{
    static const char *const methods[][2] = {
        {"abs", "__abs__"},          {"_operator.abs", "__abs__"}, {"complex", "__complex__"},
        {"divmod", "__divmod__"},    {"float", "__float__"},       {"int", "__int__"},
        {"len", "__len__"},          {"math.ceil", "__ceil__"},    {"math.floor", "__floor__"},
        {"math.trunc", "__trunc__"}, {"reversed", "__reversed__"}, {"round", "__round__"},
    };
    for (int i = 0; count && i < HD_COUNT(methods); i++)
        if (is(name, methods[i][0])) {
            args[0] = hd_unwrapped(l, args[0]);
            hd_value result = hd_own_method(l, methods[i][1], count, args);
            if (result.type)
                return result;
        }
    if (count == 1 && is(name, "reversed")) {
        refuse_if_defined(l, args[0], "__getitem__", "loop over reversed(range(len(x))), and index it");
        refuse_if_defined(l, args[0], "__len__", "loop over reversed(range(len(x))), and index it");
    }
    if (count == 2 && is(name, "divmod"))
        refuse_if_defined(l, args[1], "__rdivmod__", "call the method");
    if (count == 1 && is(name, "type") && only_class(args[0].type) && args[0].type->kind != HD_ARRAY)
        return class_of(l, args[0]);
    /* Only Python's own functions apply a number's operators; NumPy's and CUDA's take its value. */
    bool takes_values = is(name, "divmod") || (strchr(name, '.') && name[0] != '_');
    for (int i = 0; takes_values && i < count; i++)
        args[i] = hd_is_numeric(args[i].type) ? hd_as_base(l, args[i]) : args[i];
    return nothing;
}

static hd_value lower_super(hd_lowering *l, hd_builtin_call call)
{
    const hd_code *code = l->frame->code;
    const hd_type *class = call.count ? call.args[0].type : NULL;
    for (int local = code->first_free; !call.count && code->positional_count && local < code->locals.count;
         local++)
        if (is(code->locals.at[local], "__class__")) {
            hd_step cell = {HD_STEP_CELL, local - code->first_free, .name = "__class__"};
            class = l->host->name(l->host, code, &cell).type;
        }
    hd_value object = !class            ? nothing
                      : call.count == 2 ? call.args[1]
                                        : hd_value_of(l, &(hd_inst){.op = HD_OP_PY_ARGUMENT});
    if (!class || call.count == 1 || !object.type->classes || !(is_class(class) || class->kind == HD_OBJECT))
        hd_unsupported(l, "call a plain function",
                       "kernels support super() only in the methods of their values");
    void *after = class->kind == HD_OBJECT ? class->handle : only_class(class);
    hd_value callee = {.type = hd_static_type(l->arena, HD_BUILTIN, "super", after)};
    return hd_compound(l, HD_BOUND, 2, (hd_value[]){callee, object});
}

/* A kernel's iterators are values, so there is no next(), and iter() serves only to say what __iter__ gives.
 */
static hd_value lower_iter(hd_lowering *l, hd_builtin_call call)
{
    if (!is(l->frame->code->place.function, "__iter__"))
        hd_unsupported(l, "loop over the sequence itself, or index it", "kernels do not support iter()");
    return hd_own_items(l, call.args[0]);
}

/* A number's __new__ takes the class and the value; that of `tuple` takes the items as one sequence. */
static hd_value lower_new(hd_lowering *l, hd_builtin_call call)
{
    const hd_type *class = call.args[0].type;
    bool is_tuple = is(call.builtin->name, "tuple.__new__");
    hd_value given = is_tuple ? hd_own_items(l, call.args[1]) : hd_compound(l, HD_TUPLE, 1, call.args + 1);
    if (is_tuple ? class->kind != HD_NAMED || !hd_has_items(given.type) || given.type->count != class->count
                 : class->kind != HD_DTYPE || !class->classes)
        hd_type_error(l, "pass on `cls`, with a value for each field", "%s() cannot make %s of %s",
                      call.builtin->name, hd_type_name(l->arena, class), hd_name_of(l, call.args[1]));
    return hd_make_instance(l, class, given.type->count, hd_items(l, given), NULL);
}

/* The arguments are a builtin, the object, and the rest. A base's operator never asks its other operand. */
static hd_value lower_call_on_base(hd_lowering *l, hd_builtin_call call)
{
    hd_value *args = HD_NEW(l->arena, hd_value, call.count);
    for (int i = 1; i < call.count; i++)
        args[i] = hd_as_base(l, hd_present(l, call.args[i]));
    return hd_call(l, call.args[0], call.count - 1, args + 1, NULL);
}

static hd_value lower_init(hd_lowering *l, hd_builtin_call call)
{
    return (hd_value){.type = &hd_none_type};
}

const hd_builtin hd_subclass_builtins[] = {
    {"float.__new__", 2, 2, .lower = lower_new},
    {"int.__new__", 2, 2, .lower = lower_new},
    {"tuple.__new__", 2, 2, .lower = lower_new},
    {"object.__init__", 0, 0, .lower = lower_init},
    {"heddle.call_on_base", 2, HD_ANY_NUMBER, .lower = lower_call_on_base},
    {"iter", 1, 1, .lower = lower_iter},
    {"super", 0, 2, .lower = lower_super},
    {0},
};
