/* Descriptors for the tensor memory accelerator. */
#include "backends/cuda/context.h"
#include "runtime/cuda_source.h"

#include <string.h>

hd_status hd_tensor_map_encode(hd_device *device, const hd_tiling *tiling, char map[HD_TENSOR_MAP_BYTES],
                               hd_error *err)
{
    HD_TRY(hd_cuda_require(device, "a tensor map", err));
    _Alignas(HD_TENSOR_MAP_BYTES) char aligned[HD_TENSOR_MAP_BYTES] = {0};
    TRY_ON(device, cuTensorMapEncodeTiled, aligned, tiling->data_type, (unsigned)tiling->rank,
           tiling->address, tiling->shape, tiling->strides + 1, tiling->box, tiling->steps,
           tiling->interleave, tiling->swizzle, tiling->l2_promotion, tiling->fill);
    memcpy(map, aligned, sizeof aligned);
    return HD_OK;
}
