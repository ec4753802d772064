/* From CPython's bytecode to the compiler's steps. No other file knows one version from another.
 *
 * Opcodes go by name, since their numbers change with every release. Most are one step, and one row of the
 * table; the others name a function that writes several.
 */
#include "python/kernel/code_object.h"

#include <string.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))
#define UNKNOWN "this construct", "write it with numbers, tuples and arrays"
#define STRINGS "building strings", "use a constant string"
#define COMPREHENSIONS "comprehensions or generator expressions", "write a loop"

typedef struct translation translation;

typedef struct {
    const char *name;
    void (*translate)(translation *t);
    hd_step_kind kind;
    int arg;
    const char *what, *hint; /* of one that is refused */
} opcode;

struct translation {
    hd_py_reader *reader;
    hd_arena *arena;
    hd_code *code;
    PyCodeObject *bytecode;
    PyObject *globals;
    hd_py_code_object source;
    HD_LIST(int) jumps;  /* the steps whose `arg` is still a unit */
    hd_literal keywords; /* for the next call */

    /* The instruction in hand. */
    const opcode *op;
    int index, arg;
    hd_place place;
};

static const opcode *opcode_at(translation *t, int index);

static void require(translation *t, bool condition)
{
    hd_require_sound(t->arena, t->code, condition);
}

static hd_step *add(translation *t, hd_step_kind kind, int arg)
{
    HD_PUSH(t->arena, t->code->steps, ((hd_step){.kind = kind, .arg = arg, .place = t->place}));
    return &t->code->steps.at[t->code->steps.count - 1];
}

static void add_constant(translation *t, PyObject *value)
{
    hd_literal literal = hd_py_literal(t->reader, value);
    add(t, HD_STEP_CONSTANT, 0)->literal = literal;
}

static void add_refusal(translation *t, const char *what, const char *hint)
{
    hd_step *step = add(t, HD_STEP_UNSUPPORTED, 0);
    step->name = what;
    step->hint = hint;
}

static PyObject *item_of(translation *t, PyObject *tuple, int index)
{
    require(t, index < PyTuple_GET_SIZE(tuple));
    return PyTuple_GET_ITEM(tuple, index);
}

static void add_named(translation *t, hd_step_kind kind, int index)
{
    const char *name = hd_py_text(t->reader, item_of(t, t->bytecode->co_names, index));
    add(t, kind, 0)->name = name;
}

static void add_jump(translation *t, hd_step_kind kind)
{
    int next_unit = t->source.instructions.at[t->index].next_unit;
    int target = strstr(t->op->name, "BACKWARD") ? next_unit - t->arg : next_unit + t->arg;
    require(t, target >= 0 && target < t->source.unit_count);
    HD_PUSH(t->arena, t->jumps, t->code->steps.count);
    add(t, kind, target);
}

static void skip(translation *t)
{
    (void)t;
}

static void refuse(translation *t)
{
    add_refusal(t, t->op->what, t->op->hint);
}

static void same_argument(translation *t)
{
    add(t, t->op->kind, t->arg);
}

static void fixed_argument(translation *t)
{
    add(t, t->op->kind, t->op->arg);
}

/* Read as a plain local, a cell is on its way into an inner function's closure. */
static void add_local(translation *t, hd_step_kind kind, int index)
{
    require(t, index < t->code->locals.count);
    bool is_free = index >= t->code->first_free;
    if (kind != HD_STEP_LOAD || (!is_free && !t->source.is_cell[index]))
        add(t, kind, index);
    else
        add(t, is_free ? HD_STEP_CELL_OF : HD_STEP_OWN_CELL, is_free ? index - t->code->first_free : index)
            ->name = t->code->locals.at[index];
}

static void local(translation *t)
{
    add_local(t, HD_STEP_LOAD, t->arg);
}

static void two_locals(translation *t)
{
    add_local(t, t->op->kind, t->arg >> 4);
    add_local(t, (hd_step_kind)t->op->arg, t->arg & 15);
}

/* A function's own cells are locals to it, and so are those of its definer that it assigns. */
static void cell(translation *t)
{
    require(t, t->arg < t->code->locals.count);
    if (t->arg < t->code->first_free || t->source.changes[t->arg])
        add(t, t->op->kind, t->arg);
    else
        add(t, HD_STEP_CELL, t->arg - t->code->first_free)->name = t->code->locals.at[t->arg];
}

