/* error.h: how a failure travels. Whoever finds the problem describes it; callers only pass it up. */
#ifndef HD_BASE_ERROR_H
#define HD_BASE_ERROR_H

#include <stdarg.h>

#define HD_PRINTF(format_at, values_at) __attribute__((format(printf, format_at, values_at)))
#define HD_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef enum {
    HD_OK,
    HD_ERR_VALUE,       /* an argument that cannot be right: a launch shape, a size */
    HD_ERR_MEMORY,      /* out of host or device memory */
    HD_ERR_TYPING,      /* a kernel's types do not fit together */
    HD_ERR_UNSUPPORTED, /* a kernel uses Python that the kernel language lacks */
    HD_ERR_TOOLCHAIN,   /* NVRTC or cc is missing, or failed */
    HD_ERR_SUPPORT,     /* the GPU cannot be used at all: a broken driver, a forked child */
    HD_ERR_DRIVER,      /* a driver call failed; `code` is its CUresult */
    HD_ERR_CAPTURE,     /* it cannot be done while a graph is being captured, or cannot be captured */
    HD_ERR_GRADIENT,    /* it cannot be differentiated */
    HD_ERR_HOST,        /* a callback into Python failed, and its exception is pending */
    HD_ERR_INTERNAL,    /* a bug in heddle */
} hd_status;

/* The description of a failure. It needs no initialising, since only a failure writes it. */
typedef struct {
    hd_status status;
    int code;
    char text[2048];
} hd_error;

/* hd_fail and hd_failv fill `err`, with `code` zero, and return `status`. */
hd_status hd_fail(hd_error *err, hd_status status, const char *format, ...) HD_PRINTF(3, 4);
hd_status hd_failv(hd_error *err, hd_status status, const char *format, va_list values) HD_PRINTF(3, 0);

/* Returns from the calling function, with the call's status, if the call fails. */
#define HD_TRY(call)                \
    do {                            \
        hd_status status_ = (call); \
        if (status_ != HD_OK)       \
            return status_;         \
    } while (0)

#endif
