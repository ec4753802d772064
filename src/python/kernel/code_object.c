#include "python/kernel/code_object.h"

#include <string.h>

typedef struct {
    hd_py_reader *reader;
    hd_arena *arena;
    hd_code *code;
    PyCodeObject *bytecode;
    hd_py_code_object decoded;
} decoding;

static void require(const decoding *d, bool condition)
{
    hd_require_sound(d->arena, d->code, condition);
}

static PyObject *item_of(const decoding *d, PyObject *tuple, int index)
{
    require(d, index < PyTuple_GET_SIZE(tuple));
    return PyTuple_GET_ITEM(tuple, index);
}

static hd_py_code_object read_instructions(const decoding *d, PyCodeObject *bytecode)
{
    /* This copy is without the interpreter's specialising. */
    PyObject *bytes = hd_py_keep(d->reader, PyCode_GetCode(bytecode));
    PyObject *names = hd_py_keep(d->reader, PySequence_Tuple(hd_py_import(d->reader, "opcode", "opname")));
    const uint8_t *next = (const uint8_t *)PyBytes_AS_STRING(bytes);
    hd_py_code_object read = {.unit_count = (int)(PyBytes_GET_SIZE(bytes) / 2)};
    for (int unit = 0, first = 0, high_bits = 0; unit < read.unit_count; unit++, next += 2) {
        const char *name = PyUnicode_AsUTF8(item_of(d, names, next[0]));
        if (!name)
            hd_py_reader_fail(d->reader);
        require(d, high_bits < 1 << 16);
        int arg = high_bits << 8 | next[1];
        bool is_prefix = strcmp(name, "EXTENDED_ARG") == 0;
        high_bits = is_prefix ? arg : 0;
        if (is_prefix)
            continue;
        if (!read.instructions.count || strcmp(name, "CACHE") != 0)
            HD_PUSH(d->arena, read.instructions,
                    ((hd_py_instruction){name, next[0], arg, .first_unit = first}));
        first = read.instructions.at[read.instructions.count - 1].next_unit = unit + 1;
    }
    return read;
}

/* An instruction that CPython made up has no position, and keeps that of the one before. */
static void move_to(const decoding *d, PyObject *position, hd_place *place)
{
    enum { LINE, END_LINE, COLUMN, END_COLUMN, FIELDS };
    int at[FIELDS];
    for (int i = 0; i < FIELDS; i++) {
        PyObject *field = item_of(d, position, i);
        at[i] = field == Py_None ? -1 : hd_py_int(d->reader, field);
    }
    if (at[LINE] <= 0)
        return;
    place->line = at[LINE];
    place->column = at[COLUMN];
    place->end_column = at[END_LINE] == at[LINE] ? at[END_COLUMN] : -1;
}

static void read_places(decoding *d)
{
    PyObject *positions =
        hd_py_keep(d->reader, PyObject_CallMethod((PyObject *)d->bytecode, "co_positions", NULL));
    positions = hd_py_keep(d->reader, PySequence_Tuple(positions));
    hd_place place = d->code->place;
    HD_EACH (each, d->decoded.instructions) {
        if (each.first_unit < PyTuple_GET_SIZE(positions)) /* tools that strip the table leave it short */
            move_to(d, PyTuple_GET_ITEM(positions, each.first_unit), &place);
        d->decoded.instructions.at[each_at].place = place;
    }
}

/* Six bits to a byte, high ones first; the seventh bit says that more follow. */
static int read_varint(const decoding *d, const uint8_t **next, const uint8_t *end)
{
    int value = 0;
    do {
        require(d, *next < end && value < 1 << 22);
        value = value << 6 | (**next & 63);
    } while (*(*next)++ & 64);
    return value;
}

/* `try` leaves no instruction, only rows in this table, so its handlers would silently never run. */
static void read_exception_table(decoding *d)
{
    bool *in_try = HD_NEW(d->arena, bool, d->decoded.unit_count);
    PyObject *table = d->bytecode->co_exceptiontable;
    const uint8_t *next = (const uint8_t *)PyBytes_AS_STRING(table), *end = next + PyBytes_GET_SIZE(table);
    while (next < end) {
        int row[4]; /* start, length, handler, stack depth */
        for (int i = 0; i < HD_COUNT(row); i++)
            row[i] = read_varint(d, &next, end);
        for (int unit = row[0]; unit < row[0] + row[1] && unit < d->decoded.unit_count; unit++)
            in_try[unit] = true;
    }
    HD_EACH (each, d->decoded.instructions)
        d->decoded.instructions.at[each_at].in_try = in_try[each.first_unit];
}

/* Marks those of the locals from `first` to `end` that `code` assigns as `nonlocal`. */
static void find_changes(decoding *d, PyCodeObject *code, int first, int end)
{
    hd_py_code_object read = read_instructions(d, code);
    HD_EACH (each, read.instructions) {
        if ((strcmp(each.name, "STORE_DEREF") != 0 && strcmp(each.name, "DELETE_DEREF") != 0) ||
            each.arg < code->co_nlocalsplus - code->co_nfreevars)
            continue;
        const char *name = hd_py_text(d->reader, item_of(d, code->co_localsplusnames, each.arg));
        for (int index = first; index < end; index++)
            d->decoded.changes[index] |= strcmp(d->code->locals.at[index], name) == 0;
    }
}

static int add_locals(decoding *d, const char *attribute, int distinct_from, bool *marks)
{
    PyObject *names = hd_py_get(d->reader, (PyObject *)d->bytecode, attribute);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++) {
        const char *name = hd_py_text(d->reader, PyTuple_GET_ITEM(names, i));
        int at = 0;
        while (at < distinct_from && strcmp(d->code->locals.at[at], name) != 0)
            at++;
        if (marks)
            marks[at == distinct_from ? d->code->locals.count : at] = d->code->has_cells = true;
        if (at == distinct_from)
            HD_PUSH(d->arena, d->code->locals, name);
    }
    return d->code->locals.count;
}

/* In CPython's own order, where a parameter that is also a cell has one place. */
static void read_locals(decoding *d)
{
    int plain = add_locals(d, "co_varnames", 0, NULL);
    d->decoded.is_cell = HD_NEW(d->arena, bool, d->bytecode->co_nlocalsplus);
    d->code->first_free = add_locals(d, "co_cellvars", plain, d->decoded.is_cell);
    int count = add_locals(d, "co_freevars", 0, NULL), first_free = d->code->first_free;
    d->decoded.changes = HD_NEW(d->arena, bool, count);
    for (int i = 0; d->code->has_cells && i < PyTuple_GET_SIZE(d->bytecode->co_consts); i++)
        if (PyCode_Check(item_of(d, d->bytecode->co_consts, i)))
            find_changes(d, (PyCodeObject *)item_of(d, d->bytecode->co_consts, i), 0, first_free);
    if (first_free < count)
        find_changes(d, d->bytecode, first_free, count);
    for (int index = first_free; index < count; index++)
        if (d->decoded.changes[index])
            HD_PUSH(d->arena, d->code->nonlocals, index);
}

hd_py_code_object hd_py_decode(hd_py_reader *reader, PyCodeObject *bytecode, hd_code *code)
{
    decoding d = {reader, reader->host.arena, code, .bytecode = bytecode};
    d.decoded = read_instructions(&d, bytecode);
    read_places(&d);
    read_exception_table(&d);
    read_locals(&d);
    return d.decoded;
}
