/* backend.h: what a backend does for the runtime. Pooling, caching and checking sit above it.
 *
 * Any thread may call any entry, several at once. A `handle` is the backend's own.
 */
#ifndef HD_RUNTIME_BACKEND_H
#define HD_RUNTIME_BACKEND_H

#include "base/file.h"
#include "runtime/graph.h"
#include "runtime/runtime.h"
#include "runtime/settings.h"

typedef enum { HD_HOST_TO_DEVICE, HD_DEVICE_TO_HOST, HD_DEVICE_TO_DEVICE } hd_direction;

/* Whether a range of host memory is pinned. The driver refuses a copy that is only partly in pinned
 * memory. */
typedef enum { HD_PAGEABLE, HD_PINNED, HD_PARTLY_PINNED } hd_pinning;

/* A loaded binary. */
typedef struct {
    void *handle;
    const void *entry;
    uint32_t max_threads; /* in a block; a kernel that needs many registers gets fewer than the device's */
    uint32_t static_shared_bytes;
    _Atomic bool large_shared_allowed; /* it has opted in to more shared memory than the default limit */
    bool cooperative;
    _Atomic float pace;  /* on the CPU: see hd_job_run_paced */
    int file;            /* on the CPU: the library, kept open for a debugger, or -1 */
    const int *row_axis; /* on the CPU: the kernel's `kernel_row_axis`, or NULL; see base/kernel_abi.h */
    bool preemptible;    /* on the CPU: Ctrl-C may abandon it anywhere; see base/preempt.h */
    bool watched;        /* on the CPU: it is a checked kernel; see base/watch_abi.h */
} hd_module;

/* Whether the driver is capturing a stream. A barred one can take no work: its capture has failed, or it is
 * the default stream and a blocking one is being captured. */
typedef struct {
    enum { HD_LIVE, HD_CAPTURED, HD_BARRED } status;
    unsigned long long identity; /* of the capture */
    size_t nodes;
} hd_capture_state;

struct hd_node;

