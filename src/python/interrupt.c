/* Ctrl-C while a kernel runs. Python's handler only takes note, and nothing reads the note without the GIL.
 */
#include "python/host.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t interrupted;
static void (*pythons_handler)(int);

static void note_interrupt(int number)
{
    pythons_handler(number);
    interrupted = 1;
}

/* A handler of the program's own may want the kernel to finish. */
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

/* signal.signal puts Python's handler back, so ours is in place only while nothing has changed. */
static bool listen_for_interrupts(void)
{
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    if (action.sa_handler == note_interrupt)
        return true;
    bool is_plain =
        !(action.sa_flags & SA_SIGINFO) && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if (!is_plain || (pythons_handler && action.sa_handler != pythons_handler) ||
        !raises_keyboard_interrupt())
        return false;
    pythons_handler = action.sa_handler;
    action.sa_handler = note_interrupt;
    return sigaction(SIGINT, &action, NULL) == 0;
}

static bool is_main_thread(void)
{
    static _Thread_local int known;
    known = known ? known : gettid() == getpid() ? 1 : -1;
    return known > 0;
}

hd_status hd_py_run_on_cpu(hd_status (*work)(void *context, hd_error *err), void *context, hd_error *err)
{
    bool listening = is_main_thread() && listen_for_interrupts();
    if (listening)
        interrupted = 0;
    if (PyErr_CheckSignals() < 0)
        return hd_fail(err, HD_ERR_HOST, "interrupted");
    hd_status status;
    hd_stop_cpu_launches_at(listening ? &interrupted : NULL);
    HD_WITHOUT_GIL(status, work(context, err));
    hd_stop_cpu_launches_at(NULL);
    if (!listening || !interrupted)
        return status;
    if (PyErr_CheckSignals() == 0)
        PyErr_SetNone(PyExc_KeyboardInterrupt);
    return hd_fail(err, HD_ERR_HOST, "interrupted");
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
