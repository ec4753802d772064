/* The CPU's launches are timed by the clock. A GPU's are timed by a pair of events, and nothing waits for
 * those: now and then a launch reads the pairs that have passed, and keeps them for reuse. The driver holds
 * only so much pending work, which bounds their number. */
#include "runtime/profile.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "runtime/recording.h"

#include <stdlib.h>
#include <unistd.h>

enum { FEWEST_TO_SWEEP = 64, NAP_MICROSECONDS = 100 };
static const double UNTIMED = -1;

typedef struct {
    hd_charge charge;
    hd_device *device;
    uint64_t number;
} entry;

/* A launch on a GPU whose time has yet to be read. It has a reference to its label. */
typedef struct sample {
    struct sample *next;
    entry launch;
    void *start, *end;
} sample;

atomic_int hd_running_profiles;
static _Atomic uint64_t launch_count;

/* Guards the profiles that are running, and `books`. Its holder never waits for work or for the GIL. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    hd_profile *running;
    sample *pending, *spare;
    size_t pending_count, left_by_sweep;
} books;

static void lock_books(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_books(void)
{
    pthread_mutex_unlock(&lock);
}

/* The samples are abandoned, since a child may not touch its parent's events. */
static void after_fork_in_child(void)
{
    books = (__typeof__(books)){0};
    hd_running_profiles = 0;
    unlock_books();
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(lock_books, unlock_books, after_fork_in_child);
}

static bool covers(const hd_profile *profile, const entry *launch)
{
    return launch->number >= profile->first && launch->number < profile->end;
}

/* NULL if memory has run out. */
static hd_account *account_for(hd_profile *profile, const entry *launch)
{
    hd_label *label = launch->charge.label;
    hd_account **link = &profile->accounts[label->identity.low % HD_PROFILE_BUCKETS];
    while (*link &&
           ((*link)->device != launch->device || !hd_hash_equal((*link)->label->identity, label->identity)))
        link = &(*link)->next;
    if (!*link && (*link = malloc(sizeof **link)))
        **link = (hd_account){.label = hd_label_retain(label), launch->device};
    return *link;
}

static void charge_to(hd_profile *profile, const entry *launch, double seconds)
{
    hd_account *account = covers(profile, launch) ? account_for(profile, launch) : NULL;
    if (!account)
        return;
    account->launches++;
    account->staged += launch->charge.staged;
    if (seconds == UNTIMED) {
        account->untimed++;
    } else {
        account->seconds += seconds;
        account->bytes += launch->charge.bytes;
    }
}

static void charge_to_all(const entry *launch, double seconds)
{
    for (hd_profile *profile = books.running; profile; profile = profile->next)
        charge_to(profile, launch, seconds);
}

static void free_sample(sample *s)
{
    hd_device *device = s->launch.device;
    if (s->start)
        device->backend->event_free(device, s->start);
    if (s->end)
        device->backend->event_free(device, s->end);
    free(s);
}

/* Returns whether the launch is over. One on a device that has failed is, but has no time. */
static bool read_sample(const sample *s, double *seconds)
{
    hd_device *device = s->launch.device;
    hd_error ignored;
    bool done;
    float milliseconds = 0;
    *seconds = UNTIMED;
    if (device->backend->event_query(device, s->end, &done, &ignored) != HD_OK)
        return true;
    if (done && device->backend->event_elapsed(device, s->start, s->end, &milliseconds, &ignored) == HD_OK)
        *seconds = milliseconds / 1e3;
    return done;
}

static void retire(sample **link)
{
    sample *s = *link;
    *link = s->next;
    books.pending_count--;
    hd_label_release(s->launch.charge.label);
    s->next = books.spare;
    books.spare = s;
}

/* It asks about every sample, so that a slow stream holds up no other. */
static void sweep(void)
{
    for (sample **link = &books.pending; *link;) {
        double seconds;
        if (read_sample(*link, &seconds)) {
            charge_to_all(&(*link)->launch, seconds);
            retire(link);
        } else {
            link = &(*link)->next;
        }
    }
    books.left_by_sweep = books.pending_count;
}

/* NULL if it has no events to give. */
static sample *take_sample(hd_device *device)
{
    lock_books();
    if (books.pending_count >= FEWEST_TO_SWEEP + 2 * books.left_by_sweep)
        sweep();
    sample **link = &books.spare;
    while (*link && (*link)->launch.device != device)
        link = &(*link)->next;
    sample *s = *link;
    if (s)
        *link = s->next;
    unlock_books();
    if (s || !(s = calloc(1, sizeof *s)))
        return s;
    hd_error ignored;
    s->launch.device = device;
    if (device->backend->event_new(device, true, &s->start, &ignored) == HD_OK &&
        device->backend->event_new(device, true, &s->end, &ignored) == HD_OK)
        return s;
    free_sample(s);
    return NULL;
}

