/* dlpack.h: the binary interface of DLPack 1.3, declared from its specification. */
#ifndef HD_PYTHON_EXCHANGE_DLPACK_H
#define HD_PYTHON_EXCHANGE_DLPACK_H

#include <stdint.h>

enum { HD_DL_MAJOR = 1, HD_DL_MINOR = 3 };
enum { HD_DL_CPU = 1, HD_DL_CUDA = 2, HD_DL_PINNED = 3, HD_DL_MANAGED = 13 };
enum { HD_DL_INT, HD_DL_UINT, HD_DL_FLOAT, HD_DL_BFLOAT = 4, HD_DL_COMPLEX, HD_DL_BOOL, HD_DL_FIRST_FLOAT8 };
enum { HD_DL_READ_ONLY = 1, HD_DL_COPIED = 2 };

#define HD_DL_LEGACY_CAPSULE "dltensor"
#define HD_DL_CAPSULE "dltensor_versioned"
#define HD_DL_TABLE_CAPSULE "dlpack_exchange_api"
#define HD_DL_TABLE_ATTRIBUTE "__dlpack_c_exchange_api__"

typedef struct {
    uint32_t major, minor;
} hd_dl_version;

typedef struct {
    int32_t type, id;
} hd_dl_device;

typedef struct {
    uint8_t code, bits;
    uint16_t lanes;
} hd_dl_dtype;

typedef struct {
    void *data;
    hd_dl_device device;
    int32_t ndim;
    hd_dl_dtype dtype;
    int64_t *shape, *strides; /* strides count elements; NULL is C order */
    uint64_t byte_offset;
} hd_dl_tensor;

typedef struct hd_dl_legacy {
    hd_dl_tensor tensor;
    void *context;
    void (*deleter)(struct hd_dl_legacy *self); /* may be NULL */
} hd_dl_legacy;

/* Under another major version, only the first three members mean anything. */
typedef struct hd_dl_managed {
    hd_dl_version version;
    void *context;
    void (*deleter)(struct hd_dl_managed *self); /* may be NULL */
    uint64_t flags;
    hd_dl_tensor tensor;
} hd_dl_managed;

typedef void hd_dl_complain(void *context, const char *kind, const char *message);

/* The C exchange table. Each function returns 0 or -1, and none orders any stream. */
typedef struct hd_dl_table {
    hd_dl_version version;
    const struct hd_dl_table *older;
    int (*allocate)(hd_dl_tensor *prototype, hd_dl_managed **managed, void *context,
                    hd_dl_complain *complain);
    int (*from_object)(void *object, hd_dl_managed **managed);
    int (*to_object)(hd_dl_managed *managed, void **object); /* takes `managed` over */
    int (*describe)(void *object, hd_dl_tensor *tensor);     /* may be NULL */
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} hd_dl_table;

#endif
