/* module.h: compiling, loading and launching a GPU's kernels. It is private to this folder. */
#ifndef HD_BACKENDS_CUDA_MODULE_H
#define HD_BACKENDS_CUDA_MODULE_H

#include "runtime/backend.h"

/* The entries of hd_backend that have these names. */
hd_status hd_cuda_module_identify(hd_device *device, hd_hash *identity, hd_error *err);
hd_status hd_cuda_module_compile(hd_device *device, const hd_source *source, hd_blob *binary, hd_error *err);
hd_status hd_cuda_module_assembly(hd_device *device, const hd_source *source, hd_blob *text, hd_error *err);
hd_status hd_cuda_module_load(hd_device *device, const hd_blob *binary, const char *entry, hd_module *module,
                              hd_error *err);
void hd_cuda_module_unload(hd_device *device, hd_module *module);
hd_status hd_cuda_module_resident_blocks(hd_device *device, hd_module *module, uint32_t threads,
                                         uint32_t shared_bytes, uint32_t *blocks, hd_error *err);
hd_status hd_cuda_module_launch(hd_stream *stream, hd_module *module, const hd_launch_shape *shape,
                                void **params, hd_error *err);

/* Compiles a throwaway kernel for this hd_device, so that NVRTC is loaded and ready. It runs as a thread. */
void *hd_cuda_warm_compiler(void *device);
/* Looks up the kernel `name` in the loaded `module->handle`, and fills in the module's entry and limits. */
hd_status hd_cuda_find_entry(hd_device *device, const char *name, hd_module *module, hd_error *err);
/* Opts the kernel in to a large shared memory, if a launch with `dynamic_bytes` of it needs that. */
hd_status hd_cuda_allow_shared(hd_device *device, hd_module *module, uint32_t dynamic_bytes, hd_error *err);

#endif
