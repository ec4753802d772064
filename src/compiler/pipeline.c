/* The passes, in their order, for kernels and ufuncs alike.
 *
 * Two environment variables, which are for heddle's developers, each take names of passes with commas between
 * them. HEDDLE_SKIP_PASSES leaves those passes out, or with `all` each that is not NEEDED. HEDDLE_PRINT_AFTER
 * prints the IR and the plan to stderr after them. It also takes `lower`, for what the first pass is given;
 * `analyses`, for what is known about the program; `emit`, for what the emitter is given; and `all`.
 */
#include "compiler/pipeline.h"

#include "compiler/dump.h"
#include "compiler/passes/passes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What may be true of a compilation. A pass runs if all that its row asks for is. */
enum {
    ALWAYS = 0,
    KERNEL = 1 << 0, /* it is not a ufunc's routine */
    FUSED = 1 << 1,
    UNFUSED = 1 << 2,
    RAISING = 1 << 3,
    CHECKED = 1 << 4,
    OPTIMISED = 1 << 5,
    CPU = 1 << 6,
    GPU = 1 << 7,      /* or the CPU, while a test has it try a large launch as a GPU would */
    LARGE = 1 << 8,    /* the launch is large enough for its shape to be among the facts */
    UNMAPPED = 1 << 9, /* it is large, and no mapping has been chosen yet */
    MAPPED = 1 << 10,  /* a mapping has been chosen */
    POINTS = 1 << 11,  /* that mapping is for coarsening to carry out */
    STRIDED = 1 << 12, /* a grid-stride loop has become a GPU's grid */
    RELAXED = 1 << 13, /* some atomics have become plain */
    VECTORS = 1 << 14, /* the C compiler can compile gangs */
    ORDERED = 1 << 15  /* the user wants the same bits from every launch */
};

typedef struct {
    const char *name;
    hd_function *(*run)(hd_kernel_plan *plan);
    int when;
    enum { OPTIONAL, NEEDED } role; /* the emitter cannot do without one that is NEEDED */
} pass;

/* clang-format off */
/* Whatever may change a result is done here, so that all variants compute the same bits. */
static const pass program_passes[] = {
    {"renew",      hd_renew_local_arrays,    ALWAYS,                             NEEDED},
    {"fuse",       hd_fuse,                  FUSED,                              OPTIONAL},
    {"tidy",       hd_tidy,                  UNFUSED,                            OPTIONAL},
    {"polls",      hd_prune_polls,           ALWAYS,                             NEEDED},
    {"raises",     hd_make_raises_fatal,     RAISING,                            OPTIONAL},
    {"strip",      hd_strip_derivatives,     ALWAYS,                             NEEDED},
};

static const pass variant_passes[] = {
    {"globals",    hd_declare_global_arrays, CHECKED | CPU,                      OPTIONAL},
    {"watch",      hd_add_watches,           CHECKED,                            NEEDED},
    {"updates",    hd_relax_updates,         OPTIMISED | KERNEL | CPU,           OPTIONAL},
    {"updates",    hd_relax_updates,         OPTIMISED | ORDERED | GPU,          OPTIONAL},
    {"polls",      hd_prune_polls,           RELAXED,                            NEEDED},
    {"serial",     hd_serialize,             ORDERED,                            NEEDED},
    {"restrict",   hd_choose_restricted,     OPTIMISED,                          OPTIONAL},
    {"counting",   hd_unrotate,              OPTIMISED,                          OPTIONAL},
    {"specialize", hd_specialize,            OPTIMISED,                          OPTIONAL},
    {"narrow",     hd_narrow,                OPTIMISED,                          OPTIONAL},
    {"tidy",       hd_tidy,                  OPTIMISED,                          OPTIONAL},
    {"promote",    hd_promote_elements,      OPTIMISED,                          OPTIONAL},
    {"unroll",     hd_unroll_loops,          OPTIMISED,                          OPTIONAL},
    {"selects",    hd_make_selects,          OPTIMISED,                          OPTIONAL},
    {"registers",  hd_use_registers,         OPTIMISED,                          OPTIONAL},
    {"selects",    hd_make_selects,          OPTIMISED,                          OPTIONAL},
    {"carry",      hd_carry_products,        OPTIMISED | KERNEL | GPU,           OPTIONAL},
    {"conditions", hd_join_conditions,       OPTIMISED | KERNEL | GPU,           OPTIONAL},
    {"strides",    hd_unstride,              OPTIMISED | KERNEL,                 OPTIONAL},
    {"hold",       hd_hold_updates,          OPTIMISED | KERNEL,                 OPTIONAL},
    {"divisors",   hd_keep_reciprocals,      LARGE,                              OPTIONAL},
    {"padding",    hd_pad_shared,            LARGE,                              OPTIONAL},
    {"merge",      hd_merge_threads,         UNMAPPED,                           OPTIONAL},
    {"tiles",      hd_tile,                  UNMAPPED,                           OPTIONAL},
    {"rows",       hd_share_rows,            UNMAPPED,                           OPTIONAL},
    {"interior",   hd_copy_interior,         UNMAPPED,                           OPTIONAL},
    {"mapping",    hd_choose_mapping,        UNMAPPED,                           OPTIONAL},
    {"coarsen",    hd_coarsen,               POINTS,                             NEEDED},
    {"tidy",       hd_tidy,                  MAPPED,                             NEEDED},
    {"reuse",      hd_reuse_loads,           POINTS,                             OPTIONAL},
    {"overwrites", hd_delay_overwrites,      LARGE,                              OPTIONAL},
    {"widen",      hd_widen,                 LARGE,                              OPTIONAL},
    {"tallies",    hd_plan_tallies,          OPTIMISED | KERNEL,                 OPTIONAL},
    {"persist",    hd_persist_strided,       STRIDED,                            NEEDED},
    {"registers",  hd_use_registers,         OPTIMISED | MAPPED,                 OPTIONAL},
    {"tidy",       hd_tidy,                  MAPPED,                             NEEDED},
    {"precompute", hd_precompute,            LARGE,                              OPTIONAL},
    {"limits",     hd_hide_negated_limits,   GPU,                                OPTIONAL},
    {"loads",      hd_hide_written_loads,    OPTIMISED | GPU,                    OPTIONAL},
    {"gang",       hd_choose_gang,           OPTIMISED | KERNEL | CPU | VECTORS, OPTIONAL},
};
/* clang-format on */

