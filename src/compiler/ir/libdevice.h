/* libdevice.h: the functions of NVIDIA's libdevice, which NVRTC links by itself, and their CPU versions. */
#ifndef HD_COMPILER_LIBDEVICE_H
#define HD_COMPILER_LIBDEVICE_H

#include "compiler/ir/scalar.h"

typedef struct {
    const char *name; /* in `cuda.libdevice`; with a leading underscore it is only for heddle's library */
    const char *signature; /* the result, then the arguments: see hd_signature_scalar */
    const char *text;      /* a template for the CPU, as in ops.h */
    const char *gpu_text;  /* NULL to call libdevice's own */
} hd_libdevice_function;

/* The table of functions. It ends with a row that has no name. */
extern const hd_libdevice_function hd_libdevice[];

/* The type that a signature's letter stands for. s, i and l are int16, int32 and int64; h, f and d are
 * float16, float32 and float64. */
hd_scalar hd_signature_scalar(char letter);

#endif