/* Returns false if the last profile has stopped meanwhile. */
static bool add_pending(sample *s, entry launch)
{
    lock_books();
    bool wanted = books.running;
    if (wanted) {
        hd_label_retain(launch.charge.label);
        s->launch = launch;
        s->next = books.pending;
        books.pending = s;
        books.pending_count++;
    }
    unlock_books();
    return wanted;
}

static void charge_now(entry launch, double seconds)
{
    lock_books();
    charge_to_all(&launch, seconds);
    unlock_books();
}

/* The stream first takes on its waits for others, which are not the kernel's time. */
static hd_status time_on_gpu(hd_stream *stream, entry launch, hd_status (*run)(void *, hd_error *),
                             void *context, hd_error *err)
{
    const hd_backend *backend = stream->device->backend;
    hd_error ignored;
    sample *s = hd_stream_is_off_limits(stream) ? NULL : take_sample(stream->device);
    bool timed = s && hd_stream_before_work(stream, &ignored) == HD_OK &&
                 backend->event_record(stream, s->start, &ignored) == HD_OK;
    hd_status status = run(context, err);
    timed = timed && status == HD_OK && backend->event_record(stream, s->end, &ignored) == HD_OK;
    if (s && !(timed && add_pending(s, launch)))
        free_sample(s);
    if (!timed && status == HD_OK)
        charge_now(launch, UNTIMED);
    return status;
}

/* Threads take turns at a stream, so that no other thread's kernel comes between a pair of events. */
static hd_status take_turn_on_gpu(hd_stream *stream, entry launch, hd_status (*run)(void *, hd_error *),
                                  void *context, hd_error *err)
{
    void *paused = hd_pause_for_callbacks();
    while (atomic_exchange(&stream->being_timed, true)) {
        paused = paused ? paused : hd_interpreter_pause();
        usleep(1);
    }
    hd_status status = time_on_gpu(stream, launch, run, context, err);
    stream->being_timed = false;
    hd_interpreter_resume(paused);
    return status;
}

hd_status hd_profile_run(hd_stream *stream, hd_charge charge,
                         hd_status (*launch)(void *context, hd_error *err), void *context, hd_error *err)
{
    entry made = {charge, stream->device, launch_count++};
    if (stream->device->backend->is_gpu)
        return take_turn_on_gpu(stream, made, launch, context, err);
    int64_t start = hd_nanoseconds();
    hd_status status = launch(context, err);
    if (status == HD_OK || status == HD_ERR_HOST)
        charge_now(made, (double)(hd_nanoseconds() - start) / 1e9);
    return status;
}

void hd_profile_note_compiling(int64_t nanoseconds)
{
    lock_books();
    for (hd_profile *profile = books.running; profile; profile = profile->next)
        profile->compiling_seconds += profile->end == UINT64_MAX ? (double)nanoseconds / 1e9 : 0;
    unlock_books();
}

void hd_profile_start(hd_profile *profile)
{
    lock_books();
    *profile = (hd_profile){books.running, launch_count, .end = UINT64_MAX};
    books.running = profile;
    hd_running_profiles++;
    unlock_books();
}

static bool has_pending(const hd_profile *profile)
{
    sweep();
    const sample *s = books.pending;
    while (s && !covers(profile, &s->launch))
        s = s->next;
    return s;
}

static void free_samples(void)
{
    while (books.pending)
        retire(&books.pending);
    books.left_by_sweep = 0;
    while (books.spare) {
        sample *s = books.spare;
        books.spare = s->next;
        free_sample(s);
    }
}

static void withdraw(hd_profile *profile)
{
    hd_profile **link = &books.running;
    while (*link && *link != profile)
        link = &(*link)->next;
    if (!*link)
        return;
    *link = profile->next;
    hd_running_profiles--;
    for (const sample *s = books.pending; s; s = s->next)
        charge_to(profile, &s->launch, UNTIMED);
    if (!books.running)
        free_samples();
}

hd_status hd_profile_stop(hd_profile *profile, bool wait, hd_error *err)
{
    hd_status status = HD_OK;
    lock_books();
    profile->end = launch_count;
    while (has_pending(profile) && wait && status == HD_OK) {
        unlock_books();
        usleep(NAP_MICROSECONDS);
        status = hd_check_interrupts_if_due(err);
        lock_books();
    }
    withdraw(profile);
    unlock_books();
    return status;
}

void hd_profile_clear(hd_profile *profile)
{
    for (hd_account **list = profile->accounts; list < profile->accounts + HD_PROFILE_BUCKETS; list++) {
        while (*list) {
            hd_account *account = *list;
            *list = account->next;
            hd_label_release(account->label);
            free(account);
        }
    }
}
