/* The types that a launch's key stands for, and how its arguments become those of a declared signature. */
#include "python/kernel/kernel.h"

#include <string.h>

typedef struct {
    hd_py_reader *reader;
    const hd_py_kernel *kernel;
    const hd_py_key_item *next;
} key_reader;

/* A key or a type that holds an object's address must not outlive it. */
static void keep_identity(key_reader *k, PyObject *object)
{
    if (PyList_Append(k->kernel->identities, object) < 0)
        hd_py_reader_fail(k->reader);
}

static const hd_type *identity_type(key_reader *k, PyObject *object)
{
    const hd_type *type = hd_py_literal(k->reader, object).type;
    if (type->kind == HD_OBJECT || type->part_count)
        hd_arena_fail(k->reader->host.arena, HD_ERR_TYPING,
                      "cannot pass %s to a kernel\n  hint: of the things that can be called, kernels take "
                      "functions and number types",
                      hd_type_name(k->reader->host.arena, type));
    if (type->kind == HD_FUNCTION)
        keep_identity(k, type->handle);
    return type;
}

static const hd_type *next_type(key_reader *k);

static const hd_type *compound_type(key_reader *k, hd_py_key_item item)
{
    hd_py_reader *reader = k->reader;
    hd_type like = {.kind = item.kind, .count = item.count};
    if (item.kind == HD_DICT) {
        like.names = hd_py_names_in(reader, item.object);
    } else if (item.object) {
        like.text = hd_py_text(reader, hd_py_get(reader, item.object, "__name__"));
        PyObject *fields = item.kind == HD_TUPLE ? hd_py_get(reader, item.object, "_fields") : NULL;
        like.names = fields && PyObject_Length(fields) == item.count ? hd_py_names_in(reader, fields) : NULL;
        like.text = like.names || !fields ? like.text : NULL;
        like.handle = fields ? NULL : item.object;
        if (PyErr_Occurred())
            hd_py_reader_fail(reader);
    }
    const hd_type **types = HD_NEW(reader->host.arena, const hd_type *, item.count);
    for (int i = 0; i < item.count; i++)
        types[i] = next_type(k);
    const hd_type *type = hd_compound_like(reader->host.arena, &like, types);
    return item.object && item.kind != HD_DICT ? hd_py_with_class(reader, type, item.object) : type;
}

static const hd_type *next_type(key_reader *k)
{
    hd_py_key_item item = *k->next++;
    if (item.kind < HD_TUPLE && item.kind != HD_ARRAY)
        return item.is_pythons && k->kernel->weak_floats && item.element->scalar != HD_U64
                   ? hd_weak_type(item.element)
                   : item.element;
    if (item.kind == HD_ARRAY) {
        int layout = item.is_record                       ? HD_ELEMENT_ONLY
                     : item.layout == HD_PY_EITHER_LAYOUT ? 'C'
                                                          : item.layout;
        return hd_array_type(k->reader->host.arena, item.element, item.count, (char)layout, item.unaligned);
    }
    if (item.object)
        keep_identity(k, item.object);
    if (item.kind == HD_PY_SUBCLASS)
        return hd_py_with_class(k->reader, next_type(k), item.object);
    return item.kind == HD_NONE     ? &hd_none_type
           : item.kind == HD_OBJECT ? identity_type(k, item.object)
                                    : compound_type(k, item);
}

const hd_type *hd_py_key_type(hd_py_reader *reader, const hd_py_arguments *arguments,
                              const hd_py_kernel *kernel)
{
    key_reader k = {reader, kernel, arguments->key};
    return compound_type(&k, (hd_py_key_item){.kind = HD_TUPLE, .count = arguments->count});
}

const hd_type *hd_py_as_passed(hd_arena *arena, const hd_type *declared)
{
    if (declared->kind == HD_RECORD)
        return hd_array_type(arena, declared, 0, HD_ELEMENT_ONLY, false);
    if (declared->kind != HD_TUPLE && declared->kind != HD_OPTIONAL)
        return declared;
    const hd_type **items = HD_NEW(arena, const hd_type *, declared->count);
    for (int i = 0; i < declared->count; i++)
        items[i] = hd_py_as_passed(arena, declared->items[i]);
    return hd_compound_like(arena, declared, items);
}

/* Takes the item that goes with `type`. */
static hd_py_key_item take(const hd_py_key_item **key, const hd_type *type)
{
    *key += (*key)->kind == HD_PY_SUBCLASS;
    *key += (*key)->kind == HD_INT_ENUM && type->kind != HD_INT_ENUM;
    return *(*key)++;
}

