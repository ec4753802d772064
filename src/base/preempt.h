/* preempt.h: ends work that never looks whether it should stop, by a signal that jumps out of it.
 *
 * This is how Ctrl-C ends a kernel's inner loop, where a look would cost every kernel time. The signal is
 * SIGURG. Its handler is set only when work must first be ended, and passes the signal on to the program's.
 */
#ifndef HD_BASE_PREEMPT_H
#define HD_BASE_PREEMPT_H

#include <signal.h>

enum { HD_PREEMPT_SIGNAL = SIGURG };

/* Calls work(context), unless `*stop` is set. The work may be abandoned at any instruction, so it must take
 * no lock and allocate nothing. Only for threads that last as long as the process: the main one, and workers.
 */
void hd_run_preemptibly(void (*work)(const void *context), const void *context, const volatile int *stop);
/* Sets `*stop`, and abandons all work that runs under it. A signal's handler may call this, if it blocks
 * HD_PREEMPT_SIGNAL. */
void hd_preempt(volatile int *stop);

#endif
