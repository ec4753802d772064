/* A kernel for the CPU: loops over blocks and threads around the body, as kernel_abi.h describes. */
#include "compiler/emit/emit.h"

#include "base/kernel_abi.h"

enum { SCRATCH_ALIGNMENT = 64 };

static int64_t padded_bytes(const hd_storage *storage)
{
    int64_t bytes = storage->count * hd_scalars[storage->element].size;
    return (bytes + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
}

typedef struct {
    hd_text members, per_block, per_thread;
    int64_t shared_bytes, declared_bytes; /* as in hd_cpu_entry */
} memory_plan;

static memory_plan plan_memory(hd_emitter *e)
{
    memory_plan plan = {
        .members = {.arena = e->arena}, .per_block = {.arena = e->arena}, .per_thread = {.arena = e->arena}};
    plan.shared_bytes = hd_tally_bytes(e);
    HD_EACH (inst, e->storages) {
        const hd_storage *storage = inst->data;
        const char *array = hd_format(e->arena, "_Alignas(%d) %s s%d[%lld]", storage->alignment,
                                      hd_c_type(storage->element), inst_at, (long long)storage->count);
        /* Threads that never stop run one after another, so one copy of a local array serves all. */
        if (storage->shared || (!e->yields.count && padded_bytes(storage) > HD_MOST_STACK_BYTES)) {
            hd_text_format(&plan.per_block, "    char *const s%d = scratch + %lld;\n", inst_at,
                           (long long)plan.shared_bytes);
            plan.shared_bytes += padded_bytes(storage);
            plan.declared_bytes += storage->shared ? storage->count * hd_scalars[storage->element].size : 0;
        } else if (e->yields.count) {
            hd_text_format(&plan.members, "    %s;\n", array);
            hd_text_format(&plan.per_thread, "    char *const s%d = (ptr)frame->s%d;\n", inst_at, inst_at);
        } else {
            hd_text_format(&plan.per_thread, "    %s;\n", array);
        }
    }
    HD_EACH_INST (inst, e->f)
        if (e->kept && e->kept[inst->id])
            hd_text_format(&plan.members, "    %s %s;\n", hd_c_type(inst->type), hd_operand(e, inst));
    return plan;
}

static const char each_thread[] = "    for (threadIdx.z = 0; threadIdx.z < blockDim.z; threadIdx.z++)\n"
                                  "    for (threadIdx.y = 0; threadIdx.y < blockDim.y; threadIdx.y++)\n"
                                  "    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) {\n";

static const char longer_grid[] = "    const i64 limit = (i32)%s, stride = (i64)gridDim.x * blockDim.x;\n"
                                  "    const i32 turns = limit > 0 ? (limit + stride - 1) / stride : 0;\n"
                                  "    if (!turns)\n        return 0;\n"
                                  "    first *= turns, end *= turns, gridDim.x *= turns;\n";

static void emit_entry(hd_emitter *e, hd_text *out, const char *entry, const memory_plan *plan)
{
    bool pauses = hd_may_pause(e);
    if (pauses)
        hd_text_add(out,
                    "static int advance(const hd_launch *shape, void *const *params, u64 block, int state, "
                    "char *scratch)\n{\n    return run_blocks(shape, block, block + 1, state, scratch");
    else
        hd_text_format(out,
                       "static void run(const hd_launch *shape, void *const *params, u64 first, u64 end, "
                       "char *scratch)\n{\n    run_blocks(shape, first, end, %d, scratch",
                       HD_BLOCK_NEW);
    HD_EACH (param, e->params)
        hd_text_format(out, ", *(%s *)params[%d]", hd_c_type(param->type), param_at);
    if (e->faults.count)
        hd_text_format(out, ", *(hd_fault **)params[%d]", e->params.count);
    hd_emit_text(e, out, ");\n}\n\nconst hd_cpu_entry ");
    hd_text_format(out, "%s = {%s, %lld, FRAME_BYTES, %lld, %s};\n", entry, pauses ? "0" : "run",
                   (long long)plan->shared_bytes, (long long)plan->declared_bytes, pauses ? "advance" : "0");
}

const char *hd_culprit_text(hd_emitter *e, const char *block, const char *thread)
{
    if (e->plan->grid_limit)
        return hd_format(e->arena, ", (hd_xyz){%s.x %% shape->grid.x, %s.y, %s.z}, %s", block, block, block,
                         thread);
    return hd_format(e->arena, ", %s, %s", block, thread);
}

/* Leaves the loop over blocks open. */
static void emit_loops(hd_emitter *e, hd_text *out, const memory_plan *plan)
{
    hd_emit_text(
        e, out,
        "    for (; first < end && !*stop; first++, blockIdx = hd_next_block(blockIdx, gridDim)) {\n");
    if (e->yields.count)
        hd_emit_round_start(e, out);
    hd_text_format(out, "%s%s", each_thread, e->yields.count ? "    frame++;\n" : "");
    hd_text_add(out, hd_text_string(&plan->per_thread));
    hd_emit_variables(e, out);
    if (e->yields.count)
        hd_emit_resumption(e, out);
    hd_text_add(out, hd_text_string(&e->body));
    hd_emit_fault_report(e, out, hd_culprit_text(e, "blockIdx", "threadIdx"));
    if (e->yields.count)
        hd_emit_round_end(e, out);
    else
        hd_text_add(out, "    }\n");
}

void hd_emit_cpu_kernel(hd_emitter *e, hd_text *out, const char *entry)
{
    memory_plan plan = plan_memory(e);
    /* If the limit is a parameter, naming it here makes the kernel take it. */
    const char *limit = e->plan->grid_limit ? hd_operand(e, e->plan->grid_limit) : NULL;
    if (e->yields.count && e->gang)
        hd_emit_gang_frame_type(e, out);
    else if (e->yields.count)
        hd_emit_frame_type(e, out, hd_text_string(&plan.members));
    else
        hd_text_add(out, "enum { FRAME_BYTES = 0 };\n\n");
    hd_emit_text(e, out,
                 "static int run_blocks(const hd_launch *shape, u64 first, u64 end, int state, char "
                 "*__restrict__ scratch");
    hd_emit_parameters(e, out, ", ");
    hd_emit_text(e, out,
                 ")\n{\n"
                 "    hd_xyz gridDim = shape->grid;\n"
                 "    const hd_xyz blockDim = shape->block;\n"
                 "    const volatile int *const stop = shape->stop;\n"
                 "    const u64 threads = blockDim.x * blockDim.y * blockDim.z;\n");
    if (limit)
        hd_text_format(out, longer_grid, limit);
    hd_emit_text(e, out, "    hd_xyz blockIdx = hd_nth_block(first, gridDim), threadIdx;\n");
    hd_text_format(
        out,
        "    struct frame *const frames = (struct frame *)(scratch + %lld);\n"
        "    char *const dynamic_shared = (ptr)frames + (threads * FRAME_BYTES + %d) / %d * %d;\n%s",
        (long long)plan.shared_bytes, SCRATCH_ALIGNMENT - 1, SCRATCH_ALIGNMENT, SCRATCH_ALIGNMENT,
        hd_text_string(&plan.per_block));
    hd_emit_tallies(e, out);
    if (e->gang)
        hd_emit_gang_loops(e, out);
    else
        emit_loops(e, out, &plan);
    hd_text_add(out, "    }\n");
    hd_emit_tally_totals(e, out);
    hd_text_format(out, "    return %d;\n}\n\n", HD_BLOCK_ENDED);
    emit_entry(e, out, entry, &plan);
}
