/* shelter.h: keeps heddle's work from depending on the thread that happens to call it.
 *
 * That thread may have a stack of only 32 KiB, and may flush subnormal numbers to zero or round upward.
 * Sheltered work has enough stack and the default floating-point mode. It still runs on the calling thread,
 * so it may call the interpreter.
 */
#ifndef HD_BASE_SHELTER_H
#define HD_BASE_SHELTER_H

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* A kernel's local arrays alone may take 512 KiB. Compilers recurse, and NVRTC states no limit. */
enum { HD_STACK_TO_LAUNCH = 1 << 20, HD_STACK_TO_COMPILE = 4 << 20 };

/* Whether this thread already has `stack_bytes` of room and the default floating-point mode. It takes a few
 * nanoseconds. */
bool hd_is_sheltered(size_t stack_bytes);
/* Calls work(context, err) in the default floating-point mode, and on a spare stack if the thread's own has
 * less room than `stack_bytes`. Then it restores the caller's mode. The work must not longjmp out of it. */
hd_status hd_shelter(size_t stack_bytes, hd_status (*work)(void *context, hd_error *err), void *context,
                     hd_error *err);
/* Registers `tell`, for an interpreter that checks its depth by the stack pointer. A thread calls it with the
 * spare stack before it switches to that, and with NULL once it is back. */
void hd_announce_spare_stacks(void (*tell)(void *bottom, size_t size));
/* Keeps all work on its thread's own stack, for an interpreter that cannot run on any other. */
void hd_forbid_spare_stacks(void);
/* Registers a question that a thread asks before it switches. If the answer is yes, the work stays on the
 * thread's own stack, unless that is too small for even ordinary work. */
void hd_avoid_spare_stacks_when(bool (*is_risky)(void));

#endif
