/* api.h: as much of NVIDIA's driver, NVRTC and nvJitLink as heddle uses, so that the build needs no CUDA.
 *
 * A test compares the first two with cuda.h and nvrtc.h, where those are installed.
 */
#ifndef HD_BACKENDS_CUDA_API_H
#define HD_BACKENDS_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

/* The test defines these as NVIDIA's own types. */
#ifndef HD_CUDA_TYPE
#define HD_CUDA_TYPE(ours, theirs) ours
#endif

typedef HD_CUDA_TYPE(int, CUresult) hd_cu_result;
typedef HD_CUDA_TYPE(unsigned long long, CUdeviceptr) hd_cu_address;
typedef HD_CUDA_TYPE(void *, CUcontext) hd_cu_context;
typedef HD_CUDA_TYPE(void *, CUstream) hd_cu_stream;
typedef HD_CUDA_TYPE(void *, CUevent) hd_cu_event;
typedef HD_CUDA_TYPE(void *, CUmodule) hd_cu_module;
typedef HD_CUDA_TYPE(void *, CUfunction) hd_cu_function;
typedef HD_CUDA_TYPE(int, CUdevice_attribute) hd_cu_device_attribute;
typedef HD_CUDA_TYPE(int, CUfunction_attribute) hd_cu_function_attribute;
typedef HD_CUDA_TYPE(int, CUpointer_attribute) hd_cu_pointer_attribute;
typedef HD_CUDA_TYPE(void, CUuuid) hd_cu_uuid;
typedef HD_CUDA_TYPE(void *, CUlinkState) hd_cu_linker;
typedef HD_CUDA_TYPE(int, CUjit_option) hd_cu_jit_option;
typedef HD_CUDA_TYPE(int, CUjitInputType) hd_cu_jit_input;
typedef HD_CUDA_TYPE(struct hd_cu_launch, CUlaunchConfig) hd_cu_launch_config;
typedef HD_CUDA_TYPE(
    struct { char reserved[64]; }, CUipcMemHandle) hd_cu_ipc_handle;
typedef HD_CUDA_TYPE(
    struct { char reserved[64]; }, CUipcEventHandle) hd_cu_ipc_event;
