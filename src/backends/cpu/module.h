/* module.h: compiling, loading and launching kernels on the CPU. These are hd_backend's entries. */
#ifndef HD_BACKENDS_CPU_MODULE_H
#define HD_BACKENDS_CPU_MODULE_H

#include "runtime/backend.h"

hd_status hd_cpu_module_identify(hd_device *device, hd_hash *identity, hd_error *err);
hd_status hd_cpu_module_compile(hd_device *device, const hd_source *source, hd_blob *binary, hd_error *err);
hd_status hd_cpu_module_assembly(hd_device *device, const hd_source *source, hd_blob *text, hd_error *err);
hd_status hd_cpu_module_load(hd_device *device, const hd_blob *binary, const char *name, hd_module *module,
                             hd_error *err);
void hd_cpu_module_unload(hd_device *device, hd_module *module);
hd_status hd_cpu_module_resident_blocks(hd_device *device, hd_module *module, uint32_t threads,
                                        uint32_t shared_bytes, uint32_t *blocks, hd_error *err);
hd_status hd_cpu_module_launch(hd_stream *stream, hd_module *module, const hd_launch_shape *shape,
                               void **params, hd_error *err);

#endif
