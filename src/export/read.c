/* From the bytes of an exported kernel to its description. Every count and index is checked here. */
#include "export/format.h"

#include <string.h>

typedef struct {
    hd_arena *arena;
    const char *at, *end;
    hd_exported *kernel;
} reader;

static void expect(const reader *r, bool sound)
{
    if (!sound)
        hd_arena_fail(r->arena, HD_ERR_VALUE, "it is damaged: its fields do not fit together");
}

static const char *take_bytes(reader *r, size_t size)
{
    expect(r, size <= (size_t)(r->end - r->at));
    r->at += size;
    return r->at - size;
}

static uint32_t take(reader *r, uint32_t most)
{
    uint32_t number;
    memcpy(&number, take_bytes(r, sizeof number), sizeof number);
    expect(r, number <= most);
    return number;
}

static const char *take_string(reader *r)
{
    uint32_t size = take(r, UINT32_MAX);
    const char *string = take_bytes(r, size);
    expect(r, size && !string[size - 1]);
    return string;
}

static hd_exported_slots take_slots(reader *r, uint32_t last)
{
    uint32_t count = take(r, last + 1), *slots = HD_NEW(r->arena, uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        slots[i] = take(r, last);
    return (hd_exported_slots){count, slots};
}

uint32_t hd_export_slot_count(const hd_exported_parameter *parameter)
{
    return parameter->layout ? HD_ARRAY_SHAPE + 2 * parameter->axes : parameter->kind == 'c' ? 2 : 1;
}

static void take_parameter(reader *r, hd_exported_parameter *parameter)
{
    parameter->dtype = take_string(r);
    parameter->kind = take(r, 'z');
    parameter->item_size = take(r, parameter->kind == 'c' ? 2 * sizeof(uint64_t) : sizeof(uint64_t));
    parameter->alignment = take(r, parameter->item_size);
    parameter->layout = take(r, 'Z');
    parameter->axes = take(r, HD_MAX_AXES);
    parameter->access = take(r, HD_EXPORT_USED | HD_EXPORT_WRITTEN);
    expect(r, parameter->alignment > 0);
}

/* The version comes before the checksum, which a later format may compute otherwise. */
static void check_envelope(reader *r)
{
    const char *start = r->at;
    size_t size = (size_t)(r->end - start), magic_size = strlen(HD_EXPORT_MAGIC);
    hd_hash sum = {0};
    if (size < magic_size || memcmp(take_bytes(r, magic_size), HD_EXPORT_MAGIC, magic_size) != 0)
        hd_arena_fail(r->arena, HD_ERR_VALUE, "it is not a file that kernel.export wrote");
    if (size < magic_size + sizeof(uint32_t) + sizeof sum)
        hd_arena_fail(r->arena, HD_ERR_VALUE, "it is damaged: it is cut short");
    uint32_t version = take(r, UINT32_MAX);
    if (version != HD_EXPORT_VERSION)
        hd_arena_fail(r->arena, HD_ERR_VALUE, "its format is version %u, and this libheddle reads version %d",
                      version, HD_EXPORT_VERSION);
    r->end -= sizeof sum;
    hd_hash_add(&sum, start, size - sizeof sum);
    if (memcmp(&sum, r->end, sizeof sum) != 0)
        hd_arena_fail(r->arena, HD_ERR_VALUE, "it is damaged: its checksum is wrong");
}

static void take_all(void *context)
{
    reader *r = context;
    hd_exported *kernel = r->kernel;
    check_envelope(r);
    kernel->name = take_string(r);
    kernel->flags = take(r, 2 * HD_EXPORT_COOPERATIVE - 1);
    kernel->small = take(r, INT32_MAX);
    kernel->parameter_count = take(r, HD_EXPORT_MAX_SLOTS);
    hd_exported_parameter *parameters = HD_NEW(r->arena, hd_exported_parameter, kernel->parameter_count);
    uint32_t slot_count = 0;
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        take_parameter(r, &parameters[i]);
        slot_count += hd_export_slot_count(&parameters[i]);
    }
    expect(r, slot_count <= HD_EXPORT_MAX_SLOTS);
    kernel->parameters = parameters;
    kernel->counters = take_slots(r, slot_count);
    for (int i = 0; i < 4; i++) {
        hd_exported_variant *variant = &kernel->variants[i / 2][i % 2];
        variant->entry = take_string(r);
        variant->text = take_string(r);
        variant->bulky = take(r, 1);
        variant->slots = take_slots(r, slot_count);
    }
    expect(r, r->at == r->end);
}

hd_status hd_export_read(hd_blob file, hd_arena *arena, hd_exported *kernel, hd_error *err)
{
    reader r = {arena, file.data, file.data + file.size, kernel};
    return hd_arena_run(arena, take_all, &r, err);
}
