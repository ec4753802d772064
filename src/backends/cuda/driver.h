/* driver.h: NVIDIA's driver, loaded at run time, and its errors in our terms. */
#ifndef HD_BACKENDS_CUDA_DRIVER_H
#define HD_BACKENDS_CUDA_DRIVER_H

#include "backends/cuda/api.h"
#include "base/error.h"

#include <stdbool.h>

#define HD_AS_DRIVER_FIELD(name, suffix, parameters) hd_cu_result(*name) parameters;
typedef struct {
    bool has_green_contexts; /* whether the next functions are there */
    HD_GREEN_CONTEXT_FUNCTIONS(HD_AS_DRIVER_FIELD)
    HD_DRIVER_FUNCTIONS(HD_AS_DRIVER_FIELD)
    HD_UNCHECKED_DRIVER_FUNCTIONS(HD_AS_DRIVER_FIELD)
    /* These may be NULL before CUDA 12.4. */
    hd_cu_result (*cuFuncGetParamInfo)(hd_cu_function, size_t, size_t *, size_t *);
    hd_cu_result (*cuGraphAddNode)(hd_cu_graph_node *, hd_cu_graph, const hd_cu_graph_node *, size_t,
                                   hd_cu_conditional_node *);
    hd_cu_result (*cuGraphConditionalHandleCreate)(unsigned long long *, hd_cu_graph, hd_cu_context, unsigned,
                                                   unsigned);
    int version;         /* 12040 for CUDA 12.4 */
    bool left_in_parent; /* this is a forked child, which must not call any of the above */
} hd_driver_api;

/* Constant once hd_driver_start has found a device. */
extern hd_driver_api hd_driver;

/* Loads and initialises the driver, for hd_backend's `start`. Only one thread at a time may call it. */
hd_status hd_driver_start(int *device_count, hd_error *err);
/* Fills `err` for the `result` that the driver's function named `call` gave. */
hd_status hd_driver_fail(hd_cu_result result, const char *call, hd_error *err);
/* The number of a device whose GPU has `arch`. It is -1 if there is none, or the driver has not started.
 * Do not call it while a device is being opened, since it takes the same lock. */
int hd_driver_find_gpu(int arch);

#endif
