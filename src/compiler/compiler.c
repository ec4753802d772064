/* The compiler's entries for kernels: each lowers a function or runs the pipeline, under one arena. */
#include "compiler/compiler.h"

#include "compiler/emit/emit.h"
#include "compiler/lower/lower.h"
#include "compiler/pipeline.h"

typedef struct {
    hd_host *host;
    void *function;
    hd_signature signature;
    bool prune_all, fuse;
    hd_foreign *exported;
    const hd_type *parameters; /* of the exported function */
    hd_function *lowered;
    hd_program *program;
} typing;

static void lower(void *context)
{
    typing *t = context;
    t->lowered = t->exported
                     ? hd_lower_exported(t->host, t->function, t->exported, t->prune_all, &t->parameters)
                     : hd_lower_entry(t->host, t->function, &t->signature, t->prune_all);
}

static void prepare(void *context)
{
    typing *t = context;
    hd_arena *arena = t->host->arena;
    t->program = HD_NEW(arena, hd_program, 1);
    const hd_code *code = t->host->read(t->host, t->function);
    t->program->place = &code->place;
    t->program->widening = t->host->widening;
    t->program->checked = code->check != HD_UNCHECKED && !t->exported;
    t->program->arguments = t->exported ? t->parameters : t->signature.arguments;
    t->program->exported = t->exported;
    t->program->code = t->exported ? NULL : code;
    const hd_type **types = HD_NEW(arena, const hd_type *, 1 + t->lowered->captured.count);
    types[0] = t->program->arguments;
    HD_EACH (array, t->lowered->captured) {
        types[1 + array_at] = array->type;
        HD_PUSH(arena, t->program->captured, array->handle);
        HD_PUSH(arena, t->program->captured_names, array->name);
    }
    t->program->parameters = hd_compound_type(arena, HD_TUPLE, 1 + t->program->captured.count, types);
    hd_prepare_program(t->program, (hd_kernel_plan){arena, t->program, .fuse = t->fuse, .own = t->lowered});
}

hd_status hd_program_new(hd_host *host, void *function, const hd_type *arguments, bool fuse,
                         const hd_program **program, hd_error *err)
{
    typing t = {host, function, {arguments, &hd_none_type}, .fuse = fuse};
    HD_TRY(hd_lower_either_way(host->arena, lower, &t, &t.prune_all, err));
    HD_TRY(hd_arena_run(host->arena, prepare, &t, err));
    *program = t.program;
    return HD_OK;
}

hd_status hd_program_export(hd_host *host, void *function, hd_foreign *exported, bool fuse,
                            const hd_program **program, hd_error *err)
{
    typing t = {host, function, .fuse = fuse, .exported = exported};
    HD_TRY(hd_lower_either_way(host->arena, lower, &t, &t.prune_all, err));
    HD_TRY(hd_arena_run(host->arena, prepare, &t, err));
    *program = t.program;
    return HD_OK;
}

hd_status hd_check_function(hd_host *host, void *function, hd_signature *signature, hd_error *err)
{
    typing t = {.host = host, .function = function, .signature = *signature};
    HD_TRY(hd_lower_either_way(host->arena, lower, &t, &t.prune_all, err));
    *signature = t.signature;
    return HD_OK;
}

typedef struct {
    hd_kernel_plan plan;
    const uint8_t *facts;
    hd_variant *variant;
} emission;

static void emit(void *context)
{
    emission *job = context;
    hd_kernel_plan *plan = &job->plan;
    if (job->facts && !plan->program->checked) {
        hd_assumptions assumed = hd_facts_read(plan->arena, plan->program, job->facts);
        plan->assumed = hd_copy(plan->arena, &assumed, sizeof assumed);
    }
    hd_plan_variant(plan);
    hd_emit_variant(plan, job->variant);
}

hd_status hd_program_emit(const hd_program *program, hd_target target, hd_arena *arena, hd_variant *variant,
                          hd_error *err)
{
    emission job = {{arena, program, .gpu = target.gpu, .lone_threads = target.lone_threads,
                     .limits = target.limits, .model = target.model, .fastmath = target.fastmath,
                     .deterministic = target.deterministic},
                    target.facts,
                    variant};
    return hd_arena_run(arena, emit, &job, err);
}
