/* format.h: the file that `kernel.export` writes and libheddle reads.
 *
 * It is the magic, the version, the fields of hd_exported in order, and a checksum of all that. A number is a
 * little-endian uint32. A list is its count and its items; a string is a list of bytes whose last is zero.
 * The C in it relies on base/kernel_abi.h and on the slots of compiler/compiler.h, so those are part of the
 * format.
 */
#ifndef HD_EXPORT_FORMAT_H
#define HD_EXPORT_FORMAT_H

#include "base/file.h"
#include "compiler/compiler.h"

#define HD_EXPORT_MAGIC "heddle kernel\n"
enum { HD_EXPORT_VERSION = 1, HD_EXPORT_MAX_SLOTS = 1024 };

/* The bits of an hd_exported's `flags`. */
enum { HD_EXPORT_OPTIMIZE = 1, HD_EXPORT_FASTMATH = 2, HD_EXPORT_LINEINFO = 4, HD_EXPORT_COOPERATIVE = 8 };
/* The bits of a parameter's `access`: whether the kernel may use the array's memory, and may write it. */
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
    uint32_t bulky; /* the CPU's compiler would take too long to optimise the text fully */
    /* The slot to pass for each of the C function's parameters. The slot of the fault records is the one
     * after all the arguments' slots. */
    hd_exported_slots slots;
} hd_exported_variant;

/* An exported kernel. It has faster variants for ordinary launches. A launch is ordinary if no array that it
 * writes overlaps another that it uses, and if nothing exceeds `small`: no array's bytes, lengths or strides,
 * none of the `counters`, and not the number of threads along x. */
typedef struct {
    const char *name;
    uint32_t flags, small;
    uint32_t parameter_count;
    const hd_exported_parameter *parameters;
    hd_exported_slots counters; /* the slots of the integer arguments whose size matters */
    /* Indexed by whether the variant is for a GPU, and then by whether it is only for ordinary launches. */
    hd_exported_variant variants[2][2];
} hd_exported;

/* Makes the bytes of the file, in `arena`. It adds HD_EXPORT_COOPERATIVE to `flags` itself, where that
 * holds. */
hd_status hd_export_write(const hd_program *program, uint32_t flags, hd_limits limits, hd_arena *arena,
                          hd_blob *file, hd_error *err);

/* Checks and parses a file. The result points into `file` and `arena`. A damaged file is HD_ERR_VALUE. */
hd_status hd_export_read(hd_blob file, hd_arena *arena, hd_exported *kernel, hd_error *err);
uint32_t hd_export_slot_count(const hd_exported_parameter *parameter);

#endif