static void publish_cells(translation *t)
{
    for (int index = 0; index < t->code->locals.count; index++)
        if (t->source.is_cell[index] || t->source.changes[index]) {
            add(t, HD_STEP_LOAD, index);
            add(t, HD_STEP_PUBLISH, index);
        }
}

static void reload_cells(translation *t, int first, int end)
{
    for (int index = first; index < end; index++)
        if (t->source.changes[index]) {
            add(t, HD_STEP_RELOAD, index);
            add(t, HD_STEP_STORE, index);
        }
}

static void return_value(translation *t)
{
    publish_cells(t);
    for (uint64_t rest = t->code->references; rest; rest &= rest - 1)
        add(t, HD_STEP_LOAD, __builtin_ctzll(rest));
    if (t->code->references)
        add(t, HD_STEP_TUPLE, 1 + __builtin_popcountll(t->code->references));
    add(t, HD_STEP_RETURN, 0);
}

/* Annotations go to the item that is never replaced. */
static void attach(translation *t, int flag)
{
    enum { DEFAULTS = 1, KEYWORDS = 2, CELLS = 8 };
    add(t, HD_STEP_ATTACH,
        flag == DEFAULTS   ? HD_CLOSURE_DEFAULTS
        : flag == KEYWORDS ? HD_CLOSURE_KEYWORDS
        : flag == CELLS    ? HD_CLOSURE_CELLS
                           : HD_CLOSURE_FUNCTION);
}

static void make_function(translation *t)
{
    for (int flag = SINCE(13) ? 0 : 8; flag; flag /= 2)
        if (t->arg & flag)
            attach(t, flag);
}

static void set_function_attribute(translation *t)
{
    attach(t, t->arg);
}

static void inner_function(translation *t, PyCodeObject *bytecode)
{
    const char *name = hd_py_text(t->reader, bytecode->co_name);
    if (name[0] == '<' && strcmp(name, "<lambda>") != 0)
        add_refusal(t, COMPREHENSIONS);
    else
        add_constant(t, hd_py_keep(t->reader, PyFunction_New((PyObject *)bytecode, t->globals)));
}

static void dict(translation *t)
{
    add(t, HD_STEP_DICT, 2 * t->arg);
}

/* Takes the tuple of strings that the last step pushed. */
static hd_literal pop_names(translation *t)
{
    int count = t->code->steps.count;
    require(t, count && t->code->steps.at[count - 1].kind == HD_STEP_CONSTANT);
    add(t, HD_STEP_POP, 0);
    return t->code->steps.at[count - 1].literal;
}

static void dict_with_keys(translation *t)
{
    hd_literal keys = pop_names(t);
    require(t, keys.type->kind == HD_TUPLE && keys.type->count == t->arg);
    add(t, HD_STEP_DICT, t->arg)->literal = keys;
}

static void constant(translation *t)
{
    PyObject *value = item_of(t, t->bytecode->co_consts, t->arg);
    if (PyCode_Check(value))
        inner_function(t, (PyCodeObject *)value);
    else /* CPython freezes a set that is only searched or looped over */
        add_constant(t, PyFrozenSet_Check(value) ? hd_py_keep(t->reader, PySequence_Tuple(value)) : value);
}

static void small_integer(translation *t)
{
    add_constant(t, hd_py_keep(t->reader, PyLong_FromLong(t->arg)));
}

static void assertion_error(translation *t)
{
    add_constant(t, PyExc_AssertionError);
}

static void common_constant(translation *t)
{
    PyObject *constants = hd_py_import(t->reader, "opcode", "_common_constants");
    add_constant(t, hd_py_keep(t->reader, PySequence_GetItem(constants, t->arg)));
}

static void return_constant(translation *t)
{
    constant(t);
    return_value(t);
}

/* Before 3.13 the callee is on top of the pair, and may still be on its way: `cuda` of `cuda.grid`. */
static void global(translation *t)
{
    if (!SINCE(13) && t->arg & 1)
        add(t, HD_STEP_NO_SELF, 0);
    add_named(t, HD_STEP_GLOBAL, t->arg >> 1);
    if (SINCE(13) && t->arg & 1)
        add(t, HD_STEP_NO_SELF, 0);
}

static void attribute(translation *t)
{
    add_named(t, HD_STEP_ATTRIBUTE, SINCE(12) ? t->arg >> 1 : t->arg);
    if (SINCE(12) && t->arg & 1)
        add(t, HD_STEP_NO_SELF, 0);
}

