#include "base/thread_pool.h"

#include "base/clock.h"
#include "base/preempt.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

enum {
    SHARES_PER_THREAD =
        8, /* a thread takes this fraction of its share of what is left, so the tail is fine */
    SHORT_JOB_NANOSECONDS = 15000,
    MOST_PARTS = 64,
    STACK_BYTES = 16 << 20, /* kernels keep their local arrays there */
};

/* On the stack of the thread that called hd_job_run. */
typedef struct posting {
    const hd_job *job;
    _Atomic uint64_t next_item;
    int vacancies;
    _Atomic uint64_t helpers;
    struct posting *next;
} posting;

static struct {
    pthread_mutex_t lock; /* guards all of this, and every change to a posting but `next_item` */
    pthread_cond_t posted, helper_left;
    posting *postings;
    _Atomic uint64_t postings_ever;
    int threads, numbered;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .helper_left = PTHREAD_COND_INITIALIZER};

static _Thread_local int own_number; /* from 1 for the pool's threads */

/* The child has none of the pool's threads, and none of those that posted jobs. */
static void after_fork_in_child(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.helper_left, NULL);
    pool.postings = NULL;
    pool.threads = pool.numbered = 0;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* Waits briefly for `counter` to change. It yields, since the thread that would change it may need this core.
 */
static void spin_while(const _Atomic uint64_t *counter, uint64_t value)
{
    int64_t deadline = hd_nanoseconds() + HD_SPIN_NANOSECONDS;
    while (*counter == value && hd_nanoseconds() < deadline)
        sched_yield();
}

static bool allocate_scratch(const hd_job *job, char **scratch)
{
    *scratch = NULL;
    return !job->scratch_bytes ||
           posix_memalign((void **)scratch, HD_SCRATCH_ALIGNMENT, job->scratch_bytes) == 0;
}

static void take_shares(const hd_job *job, _Atomic uint64_t *next, uint64_t last, uint64_t shares,
                        char *scratch)
{
    uint64_t first = *next;
    while (first < last) {
        uint64_t end = first + 1 + (last - first) / shares;
        if (atomic_compare_exchange_weak(next, &first, end)) {
            job->run(job->context, first, end, scratch);
            first = *next;
        }
    }
}

static void work_on(posting *post, char *scratch)
{
    const hd_job *job = post->job;
    take_shares(job, &post->next_item, job->count, (uint64_t)job->threads * SHARES_PER_THREAD, scratch);
}

/* Hold the lock. */
static posting *await_posting(void)
{
    for (bool spun = false;; spun = !spun) {
        for (posting *post = pool.postings; post; post = post->next)
            if (post->vacancies > 0 && post->next_item < post->job->count)
                return post;
        if (spun) {
            pthread_cond_wait(&pool.posted, &pool.lock);
        } else {
            uint64_t seen = pool.postings_ever;
            pthread_mutex_unlock(&pool.lock);
            spin_while(&pool.postings_ever, seen);
            pthread_mutex_lock(&pool.lock);
        }
    }
}

static void *help(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    own_number = ++pool.numbered;
    for (;;) {
        posting *post = await_posting();
        post->vacancies--;
        post->helpers++;
        pthread_mutex_unlock(&pool.lock);
        char *scratch;
        if (allocate_scratch(post->job, &scratch))
            work_on(post, scratch);
        free(scratch);
        pthread_mutex_lock(&pool.lock);
        if (--post->helpers == 0)
            pthread_cond_broadcast(&pool.helper_left);
    }
    return unused;
}

bool hd_start_worker(void *(*run)(void *context), void *context)
{
    sigset_t all, previous;
    sigfillset(&all);
    sigdelset(&all, HD_PREEMPT_SIGNAL);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    fenv_t callers; /* a new thread inherits it */
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, run, context) == 0;
    fesetenv(&callers);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

