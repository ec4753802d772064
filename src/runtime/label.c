/* A label is one allocation: its notes, and then their texts. */
#include "runtime/label.h"

#include <stdlib.h>
#include <string.h>

static const char *keep(hd_label *label, char **room, const char *text)
{
    const char *kept = *room;
    *room = stpcpy(*room, text) + 1;
    hd_hash_add_string(&label->identity, text);
    return kept;
}

hd_status hd_label_new(const hd_note *notes, int count, hd_label **label, hd_error *err)
{
    size_t size = sizeof **label;
    for (int i = 0; i < count; i++)
        size += sizeof *notes + strlen(notes[i].text) + 1 + strlen(notes[i].file) + 1;
    hd_label *made = calloc(1, size);
    if (!made)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    made->references = 1;
    made->count = count;
    char *room = (char *)(made->notes + count);
    for (int i = 0; i < count; i++) {
        made->notes[i] = notes[i];
        made->notes[i].text = keep(made, &room, notes[i].text);
        made->notes[i].file = keep(made, &room, notes[i].file);
        hd_hash_add(&made->identity, (int[]){(int)notes[i].kind, notes[i].line}, 2 * sizeof(int));
    }
    *label = made;
    return HD_OK;
}

hd_label *hd_label_retain(hd_label *label)
{
    label->references++;
    return label;
}

void hd_label_release(hd_label *label)
{
    if (label && --label->references == 0)
        free(label);
}
