#include "base/interrupt.h"

#include "base/clock.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NANOSECONDS_BETWEEN_CHECKS = 20000000 };

static bool (*handler_has_raised)(void);
static _Thread_local enum { UNKNOWN, MAIN, OTHER } role;

static void after_fork_in_child(void)
{
    role = UNKNOWN;
}

void hd_interrupts_serve(bool (*has_raised)(void))
{
    handler_has_raised = has_raised;
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

bool hd_can_be_interrupted(void)
{
    if (role == UNKNOWN)
        role = syscall(SYS_gettid) == getpid() ? MAIN : OTHER;
    return handler_has_raised && role == MAIN;
}

hd_status hd_check_interrupts(hd_error *err)
{
    return hd_can_be_interrupted() && handler_has_raised() ? hd_fail(err, HD_ERR_HOST, "interrupted") : HD_OK;
}

hd_status hd_check_interrupts_if_due(hd_error *err)
{
    static int64_t due; /* only the main thread uses it */
    if (!hd_can_be_interrupted() || hd_nanoseconds() < due)
        return HD_OK;
    hd_status status = hd_check_interrupts(err);
    due = hd_nanoseconds() + NANOSECONDS_BETWEEN_CHECKS;
    return status;
}
