/* A kernel for the CPU: loops over blocks and threads around the body, as kernel_abi.h describes. */
#include "compiler/emit/emit.h"

/* A larger local array goes in the scratch memory, since a worker's stack may be small. */
enum { MOST_STACK_BYTES = 16 << 10, SCRATCH_ALIGNMENT = 64 };

static int64_t padded_bytes(const hd_storage *storage)
{
    int64_t bytes = storage->count * hd_scalars[storage->element].size;
    return (bytes + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
}

typedef struct {
    hd_text members, per_block, per_thread;
    int64_t shared_bytes;
} memory_plan;

static memory_plan plan_memory(hd_emitter *e)
{
    memory_plan plan = {
        .members = {.arena = e->arena}, .per_block = {.arena = e->arena}, .per_thread = {.arena = e->arena}};
    HD_EACH (inst, e->storages) {
        const hd_storage *storage = inst->data;
        const char *array = hd_format(e->arena, "%s s%d[%lld]", hd_c_type(storage->element), inst_at,
                                      (long long)storage->count);
        if (storage->shared) {
            hd_text_format(&plan.per_block, "    char *const s%d = scratch + %lld;\n", inst_at,
                           (long long)plan.shared_bytes);
            plan.shared_bytes += padded_bytes(storage);
        } else if (e->yields.count) {
            hd_text_format(&plan.members, "    %s;\n", array);
            hd_text_format(&plan.per_thread, "    char *const s%d = (ptr)frame->s%d;\n", inst_at, inst_at);
        } else if (padded_bytes(storage) >
                   MOST_STACK_BYTES) { /* threads take turns, so one copy serves all */
            hd_text_format(&plan.per_block, "    char *const s%d = scratch + %lld;\n", inst_at,
                           (long long)plan.shared_bytes);
            plan.shared_bytes += padded_bytes(storage);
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

/* In each round every thread runs to its next stop. One that polls has not reached the barrier yet, so those
 * at the barrier sit the next round out. */
static void emit_rounds(hd_emitter *e, hd_text *out)
{
    hd_text_add(out, "    for (u64 i = 0; i < threads; i++)\n"
                     "        frames[i].resume = 0;\n"
                     "    for (bool unfinished = 1, polling = 0; unfinished;) {\n"
                     "    const bool held = polling;\n"
                     "    unfinished = polling = 0;\n"
                     "    struct frame *frame = frames - 1;\n");
    hd_text_format(out, "%s    frame++;\n", each_thread);
}

static void emit_resumption(hd_emitter *e, hd_text *out)
{
    hd_text_add(out, "    switch (frame->resume) {\n    case 0: frame->resume = -1; break;\n");
    HD_EACH (yield, e->yields)
        hd_text_format(out, "    case %d:%s frame->resume = -1; goto r%d;\n", yield->id + 1,
                       yield->op == HD_OP_POLL ? "" : " if (held) { unfinished = 1; continue; }",
                       yield->id + 1);
    hd_text_add(out, "    default: continue;\n    }\n");
}

static void emit_entry(hd_emitter *e, hd_text *out, const char *entry, int64_t shared_bytes)
{
    hd_text_add(
        out,
        "static void run(const hd_launch *shape, void *const *params, u64 first, u64 end, char *scratch)\n"
        "{\n    run_blocks(shape, first, end, scratch");
    HD_EACH (param, e->params)
        hd_text_format(out, ", *(%s *)params[%d]", hd_c_type(param->type), param_at);
    if (e->faults.count)
        hd_text_format(out, ", *(hd_fault **)params[%d]", e->params.count);
    hd_emit_text(e, out, ");\n}\n\nconst hd_cpu_entry ");
    hd_text_format(out, "%s = {run, %lld, FRAME_BYTES};\n", entry, (long long)shared_bytes);
}

void hd_emit_cpu_kernel(hd_emitter *e, hd_text *out, const char *entry)
{
    memory_plan plan = plan_memory(e);
    if (e->yields.count)
        hd_text_format(out, "struct frame {\n    i32 resume;\n%s};\n", hd_text_string(&plan.members));
    hd_text_format(out, "enum { FRAME_BYTES = %s };\n\n", e->yields.count ? "sizeof(struct frame)" : "0");
    hd_emit_text(
        e, out,
        "static void run_blocks(const hd_launch *shape, u64 first, u64 end, char *__restrict__ scratch");
    hd_emit_parameters(e, out, ", ");
    hd_emit_text(e, out,
                 ")\n{\n"
                 "    const hd_xyz gridDim = shape->grid, blockDim = shape->block;\n"
                 "    const u64 threads = blockDim.x * blockDim.y * blockDim.z;\n"
                 "    hd_xyz blockIdx = hd_nth_block(first, gridDim), threadIdx;\n");
    hd_text_format(
        out,
        "    struct frame *const frames = (struct frame *)(scratch + %lld);\n"
        "    char *const dynamic_shared = (ptr)frames + (threads * FRAME_BYTES + %d) / %d * %d;\n%s",
        (long long)plan.shared_bytes, SCRATCH_ALIGNMENT - 1, SCRATCH_ALIGNMENT, SCRATCH_ALIGNMENT,
        hd_text_string(&plan.per_block));
    hd_emit_text(e, out, "    for (; first < end; first++, blockIdx = hd_next_block(blockIdx, gridDim)) {\n");
    if (e->yields.count)
        emit_rounds(e, out);
    else
        hd_text_add(out, each_thread);
    hd_text_add(out, hd_text_string(&plan.per_thread));
    hd_emit_variables(e, out);
    if (e->yields.count)
        emit_resumption(e, out);
    hd_text_add(out, hd_text_string(&e->body));
    hd_emit_fault_report(e, out, ", blockIdx, threadIdx");
    hd_text_add(out, e->yields.count ? "    }}}\n}\n\n" : "    }}\n}\n\n");
    emit_entry(e, out, entry, plan.shared_bytes);
}
