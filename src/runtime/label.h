/* label.h: what a profile says of a loaded kernel: its name, and the compiler's remarks on it.
 *
 * A label owns copies of its texts, so it may outlive its program. It is reference-counted and never changes,
 * so threads may share it.
 */
#ifndef HD_RUNTIME_LABEL_H
#define HD_RUNTIME_LABEL_H

#include "base/error.h"
#include "base/hash.h"

/* The first note of a label has one of the first four kinds, and its text is the name. */
#define HD_NOTE_KINDS(X) \
    X(KERNEL, "kernel")  \
    X(UFUNC, "ufunc")    \
    X(CUDA_C, "CUDA C")  \
    X(COPY, "copy")      \
    X(DONE, "done")      \
    X(MISSED, "missed")  \
    X(WIDENED, "float64")
#define HD_AS_NOTE_KIND(id, name) HD_NOTE_##id,
typedef enum { HD_NOTE_KINDS(HD_AS_NOTE_KIND) } hd_note_kind;

typedef struct {
    hd_note_kind kind;
    const char *text, *file; /* `file` is empty if it is about no line */
    int line;
} hd_note;

typedef struct {
    _Atomic size_t references;
    hd_hash identity; /* labels that say the same have the same one */
    int count;
    hd_note notes[];
} hd_label;

hd_status hd_label_new(const hd_note *notes, int count, hd_label **label, hd_error *err);
hd_label *hd_label_retain(hd_label *label);
/* `label` may be NULL. */
void hd_label_release(hd_label *label);

#endif
