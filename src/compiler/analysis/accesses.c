#include "compiler/analysis/accesses.h"

const hd_array_use *hd_array_with_base(const hd_program *program, const hd_inst *origin)
{
    for (int i = 0; origin->op == HD_OP_PARAM && i < program->arrays.count; i++)
        if (program->arrays.at[i].slot == origin->number)
            return &program->arrays.at[i];
    return NULL;
}

/* The offset of the array's element that holds what `access` reaches, which may be a part of that element. */
static const hd_inst *element_offset(const hd_array_use *array, const hd_inst *access)
{
    while (hd_base(access)->op == HD_OP_ADDRESS) /* a record's field */
        access = hd_base(access);
    const hd_inst *offset = hd_offset(access);
    int64_t size =
        access->op == HD_OP_ADDRESS ? hd_stored(access)->number : hd_scalars[hd_accessed_type(access)].size;
    if (hd_counts_bytes(access) || array->type->unaligned)
        return NULL;
    if (size == array->item_size)
        return offset;
    /* A vector's part lies at `part + element * parts`. */
    const hd_inst *scale = offset->op == HD_OP_OFFSET ? offset->args[HD_OFFSET_STRIDE] : NULL;
    return scale && hd_is_const(scale) && scale->number == array->item_size / size
               ? offset->args[HD_OFFSET_INDEX]
               : NULL;
}

/* Lowering adds one OFFSET for each axis to the array's own offset. */
static const hd_inst **find_indices(hd_arena *arena, const hd_array_use *array, const hd_inst *offset)
{
    int axes = array->type->count, first_stride = array->slot + HD_ARRAY_SHAPE + axes;
    const hd_inst **indices = HD_NEW(arena, const hd_inst *, axes + 1);
    for (; offset && offset->op == HD_OP_OFFSET; offset = offset->args[HD_OFFSET_START]) {
        const hd_inst *stride = offset->args[HD_OFFSET_STRIDE];
        int64_t axis = stride->op == HD_OP_PARAM ? stride->number - first_stride : -1;
        if (axis < 0 || axis >= axes || indices[axis])
            return NULL;
        indices[axis] = offset->args[HD_OFFSET_INDEX];
    }
    return offset && offset->op == HD_OP_PARAM && offset->number == array->slot + HD_ARRAY_OFFSET ? indices
                                                                                                  : NULL;
}

/* Whether `value` is a quotient or a remainder, by a length that is the same for every thread. */
static bool splits_by_launch_number(const hd_inst *value)
{
    if (value->op != HD_OP_FLOOR_DIVIDE && value->op != HD_OP_MODULO)
        return false;
    const hd_inst *length = hd_unconverted(value->args[1]);
    return hd_is_const(length)
               ? length->number > 0
               : length->op == HD_OP_PARAM || length->op == HD_OP_BLOCK_DIM || length->op == HD_OP_GRID_DIM;
}

/* The index without its conversions, if it is a position or a row or column that one is split into; or NULL.
 * None of these is negative, so none counts from the end. */
static const hd_inst *as_coordinate(const hd_inst *index)
{
    if (!index)
        return NULL;
    index = hd_unconverted(index->op == HD_OP_WRAP_INDEX ? index->args[0] : index);
    const hd_inst *whole = index;
    while (splits_by_launch_number(whole))
        whole = hd_unconverted(whole->args[0]);
    return hd_position_axis(whole, NULL) >= 0 ? index : NULL;
}

/* A bit for each axis of the grid along which the first `count` indices tell the thread's position. */
static int axes_spelled_out(hd_arena *arena, const hd_access_info *access, int count)
{
    HD_LIST(const hd_inst *) known = {0};
    for (int axis = 0; axis < count; axis++)
        if (as_coordinate(access->indices[axis]))
            HD_PUSH(arena, known, as_coordinate(access->indices[axis]));
    int axes = 0;
    HD_EACH (value, known) {
        if (!splits_by_launch_number(value)) {
            axes |= 1 << hd_position_axis(value, NULL);
            continue;
        }
        /* A quotient and its remainder tell the number that was divided. */
        for (int i = 0; i < value_at; i++) {
            const hd_inst *other = known.at[i];
            if (splits_by_launch_number(other) && other->op != value->op &&
                other->args[0] == value->args[0] && other->args[1] == value->args[1]) {
                HD_PUSH(arena, known, hd_unconverted(value->args[0]));
                break;
            }
        }
    }
    return axes;
}

