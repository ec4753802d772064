/* Casts: one loop for each pair of element types, written when it is first needed. */
#include "base/interrupt.h"
#include "loops/copy.h"
#include "loops/plan.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* `real` and `imaginary` read the element `from`, and are of the C type `number`. */
static const struct element_info {
    hd_element element;
    const char *name, *stored, *number, *real, *imaginary;
} elements[] = {
    {{'b', 1}, "bool", "u8", "u8", "(from != 0)", "0"},
    {{'i', 1}, "int8", "i8", "i8", "from", "0"},
    {{'i', 2}, "int16", "i16", "i16", "from", "0"},
    {{'i', 4}, "int32", "i32", "i32", "from", "0"},
    {{'i', 8}, "int64", "i64", "i64", "from", "0"},
    {{'u', 1}, "uint8", "u8", "u8", "from", "0"},
    {{'u', 2}, "uint16", "u16", "u16", "from", "0"},
    {{'u', 4}, "uint32", "u32", "u32", "from", "0"},
    {{'u', 8}, "uint64", "u64", "u64", "from", "0"},
    {{'f', 2}, "float16", "u16", "f32", "hd_half_to_float(from)", "0"},
    {{'B', 2}, "bfloat16", "u16", "f32", "hd_from_bits_f32((u32)from << 16)", "0"},
    {{'f', 4}, "float32", "f32", "f32", "from", "0"},
    {{'f', 8}, "float64", "f64", "f64", "from", "0"},
    {{'c', 8}, "complex64", "struct { f32 real, imaginary; }", "f32", "from.real", "from.imaginary"},
    {{'c', 16}, "complex128", "struct { f64 real, imaginary; }", "f64", "from.real", "from.imaginary"},
};
typedef struct element_info element_info;

static const element_info *find_element(hd_element element)
{
    for (int i = 0; i < HD_COUNT(elements); i++)
        if (elements[i].element.kind == element.kind && elements[i].element.size == element.size)
            return &elements[i];
    return NULL;
}

bool hd_can_cast(hd_element element)
{
    return find_element(element) != NULL;
}

enum { STATEMENT_ROOM = HD_STATEMENT_ROOM, TEXT_ROOM = 320 };

typedef struct {
    hd_loop loop;
    char text[2][TEXT_ROOM];
} cast_loop;

static void write_statement(char *out, const element_info *to, const element_info *from, bool gpu)
{
    char kind = to->element.kind;
    bool from_float = from->number[0] == 'f';
    if (kind == 'b')
        snprintf(out, STATEMENT_ROOM, "to = %s != 0 || %s != 0", from->real, from->imaginary);
    else if (kind == 'c')
        snprintf(out, STATEMENT_ROOM, "(to.real = %s, to.imaginary = %s)", from->real, from->imaginary);
    else if (kind == 'B' && !from_float &&
             from->element.size == 8) /* a sticky bit spares a second rounding */
        snprintf(out, STATEMENT_ROOM,
                 "to = hd_double_to_bfloat(from / (1LL << 53) ? (from | ((from & 2047) + 2047)) & ~2047LL : "
                 "from)");
    else if (kind == 'B')
        snprintf(out, STATEMENT_ROOM, "to = hd_%s_to_bfloat(%s)",
                 from->element.size <= 2 || strcmp(from->number, "f32") == 0 ? "float" : "double",
                 from->real);
    else if (kind == 'f' && to->element.size == 2 && gpu)
        snprintf(out, STATEMENT_ROOM, "to = hd_to_half_%s(%s)", from_float ? from->number : "f32",
                 from->real);
    else if (kind == 'f' && to->element.size == 2)
        snprintf(out, STATEMENT_ROOM, "to = hd_double_to_half(%s)", from->real);
    else if (kind != 'f' && from_float)
        snprintf(out, STATEMENT_ROOM, "to = hd_%s_to_%s(%s)", from->number,
                 to->element.size < 4 ? "i32" : to->number, from->real);
    else
        snprintf(out, STATEMENT_ROOM, "to = %s", from->real);
}

const char *hd_cast_statement(char statement[HD_STATEMENT_ROOM], hd_element to, hd_element from, bool gpu)
{
    write_statement(statement, find_element(to), find_element(from), gpu);
    return find_element(from)->stored;
}

