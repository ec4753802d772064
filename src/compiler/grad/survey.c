/* What a kernel does with each of its arrays, and how its threads depend on each other. */
#include "compiler/grad/survey.h"

#include "compiler/analysis/accesses.h"
#include "compiler/analysis/control.h"

/* Each checkpoint holds a copy of a replayed array, in the thread's local memory. */
enum { MOST_REPLAYED_BYTES = 512 };

static const bool *find_derivatives(hd_arena *arena, const hd_function *f)
{
    bool *inside = HD_NEW(arena, bool, f->blocks.count);
    HD_EACH (block, f->blocks) {
        const hd_block *above = block->dominator;
        inside[block->id] = above && (inside[above->id] || (hd_is_gate(above) && above->next[0] == block));
    }
    return inside;
}

static hd_region *find_region(hd_arena *arena, hd_survey *s, const hd_inst *pointer)
{
    const hd_inst *base = hd_origin(pointer);
    hd_region **region = &s->region_at[base->id];
    if (*region)
        return *region;
    *region = hd_copy(arena, &(hd_region){base, s->regions.count, .array = -1}, sizeof **region);
    HD_PUSH(arena, s->regions, *region);
    HD_EACH (array, s->program->arrays)
        if (base->op == HD_OP_PARAM && array.slot == base->number) {
            (*region)->array = array_at;
            (*region)->aliased = s->launch.aliased[array_at];
        }
    return *region;
}

static bool is_extremum(const hd_inst *inst)
{
    return inst->op >= HD_OP_ATOMIC_MIN && inst->op <= HD_OP_ATOMIC_NANMAX && hd_is_float(inst->type);
}

static void note_access(hd_arena *arena, hd_survey *s, hd_inst *access, bool is_used)
{
    hd_region *region = find_region(arena, s, hd_base(access));
    HD_PUSH(arena, region->accesses, access);
    region->loaded |= hd_has(access, HD_READS) && is_used;
    region->written |= hd_has(access, HD_WRITES);
    region->has_floats |= hd_is_float(hd_accessed_type(access));
    region->extremum = is_extremum(access) ? access : region->extremum;
    s->drawn_ticket =
        hd_is_atomic(access) && is_used && !hd_is_local(region->base) ? access : s->drawn_ticket;
}

static void note_instruction(hd_arena *arena, hd_survey *s, hd_inst *inst, bool is_used)
{
    if (hd_is_access(inst))
        note_access(arena, s, inst, is_used);
    if (inst->op == HD_OP_EXPOSE) {
        hd_region *region = find_region(arena, s, inst->args[0]);
        region->exposed = region->loaded = region->written = true;
    }
    if (inst->op >= HD_OP_FENCE_BLOCK && inst->op <= HD_OP_FENCE_SYSTEM)
        s->signal = inst;
    s->recursion = hd_hands_over(inst) ? inst : s->recursion;
    s->is_repeatable &= inst->op != HD_OP_FOREIGN_CALL && inst->op != HD_OP_ACTIVE_LANES;
    if (!hd_has(inst, HD_YIELDS))
        return;
    if (!s->divergent)
        s->divergent = hd_find_divergent_blocks(arena, s->f);
    s->has_ragged_barriers |= hd_is_block_barrier(inst) && s->divergent[inst->block->id];
}

static bool has_atomics(const hd_region *region)
{
    HD_EACH (access, region->accesses)
        if (hd_is_atomic(access))
            return true;
    return false;
}

/* A POLL only says that a loop may be waiting. To wait, it must read something in a way that shows another
 * thread's write. A barrier would too, but that has a way back. */
static bool waits_for_others(const hd_survey *s, const hd_ir_loop *loop, const int *uses)
{
    bool waits = false;
    HD_EACH_IN_LOOP (inst, s->f, loop) {
        if (hd_is_block_barrier(inst))
            return false;
        if (hd_has(inst, HD_READS) && uses[inst->id] && !s->in_derivative[inst->block->id])
            waits |=
                hd_has(inst, HD_SYNCS) || (!hd_is_float(inst->type) && has_atomics(hd_region_of(s, inst)));
    }
    return waits;
}

static bool is_own(const hd_survey *s, const hd_region *region, const hd_access_info *found)
{
    bool own = s->launch.small_grid && !(s->launch.axes & ~hd_axes_asked_about(s->f)) && !region->aliased;
    HD_EACH (access, region->accesses)
        own &= hd_have_one_owner(&found[region->accesses.at[0]->id], &found[access->id]);
    return own || hd_is_local(region->base);
}

