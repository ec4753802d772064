/* The way back through loads, stores and atomics.
 *
 *     v = a[i]                      twin[i] += adjoint of v
 *     a[i] = v                      adjoint of v += twin[i];  twin[i] = 0
 *     atomic.add(a, i, v)           adjoint of v += twin[i]
 *
 * These are atomic unless the element is the thread's own. So if several threads store to one element, just
 * one of them gets its gradient.
 *
 * An atomic maximum gets a gradient only if its value is the one that was later read. In an array that is
 * HD_TIED that is the final value, and the caller has divided the twin by the number of ties. In any other,
 * each load writes what it read back into the array, and the first thread to match that takes the whole
 * gradient.
 */
#include "compiler/grad/reverse.h"

static void clear(hd_function *f, hd_memory memory, hd_inst *count)
{
    bool shared = hd_is_shared(memory.base);
    hd_inst *threads = hd_i32(f, 1);
    for (uint64_t axis = 0; shared && axis < 3; axis++)
        threads = hd_exact(f, HD_OP_MULTIPLY, threads, hd_unpinned(f, HD_OP_BLOCK_DIM, HD_I32, axis));
    memory.extent = hd_convert(f, count, HD_I64);
    hd_for each = hd_begin_for(f, shared ? hd_thread_in_block(f) : hd_i32(f, 0), count, threads);
    hd_store_item(f, memory, each.counter, hd_integer(f, memory.type, 0));
    hd_end_for(f, each);
}

/* It is cleared as each type that it is read as, since a C compiler may take those to be apart. */
static hd_inst *make_twin(hd_function *f, const hd_region *region)
{
    hd_inst model = *region->base;
    const hd_storage *storage = model.op == HD_OP_STORAGE ? model.data : NULL;
    if (storage)
        model.data = hd_copy(f->arena, storage, sizeof *storage);
    hd_inst *twin = hd_add(f, model);
    hd_inst *bytes = storage ? hd_i32(f, (int)storage->count * hd_scalars[storage->element].size)
                             : hd_unpinned(f, HD_OP_DYNAMIC_BYTES, HD_I32, 0);
    bool cleared[HD_SCALAR_COUNT] = {0};
    HD_EACH (access, region->accesses) {
        hd_scalar type = hd_counts_bytes(access) ? HD_U8 : hd_accessed_type(access);
        if (hd_is_float(hd_accessed_type(access)) && !cleared[type])
            clear(f, (hd_memory){twin, .type = type},
                  hd_op2(f, HD_OP_FLOOR_DIVIDE, bytes, hd_i32(f, hd_scalars[type].size)));
        cleared[type] = cleared[type] || hd_is_float(hd_accessed_type(access));
    }
    return twin;
}

void hd_open_twins(hd_reverser *r)
{
    const hd_survey *s = r->survey;
    bool shares = false;
    int slot = hd_first_twin_slot(s);
    r->twins = HD_NEW(r->arena, hd_inst *, s->regions.count);
    HD_EACH (array, s->program->arrays) {
        HD_EACH (region, s->regions)
            if (region->array == array_at && r->has_gradient[region_at])
                r->twins[region_at] = hd_unpinned(r->f, HD_OP_PARAM, HD_PTR, (uint64_t)slot);
        slot += r->gradients[array_at] & HD_ACTIVE ? array.type->part_count : 0;
    }
    HD_EACH (region, s->regions)
        if (region->array < 0 && r->has_gradient[region_at]) {
            r->twins[region_at] = make_twin(r->f, region);
            shares |= hd_is_shared(region->base);
        }
    if (shares)
        hd_barrier(r->f);
}

static int flags_of(const hd_reverser *r, const hd_region *region)
{
    return region->array >= 0 ? r->gradients[region->array] : 0;
}

/* Does `op` to the element that `old` reaches, but in the memory at `base`. */
static hd_inst *reach(const hd_reverser *r, const hd_inst *old, hd_inst *base, hd_op op, hd_inst *value)
{
    hd_inst model = hd_access_in(r, old, base);
    hd_scalar type = flags_of(r, hd_region_of(r->survey, old)) & HD_WIDE ? HD_F32 : hd_accessed_type(old);
    hd_inst *args[] = {hd_base(&model), hd_offset(&model), hd_extent(&model),
                       value ? hd_convert(r->f, value, type) : NULL};
    hd_inst *made = hd_add(r->f, (hd_inst){op, op == HD_OP_STORE ? HD_VOID : type, .count = hd_ops[op].arity,
                                           .args = args, .number = old->number});
    return op == HD_OP_STORE ? made : hd_convert(r->f, made, hd_adjoint_type(type));
}

static bool needs_atomics(const hd_reverser *r, const hd_inst *old, const hd_region *region)
{
    bool needs = !(region->own || r->survey->alone[old->id]) || flags_of(r, region) & HD_CONTESTED;
    if (needs && hd_counts_bytes(old) && hd_has(old, HD_READS))
        hd_refuse_gradient(r, old, "a read of an unaligned float that other threads may read too",
                           "copy the array, or give a record's dtype align=True");
    return needs && !hd_counts_bytes(old);
}

