/* An optimistic data-flow analysis: a loop's phi starts as what enters the loop, and the sweep is repeated
 * until no back edge brings anything new. */
#include "compiler/analysis/variation.h"

enum {
    SHORTEST_ROW = 16,   /* `i % n` starts again too often for a stride to be of use, if `n` is less */
    MOST_NEAR_FACTOR = 4 /* such as the number of a pixel's channels */
};

typedef struct {
    int axis;               /* -1 along a loop */
    bool across_blocks;     /* see hd_vary_in_grid */
    const int *block;       /* see hd_position_axis */
    const hd_ir_loop *loop; /* or NULL */
    const hd_inst *counter;
    bool loop_writes; /* memory may change during the loop */
    bool *divergent;  /* by id */
    hd_variation *found;
} analysis;

static const hd_variation unit = {.varies = true, .stride = 1, .distance = HD_NEAR};
static const hd_variation irregular = {.varies = true, .kind = HD_NO_STRIDE};

static hd_variation of_operand(const analysis *a, const hd_inst *inst, int operand)
{
    return a->found[inst->args[operand]->id];
}

static hd_variation of_unpinned(const analysis *a, const hd_inst *value)
{
    bool on_axis =
        (value->op == HD_OP_THREAD_INDEX || value->op == HD_OP_BLOCK_INDEX) && value->number == a->axis;
    /* Each thread has its own local array, and each block its own shared one. So what they hold varies. */
    bool of_thread = value->op == HD_OP_LANE || hd_is_local(value);
    hd_variation v = {0};
    if (on_axis && value->op == HD_OP_THREAD_INDEX) {
        v = unit;
        v.piecewise = a->across_blocks;
    } else if (on_axis && a->across_blocks) {
        v = a->block && a->block[a->axis] == 1 ? unit : (hd_variation){.varies = true, .piecewise = true};
    } else if ((of_thread && !a->loop) || (hd_is_shared(value) && a->across_blocks)) {
        v = irregular;
    }
    return v;
}

/* Strides. These fill in only `kind` and `stride`. */

static hd_variation sum(hd_variation a, hd_variation b)
{
    if (a.kind != HD_CONSTANT_STRIDE || b.kind != HD_CONSTANT_STRIDE)
        return (hd_variation){.kind = HD_RUNTIME_STRIDE};
    return (hd_variation){.stride = (int64_t)((uint64_t)a.stride + (uint64_t)b.stride)};
}

static hd_variation scaled(hd_variation v, int64_t factor)
{
    return (hd_variation){.kind = v.kind, .stride = (int64_t)((uint64_t)v.stride * (uint64_t)factor)};
}

/* `factor` has the stride 0. */
static hd_variation product(hd_variation v, const hd_inst *factor)
{
    if (hd_is_const(factor))
        return scaled(v, factor->number);
    return (hd_variation){.kind = hd_has_stride(v, 0) ? HD_CONSTANT_STRIDE : HD_RUNTIME_STRIDE};
}

/* For an operation on integers that all have strides. */
static hd_variation stride_of_op(const analysis *a, const hd_inst *inst)
{
    hd_variation x = of_operand(a, inst, 0), y = of_operand(a, inst, inst->count > 1);
    switch (inst->op) {
    case HD_OP_CONVERT:
    case HD_OP_ABS:
    case HD_OP_WRAP_INDEX: return x;
    case HD_OP_ADD:
    case HD_OP_ADVANCE: return sum(x, y);
    case HD_OP_SUBTRACT: return sum(x, scaled(y, -1));
    case HD_OP_OFFSET:
        if (of_operand(a, inst, HD_OFFSET_STRIDE).varies)
            return irregular;
        return sum(x, product(y, inst->args[HD_OFFSET_STRIDE]));
    case HD_OP_MULTIPLY:
        if (hd_has_stride(x, 0))
            return product(y, inst->args[0]);
        return hd_has_stride(y, 0) ? product(x, inst->args[1]) : irregular;
    case HD_OP_MIN:
    case HD_OP_MAX: return hd_has_stride(x, 0) || hd_has_stride(y, 0) ? sum(x, y) : irregular;
    case HD_OP_MODULO:
    case HD_OP_FLOOR_DIVIDE: {
        const hd_inst *row = inst->args[1];
        bool counts = hd_has_stride(x, 0) || hd_has_stride(x, 1);
        if (!counts || !hd_has_stride(y, 0) || (hd_is_const(row) && row->number < SHORTEST_ROW))
            return irregular;
        return inst->op == HD_OP_MODULO ? x : (hd_variation){0};
    }
    default: return irregular;
    }
}