int hd_checkpointed_items(const hd_survey *s, const hd_region *region)
{
    const hd_storage *storage = region->base->data;
    int threads = storage->shared ? s->launch.block_threads : 1;
    return (int)((storage->count + threads - 1) / threads);
}

/* A shared array can be replayed only if the whole block does so in step, and there is room for its twin. */
static bool is_replayable(const hd_survey *s, const hd_region *region, bool block_can_replay)
{
    const hd_storage *storage = region->base->op == HD_OP_STORAGE ? region->base->data : NULL;
    if (!storage || region->exposed || (storage->shared && !block_can_replay))
        return false;
    HD_EACH (access, region->accesses)
        if (hd_accessed_type(access) != storage->element ||
            (access->op != HD_OP_LOAD && access->op != HD_OP_STORE))
            return false;
    return hd_checkpointed_items(s, region) * hd_scalars[storage->element].size <= MOST_REPLAYED_BYTES;
}

static bool can_block_replay(const hd_survey *s)
{
    int64_t bytes = 0;
    HD_EACH (region, s->regions) {
        const hd_storage *storage = region->base->op == HD_OP_STORAGE ? region->base->data : NULL;
        bytes += storage && storage->shared ? storage->count * hd_scalars[storage->element].size : 0;
        if (region->base->op == HD_OP_DYNAMIC_SHARED)
            return false;
    }
    HD_EACH_INST (inst, s->f)
        if (inst->op == HD_OP_WARP_BARRIER)
            return false;
    return !s->has_ragged_barriers && !s->signal && !s->program->cooperative &&
           2 * bytes < HD_MOST_SHARED_BYTES;
}

static void judge_region(hd_survey *s, hd_region *region, const hd_access_info *found, bool block_can_replay)
{
    region->own = is_own(s, region, found);
    region->tied = region->extremum && region->array >= 0 && !region->aliased &&
                   s->program->arrays.at[region->array].type->element->scalar != HD_VOID;
    HD_EACH (access, region->accesses)
        region->tied = region->tied && access->op == region->extremum->op;
    region->replayable = is_replayable(s, region, block_can_replay);
    region->replayed = region->replayable && hd_is_local(region->base);
    s->is_repeatable &= !(has_atomics(region) && region->loaded && !region->own && region->array >= 0);
}

hd_survey *hd_survey_kernel(hd_arena *arena, const hd_program *program, hd_launch_class launch)
{
    const hd_function *f = hd_prepare_to_differentiate(arena, program, launch);
    hd_survey *s = HD_NEW(arena, hd_survey, 1);
    *s = (hd_survey){program,
                     launch,
                     f,
                     .region_at = HD_NEW(arena, hd_region *, f->inst_count),
                     .in_derivative = find_derivatives(arena, f),
                     .is_repeatable = true,
                     .log = HD_NEW(arena, hd_log_entry, f->inst_count)};
    const int *uses = hd_count_uses(arena, f);
    HD_EACH_INST (inst, f)
        if (!s->in_derivative[inst->block->id])
            note_instruction(arena, s, inst, uses[inst->id] > 0);
    HD_EACH_INST (inst, f)
        if (inst->op == HD_OP_POLL && inst->block->loop && waits_for_others(s, inst->block->loop, uses))
            s->signal = inst;
    s->is_repeatable &= !s->signal && !s->drawn_ticket;

    const hd_access_info *found = hd_find_accesses(arena, program, f);
    bool block_can_replay = can_block_replay(s);
    HD_EACH (region, s->regions)
        judge_region(s, region, found, block_can_replay);
    HD_EACH_INST (inst, f) /* a derivative may reach any element of a gradient */
        if (inst->op == HD_OP_TWIN) {
            hd_region *region = find_region(arena, s, inst->args[0]);
            region->own = hd_is_local(region->base);
            region->loaded = true;
        }
    s->alone = hd_find_lone_accesses(arena, s);
    return s;
}

bool hd_is_fleeting(const hd_survey *s, const hd_inst *inst)
{
    if (!hd_has(inst, HD_READS))
        return inst->op == HD_OP_FOREIGN_RESULT || (hd_has(inst, HD_ACTS) && inst->type != HD_VOID);
    const hd_region *region = hd_region_of(s, inst);
    bool is_steady = !region->written && !region->aliased && !hd_is_shared(region->base);
    return !is_steady && !region->replayed;
}

bool hd_reaches_between(const hd_region *region, int effect, int first, int last)
{
    HD_EACH (access, region->accesses)
        if (hd_has(access, effect) && first <= access->block->id && access->block->id <= last)
            return true;
    return false;
}