typedef HD_CUDA_TYPE(void, CUtensorMap) hd_cu_tensor_map;
typedef HD_CUDA_TYPE(int, CUtensorMapDataType) hd_cu_tensor_type;
typedef HD_CUDA_TYPE(int, CUtensorMapInterleave) hd_cu_interleave;
typedef HD_CUDA_TYPE(int, CUtensorMapSwizzle) hd_cu_swizzle;
typedef HD_CUDA_TYPE(int, CUtensorMapL2promotion) hd_cu_promotion;
typedef HD_CUDA_TYPE(int, CUtensorMapFloatOOBfill) hd_cu_fill;
typedef HD_CUDA_TYPE(void, CUdevResource) hd_cu_resource;
typedef HD_CUDA_TYPE(int, CUdevResourceType) hd_cu_resource_type;
typedef HD_CUDA_TYPE(void *, CUdevResourceDesc) hd_cu_resources;
typedef HD_CUDA_TYPE(void *, CUgreenCtx) hd_cu_green_context;
typedef HD_CUDA_TYPE(void *, CUmemoryPool) hd_cu_pool;
typedef HD_CUDA_TYPE(struct hd_cu_pool_properties, CUmemPoolProps) hd_cu_pool_properties;
typedef HD_CUDA_TYPE(int, CUmemPool_attribute) hd_cu_pool_attribute;
typedef HD_CUDA_TYPE(void, CUmemPoolPtrExportData) hd_cu_pool_pointer;
typedef HD_CUDA_TYPE(int, CUmemAllocationHandleType) hd_cu_handle_type;
typedef HD_CUDA_TYPE(struct hd_cu_access, CUmemAccessDesc) hd_cu_access;
typedef HD_CUDA_TYPE(struct hd_cu_backing, CUmemAllocationProp) hd_cu_backing;
typedef HD_CUDA_TYPE(int, CUmemAllocationGranularity_flags) hd_cu_granularity;
typedef HD_CUDA_TYPE(unsigned long long, CUmemGenericAllocationHandle) hd_cu_piece;
typedef HD_CUDA_TYPE(void *, CUgraph) hd_cu_graph;
typedef HD_CUDA_TYPE(void *, CUgraphNode) hd_cu_graph_node;
typedef HD_CUDA_TYPE(void *, CUgraphExec) hd_cu_graph_exec;
typedef HD_CUDA_TYPE(struct hd_cu_node, CUDA_KERNEL_NODE_PARAMS) hd_cu_kernel_node;
typedef HD_CUDA_TYPE(struct hd_cu_copy_3d, CUDA_MEMCPY3D) hd_cu_copy;
typedef HD_CUDA_TYPE(struct hd_cu_host_call, CUDA_HOST_NODE_PARAMS) hd_cu_host_node;
typedef HD_CUDA_TYPE(void *, CUuserObject) hd_cu_user_object;
typedef HD_CUDA_TYPE(int, CUstreamCaptureMode) hd_cu_capture_mode;
typedef HD_CUDA_TYPE(int, CUkernelNodeAttrID) hd_cu_node_attribute;
typedef HD_CUDA_TYPE(void, CUkernelNodeAttrValue) hd_cu_node_attribute_value;
typedef void hd_cu_callback(hd_cu_stream, hd_cu_result, void *);
typedef HD_CUDA_TYPE(int, nvrtcResult) hd_nvrtc_result;
typedef HD_CUDA_TYPE(void *, nvrtcProgram) hd_nvrtc_program;

struct hd_cu_location {
    int type, id;
};

struct hd_cu_access {
    struct hd_cu_location location;
    int flags;
};

struct hd_cu_pool_properties {
    int type, handle_types;
    struct hd_cu_location location;
    void *for_windows;
    size_t max_size;
    unsigned char reserved[56];
};

struct hd_cu_backing {
    int type, handle_types;
    struct hd_cu_location location;
    void *for_windows;
    unsigned char compression, for_rdma, reserved[6];
};

struct hd_cu_launch_attribute {
    int id;
    _Alignas(8) unsigned value[16];
};

struct hd_cu_launch {
    unsigned grid[3], block[3], shared_bytes;
    hd_cu_stream stream;
    struct hd_cu_launch_attribute *attributes;
    unsigned attribute_count;
};

struct hd_cu_node {
    hd_cu_function function;
    unsigned grid[3], block[3], shared_bytes;
    void **parameters, **extra, *kernel, *context;
};

struct hd_cu_host_call {
    void (*function)(void *);
    void *context;
};

struct hd_cu_copy_3d {
    struct {
        size_t corner[3], level;
        int type;
        const void *host;
        hd_cu_address address;
        void *array, *reserved;
        size_t pitch, height;
    } from, to;
    size_t sizes[3];
};

/* CUgraphNodeParams, as it is for a conditional node. */
typedef struct {
    int kind, reserved[3];
    unsigned long long handle;
    int type;
    unsigned body_count;
    hd_cu_graph *bodies;
    hd_cu_context context;
    long long unused[26];
} hd_cu_conditional_node;