/* Strides are modulo 2^64, so sums and products of that width never break one. */
bool hd_may_break_stride(const hd_inst *inst)
{
    hd_scalar from = inst->args[0]->type, to = inst->type;
    bool wide = hd_scalars[to].size == 8;
    switch (inst->op) {
    case HD_OP_CONVERT: return !wide && !hd_range_within(hd_type_range(from), hd_type_range(to));
    case HD_OP_ADD:
    case HD_OP_SUBTRACT:
    case HD_OP_MULTIPLY:
    case HD_OP_OFFSET: return !wide && !inst->proved;
    default: return true;
    }
}

/* For an instruction with an operand that varies. */
static hd_variation find_stride(const analysis *a, const hd_inst *inst)
{
    bool regular = hd_is_integer(inst->type), piecewise = false;
    for (int i = 0; i < inst->count; i++) {
        regular &= hd_is_integer(inst->args[i]->type) && of_operand(a, inst, i).kind != HD_NO_STRIDE;
        piecewise |= of_operand(a, inst, i).piecewise;
    }
    hd_variation v = regular ? stride_of_op(a, inst) : irregular;
    v.varies = true;
    v.piecewise = v.kind != HD_NO_STRIDE && (piecewise || hd_may_break_stride(inst));
    return v;
}

/* What a phi is if it may be `a` or `b`. It does not carry a piecewise stride, whose test belongs to one
 * path.
 */
static hd_variation either(hd_variation a, hd_variation b, hd_scalar type)
{
    if (!a.varies && !b.varies)
        return a;
    if (!hd_is_integer(type) || a.kind == HD_NO_STRIDE || b.kind == HD_NO_STRIDE || a.piecewise ||
        b.piecewise)
        return irregular;
    bool same = a.kind == HD_CONSTANT_STRIDE && hd_has_stride(b, a.stride);
    return (hd_variation){
        .varies = true, .kind = same ? a.kind : HD_RUNTIME_STRIDE, .stride = same ? a.stride : 0};
}

static hd_variation of_phi(const analysis *a, const hd_inst *phi, bool first_sweep)
{
    if (a->loop && phi->block == a->loop->header)
        return phi == a->counter ? unit : irregular;
    hd_variation v = first_sweep ? of_operand(a, phi, 0) : a->found[phi->id];
    int count = first_sweep && phi->block->is_header ? 1 : phi->count;
    for (int i = 0; i < count; i++)
        v = either(v, of_operand(a, phi, i), phi->type);
    return v;
}

/* Distances. */

static hd_distance further(hd_distance a, hd_distance b)
{
    return a > b ? a : b;
}

static bool is_small_factor(const hd_inst *factor)
{
    return hd_is_const(factor) && factor->number >= -MOST_NEAR_FACTOR && factor->number <= MOST_NEAR_FACTOR;
}

static hd_distance distance_of(const analysis *a, const hd_inst *inst)
{
    bool multiplies = inst->op == HD_OP_MULTIPLY || inst->op == HD_OP_OFFSET;
    int terms = multiplies ? inst->count - 2 : inst->count;
    hd_distance most = HD_STILL;
    if (multiplies) {
        most = further(of_operand(a, inst, terms).distance, of_operand(a, inst, terms + 1).distance);
        if (most == HD_NEAR && !is_small_factor(inst->args[terms]) && !is_small_factor(inst->args[terms + 1]))
            most = HD_FAR;
    }
    for (int i = 0; i < terms; i++)
        most = further(most, of_operand(a, inst, i).distance);
    if (most != HD_STILL && hd_has(inst, HD_READS))
        return HD_ANYWHERE;
    if (most == HD_NEAR && inst->op == HD_OP_FLOOR_DIVIDE && !is_small_factor(inst->args[1]))
        return of_operand(a, inst, 1).distance; /* most neighbours are in the same row */
    return most == HD_NEAR && inst->op == HD_OP_SHIFT_LEFT ? HD_FAR : most;
}

