/* device.h: the inside of devices, streams and kernels, for the runtime's own files and the backends. */
#ifndef HD_RUNTIME_DEVICE_H
#define HD_RUNTIME_DEVICE_H

#include "runtime/backend.h"

#include <pthread.h>
#include <stdatomic.h>

enum { HD_SIZE_CLASSES = 768, HD_UNPOOLED = -1 };

typedef enum {
    HD_DEFAULT_STREAM,
    HD_BLOCKING_STREAM,
    HD_NONBLOCKING_STREAM,
    HD_BORROWED_STREAM
} hd_stream_kind;

/* usage.c explains the clock and the times. */
struct hd_stream {
    hd_device *device;
    void *handle;
    hd_stream_kind kind;
    int priority;
    uint64_t thread; /* whose it is, if it is a per-thread stream */
    uint64_t bit;    /* stands for it in a set of streams, perhaps with others; 0 if its work is born done */
    _Atomic uint64_t done, caught_up;
    _Atomic uint64_t last_work; /* noted only if it does not wait for the default stream */
    uint64_t ordered;
    void *tail; /* if it is borrowed, an event that follows each piece of our work, and stands in for it */
    void *milestone;
    uint64_t milestone_time; /* 0 while the event is not in the stream */
    int references;
    hd_stream *next;
};

struct hd_kernel {
    hd_device *device;
    hd_module module;
    hd_hash key;
    atomic_int references;
    hd_kernel *library; /* that it is a function of, if it is not in the device's list */
    hd_kernel *next;
};

/* The streams that have used something, and the time of the latest use. All zeros is none. */
typedef struct {
    _Atomic uint64_t streams, time;
} hd_usage;

/* Two bits in a set of streams are taken. The second stands for all that we cannot see. */
enum { HD_DEFAULT_STREAM_BIT = 1, HD_UNSEEN_STREAMS_BIT = 2 };

struct hd_memory {
    hd_device *device;
    char *address, *host;
    size_t size, capacity;
    hd_memory_kind kind;
    enum { HD_ALLOCATED, HD_REGISTERED, HD_IMPORTED, HD_WRAPPED } origin;
    int size_class;
    _Atomic size_t references;
    hd_usage usage;
    _Atomic uint64_t visitors; /* a bit for each other device that has used it */
    hd_release *release;
    void *context;
    hd_memory *next;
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
    _Atomic uint64_t clock, done, owed;
    _Atomic uint64_t reached;        /* a bit for each device that it has asked for peer access to */
    _Atomic size_t bytes_downloaded; /* through stages, so far */
    atomic_bool may_print;           /* whether any of its kernels may */

    /* Guards all below, and what is not atomic in a stream. Nobody waits for work, or compiles, while holding
     * it. */
    pthread_mutex_t lock;

    hd_stream *streams; /* all but the default one */
    int stream_count, blocking_streams_in_use;
    bool relies_on_one_stream;
    void *fence; /* an event's handle */

    hd_memory *spare[HD_SIZE_CLASSES];
    hd_pool_stock stock;
    int deferrals;
    hd_memory *postponed; /* blocks on their way back to the driver */

    hd_memory *_Atomic held; /* each waits for its work, to be released; newest first */
    unsigned holds_since_look;

    hd_stage *stages; /* the spare ones, newest first */
    int stage_count;

    hd_kernel *kernels;

    hd_fault *faults;
    void *faults_address;
};

/* `settings` must outlast the device. */
hd_status hd_device_open(const hd_backend *backend, const hd_settings *settings, int ordinal, int hardware,
                         hd_device **device, hd_error *err);
hd_status hd_fail_after_fork(hd_error *err);

/* wait.c */

extern atomic_int hd_pending_callbacks;

/* Lets the interpreter's other threads run during a call that may wait. Hold no lock. */
void *hd_interpreter_pause(void);
void hd_interpreter_resume(void *paused);
/* A stream that waits for a callback takes only so much more work, and the callback needs the interpreter. */
static inline void *hd_pause_for_callbacks(void)
{
    return hd_pending_callbacks ? hd_interpreter_pause() : NULL;
}
/* So the lock's holder may have paused the interpreter, and need it back before it unlocks. */
void hd_device_lock_politely(hd_device *device);
static inline void hd_device_lock(hd_device *device)
{
    if (hd_pending_callbacks)
        hd_device_lock_politely(device);
    else
        pthread_mutex_lock(&device->lock);
}
static inline void hd_device_unlock(hd_device *device)
{
    pthread_mutex_unlock(&device->lock);
}
void hd_callback_run(hd_callback *callback, int status);
bool hd_is_callback_thread(void);
static inline bool hd_in_callback(void)
{
    return hd_pending_callbacks && hd_is_callback_thread();
}
/* Returns once `is_done(subject)`, or at once if Ctrl-C could not reach this thread. A real wait must follow.
 */