static void add_to_twin(const hd_reverser *r, const hd_inst *old, const hd_region *region, hd_inst *amount)
{
    hd_inst *twin = r->twins[region->number];
    if (needs_atomics(r, old, region))
        reach(r, old, twin, HD_OP_ATOMIC_ADD, amount);
    else
        reach(r, old, twin, HD_OP_STORE,
              hd_op2(r->f, HD_OP_ADD, reach(r, old, twin, HD_OP_LOAD, NULL), amount));
}

static hd_inst *take_from_twin(const hd_reverser *r, const hd_inst *old, const hd_region *region)
{
    hd_inst *twin = r->twins[region->number], *zero = hd_real(r->f, hd_accessed_type(old), 0);
    bool retained = flags_of(r, region) & HD_RETAINED;
    if (!retained && needs_atomics(r, old, region))
        return reach(r, old, twin, HD_OP_ATOMIC_EXCH, zero);
    hd_inst *taken = reach(r, old, twin, HD_OP_LOAD, NULL);
    if (!retained)
        reach(r, old, twin, HD_OP_STORE, zero);
    return taken;
}

static bool is_maximum(const hd_inst *atomic)
{
    return atomic->op == HD_OP_ATOMIC_MAX || atomic->op == HD_OP_ATOMIC_NANMAX;
}

static void check_extrema(const hd_reverser *r, const hd_inst *old, const hd_region *region)
{
    bool mixes = region->base->op == HD_OP_DYNAMIC_SHARED || region->aliased || hd_is_local(region->base);
    HD_EACH (other, region->accesses)
        mixes |= hd_is_atomic(other) && (other->op < HD_OP_ATOMIC_MIN || other->op > HD_OP_ATOMIC_NANMAX ||
                                         is_maximum(other) != is_maximum(old));
    if (mixes)
        hd_refuse_gradient(
            r, old, "an atomic minimum or maximum in memory that has other uses",
            "give it an array of its own, which is an argument or a shared array of fixed size");
}

static void reverse_extremum(hd_reverser *r, const hd_inst *old, const hd_region *region)
{
    hd_function *f = r->f;
    hd_inst *twin = r->twins[region->number],
            *value = hd_convert(f, hd_forward(r, hd_stored(old)), hd_adjoint_type(old->type));
    check_extrema(r, old, region);
    hd_variable share = hd_variable_new(f, hd_real(f, value->type, 0));
    hd_block *lost = hd_begin_if(
        f, hd_op2(f, HD_OP_EQUAL, value, reach(r, old, hd_forward(r, region->base), HD_OP_LOAD, NULL)));
    if (region->tied && (r->counts_ties || r->planning))
        reach(r, old, twin, HD_OP_ATOMIC_ADD, hd_real(f, old->type, 1));
    hd_set(f, share, region->tied ? reach(r, old, twin, HD_OP_LOAD, NULL) : take_from_twin(r, old, region));
    hd_end_if(f, lost);
    r->may_be_unused[hd_stored(old)->id] = true;
    hd_add_to_adjoint(r, hd_stored(old), hd_get(f, share), NULL);
}

static void reverse_write(hd_reverser *r, const hd_inst *old, const hd_region *region)
{
    if (r->adjoints[old->id] || old->op == HD_OP_ATOMIC_CAS)
        hd_refuse_gradient(
            r, old, "a float that an atomic returns or compares, since that depends on the threads' order",
            "read the element in a later launch, or after a barrier");
    else if (old->op == HD_OP_ATOMIC_ADD)
        hd_add_to_adjoint(r, hd_stored(old), reach(r, old, r->twins[region->number], HD_OP_LOAD, NULL), NULL);
    else if (old->op >= HD_OP_ATOMIC_MIN && old->op <= HD_OP_ATOMIC_NANMAX)
        reverse_extremum(r, old, region);
    else
        hd_add_to_adjoint(r, hd_stored(old), take_from_twin(r, old, region), NULL);
}

static void check_type(const hd_reverser *r, const hd_inst *old, const hd_region *region)
{
    const hd_storage *storage = region->base->op == HD_OP_STORAGE ? region->base->data : NULL;
    hd_scalar element = region->array >= 0
                            ? r->survey->program->arrays.at[region->array].type->element->scalar
                        : storage ? storage->element
                                  : HD_VOID;
    bool matters = hd_has(old, HD_WRITES) || r->adjoints[old->id];
    if (matters && hd_is_float(element) && hd_accessed_type(old) != element)
        hd_refuse_gradient(r, old, "an access to floats through a view of another dtype",
                           "use the array as it is; there are atomics for floats too");
}

void hd_reverse_access(hd_reverser *r, const hd_inst *old)
{
    const hd_region *region = hd_region_of(r->survey, old);
    if (!r->twins[region->number] || old->opaque)
        return;
    check_type(r, old, region);
    if (!hd_is_float(hd_accessed_type(old))) {
        if (hd_has(old, HD_WRITES) && r->active[old->args[old->count - 1]->id])
            hd_refuse_bits(r, old);
        return;
    }
    if (hd_has(old, HD_WRITES)) {
        reverse_write(r, old, region);
    } else if (r->adjoints[old->id]) {
        if (region->extremum)
            reach(r, old, hd_forward(r, region->base), HD_OP_STORE, hd_forward(r, old));
        add_to_twin(r, old, region, r->adjoints[old->id]);
    }
}