/* Whether it may give different results for the same operands, as an atomic or a shuffle does. */
static bool varies_by_itself(const analysis *a, const hd_inst *inst)
{
    bool acts = hd_has(inst, HD_ACTS) && inst->type != HD_VOID;
    bool receives = inst->op == HD_OP_RECEIVE || inst->op == HD_OP_FOREIGN_RESULT;
    bool reads = hd_has(inst, HD_READS);
    if (a->loop)
        return hd_in_loop(a->loop, inst->block) && (acts || receives || (reads && a->loop_writes));
    return acts || receives || a->divergent[inst->id];
}

static hd_variation evaluate(const analysis *a, const hd_inst *inst, bool first_sweep)
{
    bool operand_varies = false, on_path = inst->op == HD_OP_PHI;
    bool on_data = hd_is_float(inst->type) || hd_ops[inst->op].effects != HD_PURE;
    for (int i = 0; i < inst->count; i++) {
        operand_varies |= of_operand(a, inst, i).varies;
        on_data |= of_operand(a, inst, i).on_data;
        on_path |= of_operand(a, inst, i).on_path;
    }
    hd_variation v = {0};
    if (varies_by_itself(a, inst))
        v = irregular;
    else if (inst->op == HD_OP_PHI)
        v = of_phi(a, inst, first_sweep);
    else if (a->across_blocks && hd_position_axis(inst, a->block) == a->axis)
        v = unit;
    else if (operand_varies)
        v = find_stride(a, inst);
    v.distance = inst == a->counter ? HD_NEAR : further(a->found[inst->id].distance, distance_of(a, inst));
    v.on_data = on_data;
    v.on_path = on_path && inst != a->counter;
    return v;
}

static bool are_equal(hd_variation a, hd_variation b)
{
    return a.varies == b.varies && a.kind == b.kind && a.stride == b.stride && a.piecewise == b.piecewise &&
           a.distance == b.distance && a.on_data == b.on_data && a.on_path == b.on_path;
}

static const hd_variation *solve(hd_arena *arena, const hd_function *f, analysis a, hd_insts divergent)
{
    a.found = HD_NEW(arena, hd_variation, f->inst_count);
    a.divergent = HD_NEW(arena, bool, f->inst_count);
    HD_EACH (value, divergent)
        a.divergent[value->id] = true;
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++)
            if (!inst->args[i]->block)
                a.found[inst->args[i]->id] = of_unpinned(&a, inst->args[i]);
    for (bool first_sweep = true, again = true; again; first_sweep = false) {
        again = first_sweep;
        HD_EACH_INST (inst, f) {
            hd_variation v = evaluate(&a, inst, first_sweep);
            again |= !are_equal(v, a.found[inst->id]);
            a.found[inst->id] = v;
        }
        again &= f->loops.count > 0;
    }
    return a.found;
}

const hd_variation *hd_vary_in_block(hd_arena *arena, const hd_function *f, int axis, hd_insts divergent)
{
    return solve(arena, f, (analysis){.axis = axis}, divergent);
}

const hd_variation *hd_vary_in_grid(hd_arena *arena, const hd_function *f, int axis, const int *block)
{
    return solve(arena, f, (analysis){.axis = axis, .across_blocks = true, .block = block}, (hd_insts){0});
}

hd_grid_variation hd_vary_on_all_axes(hd_arena *arena, const hd_function *f, const int *block)
{
    hd_grid_variation v;
    for (int axis = 0; axis < 3; axis++)
        v.along[axis] = hd_vary_in_grid(arena, f, axis, block);
    return v;
}

const hd_variation *hd_vary_in_loop(hd_arena *arena, const hd_function *f, const hd_ir_loop *loop)
{
    hd_counted_loop counted;
    analysis a = {.axis = -1,
                  .loop = loop,
                  .counter = hd_find_counted_loop(loop, &counted) ? counted.counter.phi : NULL};
    HD_EACH_IN_LOOP (inst, f, loop)
        a.loop_writes |= hd_has(inst, HD_WRITES | HD_SYNCS) || inst->op == HD_OP_RECURSE;
    return solve(arena, f, a, (hd_insts){0});
}