static void run_with_helpers(const hd_job *job, int helpers, char *scratch)
{
    posting post = {.job = job, .vacancies = helpers};
    pthread_mutex_lock(&pool.lock);
    while (pool.threads < helpers && hd_start_worker(help, NULL))
        pool.threads++;
    post.next = pool.postings;
    pool.postings = &post;
    bool wake_all = helpers >= pool.threads;
    pthread_mutex_unlock(&pool.lock);
    pool.postings_ever++;
    if (wake_all)
        pthread_cond_broadcast(&pool.posted);
    for (int i = 0; !wake_all && i < helpers; i++)
        pthread_cond_signal(&pool.posted);

    work_on(&post, scratch);

    for (uint64_t left = post.helpers, before = left + 1; left && left < before; left = post.helpers) {
        spin_while(&post.helpers, left);
        before = left;
    }
    pthread_mutex_lock(&pool.lock);
    posting **link = &pool.postings;
    while (*link != &post)
        link = &(*link)->next;
    *link = post.next;
    while (post.helpers)
        pthread_cond_wait(&pool.helper_left, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

/* Does ever more items at a time, until it turns out that the job is not short. Returns how many it did. */
static uint64_t run_while_short(const hd_job *job, char *scratch, int64_t *spent)
{
    int64_t start = hd_nanoseconds();
    uint64_t done = 0;
    while (done < job->count && *spent < 2 * (int64_t)SHORT_JOB_NANOSECONDS) {
        uint64_t end = 4 * done + 1 < job->count ? 4 * done + 1 : job->count;
        job->run(job->context, done, end, scratch);
        done = end;
        *spent = hd_nanoseconds() - start;
    }
    return done;
}

static void run_all(const hd_job *job, char *scratch)
{
    int threads = job->count < (uint64_t)job->threads ? (int)job->count : job->threads;
    if (threads > 1)
        run_with_helpers(job, threads - 1, scratch);
    else
        job->run(job->context, 0, job->count, scratch);
}

static hd_status out_of_scratch(const hd_job *job, hd_error *err)
{
    return hd_fail(err, HD_ERR_MEMORY, "out of host memory: a block needs %zu bytes", job->scratch_bytes);
}

hd_status hd_job_run(const hd_job *job, hd_error *err)
{
    char *scratch;
    if (!allocate_scratch(job, &scratch))
        return out_of_scratch(job, err);
    run_all(job, scratch);
    free(scratch);
    return HD_OK;
}

/* Each thread starts on the same part of every such job, which its cache may still hold, then helps the
 * others. */
typedef struct {
    const hd_job *job;
    int count;
    _Atomic int64_t spent; /* by all threads, without their waking */
    struct {
        _Alignas(HD_SCRATCH_ALIGNMENT) _Atomic uint64_t next;
        uint64_t end;
    } parts[MOST_PARTS];
} division;

static void work_on_parts(const void *context, uint64_t unused_first, uint64_t unused_end, char *scratch)
{
    division *d = *(division *const *)context;
    int64_t start = hd_nanoseconds();
    for (int i = 0; i < d->count; i++) {
        int part = (own_number + i) % d->count;
        take_shares(d->job, &d->parts[part].next, d->parts[part].end, SHARES_PER_THREAD, scratch);
    }
    d->spent += hd_nanoseconds() - start;
}

/* Returns the nanoseconds that the work took. */
static int64_t run_in_parts(const hd_job *job, uint64_t first, char *scratch)
{
    uint64_t left = job->count - first,
             threads = left < (uint64_t)job->threads ? left : (uint64_t)job->threads;
    division d = {job, .count = threads < MOST_PARTS ? (int)threads : MOST_PARTS}, *context = &d;
    uint64_t each = left / (uint64_t)d.count, longer = left % (uint64_t)d.count;
    for (int i = 0; i < d.count; i++) {
        d.parts[i].next = first;
        d.parts[i].end = first += each + ((uint64_t)i < longer);
    }
    run_all(&(hd_job){work_on_parts, &context, threads, job->scratch_bytes, job->threads}, scratch);
    return d.spent;
}

hd_status hd_job_run_paced(const hd_job *job, _Atomic float *pace, double units, hd_error *err)
{
    if (job->count == 1 || job->threads == 1)
        return hd_job_run(job, err);
    char *scratch;
    if (!allocate_scratch(job, &scratch))
        return out_of_scratch(job, err);
    units *= (double)job->count;
    double expected = *pace * units;
    int64_t spent = 0;
    uint64_t done =
        expected > 0 && expected < SHORT_JOB_NANOSECONDS ? run_while_short(job, scratch, &spent) : 0;
    if (done < job->count)
        spent += run_in_parts(job, done, scratch);
    atomic_store_explicit(pace, (float)((double)spent / units), memory_order_relaxed);
    free(scratch);
    return HD_OK;
}