hd_status hd_poll(bool (*is_done)(void *subject), void *subject, hd_error *err);
hd_status hd_stream_poll(hd_stream *stream, hd_error *err);

/* usage.c. Hold the device's lock for all but the first four. */

/* Moves the clock on, and gives a time that is no earlier than any use so far. */
static inline uint64_t hd_device_tick(hd_device *device)
{
    return atomic_fetch_add(&device->clock, 1);
}
void hd_time_advance(_Atomic uint64_t *counter, uint64_t time);
void hd_usage_add(hd_usage *usage, hd_stream *stream);
hd_status hd_stream_catch_up(hd_stream *stream, hd_error *err);

/* Asks the driver, but never by a borrowed handle. */
bool hd_stream_is_idle(hd_stream *stream);
/* In these two, `asked` starts at 0, and saves asking the driver about one stream twice. */
bool hd_usage_is_done(hd_device *device, const hd_usage *usage, uint64_t *asked);
/* If those uses are settled, forgets the ones that are done, and readies the memory for a new owner. */
bool hd_usage_hand_over(hd_device *device, hd_usage *usage, uint64_t *asked);
/* Settles those uses without waiting, at the price of overlap between streams. None may be unseen. */
hd_status hd_usage_settle(hd_device *device, const hd_usage *usage, hd_error *err);
/* Makes `stream` wait for those uses that we can see, and says whether any may still be running. */
hd_status hd_usage_join(hd_device *device, const hd_usage *usage, hd_stream *stream, bool *pending,
                        hd_error *err);
/* Records `device->fence` on `stream`. */
hd_status hd_stream_fence(hd_stream *stream, hd_error *err);

/* A backend brackets each piece of work that touches memory with these two. */
static inline hd_status hd_stream_before_work(hd_stream *stream, hd_error *err)
{
    if (stream->kind < HD_NONBLOCKING_STREAM)
        return HD_OK;
    atomic_store_explicit(&stream->last_work, stream->device->clock, memory_order_relaxed);
    return stream->device->owed > stream->caught_up ? hd_stream_catch_up(stream, err) : HD_OK;
}

static inline hd_status hd_stream_after_work(hd_stream *stream, hd_error *err)
{
    return stream->tail ? stream->device->backend->event_record(stream, stream->tail, err) : HD_OK;
}

/* Makes a block with one reference, and no memory yet. */
hd_status hd_memory_blank(hd_device *device, hd_memory_kind kind, size_t size, hd_memory **memory,
                          hd_error *err);
/* Gives a list of blocks back to the driver, after a wait for the device. */
void hd_memory_dispose(hd_device *device, hd_memory *blocks);
/* What hd_memory_release does with a block that the driver gave, and with a wrapped one. */
void hd_pool_take_back(hd_memory *block);
void hd_memory_release_when_done(hd_memory *wrapped);

/* Gives a buffer that no work is using. Rather than wait for one, it makes more, up to `wanted` in all.
 * Unless it is `needed`, it is NULL where others hold every buffer that there may be. */
hd_status hd_stage_take(hd_device *device, int wanted, bool needed, hd_stage **stage, hd_error *err);
void hd_stage_return(hd_device *device, hd_stage *stage);

/* False for the driver's per-thread stream, whose handle means another stream in each thread. */
static inline bool hd_stream_is_shareable(const hd_stream *stream)
{
    return (uintptr_t)stream->handle != HD_STREAM_PER_THREAD;
}

hd_status hd_launch_check(const hd_kernel *kernel, const hd_stream *stream, const hd_launch_shape *shape,
                          hd_error *err);

/* Whether the disk cache has yet to see this device's compiler, so that a compile is surely coming. */
bool hd_device_cache_is_cold(hd_device *device);

#endif
