/* device.h: the inside of devices, streams and kernels, for the runtime's own files and the backends. */
#ifndef HD_RUNTIME_DEVICE_H
#define HD_RUNTIME_DEVICE_H

#include "runtime/backend.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct hd_capture hd_capture;

enum { HD_SIZE_CLASSES = 768, HD_UNPOOLED = -1 };

typedef enum {
    HD_DEFAULT_STREAM,
    HD_BLOCKING_STREAM,
    HD_NONBLOCKING_STREAM,
    HD_BORROWED_STREAM
} hd_stream_kind;

/* usage.c explains the device's clock, and what it means for work to be settled. All times are on that
 * clock. */
struct hd_stream {
    hd_device *device;
    void *handle;
    hd_stream_kind kind;
    int priority;
    uint64_t thread; /* the thread that it belongs to, if it is a per-thread stream */
    /* Its bit in a set of streams, which others may share. It is 0 on the CPU, whose work is never
     * pending. */
    uint64_t bit;
    /* The time up to which its work is known to be done, and the time at which it last waited for the default
     * stream. */
    _Atomic uint64_t done, caught_up;
    _Atomic uint64_t last_work; /* the time of its latest work, if it is non-blocking or borrowed */
    uint64_t ordered;           /* the time up to which the default stream waits for its work */
    /* If the stream is borrowed, an event that follows each piece of our work. We ask this in the stream's
     * place, since the stream may be gone. */
    void *tail;
    void *milestone;             /* an event that shows the progress of a stream that is never idle */
    uint64_t milestone_time;     /* when that was recorded; 0 while the event is not in the stream */
    atomic_bool being_timed;     /* a thread is between the two events of a profiled launch */
    hd_graph *_Atomic recording; /* the innermost graph that it records into, or NULL */
    hd_capture *_Atomic capture; /* another library's, as of our latest work on it; or NULL */
    atomic_bool exposed;         /* another library may have its handle */
    atomic_bool listening;       /* the driver is capturing it for us; see recording.c */
    int references;
    hd_stream *next;
};

struct hd_kernel {
    hd_device *device;
    hd_module module;
    hd_hash key;
    atomic_int references;
    hd_kernel *library; /* the library that it is a function of; then it is not in the device's list */
    hd_kernel *next;
};

/* The streams that have used something, a bit for each, and the time of the latest use. All zeros means no
 * use. */
typedef struct {
    _Atomic uint64_t streams, time;
} hd_usage;

/* Two bits in a set of streams are reserved. The unseen streams are other libraries', on which we cannot see
 * the work. */
enum { HD_DEFAULT_STREAM_BIT = 1, HD_UNSEEN_STREAMS_BIT = 2 };

struct hd_memory {
    hd_device *device;
    char *address, *host;
    size_t size, capacity; /* as asked for, and as allocated */
    hd_memory_kind kind;
    enum { HD_ALLOCATED, HD_REGISTERED, HD_IMPORTED, HD_WRAPPED, HD_ADOPTED } origin;
    int size_class; /* which of the pool's lists it returns to, or HD_UNPOOLED */
    _Atomic size_t references;
    hd_usage usage;
    _Atomic uint64_t visitors; /* a bit for each other device that has used it */
    /* The identities of the latest recording that took a use of it, and of the latest that missed one. */
    _Atomic uint64_t recorded_in, live_during;
    atomic_bool left_to_owner; /* see hd_memory_leave_to_owner */
    atomic_bool exposed;       /* see hd_memory_expose */
    hd_release *release;
    void *context;
    hd_memory *next;
};

enum { HD_STAGE_BYTES = 4 << 20, HD_MOST_STAGES = 32 };

