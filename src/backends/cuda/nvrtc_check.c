/* HEDDLE_CHECK_CUDA: compiles for a GPU that is absent. The disk cache remembers which sources passed. */
#include "backends/cuda/nvrtc.h"
#include "base/shelter.h"
#include "runtime/cuda_source.h"
#include "runtime/device.h"
#include "runtime/disk_cache.h"

#include <stdlib.h>

typedef struct {
    const hd_device *device;
    const hd_source *source;
} checking;

static hd_status recall_or_compile(void *context, hd_error *err)
{
    const checking *c = context;
    const hd_settings *settings = c->device->settings;
    hd_nvrtc_target target = {.arch = hd_device_describe(c->device)->arch};
    hd_hash identity, key = hd_source_key(c->source);
    HD_TRY(hd_nvrtc_identify(target, &identity, err));
    hd_hash_add_string(&identity, "checked"); /* the entries are empty, so a GPU must never find them */
    hd_blob binary;
    if (!hd_disk_cache_load(settings->cache_folder, identity, key, &binary)) {
        HD_TRY(hd_nvrtc_compile(target, c->source, NULL, &binary, err));
        binary.size = 0;
        hd_disk_cache_store(settings->cache_folder, identity, key, &binary);
    }
    free(binary.data);
    return HD_OK;
}

hd_status hd_source_check_for_gpu(const hd_device *device, const hd_source *source, hd_error *err)
{
    return hd_shelter(HD_STACK_TO_COMPILE, recall_or_compile, &(checking){device, source}, err);
}