/* NULL if there is no memory for it. */
static hd_loop *find_loop(const element_info *to, const element_info *from)
{
    static cast_loop *_Atomic loops[HD_COUNT(elements)][HD_COUNT(elements)];
    cast_loop *_Atomic *slot = &loops[to - elements][from - elements];
    cast_loop *found = *slot, *made = found ? NULL : calloc(1, sizeof *made);
    if (!made)
        return found ? &found->loop : NULL;
    made->loop.count = 2;
    made->loop.output_count = 1;
    snprintf(made->loop.name, sizeof made->loop.name, "heddle_%s_to_%s", from->name, to->name);
    for (int gpu = 0; gpu < 2; gpu++) {
        char statement[STATEMENT_ROOM];
        write_statement(statement, to, from, gpu);
        snprintf(made->text[gpu], TEXT_ROOM, "typedef %s T0;\ntypedef %s T1;\n#define ELEMENT(to, from) %s\n",
                 to->stored, from->stored, statement);
        made->loop.text[gpu] = made->text[gpu];
    }
    if (atomic_compare_exchange_strong(slot, &found, made))
        return &made->loop;
    free(made);
    return &found->loop;
}

enum { LARGEST_SLAB = 64 << 20 };

/* A side on the host has a stand-in on the device. */
static hd_status cast_slab(hd_loop *loop, hd_stream *stream, const hd_view *to, const hd_view *from,
                           hd_error *err)
{
    hd_view operands[] = {*to, *from};
    bool uploads = !from->memory && hd_view_span(from).size > from->item_size;
    hd_status status = to->memory ? HD_OK : hd_view_allocate_like(stream, to, false, &operands[0], err);
    if (status == HD_OK && uploads)
        status = hd_view_allocate_like(stream, from, true, &operands[1], err);
    hd_view uploaded = hd_view_distinct(&operands[1]), distinct = hd_view_distinct(from);
    if (status == HD_OK && uploads)
        status = hd_view_copy(stream, &uploaded, &distinct, err);
    if (status == HD_OK)
        status = hd_loop_run(loop, stream, operands, err);
    if (status == HD_OK && !to->memory)
        status = hd_view_copy(stream, to, &operands[0], err);
    hd_memory_release(to->memory ? NULL : operands[0].memory);
    hd_memory_release(from->memory ? NULL : operands[1].memory);
    return status;
}

/* Slabs bound the memory of a stand-in, and on the CPU also the time between two looks for Ctrl-C. */
static hd_status cast_by_slabs(hd_loop *loop, hd_stream *stream, hd_view to, hd_view from, hd_error *err)
{
    hd_view distinct = hd_view_distinct(&from);
    const hd_view *cut = to.memory ? &distinct : &to;
    bool needs_room = !cut->memory && hd_view_count(cut) * cut->item_size > LARGEST_SLAB;
    cut = needs_room ? cut : &to;
    ptrdiff_t bytes = hd_view_count(cut) * cut->item_size;
    bool takes_long = bytes > HD_UNWATCHED_BYTES && !hd_device_is_gpu(hd_stream_device(stream));
    if ((!needs_room && !takes_long) || hd_views_overlap(&to, &from))
        return cast_slab(loop, stream, &to, &from, err);
    int slowest = -1;
    for (int axis = 0; axis < cut->ndim; axis++)
        if (cut->shape[axis] > 1 && (slowest < 0 || labs(cut->strides[axis]) > labs(cut->strides[slowest])))
            slowest = axis;
    ptrdiff_t length = cut->shape[slowest];
    ptrdiff_t step = (needs_room ? LARGEST_SLAB : HD_UNWATCHED_BYTES) / (bytes / length);
    step = step ? step : 1;
    for (ptrdiff_t first = 0; first < length; first += step) {
        hd_view to_part = to, from_part = from;
        to_part.shape[slowest] = from_part.shape[slowest] = step < length - first ? step : length - first;
        to_part.data += first * to.strides[slowest];
        from_part.data += first * from.strides[slowest];
        HD_TRY(hd_check_interrupts_if_due(err));
        HD_TRY(cast_by_slabs(loop, stream, to_part, from_part, err));
    }
    return HD_OK;
}

hd_status hd_view_cast(hd_stream *stream, const hd_view *to, hd_element to_element, const hd_view *from,
                       hd_element from_element, hd_error *err)
{
    const element_info *to_info = find_element(to_element), *from_info = find_element(from_element);
    if (!to_info || !from_info)
        return hd_fail(err, HD_ERR_VALUE, "cannot cast from '%c%d' to '%c%d' on a device", from_element.kind,
                       from_element.size, to_element.kind, to_element.size);
    if (to_info == from_info || hd_view_count(to) == 0)
        return hd_view_copy(stream, to, from, err);
    hd_loop *loop = find_loop(to_info, from_info);
    return loop ? cast_by_slabs(loop, stream, *to, *from, err)
                : hd_fail(err, HD_ERR_MEMORY, "out of host memory");
}
