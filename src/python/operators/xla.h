/* xla.h: the part of XLA's foreign function interface that heddle uses, as of its version 0.1.
 *
 * Within a major version XLA only adds fields, at the end of a structure, and each says how large it is.
 */
#ifndef HD_PYTHON_OPERATORS_XLA_H
#define HD_PYTHON_OPERATORS_XLA_H

#include <stddef.h>
#include <stdint.h>

enum { HD_XLA_MAJOR = 0, HD_XLA_MINOR = 1 };
enum { HD_XLA_METADATA_EXTENSION = 1, HD_XLA_CAPTURABLE = 1 };
enum { HD_XLA_UNKNOWN_ERROR = 2, HD_XLA_SCALAR_ATTRIBUTE = 3 };

typedef enum {
    HD_XLA_BOOL = 1,
    HD_XLA_INT8,
    HD_XLA_INT16,
    HD_XLA_INT32,
    HD_XLA_INT64,
    HD_XLA_UINT8,
    HD_XLA_UINT16,
    HD_XLA_UINT32,
    HD_XLA_UINT64,
    HD_XLA_FLOAT16,
    HD_XLA_FLOAT32,
    HD_XLA_FLOAT64,
    HD_XLA_COMPLEX64 = 15,
    HD_XLA_BFLOAT16,
    HD_XLA_TOKEN,
    HD_XLA_COMPLEX128,
} hd_xla_dtype;

typedef struct hd_xla_error hd_xla_error;
typedef struct hd_xla_context hd_xla_context;
typedef struct hd_xla_extension hd_xla_extension;

/* Most structures start with this. */
typedef struct {
    size_t size;
    hd_xla_extension *extension;
} hd_xla_head;

typedef struct {
    hd_xla_head head;
    int major, minor;
} hd_xla_version;

typedef struct {
    size_t size;
    hd_xla_version version;
    uint32_t traits;
} hd_xla_metadata;

struct hd_xla_extension {
    size_t size;
    int type;
    hd_xla_extension *next;
    hd_xla_metadata *metadata; /* only in an extension of that type */
};

typedef struct {
    hd_xla_head head;
    const char *message;
    int code;
} hd_xla_error_request;

typedef struct {
    hd_xla_head head;
    hd_xla_context *context;
    void *stream;
} hd_xla_stream_request;

typedef struct {
    hd_xla_head head;
    hd_xla_context *context;
    int32_t ordinal;
} hd_xla_device_request;

typedef struct {
    hd_xla_head head;
    hd_xla_version version;
    const void *internals;
    hd_xla_error *(*make_error)(hd_xla_error_request *request);
    void (*unused[3])(void);
    hd_xla_error *(*get_stream)(hd_xla_stream_request *request);
    void (*also_unused[12])(void);
    hd_xla_error *(*get_device)(hd_xla_device_request *request);
} hd_xla_api;

typedef struct {
    hd_xla_head head;
    hd_xla_dtype dtype;
    char *data;
    int64_t rank;
    const int64_t *shape;
} hd_xla_buffer;

typedef struct {
    hd_xla_head head;
    int64_t count;
    const int *kinds;
    const hd_xla_buffer *const *at;
} hd_xla_buffers;

typedef struct {
    hd_xla_dtype dtype;
    const void *value;
} hd_xla_scalar;

typedef struct {
    hd_xla_head head;
    int64_t count;
    const int *kinds;
    const void *names;
    const void *const *at;
} hd_xla_attributes;

typedef struct {
    hd_xla_head head;
    const hd_xla_api *api;
    hd_xla_context *context;
    int stage;
    hd_xla_buffers arguments, results;
    hd_xla_attributes attributes;
} hd_xla_call;

typedef hd_xla_error *hd_xla_handler(hd_xla_call *call);

#endif
