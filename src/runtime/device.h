/* device.h: the inside of devices, streams and kernels, for the runtime's own files and the backends. */
#ifndef HD_RUNTIME_DEVICE_H
#define HD_RUNTIME_DEVICE_H

#include "runtime/backend.h"
#include "runtime/settings.h"

#include <pthread.h>
#include <stdatomic.h>

enum { HD_MAX_BLOCK_THREADS = 1024, HD_SIZE_CLASSES = 768 };

/* stream.c explains the clock, and what it is for work to be settled. */
struct hd_stream {
    hd_device *device;
    void *handle;
    uint64_t bit; /* stands for it in a set of streams, perhaps with others; 0 if its work is born settled */
    _Atomic uint64_t settled;
    bool in_use;
    hd_stream *next;
};

struct hd_kernel {
    hd_device *device;
    hd_module module;
    hd_hash key;
    atomic_int references;
    hd_kernel *next;
};

enum { HD_STAGE_BYTES = 4 << 20, HD_MOST_STAGES = 32 };

/* A pinned buffer. Its user records `event` after the last work that touches it. */
typedef struct hd_stage {
    char *bytes;
    void *event;
    struct hd_stage *next;
} hd_stage;

struct hd_device {
    const hd_backend *backend;
    const hd_settings *settings;
    void *handle;
    hd_device_info info;
    hd_stream default_stream;
    _Atomic uint64_t clock, settled;

    /* Guards all below, and each stream's `in_use`. Nobody waits for work, or compiles, while holding it. */
    pthread_mutex_t lock;

    hd_stream *streams;
    int stream_count, streams_in_use;
    bool relies_on_one_stream;
    void *fence; /* an event's handle */

    hd_memory *spare[HD_SIZE_CLASSES];
    hd_memory *returned; /* spare too, but exported: only a wait for the whole device settles these */
    size_t spare_bytes;

    hd_stage *stages; /* the spare ones, oldest first */
    int stage_count;

    hd_kernel *kernels;

    hd_fault *faults;
    void *faults_address;
};

/* `settings` must outlast the device. */
hd_status hd_device_open(const hd_backend *backend, const hd_settings *settings, int ordinal,
                         hd_device **device, hd_error *err);
hd_status hd_fail_after_fork(hd_error *err);

/* The streams that have used something, and the time of the latest use. All zeros is none. */
typedef struct {
    _Atomic uint64_t streams, time;
} hd_usage;

void hd_usage_add(hd_usage *usage, hd_stream *stream);
/* Whether all work from now on is sure to come after those uses. `busy` starts at 0, and saves asking about
 * one stream twice. Hold the device's lock. */
bool hd_usage_is_settled(hd_device *device, const hd_usage *usage, uint64_t *busy);
/* Makes `stream` wait for those uses, and says whether any may still be running. Hold the lock. */
hd_status hd_usage_join(const hd_usage *usage, hd_stream *stream, bool *pending, hd_error *err);
/* Settles all work so far without waiting for it, at the price of overlap between streams. Hold the lock. */
hd_status hd_device_fence(hd_device *device, hd_error *err);

/* Gives a buffer that no work is using. Rather than wait for one, it makes more, up to `wanted` in all. */
hd_status hd_stage_take(hd_device *device, int wanted, hd_stage **stage, hd_error *err);
void hd_stage_return(hd_device *device, hd_stage *stage);

/* False for the driver's per-thread stream, whose handle means another stream in each thread. */
static inline bool hd_stream_is_shareable(const hd_stream *stream)
{
    return (uintptr_t)stream->handle != 2;
}

/* Whether the disk cache has yet to see this device's compiler, so that a compile is surely coming. */
bool hd_device_cache_is_cold(hd_device *device);

#endif
