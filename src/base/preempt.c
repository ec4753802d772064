#include "base/preempt.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

/* One for each thread that has run such work. The list only grows, so a signal's handler may read it. */
typedef struct runner {
    pthread_t thread;
    const volatile int *_Atomic stop; /* of the work that it is in, or NULL */
    atomic_bool signalled;            /* hd_preempt has sent it a signal that has yet to arrive */
    sigjmp_buf landing;
    struct runner *next;
} runner;

static runner *_Atomic runners;
static _Thread_local runner *own;
static struct sigaction programs_action;

static void after_fork_in_child(void)
{
    runners = own = NULL;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

static runner *enlist(void)
{
    runner *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->thread = pthread_self();
    while (!atomic_compare_exchange_weak(&runners, &self->next, self)) {
    }
    return own = self;
}

void hd_run_preemptibly(void (*work)(const void *context), const void *context, const volatile int *stop)
{
    runner *volatile self = own ? own : enlist();
    if (!self) {
        work(context);
        return;
    }
    if (!sigsetjmp(self->landing, 0)) {
        self->stop = stop; /* from here on hd_preempt finds us, and until here it has set what is read next */
        if (!*stop)
            work(context);
    }
    atomic_store_explicit(&self->stop, NULL, memory_order_release);
}

/* The program's handler may in turn pass the signal to the one that it replaced, which can be ours. */
static void pass_on(int number, siginfo_t *info, void *context)
{
    static atomic_flag passing = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&passing))
        return;
    if (programs_action.sa_flags & SA_SIGINFO)
        programs_action.sa_sigaction(number, info, context);
    else if (programs_action.sa_handler != SIG_DFL && programs_action.sa_handler != SIG_IGN)
        programs_action.sa_handler(number);
    atomic_flag_clear(&passing);
}

static void jump_out(int number, siginfo_t *info, void *context)
{
    for (runner *r = runners; r; r = r->next) {
        if (!pthread_equal(r->thread, pthread_self()))
            continue;
        const volatile int *stop = r->stop;
        bool is_ours = atomic_exchange(&r->signalled, false);
        if (stop && *stop)
            siglongjmp(r->landing, 1);
        if (is_ours) /* the work has ended by itself */
            return;
    }
    pass_on(number, info, context);
}

/* The handler does not return, so it must not block its signal. */
static void set_handler(void)
{
    struct sigaction before,
        action = {.sa_sigaction = jump_out, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART};
    sigaction(HD_PREEMPT_SIGNAL, NULL, &before);
    if (before.sa_sigaction == jump_out)
        return;
    programs_action = before;
    sigaction(HD_PREEMPT_SIGNAL, &action, NULL);
}

void hd_preempt(volatile int *stop)
{
    *stop = 1;
    atomic_thread_fence(memory_order_seq_cst);
    for (runner *r = runners; r; r = r->next) {
        if (r->stop != stop)
            continue;
        set_handler();
        r->signalled = true;
        pthread_kill(r->thread, HD_PREEMPT_SIGNAL);
    }
}
