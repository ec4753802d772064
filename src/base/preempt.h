/* preempt.h: ends work that never checks whether it should stop, by a signal that jumps out of it.
 *
 * This is how Ctrl-C ends a kernel's inner loop, where a check would slow every kernel. The signal is SIGURG.
 * Its handler is installed only when work must first be ended, and passes the signal on to the application's
 * handler.
 */
#ifndef HD_BASE_PREEMPT_H
#define HD_BASE_PREEMPT_H

#include <signal.h>

enum { HD_PREEMPT_SIGNAL = SIGURG };

/* Calls work(context), unless `*stop` is set. The work may be abandoned at any instruction, so it must take
 * no lock and allocate nothing. Only threads that last as long as the process may call this: the main one,
 * and the workers. */
void hd_run_preemptibly(void (*work)(const void *context), const void *context, const volatile int *stop);
/* Sets `*stop`, and abandons all work that hd_run_preemptibly is running with that flag. A signal's handler
 * may call this, if it blocks HD_PREEMPT_SIGNAL. */
void hd_preempt(volatile int *stop);

#endif