int hd_axes_asked_about(const hd_function *f)
{
    int axes = 0;
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++)
            if (inst->args[i]->op == HD_OP_THREAD_INDEX || inst->args[i]->op == HD_OP_BLOCK_INDEX)
                axes |= 1 << inst->args[i]->number;
    return axes;
}

static hd_access_info describe(hd_arena *arena, const hd_program *program, const hd_inst *access, int asked)
{
    const hd_inst *origin = hd_origin(hd_base(access));
    hd_access_info info = {origin->block ? NULL : origin, hd_array_with_base(program, origin),
                           .own = hd_is_local(origin)};
    if (info.array)
        info.indices = find_indices(arena, info.array, element_offset(info.array, access));
    while (info.indices && asked && !info.own && info.owner_axes < info.array->type->count)
        info.own = axes_spelled_out(arena, &info, ++info.owner_axes) == asked;
    return info;
}

/* Later indices only choose among one thread's elements, so m[i, 0] and m[i, i] have one owner. */
bool hd_have_one_owner(const hd_access_info *a, const hd_access_info *b)
{
    bool alike = a->own && b->own && a->origin == b->origin && a->owner_axes == b->owner_axes;
    for (int axis = 0; alike && axis < a->owner_axes; axis++)
        alike = as_coordinate(a->indices[axis]) == as_coordinate(b->indices[axis]);
    return alike;
}

/* The writes to one origin. */
typedef struct {
    const hd_access_info *first;
    bool one_owner;
    int last; /* the position of the last, or of the end of the outermost loop around it */
} writes;

static void find_later_writes(hd_arena *arena, const hd_function *f, hd_access_info *found)
{
    int count = 0, *positions = HD_NEW(arena, int, f->inst_count);
    bool recurses = false, links = false;
    HD_EACH_INST (inst, f) {
        positions[inst->id] = count++;
        recurses |= inst->op == HD_OP_RECURSE; /* which runs earlier instructions again, as a loop does */
        links |= inst->op == HD_OP_FOREIGN_CALL;
    }
    writes *by_origin = HD_NEW(arena, writes, f->inst_count);
    bool any = links, untraced = links; /* linked code may write anywhere */
    HD_EACH_INST (inst, f) {
        if (!hd_has(inst, HD_WRITES))
            continue;
        const hd_access_info *info = &found[inst->id];
        any = true;
        untraced |= !info->origin;
        if (!info->origin)
            continue;
        const hd_inst *last = inst;
        for (const hd_ir_loop *loop = inst->block->loop; loop; loop = loop->parent)
            last = hd_terminator(loop->latch);
        writes *w = &by_origin[info->origin->id];
        *w = (writes){w->first ? w->first : info,
                      w->first ? w->one_owner && hd_have_one_owner(w->first, info) : info->own,
                      recurses ? count : positions[last->id]};
    }
    HD_EACH_INST (inst, f) {
        hd_access_info *info = &found[inst->id];
        const writes *w = info->origin ? &by_origin[info->origin->id] : NULL;
        if (!w || untraced)
            info->written_later = any;
        else if (w->first)
            info->written_later =
                w->last > positions[inst->id] || !w->one_owner || !hd_have_one_owner(w->first, info);
    }
}

const hd_access_info *hd_find_accesses(hd_arena *arena, const hd_program *program, const hd_function *f)
{
    hd_access_info *found = HD_NEW(arena, hd_access_info, f->inst_count);
    int asked = hd_axes_asked_about(f);
    HD_EACH_INST (inst, f)
        if (hd_is_access(inst))
            found[inst->id] = describe(arena, program, inst, asked);
    find_later_writes(arena, f, found);
    return found;
}

/* The stride must be a modest constant: one that is known only at run time may be 0, and a vast one may wrap
 * around. */
bool hd_is_new_each_turn(const hd_variation *turns, const hd_inst *access)
{
    hd_variation offset = turns[hd_offset(access)->id];
    return offset.kind == HD_CONSTANT_STRIDE && offset.stride != 0 && offset.stride >= -HD_SMALL &&
           offset.stride <= HD_SMALL && !offset.piecewise && !offset.on_path && !offset.on_data;
}
