/* Which of several signatures suits some arguments best. */
#include "compiler/types/type.h"

/* One conversion of a kind outweighs any number of gentler ones. */
static const int64_t ADAPT = 1, PROMOTE = (int64_t)1 << 13, SAFE = (int64_t)1 << 25,
                     UNSAFE = (int64_t)1 << 37, IMPOSSIBLE = (int64_t)1 << 61;

static int64_t number_cost(const hd_type *from, const hd_type *to)
{
    if (from->kind == HD_COMPLEX && to->kind != HD_COMPLEX)
        return IMPOSSIBLE;
    int64_t made_complex = from->kind != to->kind ? PROMOTE : 0;
    /* A weak float leaves the choice to the other arguments, and only breaks a tie for the wider type. */
    if (from->weak && hd_is_float(to->scalar))
        return (hd_is_float(from->scalar) && !made_complex ? 0 : SAFE + made_complex) +
               ADAPT * (!to->weak + (to->scalar != HD_F64));
    if (hd_scalar_join(from->scalar, to->scalar) != to->scalar)
        return UNSAFE + made_complex;
    if (from->kind != to->kind || hd_scalars[from->scalar].kind != hd_scalars[to->scalar].kind)
        return SAFE + made_complex;
    return from->scalar == to->scalar ? ADAPT * (from->weak != to->weak) : PROMOTE;
}

static int64_t array_cost(const hd_type *from, const hd_type *to, bool any_layout)
{
    if (!hd_type_equal(from->element, to->element))
        return IMPOSSIBLE;
    if (from->layout == HD_ELEMENT_ONLY || to->layout == HD_ELEMENT_ONLY)
        return from->layout == to->layout ? 0 : IMPOSSIBLE;
    if (from->layout == to->layout)
        return 0;
    return to->layout == 'A' ? SAFE : any_layout ? UNSAFE : IMPOSSIBLE;
}

static int64_t conversion_cost(const hd_type *from, const hd_type *to, bool any_layout)
{
    if (to->kind == HD_OPTIONAL && from->kind != HD_OPTIONAL)
        return SAFE + (from->kind == HD_NONE ? 0 : conversion_cost(from, to->items[1], any_layout));
    if (from->kind == HD_INT_ENUM && to->kind != HD_INT_ENUM)
        return SAFE + conversion_cost(from->items[0], to, any_layout);
    if (to->layout == HD_POINTER && from->kind == HD_NUMBER && hd_is_integer(from->scalar))
        return SAFE;
    if (hd_is_numeric(from) && hd_is_numeric(to))
        return number_cost(from, to);
    if (from->kind == to->kind && hd_is_time(from) && from->count != to->count)
        return hd_common_unit(from, to) == to->count ? SAFE : IMPOSSIBLE;
    if (from->kind != to->kind || from->count != to->count)
        return IMPOSSIBLE;
    if (from->kind == HD_ARRAY)
        return array_cost(from, to, any_layout);
    if (from->kind == HD_RECORD)
        return from->handle == to->handle ? 0 : IMPOSSIBLE;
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

const hd_type *hd_aligned_like(hd_arena *arena, const hd_type *declared, const hd_type *given)
{
    given = given->kind == HD_OPTIONAL ? given->items[1] : given;
    if (declared->kind == HD_OPTIONAL) {
        const hd_type *items[] = {declared->items[0], hd_aligned_like(arena, declared->items[1], given)};
        return hd_compound_like(arena, declared, items);
    }
    if (declared->kind != given->kind || declared->count != given->count)
        return declared;
    if (declared->kind == HD_ARRAY)
        return hd_array_type(arena, declared->element, declared->count, declared->layout, given->unaligned);
    if (declared->kind != HD_TUPLE)
        return declared;
    const hd_type **items = HD_NEW(arena, const hd_type *, declared->count);
    for (int i = 0; i < declared->count; i++)
        items[i] = hd_aligned_like(arena, declared->items[i], given->items[i]);
    return hd_compound_like(arena, declared, items);
}
