/* heddle.h: runs kernels that `kernel.export` has saved, on a GPU or the CPU, with no Python.
 *
 * Any thread may call any function. All work is ordered on the device's default stream.
 */
#ifndef HEDDLE_H
#define HEDDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
    HEDDLE_OK = 0,
    HEDDLE_ERROR_ARGUMENT = 1, /* an argument or a setting that cannot be right */
    HEDDLE_ERROR_MEMORY = 2,   /* out of host or device memory */
    HEDDLE_ERROR_FILE = 3,     /* unreadable, damaged, or of a later format */
    HEDDLE_ERROR_COMPILER = 4, /* NVRTC or the C compiler is missing, or failed */
    HEDDLE_ERROR_DEVICE = 5,   /* the GPU or its driver failed */
    HEDDLE_ERROR_KERNEL = 6    /* a kernel raised an exception; the device is still usable */
} heddle_status;

/* Describes the calling thread's latest failure. Its next failure overwrites the text. */
const char *heddle_last_error(void);

/* A GPU, or the CPU if there is none. It lasts as long as the process. */
typedef struct heddle_device heddle_device;

/* Gives the device with this number, counting from 0. */
heddle_status heddle_device_open(int ordinal, heddle_device **device);
const char *heddle_device_name(const heddle_device *device);
int heddle_device_is_gpu(const heddle_device *device);
/* Waits for all work so far, and reports what its kernels raised. */
heddle_status heddle_synchronize(heddle_device *device);

/* Allocates device memory. A size of 0 gives NULL. */
heddle_status heddle_allocate(heddle_device *device, size_t size, void **memory);
/* Waits for the device's work, and then frees the memory. `memory` may be NULL. */
void heddle_free(heddle_device *device, void *memory);
/* A copy returns when it is done, and reports what kernels raised, as heddle_synchronize does. */
heddle_status heddle_copy_to_device(heddle_device *device, void *to, const void *from, size_t size);
heddle_status heddle_copy_to_host(heddle_device *device, void *to, const void *from, size_t size);

typedef struct heddle_kernel heddle_kernel;

/* Checks the file, and compiles the kernel for `device` unless the disk cache has it. */
heddle_status heddle_kernel_load(heddle_device *device, const char *path, heddle_kernel **kernel);
/* Frees a kernel, even if its launches are still running. `kernel` may be NULL. */
void heddle_kernel_free(heddle_kernel *kernel);

/* A number or an array. A launch checks it against the kernel's signature. */
typedef struct {
    const char *dtype;      /* NumPy's name, such as "float32" */
    const void *data;       /* a number, on the host; or an array's first element, on the device */
    int ndim;               /* 0 for a number */
    const int64_t *shape;   /* NULL for a number, and only for a number */
    const int64_t *strides; /* in bytes; NULL for C order */
} heddle_argument;

/* Launches as Python's `kernel[grid, block, 0, shared_bytes](*arguments)` does, with `count` arguments. On a
 * GPU it returns before the kernel has run. */
heddle_status heddle_launch(heddle_kernel *kernel, const uint32_t grid[3], const uint32_t block[3],
                            uint32_t shared_bytes, const heddle_argument *arguments, int count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
