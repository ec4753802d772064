/* nvrtc.h: NVIDIA's run-time compiler.
 *
 * It is large, so it is loaded only when something must be compiled, and then for good. Any thread may call
 * in. A library that is missing or broken, and a source that it rejects, are HD_ERR_TOOLCHAIN.
 */
#ifndef HD_BACKENDS_CUDA_NVRTC_H
#define HD_BACKENDS_CUDA_NVRTC_H

#include "runtime/backend.h"

typedef struct {
    int arch;           /* 90 for compute capability 9.0 */
    int driver_version; /* 12040 for CUDA 12.4; 0 if the binary is for no driver in particular */
} hd_nvrtc_target;

/* Finds the newest NVRTC that suits `target`, without loading it. The path lasts as long as the process. */
hd_status hd_nvrtc_find(hd_nvrtc_target target, const char **path, hd_error *err);
/* Gives a hash of that NVRTC, the architecture and the fixed options, for the keys of the kernel cache. */
hd_status hd_nvrtc_identify(hd_nvrtc_target target, hd_hash *identity, hd_error *err);
/* Compiles C that heddle emitted. `ptx` and `binary` may each be NULL. `binary` is a cubin; but it is PTX for
 * a GPU that is newer than NVRTC, and LTO IR if the source asks for that. */
hd_status hd_nvrtc_compile(hd_nvrtc_target target, const hd_source *source, hd_blob *ptx, hd_blob *binary,
                           hd_error *err);

#endif
