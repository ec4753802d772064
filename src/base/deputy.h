/* deputy.h: another thread does a caller's work, so that the caller is free to handle signals meanwhile. */
#ifndef HD_BASE_DEPUTY_H
#define HD_BASE_DEPUTY_H

#include "base/error.h"

/* Runs work(context, err) on another thread, waits for it, and returns its status. If a signal's handler
 * raises meanwhile, this calls hd_preempt(stop), which should make the work end soon, and fails with
 * HD_ERR_HOST. */
hd_status hd_delegate(hd_status (*work)(void *context, hd_error *err), void *context, volatile int *stop,
                      hd_error *err);

#endif
