#include "backends/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

enum {
    SHARES_PER_THREAD =
        8, /* a thread takes this fraction of its share of what is left, so the tail is fine */
    SPIN_NANOSECONDS = 50000, /* about what it costs to sleep and be woken */
    SHORT_JOB_NANOSECONDS = 15000,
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
    int threads;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .helper_left = PTHREAD_COND_INITIALIZER};

/* The child has none of the pool's threads, and none of those that posted jobs. */
static void after_fork_in_child(void)
{
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.helper_left, NULL);
    pool.postings = NULL;
    pool.threads = 0;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Waits briefly for `counter` to change. It yields, since the thread that would change it may need this core.
 */
static void spin_while(const _Atomic uint64_t *counter, uint64_t value)
{
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    while (*counter == value && nanoseconds() < deadline)
        sched_yield();
}

static bool allocate_scratch(const hd_job *job, char **scratch)
{
    *scratch = NULL;
    return !job->scratch_bytes ||
           posix_memalign((void **)scratch, HD_SCRATCH_ALIGNMENT, job->scratch_bytes) == 0;
}

static void work_on(posting *post, char *scratch)
{
    const hd_job *job = post->job;
    uint64_t first = post->next_item;
    while (first < job->count) {
        uint64_t end = first + 1 + (job->count - first) / ((uint64_t)job->threads * SHARES_PER_THREAD);
        if (atomic_compare_exchange_weak(&post->next_item, &first, end)) {
            job->run(job->context, first, end, scratch);
            first = post->next_item;
        }
    }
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

/* They block every signal, so that those reach the program's own threads. Hold the lock. */
static void start_threads(int wanted)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t thread;
    while (pool.threads < wanted && pthread_create(&thread, &attributes, help, NULL) == 0)
        pool.threads++;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void run_with_helpers(const hd_job *job, uint64_t first, int helpers, char *scratch)
{
    posting post = {.job = job, .next_item = first, .vacancies = helpers};
    pthread_mutex_lock(&pool.lock);
    if (pool.threads < helpers)
        start_threads(helpers);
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
    int64_t start = nanoseconds();
    uint64_t done = 0;
    while (done < job->count && *spent < 2 * (int64_t)SHORT_JOB_NANOSECONDS) {
        uint64_t end = 4 * done + 1 < job->count ? 4 * done + 1 : job->count;
        job->run(job->context, done, end, scratch);
        done = end;
        *spent = nanoseconds() - start;
    }
    return done;
}

static void run_from(const hd_job *job, uint64_t first, char *scratch)
{
    uint64_t left = job->count - first;
    int threads = left < (uint64_t)job->threads ? (int)left : job->threads;
    if (threads > 1)
        run_with_helpers(job, first, threads - 1, scratch);
    else
        job->run(job->context, first, job->count, scratch);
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
    run_from(job, 0, scratch);
    free(scratch);
    return HD_OK;
}

/* The time that all threads have spent on a job's items, which leaves out their waking. */
typedef struct {
    const hd_job *job;
    _Atomic int64_t spent;
} stopwatch;

static void run_timed(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    stopwatch *watch = *(stopwatch *const *)context;
    int64_t start = nanoseconds();
    watch->job->run(watch->job->context, first, end, scratch);
    watch->spent += nanoseconds() - start;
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
    stopwatch watch = {job, spent}, *context = &watch;
    if (done < job->count)
        run_from(&(hd_job){run_timed, &context, job->count, job->scratch_bytes, job->threads}, done, scratch);
    atomic_store_explicit(pace, (float)((double)watch.spent / units), memory_order_relaxed);
    free(scratch);
    return HD_OK;
}
