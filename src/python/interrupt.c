/* Ctrl-C while a kernel runs on the CPU.
 *
 * Python's C handler only takes note of a signal, and the program's handler runs later, on the main thread.
 * The usual one is sure to raise, so the signal itself may stop the kernel. Any other, such as asyncio's,
 * must be run to find out, so the main thread then leaves the kernel to others.
 */
#include "python/host.h"

#include "base/interrupt.h"
#include "base/preempt.h"

#include <signal.h>

static volatile sig_atomic_t interrupted;
static void (*pythons_handler)(int);

static void note_interrupt(int number)
{
    pythons_handler(number);
    hd_preempt(&interrupted);
}

static bool raises_keyboard_interrupt(void)
{
    PyObject *module = PyImport_ImportModule("_signal");
    PyObject *usual = module ? PyObject_GetAttrString(module, "default_int_handler") : NULL;
    PyObject *current = usual ? PyObject_CallMethod(module, "getsignal", "i", SIGINT) : NULL;
    bool raises = current && current == usual;
    Py_XDECREF(current);
    Py_XDECREF(usual);
    Py_XDECREF(module);
    PyErr_Clear();
    return raises;
}

typedef enum { UNHEARD, STOPS_THE_KERNEL, ASKS_THE_HANDLER } reaction;

/* signal.signal puts Python's handler back, so ours is in place only while nothing has changed. */
static reaction listen_for_interrupts(void)
{
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    if (action.sa_handler == note_interrupt)
        return STOPS_THE_KERNEL;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN)
        return UNHEARD;
    if ((action.sa_flags & SA_SIGINFO) || (pythons_handler && action.sa_handler != pythons_handler) ||
        !raises_keyboard_interrupt())
        return ASKS_THE_HANDLER;
    pythons_handler = action.sa_handler;
    action.sa_handler = note_interrupt;
    sigaddset(&action.sa_mask, HD_PREEMPT_SIGNAL);
    return sigaction(SIGINT, &action, NULL) == 0 ? STOPS_THE_KERNEL : ASKS_THE_HANDLER;
}

static void react(reaction chosen)
{
    hd_stop_cpu_launches_at(chosen == STOPS_THE_KERNEL ? &interrupted : NULL);
    hd_attend_cpu_launches(chosen == ASKS_THE_HANDLER);
}

static hd_status run_on_main_thread(hd_status (*work)(void *context, hd_error *err), void *context,
                                    hd_error *err)
{
    static reaction current; /* a handler that runs during the work may launch kernels too */
    reaction outer = current, chosen = listen_for_interrupts();
    interrupted = 0;
    if (PyErr_CheckSignals() < 0)
        return hd_fail(err, HD_ERR_HOST, "interrupted");
    hd_status status;
    react(current = chosen);
    HD_WITHOUT_GIL(status, work(context, err));
    react(current = outer);
    if (chosen != STOPS_THE_KERNEL || !interrupted)
        return status;
    if (!PyErr_Occurred() && PyErr_CheckSignals() == 0)
        PyErr_SetNone(PyExc_KeyboardInterrupt);
    return hd_fail(err, HD_ERR_HOST, "interrupted");
}

hd_status hd_py_run_on_cpu(hd_status (*work)(void *context, hd_error *err), void *context, hd_error *err)
{
    if (hd_can_be_interrupted())
        return run_on_main_thread(work, context, err);
    hd_status status;
    HD_WITHOUT_GIL(status, work(context, err));
    return status;
}

typedef struct {
    hd_kernel *kernel;
    hd_stream *stream;
    const hd_launch_shape *shape;
    void **params;
} launch;

static hd_status run_launch(void *context, hd_error *err)
{
    const launch *given = context;
    return hd_kernel_launch(given->kernel, given->stream, given->shape, given->params, err);
}

hd_status hd_py_launch_on_cpu(hd_kernel *kernel, hd_stream *stream, const hd_launch_shape *shape,
                              void **params, hd_error *err)
{
    return hd_py_run_on_cpu(run_launch, &(launch){kernel, stream, shape, params}, err);
}
