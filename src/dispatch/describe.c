/* Labels for programs, and the bytes that a launch moves. */
#include "dispatch/describe.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static hd_note note_at(hd_note_kind kind, const hd_place *place, const char *text)
{
    return (hd_note){kind, text, place ? place->file : "", place ? place->line : 0};
}

hd_status hd_label_program(const hd_program *program, hd_note_kind kind, hd_remarks remarks,
                           const char *restraint, hd_label **label, hd_error *err)
{
    enum { MOST_OTHER_NOTES = 3 };
    hd_note *notes = malloc(((size_t)remarks.count + MOST_OTHER_NOTES) * sizeof *notes);
    if (!notes)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    int count = 0;
    notes[count++] = note_at(kind, program->place, program->place->function);
    HD_EACH (remark, remarks)
        notes[count++] = note_at(remark.done ? HD_NOTE_DONE : HD_NOTE_MISSED, remark.place, remark.text);
    if (restraint)
        notes[count++] = note_at(HD_NOTE_MISSED, NULL, restraint);
    char words[sizeof err->text];
    hd_widening widening = program->widening;
    if (widening.place) {
        (void)snprintf(words, sizeof words, "float32 data becomes float64, since %s; %s", widening.cause,
                       widening.remedy);
        notes[count++] = note_at(HD_NOTE_WIDENED, widening.place, words);
    }
    hd_status status = hd_label_new(notes, count, label, err);
    free(notes);
    return status;
}

/* Elements that an axis of stride 0 repeats, or that a sliding window shares, count once. */
static double bytes_of(const hd_array_use *array, const uint64_t *slots)
{
    double elements = 1, extent = (double)slots[array->slot + HD_ARRAY_EXTENT];
    for (int axis = 0; axis < array->type->count; axis++)
        if (slots[hd_stride_slot(array, axis)])
            elements *= (double)slots[array->slot + HD_ARRAY_SHAPE + axis];
    return fmin(elements, extent) * (double)array->item_size;
}

static bool are_one_array(const hd_array_use *a, const hd_array_use *b, const uint64_t *slots)
{
    return slots[a->slot] == slots[b->slot] && bytes_of(a, slots) == bytes_of(b, slots);
}

double hd_estimate_traffic(const hd_program *program, const hd_launch_shape *shape, const uint64_t *slots)
{
    double threads = 1, total = 0;
    for (int axis = 0; axis < 3; axis++)
        threads *= (double)shape->grid[axis] * shape->block[axis];
    const hd_array_use *first = program->arrays.at;
    HD_EACH (array, program->arrays) {
        if (!array.used)
            continue;
        if (array.type->layout == HD_POINTER) /* nothing tells how much lies behind it */
            return 0;
        double whole = bytes_of(&array, slots), loaded = 0, stored = 0;
        for (const hd_array_use *earlier = first; earlier < first + array_at; earlier++) {
            if (are_one_array(earlier, &array, slots)) {
                loaded += threads * earlier->loaded_bytes;
                stored += threads * earlier->stored_bytes;
            }
        }
        total += fmin(whole, loaded + threads * array.loaded_bytes) - fmin(whole, loaded) +
                 fmin(whole, stored + threads * array.stored_bytes) - fmin(whole, stored);
    }
    return total;
}
