/* interrupt.h: how long work lets the interpreter that called it handle signals, such as Ctrl-C's. */
#ifndef HD_BASE_INTERRUPT_H
#define HD_BASE_INTERRUPT_H

#include "base/error.h"

#include <stdbool.h>

/* Registers the interpreter's `has_raised`, which runs the handlers of the signals that have arrived, and
 * says whether one raised an exception. Call this once, before anything else, or not at all. */
void hd_interrupts_serve(bool (*has_raised)(void));
/* Whether there is an interpreter and this is its main thread, the only one that handles signals. */
bool hd_can_be_interrupted(void);
/* Runs the handlers of the signals that have arrived, and fails with HD_ERR_HOST if one raised. A handler may
 * do anything, so hold no lock. */
hd_status hd_check_interrupts(hd_error *err);
/* Calls hd_check_interrupts if enough time has passed since it last did. Busy loops use this, since a check
 * may have to wait for the interpreter's lock. */
hd_status hd_check_interrupts_if_due(hd_error *err);

#endif