static bool items_fit(const hd_type *compound, const hd_py_key_item **key)
{
    for (int i = 0; i < compound->count; i++) {
        const hd_type *type = compound->items[i];
        type = type->kind == HD_OPTIONAL ? type->items[1] : type;
        hd_py_key_item item = take(key, type);
        if (item.kind == HD_NONE)
            continue;
        if ((hd_is_compound(type) && !items_fit(type, key)) ||
            (hd_is_time(type) && type->count != item.element->count))
            return false;
        if (type->layout == HD_POINTER
                ? item.kind != HD_NUMBER
                : type->kind == HD_ARRAY && type->layout != 'A' && type->layout != (char)item.layout &&
                      item.layout != HD_PY_EITHER_LAYOUT)
            return false;
    }
    return true;
}

bool hd_py_key_fits(const hd_py_arguments *arguments, const hd_type *declared)
{
    const hd_py_key_item *key = arguments->key;
    return declared->part_count <= HD_PY_MAX_SLOTS && items_fit(declared, &key);
}

typedef struct {
    const hd_py_key_item *key;
    const uint64_t *from;
    hd_py_array_argument *array;
    uint64_t *slots;
    int slot, use;
    hd_device *device;
} conversion;

/* A pointer reaches all of the allocation that it points into, and no further. */
static int convert_pointer(conversion *c, const hd_type *element)
{
    union {
        uint64_t bits;
        const char *address;
    } given = {*c->from++};
    hd_pointer_info info;
    hd_error err;
    if (hd_pointer_describe(c->device, given.address, &info, &err) != HD_OK) {
        hd_py_raise(&err);
        return -1;
    }
    if (given.bits && (!info.address || !info.size || given.bits % (uint64_t)hd_element_alignment(element))) {
        PyErr_Format(PyExc_ValueError, "cannot pass %p as a pointer: it is %s", given.address,
                     info.address && info.size ? "not aligned for its type"
                                               : "not in any memory of the device");
        return -1;
    }
    uint64_t size = (uint64_t)hd_element_size(element),
             into = given.bits ? given.bits - (uintptr_t)info.start : 0;
    uint64_t before = into / size, after = (info.size - into) / size, *slots = c->slots + c->slot;
    slots[HD_ARRAY_BASE] = (uintptr_t)info.address - before * size;
    slots[HD_ARRAY_EXTENT] = before + after;
    slots[HD_ARRAY_OFFSET] = before;
    slots[HD_ARRAY_SHAPE] = after;
    slots[HD_ARRAY_SHAPE + 1] = 1;
    c->slot += HD_ARRAY_SHAPE + 2;
    return 0;
}

static void convert_value(conversion *c, hd_py_key_item item, const hd_type *type)
{
    if (type->kind == HD_ARRAY) {
        c->array->slot = (int16_t)c->slot;
        c->array++->use = (int16_t)c->use++;
    }
    bool converts = hd_is_numeric(type) && item.element->scalar != type->scalar;
    int given = hd_is_numeric(type) ? item.element->part_count : type->part_count;
    for (int part = 0; part < type->part_count; part++) {
        uint64_t bits = part < given ? *c->from++ : 0;
        c->slots[c->slot++] = converts ? hd_bits_convert(item.element->scalar, type->scalar, bits) : bits;
    }
}

/* What an optional has in place of its value. */
static void add_zeros(conversion *c, const hd_type *type)
{
    c->use += type->kind == HD_ARRAY && type->layout != HD_POINTER;
    for (int i = 0; hd_is_compound(type) && i < type->count; i++)
        add_zeros(c, type->items[i]);
    for (int part = 0; !hd_is_compound(type) && part < type->part_count; part++)
        c->slots[c->slot++] = 0;
}

static int convert_items(conversion *c, const hd_type *compound)
{
    int status = 0;
    for (int i = 0; i < compound->count && status == 0; i++) {
        const hd_type *type = compound->items[i];
        if (type->kind == HD_OPTIONAL) {
            c->slots[c->slot++] = c->key->kind != HD_NONE;
            type = type->items[1];
        }
        hd_py_key_item item = take(&c->key, type);
        if (item.kind == HD_NONE)
            add_zeros(c, type);
        else if (hd_is_compound(type))
            status = convert_items(c, type);
        else if (type->layout == HD_POINTER)
            status = convert_pointer(c, type->element);
        else
            convert_value(c, item, type);
    }
    return status;
}

int hd_py_key_convert(hd_py_arguments *arguments, const hd_type *declared)
{
    uint64_t given[HD_PY_MAX_SLOTS];
    memcpy(given, arguments->slots, (size_t)arguments->slot_count * sizeof *given);
    arguments->slot_count = declared->part_count;
    conversion c = {arguments->key, given, arguments->arrays, arguments->slots,
                    .device = hd_stream_device(arguments->loan.stream)};
    int status = convert_items(&c, declared);
    arguments->absent_count = c.use - arguments->array_count;
    return status;
}
