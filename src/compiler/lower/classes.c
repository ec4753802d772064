/* Types as values: calling one, asking for one, and naming a dtype. */
#include "compiler/lower/expressions.h"

#include <string.h>

static const hd_type *element_named(const char *name)
{
    static const char *const other_names[][2] = {{"float", "float64"},
                                                 {"int", "int64"},
                                                 {"complex", "complex128"},
                                                 {"double", "float64"},
                                                 {"single", "float32"},
                                                 {"half", "float16"},
                                                 {"intp", "int64"},
                                                 {"uintp", "uint64"},
                                                 {"intc", "int32"},
                                                 {"uintc", "uint32"},
                                                 {"c8", "complex64"},
                                                 {"c16", "complex128"},
                                                 {"d", "f8"},
                                                 {"f", "f4"},
                                                 {"e", "f2"},
                                                 {"q", "i8"},
                                                 {"l", "i8"},
                                                 {"i", "i4"},
                                                 {"h", "i2"},
                                                 {"b", "i1"},
                                                 {"Q", "u8"},
                                                 {"L", "u8"},
                                                 {"I", "u4"},
                                                 {"H", "u2"},
                                                 {"B", "u1"},
                                                 {"?", "b1"}};
    name += name[0] && strchr("<=|", name[0]);
    for (int i = 0; i < HD_COUNT(other_names); i++)
        name = strcmp(name, other_names[i][0]) == 0 ? other_names[i][1] : name;
    for (hd_scalar scalar = HD_BOOL; scalar <= HD_F64; scalar++) {
        char code[] = {hd_scalars[scalar].kind, (char)('0' + hd_scalars[scalar].size), '\0'};
        if (scalar != HD_BF16 && strcmp(name, code) == 0)
            return hd_number_type(scalar);
    }
    for (hd_scalar part = HD_F32; part <= HD_F64; part++)
        if (strcmp(name, hd_complex_type(part)->text) == 0)
            return hd_complex_type(part);
    return hd_scalar_named(name) == HD_VOID ? NULL : hd_number_type(hd_scalar_named(name));
}

const hd_type *hd_need_dtype(hd_lowering *l, hd_value dtype)
{
    const hd_type *type = dtype.type;
    const hd_type *element =
        type->kind == HD_STRING || type->kind == HD_BUILTIN ? element_named(type->text) : type->element;
    const char *hint = "use a type such as heddle.float32 or np.int32, or another array's dtype";
    if (!element && type->kind == HD_STRING)
        hd_type_error(l, hint, "Invalid NumPy dtype specified: '%s'", type->text);
    if (!element || hd_is_array_like(type) || !(hd_is_element(element) || element->kind == HD_VECTOR))
        hd_type_error(l, hint, "an array's dtype cannot be %s", hd_name_of(l, dtype));
    return element;
}

static hd_value make_vector(hd_lowering *l, const hd_type *type, int count, const hd_value *args)
{
    hd_insts parts = {0};
    for (int i = 0; i < count; i++) {
        bool is_vector = args[i].type->kind == HD_VECTOR;
        for (int part = 0; part < (is_vector ? args[i].type->count : 1); part++) {
            hd_inst *number =
                is_vector ? args[i].parts[part] : hd_need_number(l, args[i], "an item of a vector");
            number = hd_convert(l->f, number, type->scalar);
            HD_PUSH(l->arena, parts, number);
        }
    }
    if (parts.count != type->count)
        hd_type_error(l, "give numbers or shorter vectors", "%s() takes %d numbers in all, but got %d",
                      type->text, type->count, parts.count);
    return (hd_value){type, parts.at};
}

static hd_value make_time(hd_lowering *l, const hd_type *type, int count, const hd_value *args)
{
    int unit = count == 1 ? type->count : -1;
    for (int i = 0; i < HD_NO_UNIT && count == 2 && args[1].type->kind == HD_STRING; i++)
        unit = hd_time_units[i] && strcmp(hd_time_units[i], args[1].type->text) == 0 ? i : unit;
    if (unit < 0)
        hd_type_error(l, "give an integer, and a unit such as 'D' or 'ms'", "cannot make a %s of %s",
                      hd_type_name(l->arena, type), hd_name_of(l, hd_compound(l, HD_TUPLE, count, args)));
    hd_value given = hd_present(l, args[0]);
    type = hd_time_type(l->arena, type->kind, (hd_time_unit)unit);
    if (hd_is_time(given.type))
        return unit == HD_NO_UNIT && given.type->kind == type->kind ? given : hd_cast(l, given, type);
    bool is_nat = given.type->kind == HD_STRING && strcmp(given.type->text, "NaT") == 0;
    hd_inst *number = is_nat ? hd_index(l, INT64_MIN) : hd_need_integer(l, given, "a count of time units");
    return (hd_value){type, hd_number(l, hd_convert(l->f, number, HD_I64)).parts};
}