/* The stack has `super`, the class and the object. */
static void super_attribute(translation *t)
{
    add(t, HD_STEP_CALL, 3);
    add_named(t, HD_STEP_ATTRIBUTE, t->arg >> 2);
    if (t->arg & 1)
        add(t, HD_STEP_NO_SELF, 0);
}

static void set_field(translation *t)
{
    add_named(t, HD_STEP_SET_FIELD, t->arg);
}

static void method(translation *t)
{
    add_named(t, HD_STEP_ATTRIBUTE, t->arg);
    add(t, HD_STEP_NO_SELF, 0);
}

/* The operators come twice, plain and in place. Then comes subscripting. */
static void binary(translation *t)
{
    static const hd_operator operators[] = {
        HD_PY_ADD,      HD_PY_AND,    HD_PY_FLOOR_DIVIDE, HD_PY_SHIFT_LEFT, HD_PY_MATMUL,
        HD_PY_MULTIPLY, HD_PY_MODULO, HD_PY_OR,           HD_PY_POWER,      HD_PY_SHIFT_RIGHT,
        HD_PY_SUBTRACT, HD_PY_DIVIDE, HD_PY_XOR};
    static const char *const ufuncs[HD_COUNT(operators)] = {
        "numpy.add",      "numpy.bitwise_and", "numpy.floor_divide", "numpy.left_shift", "numpy.matmul",
        "numpy.multiply", "numpy.remainder",   "numpy.bitwise_or",   "numpy.power",      "numpy.right_shift",
        "numpy.subtract", "numpy.divide",      "numpy.bitwise_xor"};
    if (t->arg == 2 * HD_COUNT(operators))
        add(t, HD_STEP_GET_ITEM, 0);
    else
        add(t, HD_STEP_BINARY, operators[t->arg % HD_COUNT(operators)])->name =
            t->arg < HD_COUNT(operators) ? NULL : ufuncs[t->arg % HD_COUNT(operators)];
}

static void compare(translation *t)
{
    static const hd_operator operators[] = {
        [Py_LT] = HD_PY_LESS,      [Py_LE] = HD_PY_LESS_EQUAL, [Py_EQ] = HD_PY_EQUAL,
        [Py_NE] = HD_PY_NOT_EQUAL, [Py_GT] = HD_PY_GREATER,    [Py_GE] = HD_PY_GREATER_EQUAL};
    int which = t->arg >> (SINCE(13) ? 5 : SINCE(12) ? 4 : 0);
    require(t, which < HD_COUNT(operators));
    add(t, HD_STEP_BINARY, operators[which]);
}

static void negatable(translation *t)
{
    add(t, HD_STEP_BINARY, t->op->arg);
    if (t->arg)
        add(t, HD_STEP_UNARY, HD_PY_NOT);
}

/* Our branches and our `not` take any value, and a branch knows a constant only if it comes unchanged. */
static void to_bool(translation *t)
{
    const opcode *next = opcode_at(t, t->index + 1);
    if (next->kind == HD_STEP_JUMP_IF || next->kind == HD_STEP_JUMP_UNLESS)
        return;
    add(t, HD_STEP_UNARY, HD_PY_NOT);
    add(t, HD_STEP_UNARY, HD_PY_NOT);
}

static void intrinsic(translation *t)
{
    enum { UNARY_PLUS = 5, LIST_TO_TUPLE = 6 };
    if (t->arg == UNARY_PLUS)
        add(t, HD_STEP_UNARY, HD_PY_PLUS);
    else if (t->arg == LIST_TO_TUPLE)
        add(t, HD_STEP_TO_TUPLE, 0);
    else
        add_refusal(t, UNKNOWN);
}

static void sliced(translation *t)
{
    add(t, HD_STEP_SLICE, 2);
    add(t, t->op->kind, 0);
}

static void append(translation *t)
{
    add(t, HD_STEP_TUPLE, 1);
    add(t, HD_STEP_EXTEND, 0);
}

/* CPython builds a dict of 16 entries or more, or as many keywords, one entry at a time. */
static void add_entry(translation *t)
{
    add(t, HD_STEP_DICT, 2);
    add(t, HD_STEP_EXTEND, 0);
}

static void jump(translation *t)
{
    add_jump(t, t->op->kind);
}

static void jump_on_none(translation *t)
{
    add_constant(t, Py_None);
    add(t, HD_STEP_BINARY, HD_PY_IS);
    add_jump(t, t->op->kind);
}

static void jump_or_pop(translation *t)
{
    add(t, HD_STEP_COPY, 1);
    add_jump(t, t->op->kind);
    add(t, HD_STEP_POP, 0);
}