/* A stage is a pinned buffer that pageable memory passes through. Its user records `event` after the last
 * work that touches it. */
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
    /* The clock; the time up to which all the device's work is known to be done; and the time up to which
     * non-blocking and borrowed streams must wait for the default stream before they take more work. */
    _Atomic uint64_t clock, done, owed;
    _Atomic uint64_t reached;        /* a bit for each device that it has asked for peer access to */
    _Atomic size_t bytes_downloaded; /* through stages, so far */
    _Atomic double bandwidth;        /* as hd_device_bandwidth found it, or 0 */
    atomic_bool may_print;           /* some kernel that was loaded may print */

    /* Guards all the fields below, and whatever is not atomic in a stream. Nobody waits for work, or
     * compiles, while holding it. */
    pthread_mutex_t lock;

    hd_stream *streams; /* all but the default one */
    int stream_count, blocking_streams_in_use;
    bool relies_on_one_stream; /* memory was reused because only one blocking stream was in use */
    void *fence;               /* an event, by which one stream is made to wait for another */

    hd_memory *spare[HD_SIZE_CLASSES]; /* the pool: a list of free blocks for each size class */
    hd_pool_stock stock;
    int deferrals;        /* the sum that hd_pool_defer keeps */
    hd_memory *postponed; /* blocks on their way back to the driver */

    /* What others own and we must keep alive until our work on it is done (held.c). The newest comes
     * first. */
    hd_memory *_Atomic held;
    unsigned holds_since_look; /* counts hd_stream_hold's calls, so that it seldom asks the driver */

    hd_stage *stages; /* the spare ones, newest first */
    int stage_count;

    hd_kernel *kernels;
    hd_kernel *_Atomic condition_kernel; /* it tests a graph's conditions */

    hd_graph *_Atomic recordings; /* those that are open */
    /* The streams that we listen on, and the blocking ones among them, which bar the default stream. */
    atomic_int listeners, default_barriers;
    hd_capture *_Atomic captures; /* other libraries' graphs that have our work */
    atomic_int expired_captures;

    hd_fault *faults;     /* the fault records, as the host addresses them */
    void *faults_address; /* the fault records, as kernels address them */
};

/* Opens a new device. `settings` must outlast it. */
hd_status hd_device_open(const hd_backend *backend, const hd_settings *settings, int ordinal, int hardware,
                         hd_device **device, hd_error *err);
/* Fails with HD_ERR_SUPPORT and the message for a forked child that uses its parent's GPU. */
hd_status hd_fail_after_fork(hd_error *err);

/* wait.c */

/* The number of streams' callbacks that have yet to return, on all devices. */
extern atomic_int hd_pending_callbacks;

/* Lets the interpreter's other threads run during a call that may wait. Hold no lock. */
void *hd_interpreter_pause(void);
void hd_interpreter_resume(void *paused);
/* Asks the interpreter's `is_capturing`. Hold no lock. */
bool hd_interpreter_is_capturing(hd_device *device);
/* The calling thread's number. Unlike a pthread_t, it is never given to a later thread. */
uint64_t hd_thread_number(void);
/* Pauses the interpreter if any callback is pending. Call it before adding work to a stream: one that waits
 * for a callback takes only so much more work, and the callback needs the interpreter. */
static inline void *hd_pause_for_callbacks(void)
{
    return hd_pending_callbacks ? hd_interpreter_pause() : NULL;
}
/* Takes the device's lock, and pauses the interpreter whenever it must wait. While callbacks are pending, the
 * lock's holder may have paused the interpreter, and need it back before it can unlock. */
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
/* Runs a callback, on the driver's thread, and marks that thread as being in one meanwhile. */
void hd_callback_run(hd_callback *callback, int status);
bool hd_is_callback_thread(void);
static inline bool hd_in_callback(void)
{
    return hd_pending_callbacks && hd_is_callback_thread();
}
/* Polls until `is_done(subject)`, and lets Ctrl-C end that. It returns at once on a thread that Ctrl-C cannot
 * reach, so a real wait must follow. */
hd_status hd_poll(bool (*is_done)(void *subject), void *subject, hd_error *err);
/* Does hd_stream_wait, and pauses the interpreter meanwhile. */
hd_status hd_stream_wait_politely(hd_stream *stream, hd_error *err);
/* Does hd_poll until the stream is idle. */
hd_status hd_stream_poll(hd_stream *stream, hd_error *err);

/* usage.c. The three functions in this group are called without the device's lock. */

/* Moves the clock on, and gives a time that is no earlier than any use so far. */
static inline uint64_t hd_device_tick(hd_device *device)
{
    return atomic_fetch_add(&device->clock, 1);
}
/* Raises `*counter` to `time`, unless it is later already. */
void hd_time_advance(_Atomic uint64_t *counter, uint64_t time);
/* Notes a use by `stream`, at the present time. */
void hd_usage_add(hd_usage *usage, hd_stream *stream);

/* Hold the device's lock for the functions from here to hd_stream_fence. */

