/* api.h: what the files behind include/heddle.h share. A heddle_device is an hd_device by another name. */
#ifndef HD_API_API_H
#define HD_API_API_H

#include "export/format.h"
#include "runtime/device.h"

#include <heddle.h>

/* The calling thread's latest failure, which heddle_last_error describes. */
extern _Thread_local hd_error hd_api_error;
heddle_status hd_api_status(hd_status status);
/* Refuses a call that was given NULL for something that it needs. */
#define HD_API_NEEDS(given) \
    if (!(given))           \
    return hd_api_status(hd_fail(&hd_api_error, HD_ERR_VALUE, "%s was given a null pointer", __func__))
/* Checks that kernels can reach `size` bytes from `*start`, and replaces `*start` with the address that
 * kernels must use for it. */
hd_status hd_api_locate(hd_device *device, char **start, size_t size, hd_error *err);

/* Checks the arguments against the kernel's parameters, and fills `slots`. It clears `*ordinary` if they do
 * not allow an ordinary launch (export/format.h). */
hd_status hd_api_bind(hd_device *device, const hd_exported *kernel, const heddle_argument *arguments,
                      int count, uint64_t *slots, bool *ordinary, hd_error *err);

#endif
