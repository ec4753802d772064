/* attributes.h: the device attributes that have names, with the driver's number for each, and its value on an
 * emulated device. The limits there are an H100's, so that a launch that some GPU takes runs there too.
 * It has no textures or surfaces, so theirs are 0.
 */
#ifndef HD_RUNTIME_ATTRIBUTES_H
#define HD_RUNTIME_ATTRIBUTES_H

#define HD_DEVICE_ATTRIBUTES(X)                              \
    X(MAX_THREADS_PER_BLOCK, 1, 1024)                        \
    X(MAX_BLOCK_DIM_X, 2, 1024)                              \
    X(MAX_BLOCK_DIM_Y, 3, 1024)                              \
    X(MAX_BLOCK_DIM_Z, 4, 64)                                \
    X(MAX_GRID_DIM_X, 5, 2147483647)                         \
    X(MAX_GRID_DIM_Y, 6, 65535)                              \
    X(MAX_GRID_DIM_Z, 7, 65535)                              \
    X(MAX_SHARED_MEMORY_PER_BLOCK, 8, 48 << 10)              \
    X(TOTAL_CONSTANT_MEMORY, 9, 64 << 10)                    \
    X(WARP_SIZE, 10, 32)                                     \
    X(MAX_PITCH, 11, 2147483647)                             \
    X(MAX_REGISTERS_PER_BLOCK, 12, 65536)                    \
    X(CLOCK_RATE, 13, 1980000)                               \
    X(TEXTURE_ALIGNMENT, 14, 512)                            \
    X(GPU_OVERLAP, 15, 1)                                    \
    X(MULTIPROCESSOR_COUNT, 16, 1)                           \
    X(KERNEL_EXEC_TIMEOUT, 17, 0)                            \
    X(INTEGRATED, 18, 0)                                     \
    X(CAN_MAP_HOST_MEMORY, 19, 1)                            \
    X(COMPUTE_MODE, 20, 0)                                   \
    X(MAXIMUM_TEXTURE1D_WIDTH, 21, 0)                        \
    X(MAXIMUM_TEXTURE2D_WIDTH, 22, 0)                        \
    X(MAXIMUM_TEXTURE2D_HEIGHT, 23, 0)                       \
    X(MAXIMUM_TEXTURE3D_WIDTH, 24, 0)                        \
    X(MAXIMUM_TEXTURE3D_HEIGHT, 25, 0)                       \
    X(MAXIMUM_TEXTURE3D_DEPTH, 26, 0)                        \
    X(MAXIMUM_TEXTURE2D_LAYERED_WIDTH, 27, 0)                \
    X(MAXIMUM_TEXTURE2D_LAYERED_HEIGHT, 28, 0)               \
    X(MAXIMUM_TEXTURE2D_LAYERED_LAYERS, 29, 0)               \
    X(SURFACE_ALIGNMENT, 30, 512)                            \
    X(CONCURRENT_KERNELS, 31, 1)                             \
    X(ECC_ENABLED, 32, 0)                                    \
    X(PCI_BUS_ID, 33, 0)                                     \
    X(PCI_DEVICE_ID, 34, 0)                                  \
    X(TCC_DRIVER, 35, 0)                                     \
    X(MEMORY_CLOCK_RATE, 36, 2619000)                        \
    X(GLOBAL_MEMORY_BUS_WIDTH, 37, 5120)                     \
    X(L2_CACHE_SIZE, 38, 50 << 20)                           \
    X(MAX_THREADS_PER_MULTIPROCESSOR, 39, 2048)              \
    X(ASYNC_ENGINE_COUNT, 40, 1)                             \
    X(UNIFIED_ADDRESSING, 41, 1)                             \
    X(MAXIMUM_TEXTURE1D_LAYERED_WIDTH, 42, 0)                \
    X(MAXIMUM_TEXTURE1D_LAYERED_LAYERS, 43, 0)               \
    X(CAN_TEX2D_GATHER, 44, 0)                               \
    X(MAXIMUM_TEXTURE2D_GATHER_WIDTH, 45, 0)                 \
    X(MAXIMUM_TEXTURE2D_GATHER_HEIGHT, 46, 0)                \
    X(MAXIMUM_TEXTURE3D_WIDTH_ALTERNATE, 47, 0)              \
    X(MAXIMUM_TEXTURE3D_HEIGHT_ALTERNATE, 48, 0)             \
    X(MAXIMUM_TEXTURE3D_DEPTH_ALTERNATE, 49, 0)              \
    X(PCI_DOMAIN_ID, 50, 0)                                  \
    X(TEXTURE_PITCH_ALIGNMENT, 51, 32)                       \
    X(MAXIMUM_TEXTURECUBEMAP_WIDTH, 52, 0)                   \
    X(MAXIMUM_TEXTURECUBEMAP_LAYERED_WIDTH, 53, 0)           \
    X(MAXIMUM_TEXTURECUBEMAP_LAYERED_LAYERS, 54, 0)          \
    X(MAXIMUM_SURFACE1D_WIDTH, 55, 0)                        \
    X(MAXIMUM_SURFACE2D_WIDTH, 56, 0)                        \
    X(MAXIMUM_SURFACE2D_HEIGHT, 57, 0)                       \
    X(MAXIMUM_SURFACE3D_WIDTH, 58, 0)                        \
    X(MAXIMUM_SURFACE3D_HEIGHT, 59, 0)                       \
    X(MAXIMUM_SURFACE3D_DEPTH, 60, 0)                        \
    X(MAXIMUM_SURFACE1D_LAYERED_WIDTH, 61, 0)                \
    X(MAXIMUM_SURFACE1D_LAYERED_LAYERS, 62, 0)               \
    X(MAXIMUM_SURFACE2D_LAYERED_WIDTH, 63, 0)                \
    X(MAXIMUM_SURFACE2D_LAYERED_HEIGHT, 64, 0)               \
    X(MAXIMUM_SURFACE2D_LAYERED_LAYERS, 65, 0)               \
    X(MAXIMUM_SURFACECUBEMAP_WIDTH, 66, 0)                   \
    X(MAXIMUM_SURFACECUBEMAP_LAYERED_WIDTH, 67, 0)           \
    X(MAXIMUM_SURFACECUBEMAP_LAYERED_LAYERS, 68, 0)          \
    X(MAXIMUM_TEXTURE1D_LINEAR_WIDTH, 69, 0)                 \
    X(MAXIMUM_TEXTURE2D_LINEAR_WIDTH, 70, 0)                 \
    X(MAXIMUM_TEXTURE2D_LINEAR_HEIGHT, 71, 0)                \
    X(MAXIMUM_TEXTURE2D_LINEAR_PITCH, 72, 0)                 \
    X(MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH, 73, 0)              \
    X(MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT, 74, 0)             \
    X(COMPUTE_CAPABILITY_MAJOR, 75, 9)                       \
    X(COMPUTE_CAPABILITY_MINOR, 76, 0)                       \
    X(MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH, 77, 0)              \
    X(STREAM_PRIORITIES_SUPPORTED, 78, 1)                    \
    X(GLOBAL_L1_CACHE_SUPPORTED, 79, 1)                      \
    X(LOCAL_L1_CACHE_SUPPORTED, 80, 1)                       \
    X(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 81, 228 << 10)   \
    X(MAX_REGISTERS_PER_MULTIPROCESSOR, 82, 65536)           \
    X(MANAGED_MEMORY, 83, 1)                                 \
    X(MULTI_GPU_BOARD, 84, 0)                                \
    X(MULTI_GPU_BOARD_GROUP_ID, 85, 0)                       \
    X(HOST_NATIVE_ATOMIC_SUPPORTED, 86, 0)                   \
    X(SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO, 87, 2)          \
    X(PAGEABLE_MEMORY_ACCESS, 88, 0)                         \
    X(CONCURRENT_MANAGED_ACCESS, 89, 1)                      \
    X(COMPUTE_PREEMPTION_SUPPORTED, 90, 1)                   \
    X(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 91, 1)        \
    X(COOPERATIVE_LAUNCH, 95, 1)                             \
    X(COOPERATIVE_MULTI_DEVICE_LAUNCH, 96, 0)                \
    X(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97, 227 << 10)      \
    X(CAN_FLUSH_REMOTE_WRITES, 98, 0)                        \
    X(HOST_REGISTER_SUPPORTED, 99, 1)                        \
    X(PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 100, 0)  \
    X(DIRECT_MANAGED_MEM_ACCESS_FROM_HOST, 101, 0)           \
    X(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 102, 1)           \
    X(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 103, 1)   \
    X(HANDLE_TYPE_WIN32_HANDLE_SUPPORTED, 104, 0)            \
    X(HANDLE_TYPE_WIN32_KMT_HANDLE_SUPPORTED, 105, 0)        \
    X(MAX_BLOCKS_PER_MULTIPROCESSOR, 106, 32)                \
    X(GENERIC_COMPRESSION_SUPPORTED, 107, 0)                 \
    X(MAX_PERSISTING_L2_CACHE_SIZE, 108, 0)                  \
    X(MAX_ACCESS_POLICY_WINDOW_SIZE, 109, 0)                 \
    X(GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 110, 0)       \
    X(RESERVED_SHARED_MEMORY_PER_BLOCK, 111, 1024)           \
    X(SPARSE_CUDA_ARRAY_SUPPORTED, 112, 0)                   \
    X(READ_ONLY_HOST_REGISTER_SUPPORTED, 113, 0)             \
    X(TIMELINE_SEMAPHORE_INTEROP_SUPPORTED, 114, 0)          \
    X(MEMORY_POOLS_SUPPORTED, 115, 1)                        \
    X(GPU_DIRECT_RDMA_SUPPORTED, 116, 0)                     \
    X(GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS, 117, 0)          \
    X(GPU_DIRECT_RDMA_WRITES_ORDERING, 118, 0)               \
    X(MEMPOOL_SUPPORTED_HANDLE_TYPES, 119, 1)                \
    X(CLUSTER_LAUNCH, 120, 0)                                \
    X(DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED, 121, 0)         \
    X(CAN_USE_64_BIT_STREAM_MEM_OPS, 122, 0)                 \
    X(CAN_USE_STREAM_WAIT_VALUE_NOR, 123, 0)                 \
    X(DMA_BUF_SUPPORTED, 124, 0)                             \
    X(IPC_EVENT_SUPPORTED, 125, 1)                           \
    X(MEM_SYNC_DOMAIN_COUNT, 126, 0)                         \
    X(TENSOR_MAP_ACCESS_SUPPORTED, 127, 0)                   \
    X(HANDLE_TYPE_FABRIC_SUPPORTED, 128, 0)                  \
    X(UNIFIED_FUNCTION_POINTERS, 129, 0)                     \
    X(NUMA_CONFIG, 130, 0)                                   \
    X(NUMA_ID, 131, -1)                                      \
    X(MULTICAST_SUPPORTED, 132, 0)                           \
    X(MPS_ENABLED, 133, 0)                                   \
    X(HOST_NUMA_ID, 134, 0)                                  \
    X(D3D12_CIG_SUPPORTED, 135, 0)                           \
    X(MEM_DECOMPRESS_ALGORITHM_MASK, 136, 0)                 \
    X(MEM_DECOMPRESS_MAXIMUM_LENGTH, 137, 0)                 \
    X(VULKAN_CIG_SUPPORTED, 138, 0)                          \
    X(GPU_PCI_DEVICE_ID, 139, 0)                             \
    X(GPU_PCI_SUBSYSTEM_ID, 140, 0)                          \
    X(HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 141, 1) \
    X(HOST_NUMA_MEMORY_POOLS_SUPPORTED, 142, 1)              \
    X(HOST_NUMA_MULTINODE_IPC_SUPPORTED, 143, 0)             \
    X(HOST_MEMORY_POOLS_SUPPORTED, 144, 1)                   \
    X(HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 145, 1)      \
    X(HOST_ALLOC_DMA_BUF_SUPPORTED, 146, 0)                  \
    X(ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED, 147, 0)

#define HD_AS_ATTRIBUTE(name, number, emulated) HD_ATTRIBUTE_##name = (number),
enum { HD_DEVICE_ATTRIBUTES(HD_AS_ATTRIBUTE) };

#endif