hd_value hd_construct(hd_lowering *l, const hd_type *type, int count, const hd_value *args)
{
    const char *name = hd_type_name(l->arena, type);
    if (type->kind == HD_VECTOR)
        return make_vector(l, type, count, args);
    if (hd_is_time(type))
        return make_time(l, type, count, args);
    if (hd_is_reference(type))
        hd_type_error(l, "take an element of a cuda.local.array of that dtype", "cannot make a %s", name);
    if (type->kind == HD_COMPLEX && count == 2) {
        hd_inst *real = hd_need_number(l, args[0], "a complex number's real part");
        return hd_complex(l, type, real, hd_need_number(l, args[1], "a complex number's imaginary part"));
    }
    if (count == 0 && type->kind == HD_NUMBER)
        return hd_from_literal(l, (hd_literal){.type = type});
    if (count != 1)
        hd_type_error(l, "check the call against the function's parameters",
                      "%s() takes 1 argument, but got %d", name, count);
    hd_value given = hd_present(l, args[0]);
    if (hd_is_time(given.type))
        given = hd_number(l, given.parts[0]);
    else if (given.type->kind == HD_COMPLEX && type->scalar == HD_BOOL)
        given = hd_number(l, hd_truth(l, given));
    else if (given.type->kind != HD_COMPLEX || type->kind != HD_COMPLEX)
        given = hd_number(
            l, hd_exact(hd_need_number(l, given, hd_format(l->arena, "the argument of %s()", name))));
    return hd_cast(l, given, type);
}

char hd_kind_letter(const hd_type *type)
{
    static const char letters[HD_CONFLICT + 1] = {
        [HD_COMPLEX] = 'c',  [HD_DATETIME] = 'M', [HD_TIMEDELTA] = 'm', [HD_RECORD] = 'V', [HD_ARRAY] = 'A',
        [HD_TUPLE] = 'T',    [HD_LIST] = 'L',     [HD_DICT] = 'D',      [HD_STRING] = 'U', [HD_BYTES] = 'S',
        [HD_INT_ENUM] = 'i', [HD_SLICE] = ':',    [HD_RANGE] = 'R'};
    if (hd_is_expression(type))
        return letters[HD_ARRAY];
    return (char)(type->kind == HD_NUMBER ? hd_scalars[type->scalar].kind
                  : letters[type->kind]   ? letters[type->kind]
                                          : '?');
}

static bool is_instance(hd_lowering *l, const hd_type *type, const hd_type *class)
{
    static const char *const classes[][2] = {{"bool", "b"},
                                             {"int", "biu"},
                                             {"float", "f"},
                                             {"complex", "c"},
                                             {"tuple", "T"},
                                             {"list", "L"},
                                             {"dict", "D"},
                                             {"str", "U"},
                                             {"bytes", "S"},
                                             {"slice", ":"},
                                             {"range", "R"},
                                             {"numpy.ndarray", "A"},
                                             {"numpy.number", "iufc"},
                                             {"numpy.integer", "iu"},
                                             {"numpy.signedinteger", "i"},
                                             {"numpy.unsignedinteger", "u"},
                                             {"numpy.inexact", "fc"},
                                             {"numpy.floating", "f"},
                                             {"numpy.complexfloating", "c"},
                                             {"numpy.void", "V"}};
    for (int i = 0; class->kind == HD_BUILTIN && i < HD_COUNT(classes); i++)
        if (strcmp(class->text, classes[i][0]) == 0)
            return strchr(classes[i][1], hd_kind_letter(type)) != NULL;
    if (class->kind == HD_OBJECT && type->kind != HD_OBJECT && type->handle == class->handle)
        return true; /* a member and its enum */
    bool any = false;
    switch (class->kind) {
    case HD_TUPLE:
        for (int i = 0; i < class->count; i++)
            any |= is_instance(l, type, class->items[i]);
        return any;
    case HD_DTYPE:
        if (hd_is_time(class->element) && class->element->count == HD_NO_UNIT)
            return type->kind == class->element->kind;
        return class->classes ? hd_derives(l, type, class)
                              : hd_type_equal(hd_dtype_type(l->arena, type)->element, class->element);
    case HD_NAMED: return type->kind == HD_TUPLE && hd_derives(l, type, class);
    default:
        hd_type_error(l, "test for a builtin class, a NumPy one or a number type",
                      "isinstance() cannot test for %s", hd_type_name(l->arena, class));
    }
}

