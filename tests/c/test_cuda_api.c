/* Compares api.h with NVIDIA's own headers, where a toolkit is installed. */
#include "check.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>

#define HD_CUDA_TYPE(ours, theirs) theirs
#include "backends/cuda/api.h"
#include "runtime/attributes.h"
#include "runtime/partition.h"

#define SAME_VALUE(name, value) _Static_assert((name) == (value), #name);
HD_CUDA_CONSTANTS(SAME_VALUE)

#define SAME_ATTRIBUTE(name, number, emulated) SAME_VALUE(CU_DEVICE_ATTRIBUTE_##name, number)
HD_DEVICE_ATTRIBUTES(SAME_ATTRIBUTE)

/* cuda.h renames each function to its current symbol, whose type is the one that counts. */
#define SAME_TYPE(result, name, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);
#define SAME_DRIVER_FUNCTION(name, suffix, parameters) SAME_TYPE(CUresult, name, parameters)
#define SAME_NVRTC_FUNCTION(name, suffix, parameters) SAME_TYPE(nvrtcResult, name, parameters)
HD_DRIVER_FUNCTIONS(SAME_DRIVER_FUNCTION)
HD_GREEN_CONTEXT_FUNCTIONS(SAME_DRIVER_FUNCTION)
HD_NVRTC_FUNCTIONS(SAME_NVRTC_FUNCTION)

#define SAME_PLACE(ours, member, theirs, their_member) \
    _Static_assert(                                    \
        sizeof(ours) == sizeof(theirs) && offsetof(ours, member) == offsetof(theirs, their_member), #member)
SAME_PLACE(struct hd_cu_node, parameters, CUDA_KERNEL_NODE_PARAMS, kernelParams);
SAME_PLACE(hd_processors, count, CUdevResource, sm.smCount);
SAME_PLACE(struct hd_cu_access, flags, CUmemAccessDesc, flags);
SAME_PLACE(struct hd_cu_pool_properties, max_size, CUmemPoolProps, maxSize);
SAME_PLACE(struct hd_cu_backing, for_rdma, CUmemAllocationProp, allocFlags.gpuDirectRDMACapable);
SAME_PLACE(struct hd_cu_copy_3d, to.address, CUDA_MEMCPY3D, dstDevice);
SAME_PLACE(hd_cu_conditional_node, context, CUgraphNodeParams, conditional.ctx);
SAME_PLACE(struct hd_cu_launch, stream, CUlaunchConfig, hStream);
SAME_PLACE(struct hd_cu_launch, attribute_count, CUlaunchConfig, numAttrs);
SAME_PLACE(struct hd_cu_launch_attribute, value, CUlaunchAttribute, value);

#define SPELLED(name) #name
#define AS_SYMBOLS(name, suffix, parameters) {#name #suffix, SPELLED(name)},

int main(void)
{
    static const struct {
        const char *ours, *theirs;
    } symbols[] = {HD_DRIVER_FUNCTIONS(AS_SYMBOLS)};
    /* The newer cuEventElapsedTime has the same parameters, but needs the driver for CUDA 12.8. */
    for (int i = 0; i < HD_COUNT(symbols); i++)
        CHECK(strcmp(symbols[i].ours, symbols[i].theirs) == 0 ||
              strcmp(symbols[i].ours, "cuEventElapsedTime") == 0);
    return 0;
}
#else
int main(void)
{
    return SKIPPED;
}
#endif
