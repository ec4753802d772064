/* The order of the compiler's stages. */
#include "compiler/compiler.h"

#include "compiler/emit/emit.h"
#include "compiler/lower/lower.h"
#include "compiler/passes/gpu/mapping.h"

typedef struct {
    hd_host *host;
    void *function;
    hd_signature signature;
    bool prune_all, fuse;
    hd_foreign *exported;
    const hd_type *parameters; /* of the exported function */
    const hd_function *lowered;
    hd_program *program;
} typing;

static void lower(void *context)
{
    typing *t = context;
    t->lowered = t->exported
                     ? hd_lower_exported(t->host, t->function, t->exported, t->prune_all, &t->parameters)
                     : hd_lower_entry(t->host, t->function, &t->signature, t->prune_all);
}

/* numba types both sides of most constant branches, and that decides what type a variable has after them. So
 * they are only pruned for a kernel that has no types otherwise. */
static hd_status lower_either_way(typing *t, hd_error *err)
{
    hd_status status = hd_arena_run(t->host->arena, lower, t, err);
    t->prune_all = status == HD_ERR_TYPING || status == HD_ERR_UNSUPPORTED;
    return t->prune_all ? hd_arena_run(t->host->arena, lower, t, err) : status;
}

static hd_function *tidied(hd_arena *arena, const hd_function *f)
{
    return hd_rewrite(arena, f, (hd_pass){.name = "tidying"});
}

static void prepare(void *context)
{
    typing *t = context;
    hd_arena *arena = t->host->arena;
    t->program = HD_NEW(arena, hd_program, 1);
    const hd_code *code = t->host->read(t->host, t->function);
    t->program->place = &code->place;
    t->program->checked = code->check != HD_UNCHECKED && !t->exported;
    t->program->arguments = t->exported ? t->parameters : t->signature.arguments;
    t->program->exported = t->exported;
    const hd_type **types = HD_NEW(arena, const hd_type *, 1 + t->lowered->captured.count);
    types[0] = t->program->arguments;
    HD_EACH (array, t->lowered->captured) {
        types[1 + array_at] = array->type;
        HD_PUSH(arena, t->program->captured, array->handle);
    }
    t->program->parameters = hd_compound_type(arena, HD_TUPLE, 1 + t->program->captured.count, types);
    t->program->body =
        hd_prune_polls(arena, t->fuse ? hd_fuse(arena, t->lowered) : tidied(arena, t->lowered));
    hd_find_effects(arena, t->program);
}

hd_status hd_program_new(hd_host *host, void *function, const hd_type *arguments, bool fuse,
                         const hd_program **program, hd_error *err)
{
    typing t = {host, function, {arguments, &hd_none_type}, .fuse = fuse};
    HD_TRY(lower_either_way(&t, err));
    HD_TRY(hd_arena_run(host->arena, prepare, &t, err));
    *program = t.program;
    return HD_OK;
}

hd_status hd_program_export(hd_host *host, void *function, hd_foreign *exported, bool fuse,
                            const hd_program **program, hd_error *err)
{
    typing t = {host, function, .fuse = fuse, .exported = exported};
    HD_TRY(lower_either_way(&t, err));
    HD_TRY(hd_arena_run(host->arena, prepare, &t, err));
    *program = t.program;
    return HD_OK;
}

hd_status hd_check_function(hd_host *host, void *function, hd_signature *signature, hd_error *err)
{
    typing t = {.host = host, .function = function, .signature = *signature};
    HD_TRY(lower_either_way(&t, err));
    *signature = t.signature;
    return HD_OK;
}

typedef struct {
    hd_emitter emitter;
    const uint8_t *facts;
    hd_variant *variant;
    bool lone_threads;
} emission;

static hd_mapping fit_to_launch(hd_emitter *e, const hd_assumptions *assumed)
{
    hd_mapping mapping = hd_choose_mapping(e->arena, e->f, assumed);
    e->limits.most_threads = assumed->block[0] * assumed->block[1] * assumed->block[2];
    if (mapping.block[0]) {
        int grid_slot = e->program->parameters->part_count + HD_GRID_SLOT;
        e->f = tidied(e->arena, hd_merge(e->arena, e->f, assumed, mapping, grid_slot));
        e->limits.most_threads = mapping.block[0] * mapping.block[1] * mapping.block[2];
    }
    return mapping;
}

static void emit(void *context)
{
    emission *job = context;
    hd_emitter *e = &job->emitter;
    hd_mapping mapping = {0};
    if (e->program->checked)
        e->f = hd_add_watches(e->arena, e->f, e->gpu);
    if (job->facts && !e->program->checked) {
        hd_assumptions assumed = hd_facts_read(e->arena, e->program, job->facts);
        e->f =
            tidied(e->arena, hd_narrow(e->arena, hd_specialize(e->arena, e->f, &assumed), &assumed, e->gpu));
        if (e->gpu || assumed.size) {
            hd_carry_products((hd_function *)e->f);
            e->f = hd_join_conditions(e->arena, (hd_function *)e->f);
        }
        e->unaliased = assumed.unaliased;
        e->alignments = assumed.alignments;
        if (assumed.size && !e->limits.most_threads && !e->limits.most_registers)
            mapping = fit_to_launch(e, &assumed);
        if (!e->gpu) {
            e->f = hd_unstride(e->arena, (hd_function *)e->f, assumed.alone, &e->grid_limit);
            if (!job->lone_threads)
                hd_choose_gang(e);
            hd_plan_tallies(e, assumed.alone);
        }
    } else {
        e->unaliased = HD_NEW(e->arena, bool, e->program->parameters->part_count);
    }
    hd_emit_variant(e, job->variant);
    job->variant->mapping = mapping;
}

hd_status hd_program_emit(const hd_program *program, hd_target target, hd_arena *arena, hd_variant *variant,
                          hd_error *err)
{
    emission job = {
        {.arena = arena, .program = program, .f = program->body, .gpu = target.gpu, .limits = target.limits},
        target.facts,
        variant,
        target.lone_threads};
    return hd_arena_run(arena, emit, &job, err);
}