/* The spent iterator is popped here in 3.11, by END_FOR in 3.12, and by the instruction after that since. */
static void for_iter(translation *t)
{
    add(t, HD_STEP_COPY, 1);
    add(t, HD_STEP_HAS_NEXT, 0);
    if (SINCE(12)) {
        add_jump(t, HD_STEP_JUMP_UNLESS);
    } else {
        add(t, HD_STEP_JUMP_IF, t->code->steps.count + 3);
        add(t, HD_STEP_POP, 0);
        add_jump(t, HD_STEP_JUMP);
    }
    add(t, HD_STEP_NEXT, 0);
}

static void end_for(translation *t)
{
    if (!SINCE(13))
        add(t, HD_STEP_POP, 0);
}

static void keyword_names(translation *t)
{
    t->keywords = hd_py_literal(t->reader, item_of(t, t->bytecode->co_consts, t->arg));
}

static void call(translation *t)
{
    const hd_type *names = t->keywords.type;
    require(t, !names || (names->kind == HD_TUPLE && names->count <= t->arg));
    for (int i = 0; names && i < names->count; i++)
        require(t, names->items[i]->kind == HD_STRING);
    publish_cells(t);
    add(t, HD_STEP_CALL, t->arg + 2)->literal = t->keywords;
    reload_cells(t, 0, t->code->first_free);
    t->keywords = (hd_literal){0};
}

static void call_with_names(translation *t)
{
    t->keywords = pop_names(t);
    call(t);
}

static void call_star(translation *t)
{
    if (!SINCE(14) && !(t->arg & 1))
        add(t, HD_STEP_NO_SELF, 0);
    publish_cells(t);
    add(t, HD_STEP_CALL_STAR, 0);
    reload_cells(t, 0, t->code->first_free);
}

static void raise_exception(translation *t)
{
    if (t->arg == 0) {
        add_refusal(t, "`raise` without an exception", "name the class to raise");
        return;
    }
    if (t->arg == 2) /* its cause */
        add(t, HD_STEP_POP, 0);
    add(t, HD_STEP_RAISE, 0);
}

/* Whether the instruction in hand is part of the expression of a `raise`, or of an `assert`'s message. */
static bool leads_to_raise(translation *t)
{
    static const char *const endings[] = {"JUMP", "POP", "RETURN", "STORE", "FOR_ITER"};
    for (int at = t->index; at < t->source.instructions.count; at++) {
        const opcode *next = opcode_at(t, at);
        if (next->translate == raise_exception)
            return true;
        for (int i = 0; i < HD_COUNT(endings); i++)
            if (strstr(next->name, endings[i]))
                return false;
    }
    return false;
}

/* An f-string serves only as an exception's message. It becomes a list of its pieces, unformatted. */
static void format_message(translation *t)
{
    const char *name = t->op->name;
    if (!leads_to_raise(t))
        add_refusal(t, STRINGS);
    else if (strcmp(name, "BUILD_STRING") == 0)
        add(t, HD_STEP_LIST, t->arg);
    else if (strcmp(name, "FORMAT_WITH_SPEC") == 0 || (strcmp(name, "FORMAT_VALUE") == 0 && (t->arg & 4)))
        add(t, HD_STEP_POP, 0);
}

/* clang-format off */
#define DOES(opname, function) {opname, .translate = (function)}
#define WITH(opname, function, step) {opname, function, .kind = HD_STEP_##step}
#define STEP(opname, step) WITH(opname, same_argument, step)
#define SKIP(opname) DOES(opname, skip)
#define FIXED(opname, function, step, value) {opname, function, HD_STEP_##step, .arg = (value)}
#define REFUSE(opname, ...) {opname, refuse, .what = __VA_ARGS__}

#define WITH_BLOCKS "`with`", "a kernel has nothing to open or to close"
#define PATTERNS "this kind of pattern", "match constants, or use `if`"
#define GLOBALS "changing a global variable", "store the value in an array argument"

