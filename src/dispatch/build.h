/* build.h: emits one variant of a program, and compiles it. That is slow, and needs no GIL. */
#ifndef HD_DISPATCH_BUILD_H
#define HD_DISPATCH_BUILD_H

#include "compiler/compiler.h"
#include "runtime/cuda_source.h"

/* What the user asked of every variant. */
typedef struct {
    bool optimize, fastmath, lineinfo, deterministic;
    bool specialize;  /* a launch's facts choose among variants */
    bool checks_cuda; /* on the CPU, NVRTC compiles it too */
    /* The program is a gufunc's, which has a better way to run unless its threads share memory. Any other
     * variant is not compiled, and its binary is NULL. */
    bool lifted;
    hd_limits limits;
    int carveout; /* the percentage of a multiprocessor's cache to use as shared memory, or -1 */
} hd_build_options;

/* For the tests, which try the passes for large launches on small ones, and on the CPU too. */
typedef struct {
    int magnification; /* if set, a launch counts as this many times larger, and the GPU as that much smaller
                        */
    int shared_bytes;  /* if set, the shared memory that the GPU's multiprocessors are taken to have */
} hd_trial_settings;
extern hd_trial_settings hd_trial;

/* One build. The caller fills in the first group of fields, and zeroes the rest. */
typedef struct {
    const hd_program *program;
    hd_build_options options;
    const uint8_t *facts;
    hd_device *device; /* it may be NULL when a GPU's code is only compiled, and not loaded */
    const hd_link_input *links;
    int link_count;
    bool lto;

    /* The results. The caller frees the arena. */
    hd_arena arena;
    hd_variant emitted;
    hd_source source;
    bool lone_threads; /* it was emitted without gangs, which the CPU's compiler cannot compile */
} hd_build;

/* Emits the C, and fills `emitted` and `source`. The three functions below call it themselves. */
hd_status hd_build_emit(hd_build *build, bool gpu, hd_error *err);
/* Compiles for a GPU of `arch`, which need not be present. The caller frees both results; `cubin` may be
 * NULL. */
hd_status hd_build_for_gpu(hd_build *build, int arch, char **ptx, hd_blob *cubin, hd_error *err);
/* Compiles to the CPU's assembly language. The caller frees `text`. */
hd_status hd_build_cpu_assembly(hd_build *build, char **text, hd_error *err);
/* Compiles for `build->device`, unless a cache has the binary, and loads it. The caller releases `binary`. */
hd_status hd_build_load(hd_build *build, hd_kernel **binary, hd_error *err);

#endif
