/* From a program to the bytes of an exported kernel. */
#include "export/format.h"

#include "base/text.h"
#include "compiler/passes/passes.h"

#include <string.h>

typedef struct {
    const hd_program *program;
    uint32_t flags;
    hd_variant variants[2][2];
    hd_text out;
} writer;

static void put(hd_text *out, int64_t number)
{
    hd_text_add_bytes(out, (const char *)&(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

static void put_string(hd_text *out, const char *string)
{
    put(out, (int64_t)strlen(string) + 1);
    hd_text_add_bytes(out, string, strlen(string) + 1);
}

static void put_list(hd_text *out, int count, const int *numbers)
{
    put(out, count);
    for (int i = 0; i < count; i++)
        put(out, numbers[i]);
}

static void check_exportable(void *context)
{
    const hd_program *program = ((writer *)context)->program;
    hd_arena *arena = ((writer *)context)->out.arena;
    const char *problem = program->links ? "it calls linked code"
                          : program->captured.count
                              ? "it captures a device array\n  hint: pass the array as an argument"
                          : program->arguments->part_count > HD_EXPORT_MAX_SLOTS ? "it has too many arguments"
                                                                                 : NULL;
    for (int i = 0; i < program->arguments->count && !problem; i++) {
        const hd_type *type = program->arguments->items[i];
        if (type->kind == HD_ARRAY
                ? !hd_is_numeric(type->element) || type->unaligned || !strchr("CFA", type->layout)
                : !hd_is_numeric(type))
            problem =
                hd_format(arena, "argument %d is %s\n  hint: C passes numbers, and aligned arrays of them",
                          i + 1, hd_type_name(arena, type));
    }
    if (problem)
        hd_arena_fail(arena, HD_ERR_UNSUPPORTED, "cannot export %s: %s", program->place->function, problem);
}

static int access_to(const hd_program *program, int slot)
{
    HD_EACH (array, program->arrays)
        if (array.slot == slot)
            return (array.used ? HD_EXPORT_USED : 0) | (array.written ? HD_EXPORT_WRITTEN : 0);
    return 0;
}

static void put_parameter(hd_text *out, const hd_type *type, int access)
{
    bool array = type->kind == HD_ARRAY;
    const hd_type *element = array ? type->element : type;
    put_string(out, hd_type_name(out->arena, element));
    put(out, element->kind == HD_COMPLEX ? 'c' : hd_scalars[element->scalar].kind);
    put(out, hd_element_size(element));
    put(out, hd_element_alignment(element));
    put(out, array ? type->layout : 0);
    put(out, array ? type->count : 0);
    put(out, access);
}

static void put_all(void *context)
{
    writer *w = context;
    const hd_program *program = w->program;
    hd_text *out = &w->out;
    hd_text_add(out, HD_EXPORT_MAGIC);
    put(out, HD_EXPORT_VERSION);
    put_string(out, program->place->function);
    put(out, w->flags | (program->cooperative ? HD_EXPORT_COOPERATIVE : 0));
    put(out, HD_SMALL);
    put(out, program->arguments->count);
    for (int i = 0, slot = 0; i < program->arguments->count; i++) {
        put_parameter(out, program->arguments->items[i], access_to(program, slot));
        slot += program->arguments->items[i]->part_count;
    }
    put_list(out, program->counters.count, program->counters.at);
    for (int i = 0; i < 4; i++) {
        const hd_variant *variant = &w->variants[i / 2][i % 2];
        put_string(out, variant->entry);
        put_string(out, variant->text);
        put(out, variant->bulky);
        put_list(out, variant->slots.count, variant->slots.at);
    }
    hd_hash sum = {0};
    hd_hash_add(&sum, out->bytes, out->length);
    hd_text_add_bytes(out, (const char *)&sum, sizeof sum);
}

hd_status hd_export_write(const hd_program *program, uint32_t flags, hd_limits limits, hd_arena *arena,
                          hd_blob *file, hd_error *err)
{
    writer w = {program, flags, .out.arena = arena};
    HD_TRY(hd_arena_run(arena, check_exportable, &w, err));
    uint8_t facts[program->fact_bytes + 1];
    for (int i = 0; i < 4; i++) {
        bool gpu = i / 2, ordinary = i % 2;
        (ordinary ? hd_facts_assume_ordinary : hd_facts_assume)(program, facts);
        hd_target target = {.gpu = gpu, .facts = flags & HD_EXPORT_OPTIMIZE ? facts : NULL, .limits = limits};
        HD_TRY(hd_program_emit(program, target, arena, &w.variants[gpu][ordinary], err));
    }
    HD_TRY(hd_arena_run(arena, put_all, &w, err));
    *file = (hd_blob){w.out.bytes, w.out.length};
    return HD_OK;
}