static const opcode opcodes[] = {
    SKIP("NOP"), SKIP("NOT_TAKEN"), SKIP("RESUME"), SKIP("PRECALL"), SKIP("MAKE_CELL"), SKIP("COPY_FREE_VARS"),

    STEP("POP_TOP", POP), STEP("POP_ITER", POP), STEP("COPY", COPY), STEP("SWAP", SWAP),
    STEP("PUSH_NULL", NO_SELF),

    DOES("LOAD_FAST", local), DOES("LOAD_FAST_CHECK", local), DOES("LOAD_FAST_BORROW", local),
    DOES("LOAD_CLOSURE", local),
    STEP("STORE_FAST", STORE), STEP("DELETE_FAST", DELETE),
    FIXED("LOAD_FAST_LOAD_FAST", two_locals, LOAD, HD_STEP_LOAD),
    FIXED("LOAD_FAST_BORROW_LOAD_FAST_BORROW", two_locals, LOAD, HD_STEP_LOAD),
    FIXED("STORE_FAST_LOAD_FAST", two_locals, STORE, HD_STEP_LOAD),
    FIXED("STORE_FAST_STORE_FAST", two_locals, STORE, HD_STEP_STORE),
    WITH("LOAD_DEREF", cell, LOAD), WITH("STORE_DEREF", cell, STORE), WITH("DELETE_DEREF", cell, DELETE),

    DOES("LOAD_CONST", constant), DOES("LOAD_SMALL_INT", small_integer),
    DOES("LOAD_ASSERTION_ERROR", assertion_error), DOES("LOAD_COMMON_CONSTANT", common_constant),
    DOES("LOAD_GLOBAL", global), DOES("LOAD_ATTR", attribute), DOES("LOAD_METHOD", method),
    DOES("LOAD_SUPER_ATTR", super_attribute), DOES("STORE_ATTR", set_field),

    FIXED("UNARY_POSITIVE", fixed_argument, UNARY, HD_PY_PLUS),
    FIXED("UNARY_NEGATIVE", fixed_argument, UNARY, HD_PY_MINUS),
    FIXED("UNARY_INVERT", fixed_argument, UNARY, HD_PY_INVERT),
    FIXED("UNARY_NOT", fixed_argument, UNARY, HD_PY_NOT),
    FIXED("IS_OP", negatable, BINARY, HD_PY_IS), FIXED("CONTAINS_OP", negatable, BINARY, HD_PY_IN),
    DOES("BINARY_OP", binary), DOES("COMPARE_OP", compare), DOES("TO_BOOL", to_bool),
    DOES("CALL_INTRINSIC_1", intrinsic),

    STEP("BINARY_SUBSCR", GET_ITEM), STEP("STORE_SUBSCR", SET_ITEM),
    WITH("BINARY_SLICE", sliced, GET_ITEM), WITH("STORE_SLICE", sliced, SET_ITEM),
    STEP("BUILD_TUPLE", TUPLE), STEP("BUILD_LIST", LIST), STEP("BUILD_SLICE", SLICE),
    STEP("LIST_EXTEND", EXTEND), DOES("LIST_APPEND", append), STEP("LIST_TO_TUPLE", TO_TUPLE),
    STEP("UNPACK_SEQUENCE", UNPACK),

    WITH("JUMP_FORWARD", jump, JUMP), WITH("JUMP_BACKWARD", jump, JUMP),
    WITH("JUMP_BACKWARD_NO_INTERRUPT", jump, JUMP),
    WITH("POP_JUMP_IF_TRUE", jump, JUMP_IF), WITH("POP_JUMP_IF_FALSE", jump, JUMP_UNLESS),
    WITH("POP_JUMP_FORWARD_IF_TRUE", jump, JUMP_IF), WITH("POP_JUMP_FORWARD_IF_FALSE", jump, JUMP_UNLESS),
    WITH("POP_JUMP_BACKWARD_IF_TRUE", jump, JUMP_IF), WITH("POP_JUMP_BACKWARD_IF_FALSE", jump, JUMP_UNLESS),
    WITH("POP_JUMP_IF_NONE", jump_on_none, JUMP_IF), WITH("POP_JUMP_IF_NOT_NONE", jump_on_none, JUMP_UNLESS),
    WITH("POP_JUMP_FORWARD_IF_NONE", jump_on_none, JUMP_IF),
    WITH("POP_JUMP_FORWARD_IF_NOT_NONE", jump_on_none, JUMP_UNLESS),
    WITH("POP_JUMP_BACKWARD_IF_NONE", jump_on_none, JUMP_IF),
    WITH("POP_JUMP_BACKWARD_IF_NOT_NONE", jump_on_none, JUMP_UNLESS),
    WITH("JUMP_IF_TRUE_OR_POP", jump_or_pop, JUMP_IF), WITH("JUMP_IF_FALSE_OR_POP", jump_or_pop, JUMP_UNLESS),
    STEP("GET_ITER", ITERATE), DOES("FOR_ITER", for_iter), DOES("END_FOR", end_for),

    DOES("KW_NAMES", keyword_names), DOES("CALL", call), DOES("CALL_KW", call_with_names),
    DOES("CALL_FUNCTION_EX", call_star),
    DOES("RETURN_VALUE", return_value), DOES("RETURN_CONST", return_constant),
    DOES("RAISE_VARARGS", raise_exception),
    DOES("FORMAT_VALUE", format_message), DOES("FORMAT_SIMPLE", format_message),
    DOES("FORMAT_WITH_SPEC", format_message), DOES("CONVERT_VALUE", format_message),
    DOES("BUILD_STRING", format_message),

    DOES("MAKE_FUNCTION", make_function), DOES("SET_FUNCTION_ATTRIBUTE", set_function_attribute),
    DOES("BUILD_MAP", dict), DOES("BUILD_CONST_KEY_MAP", dict_with_keys),
    FIXED("DICT_MERGE", fixed_argument, EXTEND, HD_EXTENDS_KEYWORDS), STEP("DICT_UPDATE", EXTEND),
    DOES("MAP_ADD", add_entry),

    REFUSE("LOAD_FAST_AND_CLEAR", COMPREHENSIONS),
    REFUSE("BUILD_INTERPOLATION", STRINGS), REFUSE("BUILD_TEMPLATE", STRINGS),
    REFUSE("BEFORE_WITH", WITH_BLOCKS), REFUSE("LOAD_SPECIAL", WITH_BLOCKS),
    REFUSE("MATCH_CLASS", PATTERNS), REFUSE("MATCH_MAPPING", PATTERNS), REFUSE("MATCH_SEQUENCE", PATTERNS),
    REFUSE("STORE_GLOBAL", GLOBALS), REFUSE("DELETE_GLOBAL", GLOBALS),
    REFUSE("DELETE_ATTR", "deleting an attribute", "a record keeps its fields"),
    REFUSE("BUILD_SET", "sets", "use a tuple"),
    REFUSE("DELETE_SUBSCR", "deleting an item", "arrays and tuples keep their lengths"),
    REFUSE("UNPACK_EX", "`*` in an assignment", "give one name for each item, or slice the tuple"),
    REFUSE("IMPORT_NAME", "`import`", "import it outside the kernel"),
    REFUSE("LOAD_BUILD_CLASS", "defining a class", "use a tuple"),
    REFUSE("RETURN_GENERATOR", "generators or coroutines", "write a loop, and store the results in an array"),
};
/* clang-format on */