#define HD_CUDA_CONSTANTS(X)                                     \
    X(CUDA_ERROR_INVALID_VALUE, 1)                               \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                               \
    X(CUDA_ERROR_STUB_LIBRARY, 34)                               \
    X(CUDA_ERROR_NO_DEVICE, 100)                                 \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                   \
    X(CUDA_ERROR_NOT_FOUND, 500)                                 \
    X(CUDA_ERROR_NOT_READY, 600)                                 \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)          \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)          \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                    \
    X(CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES, 2)                     \
    X(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                     \
    X(CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                             \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)        \
    X(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 9)     \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                 \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                       \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)                           \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                       \
    X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                    \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                        \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                    \
    X(CU_MEMORYTYPE_HOST, 1)                                     \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                               \
    X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                              \
    X(CU_MEMHOSTALLOC_WRITECOMBINED, 4)                          \
    X(CU_MEMHOSTREGISTER_PORTABLE, 1)                            \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                           \
    X(CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                     \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                          \
    X(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 1)               \
    X(CU_EVENT_INTERPROCESS, 4)                                  \
    X(CU_DEV_RESOURCE_TYPE_SM, 1)                                \
    X(CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, 1)        \
    X(CU_GREEN_CTX_DEFAULT_STREAM, 1)                            \
    X(CU_MEM_ATTACH_GLOBAL, 1)                                   \
    X(CU_MEM_ATTACH_HOST, 2)                                     \
    X(CU_JIT_ERROR_LOG_BUFFER, 5)                                \
    X(CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                     \
    X(CU_JIT_MAX_REGISTERS, 0)                                   \
    X(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                        \
    X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                  \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)                   \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                         \
    X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                        \
    X(CU_STREAM_SET_CAPTURE_DEPENDENCIES, 1)                     \
    X(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, 1)                      \
    X(CU_GRAPH_USER_OBJECT_MOVE, 1)                              \
    X(CU_GRAPH_NODE_TYPE_CONDITIONAL, 13)                        \
    X(CU_GRAPH_COND_ASSIGN_DEFAULT, 1)                           \
    X(CU_GRAPH_COND_TYPE_IF, 0)                                  \
    X(CU_GRAPH_COND_TYPE_WHILE, 1)                               \
    X(CU_MEMORYTYPE_UNIFIED, 4)                                  \
    X(CU_STREAM_NON_BLOCKING, 1)                                 \
    X(CU_EVENT_DISABLE_TIMING, 2)

#define HD_AS_CONSTANT(name, value) HD_##name = (value),
enum { HD_CUDA_CONSTANTS(HD_AS_CONSTANT) };

/* The functions' tables. A plain name gets a function's oldest ABI (cuMemAlloc's size has 32 bits), hence the
 * suffixes. Every symbol here is in the driver for CUDA 12.0. */
// clang-format off
/*    name                       suffix  parameters */
#define HD_DRIVER_FUNCTIONS(X)                                                                         \
    X(cuInit,                    ,    (unsigned))                                                      \
    X(cuDriverGetVersion,        ,    (int *))                                                         \
    X(cuGetErrorName,            ,    (hd_cu_result, const char **))                                   \
    X(cuGetErrorString,          ,    (hd_cu_result, const char **))                                   \
    X(cuDeviceGetCount,          ,    (int *))                                                         \
    X(cuDeviceGet,               ,    (int *, int))                                                    \
    X(cuDeviceGetName,           ,    (char *, int, int))                                              \
    X(cuDeviceGetUuid,           _v2, (hd_cu_uuid *, int))                                             \
    X(cuDeviceGetAttribute,      ,    (int *, hd_cu_device_attribute, int))                            \
    X(cuDeviceTotalMem,          _v2, (size_t *, int))                                                 \
    X(cuDevicePrimaryCtxRetain,  ,    (hd_cu_context *, int))                                          \
    X(cuCtxGetCurrent,           ,    (hd_cu_context *))                                               \
    X(cuCtxSetCurrent,           ,    (hd_cu_context))                                                 \
    X(cuCtxPopCurrent,           _v2, (hd_cu_context *))                                               \
    X(cuCtxGetDevice,            ,    (int *))                                                         \
    X(cuCtxSynchronize,          ,    (void))                                                          \
    X(cuMemAlloc,                _v2, (hd_cu_address *, size_t))                                       \
    X(cuMemFree,                 _v2, (hd_cu_address))                                                 \
    X(cuMemGetInfo,              _v2, (size_t *, size_t *))                                            \
    X(cuMemAllocManaged,         ,    (hd_cu_address *, size_t, unsigned))                             \
    X(cuMemFreeHost,             ,    (void *))                                                        \
    X(cuMemHostRegister,         _v2, (void *, size_t, unsigned))                                      \
    X(cuMemHostUnregister,       ,    (void *))                                                        \
    X(cuMemHostAlloc,            ,    (void **, size_t, unsigned))                                     \
    X(cuMemHostGetDevicePointer, _v2, (hd_cu_address *, void *, unsigned))                             \
    X(cuPointerGetAttributes,    ,    (unsigned, hd_cu_pointer_attribute *, void **, hd_cu_address))   \
    X(cuIpcGetMemHandle,         ,    (hd_cu_ipc_handle *, hd_cu_address))                             \
    X(cuIpcOpenMemHandle,        _v2, (hd_cu_address *, hd_cu_ipc_handle, unsigned))                   \
    X(cuIpcCloseMemHandle,       ,    (hd_cu_address))                                                 \
    X(cuIpcGetEventHandle,       ,    (hd_cu_ipc_event *, hd_cu_event))                                \
    X(cuIpcOpenEventHandle,      ,    (hd_cu_event *, hd_cu_ipc_event))                                \
    X(cuDeviceGetMemPool,        ,    (hd_cu_pool *, int))                                             \
    X(cuMemPoolCreate,           ,    (hd_cu_pool *, const hd_cu_pool_properties *))                   \
    X(cuMemPoolDestroy,          ,    (hd_cu_pool))                                                    \
    X(cuMemPoolGetAttribute,     ,    (hd_cu_pool, hd_cu_pool_attribute, void *))                      \
    X(cuMemPoolSetAccess,        ,    (hd_cu_pool, const hd_cu_access *, size_t))                      \
    X(cuMemAllocFromPoolAsync,   ,    (hd_cu_address *, size_t, hd_cu_pool, hd_cu_stream))             \
    X(cuMemFreeAsync,            ,    (hd_cu_address, hd_cu_stream))                                   \
    X(cuMemPoolExportToShareableHandle,, (void *, hd_cu_pool, hd_cu_handle_type, unsigned long long))  \
    X(cuMemPoolImportFromShareableHandle,, (hd_cu_pool *, void *, hd_cu_handle_type,                   \
                                       unsigned long long))                                            \
    X(cuMemPoolExportPointer,    ,    (hd_cu_pool_pointer *, hd_cu_address))                           \
    X(cuMemPoolImportPointer,    ,    (hd_cu_address *, hd_cu_pool, hd_cu_pool_pointer *))             \
    X(cuMemGetAllocationGranularity,, (size_t *, const hd_cu_backing *, hd_cu_granularity))            \
    X(cuMemAddressReserve,       ,    (hd_cu_address *, size_t, size_t, hd_cu_address,                 \
                                       unsigned long long))                                            \
    X(cuMemAddressFree,          ,    (hd_cu_address, size_t))                                         \
    X(cuMemCreate,               ,    (hd_cu_piece *, size_t, const hd_cu_backing *,                   \
                                       unsigned long long))                                            \
    X(cuMemRetainAllocationHandle,, (hd_cu_piece *, void *))                                           \
    X(cuMemRelease,              ,    (hd_cu_piece))                                                   \
    X(cuMemMap,                  ,    (hd_cu_address, size_t, size_t, hd_cu_piece,                     \
                                       unsigned long long))                                            \
    X(cuMemUnmap,                ,    (hd_cu_address, size_t))                                         \
    X(cuMemSetAccess,            ,    (hd_cu_address, size_t, const hd_cu_access *, size_t))           \
    X(cuMemcpyAsync,             ,    (hd_cu_address, hd_cu_address, size_t, hd_cu_stream))            \
    X(cuMemcpyHtoDAsync,         _v2, (hd_cu_address, const void *, size_t, hd_cu_stream))             \
    X(cuMemcpyDtoHAsync,         _v2, (void *, hd_cu_address, size_t, hd_cu_stream))                   \
    X(cuMemcpyDtoDAsync,         _v2, (hd_cu_address, hd_cu_address, size_t, hd_cu_stream))            \
    X(cuStreamCreateWithPriority,,    (hd_cu_stream *, unsigned, int))                                 \
    X(cuStreamDestroy,           _v2, (hd_cu_stream))                                                  \
    X(cuStreamGetFlags,          ,    (hd_cu_stream, unsigned *))                                      \
    X(cuStreamGetPriority,       ,    (hd_cu_stream, int *))                                           \
    X(cuStreamAddCallback,       ,    (hd_cu_stream, hd_cu_callback *, void *, unsigned))              \
    X(cuStreamQuery,             ,    (hd_cu_stream))                                                  \
    X(cuStreamSynchronize,       ,    (hd_cu_stream))                                                  \
    X(cuStreamWaitEvent,         ,    (hd_cu_stream, hd_cu_event, unsigned))                           \
    X(cuEventCreate,             ,    (hd_cu_event *, unsigned))                                       \
    X(cuEventDestroy,            _v2, (hd_cu_event))                                                   \
    X(cuEventRecord,             ,    (hd_cu_event, hd_cu_stream))                                     \
    X(cuEventQuery,              ,    (hd_cu_event))                                                   \
    X(cuEventSynchronize,        ,    (hd_cu_event))                                                   \
    X(cuEventElapsedTime,        ,    (float *, hd_cu_event, hd_cu_event))                             \
    X(cuModuleLoadData,          ,    (hd_cu_module *, const void *))                                  \
    X(cuModuleUnload,            ,    (hd_cu_module))                                                  \
    X(cuModuleGetFunction,       ,    (hd_cu_function *, hd_cu_module, const char *))                  \
    X(cuLinkCreate,              _v2, (unsigned, hd_cu_jit_option *, void **, hd_cu_linker *))         \
    X(cuLinkAddData,             _v2, (hd_cu_linker, hd_cu_jit_input, void *, size_t, const char *,    \
                                       unsigned, hd_cu_jit_option *, void **))                         \
    X(cuLinkComplete,            ,    (hd_cu_linker, void **, size_t *))                               \
    X(cuLinkDestroy,             ,    (hd_cu_linker))                                                  \
    X(cuTensorMapEncodeTiled,    ,    (hd_cu_tensor_map *, hd_cu_tensor_type, uint32_t, void *,        \
                                       const uint64_t *, const uint64_t *, const uint32_t *,           \
                                       const uint32_t *, hd_cu_interleave, hd_cu_swizzle,              \
                                       hd_cu_promotion, hd_cu_fill))                                   \
    X(cuOccupancyMaxPotentialClusterSize,, (int *, hd_cu_function, const hd_cu_launch_config *))       \
    X(cuOccupancyMaxActiveClusters,, (int *, hd_cu_function, const hd_cu_launch_config *))             \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor,,    (int *, hd_cu_function, int, size_t))           \
    X(cuCtxEnablePeerAccess,     ,    (hd_cu_context, unsigned))                                       \
    X(cuGraphCreate,             ,    (hd_cu_graph *, unsigned))                                       \
    X(cuGraphAddKernelNode,      _v2, (hd_cu_graph_node *, hd_cu_graph, const hd_cu_graph_node *,      \
                                       size_t, const hd_cu_kernel_node *))                             \
    X(cuGraphAddEmptyNode,       ,    (hd_cu_graph_node *, hd_cu_graph, const hd_cu_graph_node *,      \
                                       size_t))                                                        \
    X(cuGraphAddMemcpyNode,      ,    (hd_cu_graph_node *, hd_cu_graph, const hd_cu_graph_node *,      \
                                       size_t, const hd_cu_copy *, hd_cu_context))                     \
    X(cuGraphAddHostNode,        ,    (hd_cu_graph_node *, hd_cu_graph, const hd_cu_graph_node *,      \
                                       size_t, const hd_cu_host_node *))                               \
    X(cuGraphAddChildGraphNode,  ,    (hd_cu_graph_node *, hd_cu_graph, const hd_cu_graph_node *,      \
                                       size_t, hd_cu_graph))                                           \
    X(cuGraphKernelNodeSetAttribute,, (hd_cu_graph_node, hd_cu_node_attribute,                         \
                                       const hd_cu_node_attribute_value *))                            \
    X(cuGraphGetNodes,           ,    (hd_cu_graph, hd_cu_graph_node *, size_t *))                     \
    X(cuGraphRetainUserObject,   ,    (hd_cu_graph, hd_cu_user_object, unsigned, unsigned))            \
    X(cuUserObjectCreate,        ,    (hd_cu_user_object *, void *, void (*)(void *), unsigned,        \
                                       unsigned))                                                      \
    X(cuStreamBeginCapture,      _v2, (hd_cu_stream, hd_cu_capture_mode))                              \
    X(cuStreamEndCapture,        ,    (hd_cu_stream, hd_cu_graph *))                                   \
    X(cuThreadExchangeStreamCaptureMode,, (hd_cu_capture_mode *))                                      \
    X(cuGraphInstantiateWithFlags,,    (hd_cu_graph_exec *, hd_cu_graph, unsigned long long))          \
    X(cuGraphLaunch,             ,    (hd_cu_graph_exec, hd_cu_stream))                                \
    X(cuGraphDestroy,            ,    (hd_cu_graph))                                                   \
    X(cuGraphExecDestroy,        ,    (hd_cu_graph_exec))                                              \
    X(cuLaunchKernelEx,          ,    (const hd_cu_launch_config *, hd_cu_function, void **, void **)) \
    X(cuFuncGetAttribute,        ,    (int *, hd_cu_function_attribute, hd_cu_function))               \
    X(cuFuncSetAttribute,        ,    (hd_cu_function, hd_cu_function_attribute, int))                 \
    X(cuLaunchCooperativeKernel, ,    (hd_cu_function, unsigned, unsigned, unsigned, unsigned,         \
                                       unsigned, unsigned, unsigned, hd_cu_stream, void **))           \
    X(cuLaunchKernel,            ,    (hd_cu_function, unsigned, unsigned, unsigned, unsigned,         \
                                       unsigned, unsigned, unsigned, hd_cu_stream, void **, void **))

/* CUDA 13's cuda.h does not declare these as they are here. */
#define HD_UNCHECKED_DRIVER_FUNCTIONS(X)                                                               \
    X(cuCtxCreate,               _v2, (hd_cu_context *, unsigned, int))                                \
    X(cuMemAdvise,               ,    (hd_cu_address, size_t, int, int))                               \
    X(cuMemPrefetchAsync,        ,    (hd_cu_address, size_t, int, hd_cu_stream))                      \
    X(cuStreamGetCaptureInfo,    _v2, (hd_cu_stream, int *, unsigned long long *, hd_cu_graph *,       \
                                       const hd_cu_graph_node **, size_t *))                           \
    X(cuStreamUpdateCaptureDependencies,, (hd_cu_stream, hd_cu_graph_node *, size_t, unsigned))        \
    X(cuProfilerStart,           ,    (void))                                                          \
    X(cuProfilerStop,            ,    (void))

/* The driver for CUDA 12.5 is the first to have all of these. */
#define HD_GREEN_CONTEXT_FUNCTIONS(X)                                                                  \
    X(cuDeviceGetDevResource,    ,    (int, hd_cu_resource *, hd_cu_resource_type))                    \
    X(cuDevSmResourceSplitByCount,, (hd_cu_resource *, unsigned *, const hd_cu_resource *,             \
                                       hd_cu_resource *, unsigned, unsigned))                          \
    X(cuDevResourceGenerateDesc, ,    (hd_cu_resources *, hd_cu_resource *, unsigned))                 \
    X(cuGreenCtxCreate,          ,    (hd_cu_green_context *, hd_cu_resources, int, unsigned))         \
    X(cuGreenCtxDestroy,         ,    (hd_cu_green_context))                                           \
    X(cuCtxFromGreenCtx,         ,    (hd_cu_context *, hd_cu_green_context))                          \
    X(cuGreenCtxStreamCreate,    ,    (hd_cu_stream *, hd_cu_green_context, unsigned, int))

#define HD_NVRTC_FUNCTIONS(X)                                                                          \
    X(nvrtcVersion,              ,    (int *, int *))                                                  \
    X(nvrtcGetNumSupportedArchs, ,    (int *))                                                         \
    X(nvrtcGetSupportedArchs,    ,    (int *))                                                         \
    X(nvrtcCreateProgram,        ,    (hd_nvrtc_program *, const char *, const char *, int,            \
                                       const char *const *, const char *const *))                      \
    X(nvrtcDestroyProgram,       ,    (hd_nvrtc_program *))                                            \
    X(nvrtcCompileProgram,       ,    (hd_nvrtc_program, int, const char *const *))                    \
    X(nvrtcGetProgramLogSize,    ,    (hd_nvrtc_program, size_t *))                                    \
    X(nvrtcGetProgramLog,        ,    (hd_nvrtc_program, char *))                                      \
    X(nvrtcAddNameExpression,    ,    (hd_nvrtc_program, const char *))                                \
    X(nvrtcGetLoweredName,       ,    (hd_nvrtc_program, const char *, const char **))                 \
    X(nvrtcGetLTOIRSize,         ,    (hd_nvrtc_program, size_t *))                                    \
    X(nvrtcGetLTOIR,             ,    (hd_nvrtc_program, char *))                                      \
    X(nvrtcGetPTXSize,           ,    (hd_nvrtc_program, size_t *))                                    \
    X(nvrtcGetPTX,               ,    (hd_nvrtc_program, char *))                                      \
    X(nvrtcGetCUBINSize,         ,    (hd_nvrtc_program, size_t *))                                    \
    X(nvrtcGetCUBIN,             ,    (hd_nvrtc_program, char *))

/* nvJitLink has had these plain names since CUDA 12.3. Its results and kinds of input are enums. */
#define HD_NVJITLINK_FUNCTIONS(X)                                                                      \
    X(nvJitLinkVersion,          ,    (unsigned *, unsigned *))                                        \
    X(nvJitLinkCreate,           ,    (void **, unsigned, const char **))                              \
    X(nvJitLinkDestroy,          ,    (void **))                                                       \
    X(nvJitLinkAddData,          ,    (void *, int, const void *, size_t, const char *))               \
    X(nvJitLinkComplete,         ,    (void *))                                                        \
    X(nvJitLinkGetErrorLogSize,  ,    (void *, size_t *))                                              \
    X(nvJitLinkGetErrorLog,      ,    (void *, char *))                                                \
    X(nvJitLinkGetInfoLogSize,   ,    (void *, size_t *))                                              \
    X(nvJitLinkGetInfoLog,       ,    (void *, char *))                                                \
    X(nvJitLinkGetLinkedPtxSize, ,    (void *, size_t *))                                              \
    X(nvJitLinkGetLinkedPtx,     ,    (void *, char *))                                                \
    X(nvJitLinkGetLinkedCubinSize,,   (void *, size_t *))                                              \
    X(nvJitLinkGetLinkedCubin,   ,    (void *, char *))
// clang-format on

#endif
