/* The algebra of the atomics that can be combined.
 *
 *     atomic.max(a, k, x)
 *     atomic.max(a, k, y)      ->      atomic.max(a, k, max(x, y))
 *
 * An atomic minimum or maximum never stores a NaN, and MIN and MAX pass one over too.
 */
#include "compiler/passes/tallies/tallies.h"

#include <math.h>

static hd_op plain_op(hd_op atomic)
{
    switch (atomic) {
    case HD_OP_ATOMIC_ADD: return HD_OP_ADD;
    case HD_OP_ATOMIC_AND: return HD_OP_AND;
    case HD_OP_ATOMIC_OR: return HD_OP_OR;
    case HD_OP_ATOMIC_XOR: return HD_OP_XOR;
    case HD_OP_ATOMIC_MIN:
    case HD_OP_ATOMIC_NANMIN: return HD_OP_MIN;
    case HD_OP_ATOMIC_MAX:
    case HD_OP_ATOMIC_NANMAX: return HD_OP_MAX;
    default: return HD_OP_COUNT;
    }
}

bool hd_is_update(const hd_inst *inst)
{
    return plain_op(inst->op) != HD_OP_COUNT && hd_scalars[inst->type].size >= 4;
}

hd_inst *hd_identity(hd_function *f, const hd_inst *update)
{
    hd_scalar type = update->type;
    bool real = hd_is_float(type);
    switch (update->op) {
    case HD_OP_ATOMIC_AND: return hd_integer(f, type, -1);
    case HD_OP_ATOMIC_MIN:
        return real ? hd_real(f, type, INFINITY) : hd_integer(f, type, (int64_t)hd_scalar_max(type));
    case HD_OP_ATOMIC_MAX:
        return real ? hd_real(f, type, -INFINITY) : hd_integer(f, type, (int64_t)hd_scalar_min(type));
    case HD_OP_ATOMIC_NANMIN:
    case HD_OP_ATOMIC_NANMAX: return hd_real(f, type, NAN);
    default: return real ? hd_real(f, type, -0.0) : hd_integer(f, type, 0); /* 0.0 would change a -0.0 */
    }
}

hd_inst *hd_combine(hd_function *f, const hd_inst *update, hd_inst *a, hd_inst *b)
{
    return hd_op2(f, plain_op(update->op), a, b);
}

hd_inst *hd_has_effect(hd_function *f, const hd_inst *update, hd_inst *value)
{
    if (update->op == HD_OP_ATOMIC_NANMIN || update->op == HD_OP_ATOMIC_NANMAX)
        return hd_op2(f, HD_OP_EQUAL, value, value);
    hd_scalar bits = hd_scalar_of('i', hd_scalars[value->type].size);
    return hd_op2(f, HD_OP_NOT_EQUAL, hd_reinterpret(f, value, bits),
                  hd_reinterpret(f, hd_identity(f, update), bits));
}

void hd_gather(hd_function *f, const hd_inst *update, hd_variable sum, hd_inst *value)
{
    hd_set(f, sum, hd_combine(f, update, hd_get(f, sum), value));
}

hd_inst *hd_apply(hd_function *f, const hd_inst *update, hd_memory memory, hd_inst *offset, hd_inst *value)
{
    hd_inst *args[] = {memory.base, offset, memory.extent, value};
    return hd_add(f, (hd_inst){.op = update->op, .type = memory.type, .count = HD_COUNT(args), .args = args});
}
