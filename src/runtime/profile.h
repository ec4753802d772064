/* profile.h: counts and times the launches of the whole process.
 *
 * A launch comes here by way of hd_stream_launch. Any thread may call
 * in, with or without the GIL, and profiles may overlap in any way. A failure to time a launch never fails
 * the launch. The child of a fork starts with no profile running.
 */
#ifndef HD_RUNTIME_PROFILE_H
#define HD_RUNTIME_PROFILE_H

#include "runtime/label.h"
#include "runtime/runtime.h"

#include <stdatomic.h>

/* What a launch adds to a profile, besides its time. */
typedef struct {
    hd_label *label;
    double bytes; /* an estimate of what it reads and writes; 0 if there is none */
    bool staged;  /* it was given host arrays, which had to be copied */
} hd_charge;

/* The totals for one label on one device. */
typedef struct hd_account {
    struct hd_account *next;
    hd_label *label;
    hd_device *device;
    int64_t launches, staged;
    int64_t untimed; /* of the launches, those that are not in `seconds` and `bytes` */
    double seconds, bytes;
} hd_account;

enum { HD_PROFILE_BUCKETS = 256 };

/* All zeros is a profile that has not started. Read it only once it has stopped. */
typedef struct hd_profile {
    struct hd_profile *next;
    uint64_t first, end; /* launches are numbered, and it has those in this range */
    double compiling_seconds;
    hd_account *accounts[HD_PROFILE_BUCKETS]; /* lists, by the label's identity */
} hd_profile;

extern atomic_int hd_running_profiles;

static inline bool hd_is_profiling(void)
{
    return __builtin_expect(atomic_load_explicit(&hd_running_profiles, memory_order_relaxed), 0);
}

void hd_profile_start(hd_profile *profile);
/* Stops the profile, if it is running. With `wait` it first waits for its launches, so release the GIL. It
 * stops even if Ctrl-C ends that wait, with HD_ERR_HOST. Launches that have not ended count as untimed. */
hd_status hd_profile_stop(hd_profile *profile, bool wait, hd_error *err);
/* Frees the accounts of a profile that is not running. */
void hd_profile_clear(hd_profile *profile);

/* Calls `launch`, which gives `stream` one kernel, and charges that to the running profiles. */
hd_status hd_profile_run(hd_stream *stream, hd_charge charge,
                         hd_status (*launch)(void *context, hd_error *err), void *context, hd_error *err);
void hd_profile_note_compiling(int64_t nanoseconds);

/* bandwidth.c: the bytes that the device's memory can move in a second, or 0 if that is not known. The first
 * call for the CPU measures it, which is slow: release the GIL. */
double hd_device_bandwidth(hd_device *device);

#endif