/* Asks the driver whether the stream's work is done. For a borrowed stream it asks the `tail` event. */
bool hd_stream_is_idle(hd_stream *stream);
/* Whether all the uses are done. `*asked` starts at 0, and collects the streams that were found busy, so that
 * several calls ask the driver about each only once. */
bool hd_usage_is_done(hd_device *device, const hd_usage *usage, uint64_t *asked);
/* Returns whether the uses are settled. If so, it forgets those that are done, and readies the memory for a
 * new owner. `asked` is as for hd_usage_is_done. */
bool hd_usage_hand_over(hd_device *device, hd_usage *usage, uint64_t *asked);
/* Settles the uses without waiting, at the price of some overlap between streams. None may be on an unseen
 * stream. */
hd_status hd_usage_settle(hd_device *device, const hd_usage *usage, hd_error *err);
/* Makes `stream` wait for the uses on all but unseen streams, and says whether any may still be running. */
hd_status hd_usage_join(hd_device *device, const hd_usage *usage, hd_stream *stream, bool *pending,
                        hd_error *err);
/* Records `device->fence` on `stream`. */
hd_status hd_stream_fence(hd_stream *stream, hd_error *err);

/* The driver never captures the default stream. */
static inline bool hd_can_be_captured(const hd_stream *stream)
{
    return stream->kind != HD_DEFAULT_STREAM && stream->device->backend->capture_state;
}

/* capture.c: brings the stream's `capture` up to date. Hold no lock. */
hd_status hd_stream_notice_capture(hd_stream *stream, hd_error *err);
/* usage.c: what hd_stream_before_work does when it is more than nothing. */
hd_status hd_stream_prepare(hd_stream *stream, hd_error *err);

/* A backend calls hd_stream_before_work and hd_stream_after_work around each piece of work that touches
 * memory. */
static inline hd_status hd_stream_before_work(hd_stream *stream, hd_error *err)
{
    return stream->kind == HD_DEFAULT_STREAM && !stream->device->default_barriers
               ? HD_OK
               : hd_stream_prepare(stream, err);
}

static inline hd_status hd_stream_after_work(hd_stream *stream, hd_error *err)
{
    return stream->tail && !stream->capture ? stream->device->backend->event_record(stream, stream->tail, err)
                                            : HD_OK;
}

/* Makes an untimed event of the backend's `handle`, which it takes over, even if it fails. */
hd_status hd_event_adopt(hd_device *device, void *handle, hd_event **event, hd_error *err);

/* Makes a block with one reference, and no memory yet. */
hd_status hd_memory_blank(hd_device *device, hd_memory_kind kind, size_t size, hd_memory **memory,
                          hd_error *err);
/* Gives a list of blocks back to the driver, after a wait for the device. */
void hd_memory_dispose(hd_device *device, hd_memory *blocks);
/* Takes a block from the driver whose last reference is gone, to keep in the pool or to give back. */
void hd_pool_take_back(hd_memory *block);
/* Takes a wrapped block whose last reference is gone, and runs its release now, or holds it until its work is
 * done. */
void hd_memory_release_when_done(hd_memory *wrapped);

/* Gives a stage that no work is using. It makes more, up to `wanted` in all, rather than wait for one. If
 * other threads have every stage that there may be, it waits for one if that is `needed`, and otherwise gives
 * NULL. */
hd_status hd_stage_take(hd_device *device, int wanted, bool needed, hd_stage **stage, hd_error *err);
void hd_stage_return(hd_device *device, hd_stage *stage);

/* Whether several threads may give the stream work. It is false for the driver's per-thread stream, whose
 * handle means another stream in each thread. */
static inline bool hd_stream_is_shareable(const hd_stream *stream)
{
    return (uintptr_t)stream->handle != HD_STREAM_PER_THREAD;
}

/* Checks a launch's shape against the limits of the device and the kernel, and that the stream is of that
 * device. */
hd_status hd_launch_check(hd_kernel *kernel, const hd_stream *stream, const hd_launch_shape *shape,
                          hd_error *err);

/* Whether the disk cache has yet to see this device's compiler, so that a compile is surely coming. */
bool hd_device_cache_is_cold(hd_device *device);

/* kernel_cache.c: a hash of all in `source` that can alter the binary. */
hd_hash hd_source_key(const hd_source *source);

#endif
