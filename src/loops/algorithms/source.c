/* The text of an algorithm's kernel: the functors, the types, a macro for each role, and then the walk. */
#include "base/text.h"
#include "loops/algorithms/algorithm.h"

#include <stdlib.h>

extern const char hd_prelude_algorithm[], hd_prelude_algorithm_cpu[], hd_prelude_algorithm_gpu[];

static const char *const value_names[] = {
    [HD_NOTHING] = "void",  [HD_ITEM] = "item", [HD_OTHER] = "other",
    [HD_RESULT] = "result", [HD_INDEX] = "i64", [HD_TRUTH] = "bool",
};

typedef struct {
    hd_arena arena;
    const hd_typed_algorithm *typed;
    const hd_walk_kind *kind;
    uint64_t aligned;
    bool gpu;
    hd_text text;
    const char *whole;
} writing;

static void define_kind(writing *w)
{
    const hd_walk_kind *kind = w->kind;
    hd_text_format(&w->text, "#define NAME heddle_%s\n#define GPU %d\n#define HEAVY %d\n", kind->name, w->gpu,
                   w->typed->heavy);
    hd_text_format(&w->text, "#define THREADS %d\n#define BLOCKS %d\n#define LANES %d\n#define ROUNDS %d\n",
                   kind->threads, kind->blocks, kind->lanes, kind->rounds);
    hd_text_format(&w->text, "#define VARIANT %lldLL\nenum { WALK_WORDS = %d, ROLES = %d };\n",
                   (long long)kind->variant, HD_WALK_WORDS, HD_MOST_ROLES);
}

static void define_types(writing *w)
{
    for (hd_value_kind kind = HD_ITEM; kind <= HD_RESULT; kind++) {
        const hd_type *type = w->typed->values[kind];
        if (!type)
            continue;
        hd_text_add(&w->text, "typedef struct {");
        for (int part = 0; part < type->part_count; part++)
            hd_text_format(&w->text, " %s m%d;", hd_c_type(type->parts[part]), part);
        hd_text_format(&w->text, " } %s;\n", value_names[kind]);
    }
    const hd_type *operands = w->typed->operands;
    hd_scalar *slots = HD_NEW(&w->arena, hd_scalar, w->typed->slot_count);
    for (int slot = 0; slot < w->typed->slot_count; slot++)
        slots[slot] = slot < operands->part_count ? operands->parts[slot] : HD_I64;
    HD_EACH (array, w->typed->arrays)
        slots[array.slot] = HD_PTR;
    hd_text_add(&w->text, "#define SLOTS");
    for (int slot = 0; slot < w->typed->slot_count; slot++)
        hd_text_format(&w->text, " __attribute__((aligned(8))) %s s%d;", hd_c_type(slots[slot]), slot);
    hd_text_add(&w->text, "\n");
}

/* Says where the functor finds each of its slots, and returns the parameters of the function that calls it.
 */
static const char *define_slots(writing *w, int number, const hd_role *role,
                                const struct hd_typed_role *typed)
{
    const hd_program *program = typed->functor->program;
    hd_text *text = &w->text, parameters = {.arena = &w->arena};
    int slot = 0;
    hd_text_format(text, "#define SLOT_OF_%d(n) SLOT_%d_##n\n", number, number);
    for (; slot < typed->functor->operand->part_count; slot++)
        hd_text_format(text, "#define SLOT_%d_%d p.s%d\n", number, slot, typed->first_slot + slot);
    const hd_value_kind kinds[] = {role->kind == HD_OPERATOR ? HD_NOTHING : HD_INDEX, role->takes[0],
                                   role->takes[1]};
    for (int i = 0; i < HD_COUNT(kinds); i++) {
        const hd_type *type = w->typed->values[kinds[i]];
        for (int part = 0; type && part < type->part_count; part++)
            hd_text_format(text, "#define SLOT_%d_%d a%d%s\n", number, slot++, i,
                           kinds[i] < HD_INDEX ? hd_format(&w->arena, ".m%d", part) : "");
        if (type)
            hd_text_format(&parameters, ", %s a%d", value_names[kinds[i]], i);
    }
    hd_text_format(text, "#define SLOT_%d_%d (ptr)&given\n", number, slot);
    hd_text_format(text, "#define SLOT_%d_%d 1\n#define SLOT_%d_%d 0\n", number, slot + HD_ARRAY_EXTENT,
                   number, slot + HD_ARRAY_OFFSET);
    for (slot = program->arguments->part_count; slot < program->parameters->part_count; slot++)
        hd_text_format(text, "#define SLOT_%d_%d p.s%d\n", number, slot,
                       typed->first_captured_slot + slot - program->arguments->part_count);
    return hd_text_string(&parameters);
}

