/* format.h: the file that `kernel.export` writes and libheddle reads.
 *
 * It is the magic, the version, the fields of hd_exported in order, and a checksum of all that. A number is a
 * little-endian uint32. A list is its count and its items; a string is a list of bytes whose last is zero.
 * The C in it relies on base/kernel_abi.h and on the slots of compiler.h, so those are part of the format.
 */
#ifndef HD_EXPORT_FORMAT_H
#define HD_EXPORT_FORMAT_H

#include "base/file.h"
#include "compiler/compiler.h"

#define HD_EXPORT_MAGIC "heddle kernel\n"
enum { HD_EXPORT_VERSION = 1, HD_EXPORT_MAX_SLOTS = 1024 };

enum { HD_EXPORT_OPTIMIZE = 1, HD_EXPORT_FASTMATH = 2, HD_EXPORT_LINEINFO = 4, HD_EXPORT_COOPERATIVE = 8 };
enum { HD_EXPORT_USED = 1, HD_EXPORT_WRITTEN = 2 };

typedef struct {
    const char *dtype;
    uint32_t kind; /* NumPy's letter */
    uint32_t item_size, alignment;
    uint32_t layout; /* 'C', 'F' or 'A'; 0 for a number */
    uint32_t axes, access;
} hd_exported_parameter;

typedef struct {
    uint32_t count;
    const uint32_t *at;
} hd_exported_slots;

typedef struct {
    const char *entry, *text;
    uint32_t bulky;
    hd_exported_slots slots; /* one for each of the C function's parameters; the faults' comes last of all */
} hd_exported_variant;

/* A launch is ordinary if no array that it writes overlaps another that it uses, and if nothing passes
 * `small`: no array's bytes, lengths or strides, no counter, and not the number of threads along x. */
typedef struct {
    const char *name;
    uint32_t flags, small;
    uint32_t parameter_count;
    const hd_exported_parameter *parameters;
    hd_exported_slots counters;
    hd_exported_variant variants[2]
                                [2]; /* by whether it is for a GPU, and whether only for ordinary launches */
} hd_exported;

/* write.c. `flags` need not say whether it is cooperative. The result lives in `arena`. */
hd_status hd_export_write(const hd_program *program, uint32_t flags, hd_limits limits, hd_arena *arena,
                          hd_blob *file, hd_error *err);

/* read.c. The result points into `file` and `arena`. Anything but a sound file is HD_ERR_VALUE. */
hd_status hd_export_read(hd_blob file, hd_arena *arena, hd_exported *kernel, hd_error *err);
uint32_t hd_export_slot_count(const hd_exported_parameter *parameter);

#endif
