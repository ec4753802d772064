/* nvjitlink.h: NVIDIA's linker as a library. It is private to this folder.
 *
 * The driver's own linker refuses code from an NVRTC that is newer than the driver. nvJitLink takes it, and
 * makes a cubin that every driver of the same major version runs.
 */
#ifndef HD_BACKENDS_CUDA_NVJITLINK_H
#define HD_BACKENDS_CUDA_NVJITLINK_H

#include "backends/cuda/nvrtc_library.h"
#include "runtime/cuda_source.h"

#define HD_AS_NVJITLINK_FIELD(name, suffix, parameters) int(*name) parameters;
typedef struct {
    HD_NVJITLINK_FUNCTIONS(HD_AS_NVJITLINK_FIELD)
} hd_nvjitlink;

/* Loads an nvJitLink that is at least as new as `nvrtc`, and never unloads it. Returns false if there is
 * none. */
bool hd_nvjitlink_load(const hd_nvrtc *nvrtc, hd_nvjitlink *library);
/* Links as hd_cuda_link does, but with nvJitLink, for a GPU of `arch`. */
hd_status hd_nvjitlink_link(const hd_nvjitlink *library, int arch, const hd_link_input *inputs, int count,
                            int max_registers, hd_blob *cubin, hd_error *err);

#endif
