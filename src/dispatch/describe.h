/* describe.h: what a profile is told of a program, and of each launch of it. */
#ifndef HD_DISPATCH_DESCRIBE_H
#define HD_DISPATCH_DESCRIBE_H

#include "base/kernel_abi.h"
#include "compiler/compiler.h"
#include "runtime/label.h"

#define HD_UNOPTIMISED "optimisation is off, because of checking, opt=False or HEDDLE_OPTIMIZE=0"

/* Makes the label for a variant of a kernel or a ufunc. `restraint` says why none of some class of passes
 * ran, or is NULL. */
hd_status hd_label_program(const hd_program *program, hd_note_kind kind, hd_remarks remarks,
                           const char *restraint, hd_label **label, hd_error *err);
/* Estimates the bytes that a launch moves: each array is read once if the kernel reads it and written once if
 * it writes it, but no more of it than the threads can reach. `shape` is the user's. */
double hd_estimate_traffic(const hd_program *program, const hd_launch_shape *shape, const uint64_t *slots);

#endif