typedef struct {
    bool is_gpu; /* if not, the host can address its memory, and work is done when the call returns */

    /* Starts the backend, and counts its devices. A count of 0 means that there is no such hardware, and
     * `err` then says how we know. */
    hd_status (*start)(int *device_count, hd_error *err);
    /* Fills all of `info` but `ordinal` and `hardware`, which are given. */
    hd_status (*survey)(const hd_settings *settings, hd_device_info *info, hd_error *err);
    hd_status (*attribute)(const hd_settings *settings, int hardware, int attribute, int *value,
                           hd_error *err);
    hd_status (*open)(hd_device *device, hd_error *err); /* fills its `handle` */
    /* Only a GPU has `activate`, `active` and `profile`. `activate` makes the device's context the thread's
     * current one. `active` gives the `hardware` number of the current context, or -1. */
    void (*activate)(hd_device *device);
    int (*active)(void);
    hd_status (*profile)(hd_device *device, bool start, hd_error *err);
    hd_status (*wait)(hd_device *device, hd_error *err);
    hd_status (*free_bytes)(hd_device *device, size_t *bytes, hd_error *err);

    hd_status (*allocate)(hd_device *device, size_t size, char **address, hd_error *err);
    void (*free)(hd_device *device, char *address);
    /* Allocates pinned or managed memory, which the host reaches at `host`, and kernels at `address`. */
    hd_status (*allocate_shared)(hd_device *device, hd_memory_kind kind, unsigned flags, size_t size,
                                 char **host, char **address, hd_error *err);
    void (*free_shared)(hd_device *device, hd_memory_kind kind, char *host);
    hd_status (*pin)(hd_device *device, char *host, size_t size, char **address, hd_error *err);
    void (*unpin)(hd_device *device, char *host);
    void (*ipc_close)(hd_device *device, char *address);
    /* Finds what `pointer` points into. The caller has filled `info` as for pageable memory. */
    hd_status (*locate)(hd_device *device, const void *pointer, hd_pointer_info *info, hd_error *err);
    /* Copies bytes. The two sides do not overlap, and the source may be on another device. A pageable source
     * may be reused on return; any other host memory is in use until the stream has done the copy. */
    hd_status (*copy)(hd_stream *stream, hd_direction direction, char *to, const char *from, size_t size,
                      hd_error *err);
    hd_pinning (*pinning)(hd_device *device, const char *host, size_t size);
    /* Enables direct copies from the device `other`, where the hardware allows; otherwise the driver passes
     * them through the host. Only a GPU has it. */
    void (*reach)(hd_device *device, hd_device *other);

    hd_status (*stream_open)(hd_stream *stream, hd_error *err); /* fills its `handle` */
    hd_status (*stream_wait)(hd_stream *stream, hd_error *err);
    hd_status (*stream_query)(hd_stream *stream, bool *done, hd_error *err);
    /* Only a GPU has `stream_call` and `stream_describe`. `stream_call` has the driver call hd_callback_run
     * after the stream's work so far. */
    hd_status (*stream_call)(hd_stream *stream, hd_callback *callback, hd_error *err);
    hd_status (*stream_describe)(hd_stream *stream, bool *blocking, int *priority, hd_error *err);

    hd_status (*event_new)(hd_device *device, bool timing, void **handle, hd_error *err);
    void (*event_free)(hd_device *device, void *handle);
    hd_status (*event_record)(hd_stream *stream, void *handle, hd_error *err);
    /* Makes the stream's later work wait for the event. */
    hd_status (*event_precede)(hd_stream *stream, void *handle, hd_error *err);
    hd_status (*event_query)(hd_device *device, void *handle, bool *done, hd_error *err);
    hd_status (*event_wait)(hd_device *device, void *handle, hd_error *err);
    hd_status (*event_elapsed)(hd_device *device, void *start, void *end, float *milliseconds, hd_error *err);

    /* Hashes all that shapes a binary besides its hd_source: the compiler, its options and the target. It
     * does not run the compiler. */
    hd_status (*identify)(hd_device *device, hd_hash *identity, hd_error *err);
    hd_status (*compile)(hd_device *device, const hd_source *source, hd_blob *binary, hd_error *err);
    bool (*lacks_vectors)(void); /* only the CPU has it; see hd_device_needs_lone_threads */
    hd_status (*assembly)(hd_device *device, const hd_source *source, hd_blob *text, hd_error *err);
    hd_status (*load)(hd_device *device, const hd_blob *binary, const char *entry, hd_module *module,
                      hd_error *err);
    void (*unload)(hd_device *device, hd_module *module);
    hd_status (*resident_blocks)(hd_device *device, hd_module *module, uint32_t threads,
                                 uint32_t shared_bytes, uint32_t *blocks, hd_error *err);
    /* Launches a kernel, with a shape that the runtime has checked already. */
    hd_status (*launch)(hd_stream *stream, hd_module *module, const hd_launch_shape *shape, void **params,
                        hd_error *err);
    /* Only a GPU has graphs. `graph_build` fills the graph's `executable`. */
    hd_status (*graph_build)(hd_graph *graph, hd_error *err);
    hd_status (*graph_launch)(const hd_graph *graph, hd_stream *stream, hd_error *err);
    void (*graph_free)(hd_graph *graph);
    /* Only a GPU has the driver's captures. Asking for the state never spoils one. */
    hd_capture_state (*capture_state)(hd_stream *stream, bool counts_nodes);
    hd_status (*capture_begin)(hd_stream *stream, hd_error *err);
    /* Gives the driver's graph, for `native_free`; or NULL if nothing was captured. */
    hd_status (*capture_end)(hd_stream *stream, void **native, hd_error *err);
    void (*native_free)(hd_device *device, void *native);
    /* Has the driver call `expire`, on a thread of its own, once the captured graph can never run again. */
    hd_status (*capture_attach)(hd_stream *stream, hd_release *expire, void *context, hd_error *err);
    /* Adds the node's work to the captured graph, as the stream's next. */
    hd_status (*capture_add)(hd_stream *stream, const struct hd_node *node, hd_error *err);
} hd_backend;

extern const hd_backend hd_cuda_backend, hd_cpu_backend;

/* One of a compiler's options, and the sources that get it. */
typedef struct {
    enum {
        HD_ALWAYS,
        HD_IF_OPTIMIZED,
        HD_IF_UNOPTIMIZED,
        HD_IF_BULKY, /* the source is optimised, but with `bulky` set */
        HD_IF_FASTMATH,
        HD_IF_LINEINFO,
        HD_IF_RELOCATABLE,
        HD_IF_LTO
    } when;
    const char *text;
} hd_option;

/* Writes into `texts` the options that apply to `source`, and returns how many they are. */
int hd_options_select(const hd_option *options, int count, const hd_source *source, const char **texts);
/* Adds all the options to `identity`, so that a change to the table gives new keys in the cache. */
void hd_options_identify(const hd_option *options, int count, hd_hash *identity);

#endif