static const opcode *find_opcode(const char *name)
{
    static const opcode unknown = REFUSE("", UNKNOWN);
    for (int i = 0; i < HD_COUNT(opcodes); i++)
        if (strcmp(opcodes[i].name, name) == 0)
            return &opcodes[i];
    return &unknown;
}

static const opcode *opcode_at(translation *t, int index)
{
    static const opcode *by_number[256]; /* guarded by the GIL */
    require(t, index < t->source.instructions.count);
    const hd_py_instruction *instruction = &t->source.instructions.at[index];
    if (!by_number[instruction->number])
        by_number[instruction->number] = find_opcode(instruction->name);
    return by_number[instruction->number];
}

static void translate_all(translation *t)
{
    int *first_step = HD_NEW(t->arena, int, t->source.unit_count);
    HD_EACH (each, t->source.instructions) {
        for (int unit = each.first_unit; unit < each.next_unit; unit++)
            first_step[unit] = t->code->steps.count;
        t->op = opcode_at(t, each_at);
        t->index = each_at;
        t->arg = each.arg;
        t->place = each.place;
        if (each.in_try && t->op->translate != refuse && t->op->translate != skip)
            add_refusal(t, "`try`", "test for the condition with `if`");
        else
            t->op->translate(t);
    }
    HD_EACH (at, t->jumps)
        t->code->steps.at[at].arg = first_step[t->code->steps.at[at].arg];
}

void hd_py_read_bytecode(hd_py_reader *reader, PyCodeObject *bytecode, PyObject *globals, hd_code *code)
{
    translation t = {.reader = reader,
                     .arena = reader->host.arena,
                     .code = code,
                     .globals = globals,
                     .bytecode = bytecode,
                     .source = hd_py_decode(reader, bytecode, code),
                     .place = code->place};
    reload_cells(&t, code->first_free, code->locals.count);
    if (bytecode->co_flags & CO_VARKEYWORDS)
        add_refusal(&t, "`**` parameters", "name each parameter");
    translate_all(&t);
}
