/* cuda_source.h: code that users write in CUDA C or PTX, and what only a GPU's kernels have.
 *
 * Compiling needs NVRTC alone. The rest fails on an emulated device, with HD_ERR_SUPPORT. Release the GIL to
 * compile, link or load.
 */
#ifndef HD_RUNTIME_CUDA_SOURCE_H
#define HD_RUNTIME_CUDA_SOURCE_H

#include "base/file.h"
#include "runtime/runtime.h"

/* The kinds of code for a GPU. They have the numbers of the driver's linker, apart from LTO IR, which it does
 * not take. */
typedef enum {
    HD_CODE_CUBIN,
    HD_CODE_PTX,
    HD_CODE_FATBIN,
    HD_CODE_OBJECT,
    HD_CODE_ARCHIVE,
    HD_CODE_LTOIR,
} hd_code_kind;

typedef struct {
    const char *text, *name;
    int arch;            /* 90 for 9.0; an option that names an architecture overrides it */
    hd_code_kind wanted; /* a cubin, PTX or LTO IR */
    int option_count, expression_count;
    const char *const *options;     /* NVRTC's own. The toolkit's headers are added, where it has them. */
    const char *const *expressions; /* C++ names, such as "f<float>", to instantiate and look up */
} hd_cuda_source;

typedef struct {
    hd_blob code, log; /* the size of a text counts its final zero */
    char **lowered;    /* the symbol for each of the expressions */
} hd_cuda_output;

/* Compiles CUDA source with NVRTC. Free `output` even after a failure: its log is then whole, while the
 * error's text may be cut short. If one of this machine's GPUs has `arch` and is newer than NVRTC, a
 * relocatable cubin comes out as PTX. */
hd_status hd_cuda_compile(const hd_cuda_source *source, hd_cuda_output *output, hd_error *err);
void hd_cuda_output_free(hd_cuda_output *output);
/* The versions of NVRTC and of the driver, with 12040 for CUDA 12.4. The driver's is 0 if devices are
 * emulated, or before the runtime starts. */
hd_status hd_cuda_compiler_version(int arch, int *version, hd_error *err);
int hd_cuda_driver_version(void);

/* Fails unless NVRTC compiles `source`, which heddle emitted, for the GPU that `device` emulates. */
hd_status hd_source_check_for_gpu(const hd_device *device, const hd_source *source, hd_error *err);

/* Fails with HD_ERR_SUPPORT unless the device is a GPU. */
hd_status hd_cuda_check_device(const hd_device *device, hd_error *err);

typedef struct hd_link_input {
    hd_code_kind kind;
    const char *name;
    hd_blob code;
} hd_link_input;

/* Links relocatable code into a cubin. `max_registers` may be 0. */
hd_status hd_cuda_link(hd_device *device, const hd_link_input *inputs, int count, int max_registers,
                       hd_blob *cubin, hd_error *err);

typedef struct {
    const hd_link_input *inputs;
    const char *const *options; /* nvJitLink's own, among which is the architecture */
    int input_count, option_count;
    hd_code_kind wanted; /* a cubin or PTX */
} hd_link_order;

typedef struct {
    hd_blob code, info_log, error_log;
} hd_link_output;

/* Whether there is an nvJitLink that knows the code of the NVRTC for `arch`. */
bool hd_cuda_has_link_library(int arch);
/* Links with that nvJitLink, which takes LTO IR too, and needs no GPU. Free `output` even after a failure: it
 * then has the logs, if the linker got so far. */
hd_status hd_cuda_link_with_library(int arch, const hd_link_order *order, hd_link_output *output,
                                    hd_error *err);
void hd_link_output_free(hd_link_output *output);

enum { HD_TENSOR_MAP_BYTES = 128, HD_TENSOR_MAP_AXES = 5 };

/* An array and its tiles, with the fastest axis first. The modes have the driver's numbers. */
typedef struct {
    void *address;
    uint64_t shape[HD_TENSOR_MAP_AXES], strides[HD_TENSOR_MAP_AXES];
    uint32_t box[HD_TENSOR_MAP_AXES], steps[HD_TENSOR_MAP_AXES];
    int rank, data_type, interleave, swizzle, l2_promotion, fill;
} hd_tiling;

/* Makes a CUtensorMap. */
hd_status hd_tensor_map_encode(hd_device *device, const hd_tiling *tiling, char map[HD_TENSOR_MAP_BYTES],
                               hd_error *err);

/* Loads a cubin, a fatbin, or PTX that ends in a zero. The library is an hd_kernel that cannot be launched;
 * give it and its kernels to hd_kernel_release, in any order. */
hd_status hd_library_load(hd_device *device, const hd_blob *image, hd_kernel **library, hd_error *err);
hd_status hd_library_kernel(hd_kernel *library, const char *symbol, hd_kernel **kernel, hd_error *err);

/* The functions below take any kernel, whether from a library or from hd_kernel_get. */

/* The CUfunction, or a library's CUmodule. */
uintptr_t hd_kernel_handle(const hd_kernel *kernel);
/* How many such blocks one multiprocessor runs at once. */
hd_status hd_kernel_occupancy(hd_kernel *kernel, int threads, uint32_t shared_bytes, int *blocks,
                              hd_error *err);
/* Gives how many clusters of that shape the device runs at once; or, with a `cluster` of NULL, the most
 * blocks that a cluster of such a launch can have. */
hd_status hd_kernel_cluster_occupancy(hd_kernel *kernel, const hd_launch_shape *shape,
                                      const uint32_t *cluster, int *count, hd_error *err);
/* Finds the offset and the size of a parameter. Returns 1 if the kernel has that parameter, 0 if not, and -1
 * if the driver, being older than CUDA 12.4, cannot say. */
int hd_kernel_parameter(hd_kernel *kernel, size_t index, size_t *offset, size_t *size);

typedef struct {
    bool cooperative;
    uint32_t cluster[3]; /* in blocks, or all 0 */
} hd_launch_options;

/* Launches as hd_kernel_launch does, but cooperatively or in clusters if `options` says so. */
hd_status hd_kernel_launch_with(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape,
                                const hd_launch_options *options, void **params, hd_error *err);

#endif