static hd_value lower_isinstance(hd_lowering *l, hd_builtin_call call)
{
    hd_value value = call.args[0];
    bool optional = value.type->kind == HD_OPTIONAL;
    bool fits = is_instance(l, optional ? value.type->items[1] : value.type, call.args[1].type);
    return hd_number(l, optional && fits ? value.parts[0] : hd_integer(l->f, HD_BOOL, fits));
}

static hd_value lower_hasattr(hd_lowering *l, hd_builtin_call call)
{
    hd_value object = call.args[0], name = call.args[1];
    if (name.type->kind != HD_STRING)
        hd_type_error(l, "give a constant string", "an attribute's name cannot be %s", hd_name_of(l, name));
    bool optional = object.type->kind == HD_OPTIONAL;
    bool has = hd_attribute_if_any(l, optional ? hd_item(object, 1) : object, name.type->text).type;
    return hd_number(l, optional && has ? object.parts[0] : hd_integer(l->f, HD_BOOL, has));
}

static hd_value lower_type(hd_lowering *l, hd_builtin_call call)
{
    const hd_type *type = hd_present(l, call.args[0]).type;
    if (!hd_is_element(type) && type->kind != HD_VECTOR && !(type->kind == HD_ARRAY && l->frame->code->warp))
        hd_type_error(l, "use isinstance()", "kernels cannot take the type() of %s",
                      hd_type_name(l->arena, type));
    return (hd_value){.type = hd_dtype_type(l->arena, type)};
}

static hd_value lower_dtype(hd_lowering *l, hd_builtin_call call)
{
    return (hd_value){.type = hd_dtype_type(l->arena, hd_need_dtype(l, call.args[0]))};
}

static hd_value lower_reinterpret(hd_lowering *l, hd_builtin_call call)
{
    const hd_type *from = call.args[0].type, *to = hd_need_dtype(l, call.args[1]);
    if (to->part_count > 1 || from->part_count > 1 || hd_element_size(to) != hd_element_size(from))
        hd_type_error(l, "choose a real or integer type of the same size",
                      "Changing the dtype of a 0d array is only supported if the itemsize is unchanged: %s "
                      "is not as long as %s",
                      hd_type_name(l->arena, to), hd_type_name(l->arena, from));
    hd_inst *bits = hd_convert(l->f, call.args[0].parts[0], from->scalar == HD_BOOL ? HD_U8 : from->scalar);
    hd_inst model = {.op = HD_OP_REINTERPRET,
                     .type = to->scalar == HD_BOOL ? HD_U8 : to->scalar,
                     .count = 1,
                     .args = &bits};
    return (hd_value){to, hd_number(l, hd_convert(l->f, hd_add(l->f, model), to->scalar)).parts};
}

/* For the library: a typing error, whose message is its arguments, with a value's type in place of it. */
static hd_value lower_refuse(hd_lowering *l, hd_builtin_call call)
{
    const char *message = "";
    for (int i = 1; i < call.count; i++) {
        const hd_type *type = call.args[i].type;
        message = hd_format(l->arena, "%s%s", message,
                            type->kind == HD_STRING ? type->text : hd_type_name(l->arena, type));
    }
    l->operand_count = 0; /* storing an array expression would not help */
    hd_type_error(l, call.args[0].type->text, "%s", message);
}

const hd_builtin hd_class_builtins[] = {
    {"hasattr", 2, 2, .lower = lower_hasattr},
    {"isinstance", 2, 2, .lower = lower_isinstance},
    {"type", 1, 1, .lower = lower_type},
    {"number.view", 2, 2, .lower = lower_reinterpret},
    {"numpy.dtype", 1, 1, .lower = lower_dtype},
    {"heddle.refuse", 2, HD_ANY_NUMBER, .lower = lower_refuse},
    {0},
};