/* The largest count that an output can hold. */
static long long most_count(const hd_type *output)
{
    hd_scalar type = output->kind == HD_ARRAY ? output->element->scalar : HD_VOID;
    return hd_is_integer(type) && type != HD_U64 ? (long long)hd_scalar_max(type) : INT64_MAX;
}

/* A functor that raises gives zeros. */
static void define_role(writing *w, int at, int number)
{
    const hd_role *role = &w->typed->algorithm->roles[at];
    const char *parameters = define_slots(w, number, role, &w->typed->roles[at]),
               *type = value_names[role->gives];
    hd_text_format(&w->text, "INLINE %s call_%d(PLAN%s) {", type, number, parameters);
    if (role->gives)
        hd_text_format(&w->text, " %s given = {0};", type);
    hd_text_format(&w->text, " ROUTINE%d(SLOT_OF_%d, p.faults, p.stop);%s }\n", number, number,
                   role->gives ? " return given;" : "");
    hd_text_format(&w->text, "#define %s(...) call_%d(p, __VA_ARGS__)\n#define %s_LENGTH p.lengths[%d]\n",
                   role->macro, number, role->macro, at);
    if (role->kind == HD_WRITER)
        hd_text_format(&w->text, "#define %s_MOST %lldLL\n", role->macro,
                       most_count(w->typed->operands->items[at]));
}

/* A walk calls an operator of two items from dozens of places, and so many copies of a large one would take
 * seconds to compile. */
static hd_functor_variant variant_of(const writing *w, int role)
{
    const hd_value_kind *takes = w->typed->algorithm->roles[role].takes;
    const hd_functor *functor = w->typed->roles[role].functor;
    hd_functor_variant variant = {functor, .outlined = takes[0] && takes[0] == takes[1] &&
                                                       functor->bulk > HD_MOST_LIGHT_BULK};
    HD_EACH (array, w->typed->arrays)
        if (array.role == role && array_at < 64 && array.index < 64)
            variant.aligned |= (w->aligned >> array_at & 1) << array.index;
    return variant;
}

static void write_source(void *context)
{
    writing *w = context;
    const hd_algorithm *algorithm = w->typed->algorithm;
    w->text.arena = &w->arena;
    define_kind(w);
    define_types(w);
    hd_text_add(&w->text, hd_prelude_algorithm);
    hd_text_add(&w->text, w->gpu ? hd_prelude_algorithm_gpu : hd_prelude_algorithm_cpu);
    hd_functor_variant variants[HD_MOST_ROLES];
    int count = 0;
    for (int at = 0; at < algorithm->role_count; at++) {
        const hd_role *role = &algorithm->roles[at];
        if (!w->typed->roles[at].functor || role->covers == HD_COUNT_NONE)
            continue;
        hd_text_format(&w->text, "#define HAS_%s 1\n", role->macro);
        define_role(w, at, count);
        variants[count++] = variant_of(w, at);
    }
    for (int i = 0; i < HD_COUNT(w->kind->texts) && w->kind->texts[i]; i++)
        hd_text_add(&w->text, w->kind->texts[i]);
    hd_text_add(&w->text, "KERNEL_END\n");
    w->whole = hd_functors_emit(&w->arena, variants, count, w->gpu, !w->typed->unoptimized,
                                hd_text_string(&w->text));
}

hd_status hd_walk_source(const hd_typed_algorithm *typed, const hd_walk_kind *kind, uint64_t aligned,
                         bool gpu, char **text, hd_error *err)
{
    writing w = {.typed = typed, .kind = kind, .aligned = aligned, .gpu = gpu};
    hd_status status = hd_arena_run(&w.arena, write_source, &w, err);
    *text = status == HD_OK ? strdup(w.whole) : NULL;
    hd_arena_free(&w.arena);
    return status != HD_OK || *text ? status : hd_fail(err, HD_ERR_MEMORY, "out of host memory");
}