static int situation_of(const hd_kernel_plan *plan)
{
    bool large = plan->assumed && plan->assumed->size != HD_SMALL_LAUNCH;
    int layout = plan->mapping.block[0] ? MAPPED : large ? UNMAPPED : 0;
    return (plan->routine ? 0 : KERNEL) | (plan->fuse ? FUSED : UNFUSED) | (plan->raises ? RAISING : 0) |
           (plan->program->checked ? CHECKED : 0) | (plan->assumed ? OPTIMISED : 0) |
           (plan->gpu ? GPU : CPU) | (large ? LARGE | GPU : 0) | layout | (plan->points[0] ? POINTS : 0) |
           (plan->strided ? STRIDED : 0) | (plan->relaxed ? RELAXED : 0) |
           (plan->lone_threads ? 0 : VECTORS) | (plan->deterministic ? ORDERED : 0);
}

/* `list` may be NULL. */
static bool is_listed(hd_arena *arena, const char *list, const char *name)
{
    return list && (strcmp(list, "all") == 0 ||
                    strstr(hd_format(arena, ",%s,", list), hd_format(arena, ",%s,", name)));
}

static const pass *find_pass(const char *name)
{
    for (int i = 0; i < HD_COUNT(program_passes); i++)
        if (strcmp(program_passes[i].name, name) == 0)
            return &program_passes[i];
    for (int i = 0; i < HD_COUNT(variant_passes); i++)
        if (strcmp(variant_passes[i].name, name) == 0)
            return &variant_passes[i];
    return NULL;
}

/* Ignoring a name would let a developer believe that its pass made no difference. `list` may be NULL. */
static void check_skipped(hd_arena *arena, const char *list)
{
    for (const char *at = list; at && *at && strcmp(list, "all") != 0; at += *at == ',') {
        int length = (int)strcspn(at, ",");
        const pass *found = find_pass(hd_format(arena, "%.*s", length, at));
        if (!found || found->role == NEEDED)
            hd_arena_fail(arena, HD_ERR_VALUE, "HEDDLE_SKIP_PASSES names '%.*s', which %s", length, at,
                          found ? "must run for the code to be right" : "is not a pass");
        at += length;
    }
}

static void run_passes(hd_kernel_plan *plan, const pass *passes, int count, const char *printed)
{
    const char *skipped = getenv("HEDDLE_SKIP_PASSES");
    for (const pass *each = passes; each < passes + count; each++) {
        if ((situation_of(plan) & each->when) != each->when ||
            (each->role == OPTIONAL && is_listed(plan->arena, skipped, each->name)))
            continue;
        hd_function *result = each->run(plan);
        if (result) {
            hd_verify(result, each->name);
            plan->f = plan->own = result;
        }
        if (is_listed(plan->arena, printed, each->name))
            (void)fputs(hd_dump(plan, each->name), stderr);
    }
}

void hd_prepare_program(hd_program *program, hd_kernel_plan plan)
{
    const char *printed = getenv("HEDDLE_PRINT_AFTER");
    check_skipped(plan.arena, getenv("HEDDLE_SKIP_PASSES"));
    plan.f = plan.own;
    if (is_listed(plan.arena, printed, "lower"))
        (void)fputs(hd_dump(&plan, "lower"), stderr);
    run_passes(&plan, program_passes, HD_COUNT(program_passes), printed);
    program->body = plan.f;
    program->marked = plan.marked;
    hd_find_effects(plan.arena, program);
    if (is_listed(plan.arena, printed, "analyses"))
        (void)fputs(hd_dump_analyses(&plan), stderr);
}

void hd_plan_variant(hd_kernel_plan *plan)
{
    const char *printed = getenv("HEDDLE_PRINT_AFTER");
    plan->f = plan->program->body;
    run_passes(plan, variant_passes, HD_COUNT(variant_passes), printed);
    const hd_assumptions *assumed = plan->assumed;
    if (assumed && assumed->size && !plan->limits.most_threads && !plan->limits.most_registers)
        plan->limits.most_threads = assumed->block[0] * assumed->block[1] * assumed->block[2];
    if (is_listed(plan->arena, printed, "emit"))
        (void)fputs(hd_dump(plan, "all passes"), stderr);
}
