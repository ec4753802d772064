#include "compiler/type.h"

#include "base/text.h"

#include <string.h>

const hd_type hd_none_type = {.kind = HD_NONE, .text = "None"};
const hd_type hd_ellipsis_type = {.kind = HD_ELLIPSIS, .text = "..."};

const hd_type *hd_number_type(hd_scalar scalar)
{
#define AS_TYPE(id, ...) \
    [HD_##id] = {.kind = HD_NUMBER, .scalar = HD_##id, .part_count = 1, .parts = &numbers[HD_##id].scalar},
    static const hd_type numbers[HD_SCALAR_COUNT] = {HD_SCALARS(AS_TYPE)};
    return &numbers[scalar];
}

static const hd_type *keep(hd_arena *arena, hd_type type)
{
    return hd_copy(arena, &type, sizeof type);
}

const hd_type *hd_array_type(hd_arena *arena, hd_scalar element, int axes, char layout, bool unaligned)
{
    int part_count = HD_ARRAY_SHAPE + 2 * axes;
    hd_scalar *parts = HD_NEW(arena, hd_scalar, part_count);
    for (int i = 0; i < part_count; i++)
        parts[i] = i == HD_ARRAY_BASE ? HD_PTR : HD_I64;
    return keep(arena, (hd_type){.kind = HD_ARRAY,
                                 .scalar = element,
                                 .count = axes,
                                 .layout = layout,
                                 .unaligned = unaligned,
                                 .part_count = part_count,
                                 .parts = parts});
}

const hd_type *hd_compound_type(hd_arena *arena, hd_kind kind, int count, const hd_type *const *items)
{
    HD_LIST(hd_scalar) parts = {0};
    for (int i = 0; i < count; i++)
        for (int part = 0; part < items[i]->part_count; part++)
            HD_PUSH(arena, parts, items[i]->parts[part]);
    return keep(arena, (hd_type){.kind = kind,
                                 .count = count,
                                 .items = hd_copy(arena, items, (size_t)count * sizeof(void *)),
                                 .part_count = parts.count,
                                 .parts = parts.at});
}

const hd_type *hd_static_type(hd_arena *arena, hd_kind kind, const char *text, void *handle)
{
    return keep(arena, (hd_type){.kind = kind, .text = text, .handle = handle});
}

const hd_type *hd_dtype_type(hd_arena *arena, hd_scalar scalar)
{
    return keep(arena, (hd_type){.kind = HD_DTYPE, .scalar = scalar});
}

bool hd_type_equal(const hd_type *a, const hd_type *b)
{
    if (a == b)
        return true;
    if (a->kind != b->kind || a->scalar != b->scalar || a->count != b->count || a->layout != b->layout ||
        a->unaligned != b->unaligned || a->handle != b->handle)
        return false;
    for (int i = 0; hd_is_compound(a) && i < a->count; i++)
        if (!hd_type_equal(a->items[i], b->items[i]))
            return false;
    return a->kind == HD_UNDEFINED || a->kind == HD_CONFLICT || !a->text || strcmp(a->text, b->text) == 0;
}

static const hd_type *join_optional(hd_arena *arena, const hd_type *a, const hd_type *b)
{
    a = a->kind == HD_OPTIONAL ? a->items[1] : a;
    b = b->kind == HD_OPTIONAL ? b->items[1] : b;
    const hd_type *value = a->kind == HD_NONE ? b : b->kind == HD_NONE ? a : hd_type_join(arena, a, b);
    if (!value)
        return NULL;
    return hd_compound_type(arena, HD_OPTIONAL, 2, (const hd_type *[]){hd_number_type(HD_BOOL), value});
}

const hd_type *hd_type_join(hd_arena *arena, const hd_type *a, const hd_type *b)
{
    if (b->kind == HD_UNDEFINED || a->kind == HD_CONFLICT || hd_type_equal(a, b))
        return a;
    if (a->kind == HD_UNDEFINED || b->kind == HD_CONFLICT)
        return b;
    if (a->kind == HD_NONE || b->kind == HD_NONE || a->kind == HD_OPTIONAL || b->kind == HD_OPTIONAL)
        return join_optional(arena, a, b);
    if (a->kind != b->kind || a->count != b->count)
        return NULL;
    if (a->kind == HD_NUMBER)
        return hd_number_type(hd_scalar_join(a->scalar, b->scalar));
    if (a->kind == HD_ARRAY && a->scalar == b->scalar)
        return hd_array_type(arena, a->scalar, a->count, (char)(a->layout == b->layout ? a->layout : 'A'),
                             a->unaligned || b->unaligned);
    if (!hd_is_compound(a))
        return NULL;
    const hd_type **items = HD_NEW(arena, const hd_type *, a->count);
    for (int i = 0; i < a->count; i++) {
        items[i] = hd_type_join(arena, a->items[i], b->items[i]);
        if (!items[i])
            return NULL;
    }
    if (a->kind == HD_RANGE && !hd_is_integer(items[0]->scalar))
        return NULL;
    return hd_compound_type(arena, a->kind, a->count, items);
}

const char *hd_type_name(hd_arena *arena, const hd_type *type)
{
    const char *scalar = hd_scalars[type->scalar].name;
    switch (type->kind) {
    case HD_NUMBER: return scalar;
    case HD_ARRAY:
        return hd_format(arena, "%sarray(%s, %dd, %c)", type->unaligned ? "unaligned " : "", scalar,
                         type->count, type->layout);
    case HD_TUPLE: {
        hd_text text = {.arena = arena};
        for (int i = 0; i < type->count; i++)
            hd_text_format(&text, "%s%s", i ? ", " : "", hd_type_name(arena, type->items[i]));
        return hd_format(arena, "(%s%s)", hd_text_string(&text), type->count == 1 ? "," : "");
    }
    case HD_LIST: return "list";
    case HD_SLICE: return "slice";
    case HD_RANGE: return hd_format(arena, "range(%s)", hd_type_name(arena, type->items[0]));
    case HD_ITERATOR: return "iterator";
    case HD_OPTIONAL: return hd_format(arena, "%s or None", hd_type_name(arena, type->items[1]));
    case HD_STRING: return "str";
    case HD_DTYPE: return hd_format(arena, "the type %s", scalar);
    case HD_BUILTIN:
    case HD_FUNCTION: return hd_format(arena, "the function %s", type->text);
    case HD_NO_SELF:
    case HD_UNDEFINED:
    case HD_CONFLICT: return "unknown";
    default: return type->text;
    }
}

/* One conversion of a kind outweighs any number of gentler ones. */
enum { PROMOTE = 1, SAFE = 1 << 12, UNSAFE = 1 << 24 };
static const int64_t IMPOSSIBLE = (int64_t)1 << 48;

static int64_t conversion_cost(const hd_type *from, const hd_type *to, bool any_layout)
{
    if (from->kind != to->kind || from->count != to->count)
        return IMPOSSIBLE;
    if (from->kind == HD_NUMBER) {
        if (hd_scalar_join(from->scalar, to->scalar) != to->scalar)
            return UNSAFE;
        if (hd_scalars[from->scalar].kind != hd_scalars[to->scalar].kind)
            return SAFE;
        return from->scalar == to->scalar ? 0 : PROMOTE;
    }
    if (from->kind == HD_ARRAY) {
        if (from->scalar != to->scalar || from->unaligned != to->unaligned)
            return IMPOSSIBLE;
        if (from->layout == to->layout)
            return 0;
        return to->layout == 'A' ? SAFE : any_layout ? UNSAFE : IMPOSSIBLE;
    }
    if (from->kind != HD_TUPLE)
        return hd_type_equal(from, to) ? 0 : IMPOSSIBLE;
    int64_t cost = 0;
    for (int i = 0; i < from->count && cost < IMPOSSIBLE; i++)
        cost += conversion_cost(from->items[i], to->items[i], any_layout);
    return cost;
}

int hd_signature_choose(const hd_signature *signatures, int count, const hd_type *arguments, bool any_layout)
{
    int best = -1;
    int64_t lowest = IMPOSSIBLE;
    for (int i = 0; i < count; i++) {
        int64_t cost = conversion_cost(arguments, signatures[i].arguments, any_layout);
        if (cost < lowest) {
            lowest = cost;
            best = i;
        }
    }
    return best;
}
