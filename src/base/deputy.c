/* Deputies are not the pool's threads, which may all be busy with another caller's job. One that has finished
 * waits for the next caller, since starting a thread takes far longer than a small launch. */
#include "base/deputy.h"

#include "base/clock.h"
#include "base/interrupt.h"
#include "base/preempt.h"
#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

enum { NANOSECONDS_PER_NAP = 20000000 };

typedef struct deputy {
    sem_t asked, finished;
    hd_status (*work)(void *context, hd_error *err);
    void *context;
    hd_error *err;
    hd_status status;
    struct deputy *next;
} deputy;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static deputy *idle;
static int forks;

static void after_fork_in_child(void)
{
    pthread_mutex_init(&lock, NULL);
    idle = NULL;
    forks++;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static bool arrives_soon(sem_t *signal)
{
    for (int64_t deadline = hd_nanoseconds() + HD_SPIN_NANOSECONDS; sem_trywait(signal) != 0; sched_yield())
        if (hd_nanoseconds() > deadline)
            return false;
    return true;
}

static bool arrives_within_a_nap(sem_t *signal)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += NANOSECONDS_PER_NAP;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return sem_timedwait(signal, &until) == 0;
}

static void *serve(void *context)
{
    deputy *self = context;
    for (;;) {
        if (!arrives_soon(&self->asked) && sem_wait(&self->asked) != 0)
            continue;
        self->status = self->work(self->context, self->err);
        sem_post(&self->finished);
    }
    return NULL;
}

/* NULL if no thread can be started. */
static deputy *hire(void)
{
    pthread_mutex_lock(&lock);
    deputy *found = idle;
    idle = found ? found->next : NULL;
    pthread_mutex_unlock(&lock);
    if (found || !(found = calloc(1, sizeof *found)))
        return found;
    sem_init(&found->asked, 0, 0);
    sem_init(&found->finished, 0, 0);
    if (hd_start_worker(serve, found))
        return found;
    free(found);
    return NULL;
}

static void dismiss(deputy *done)
{
    pthread_mutex_lock(&lock);
    done->next = idle;
    idle = done;
    pthread_mutex_unlock(&lock);
}

hd_status hd_delegate(hd_status (*work)(void *context, hd_error *err), void *context, volatile int *stop,
                      hd_error *err)
{
    deputy *helper = hire();
    if (!helper)
        return work(context, err);
    helper->work = work;
    helper->context = context;
    helper->err = err;
    sem_post(&helper->asked);

    int forks_before = forks;
    bool raised = false;
    hd_error interruption; /* `err` is the deputy's until it has finished */
    for (bool done = arrives_soon(&helper->finished); !done && !arrives_within_a_nap(&helper->finished);) {
        if (!raised && (raised = hd_check_interrupts(&interruption) != HD_OK))
            hd_preempt(stop);
        if (forks != forks_before)
            return hd_fail(err, HD_ERR_HOST,
                           "a signal's handler forked, and the kernel went on in the parent");
    }
    hd_status status = helper->status;
    dismiss(helper);
    if (raised)
        *err = interruption;
    return raised ? HD_ERR_HOST : status;
}
