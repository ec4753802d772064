/* Calls from Python whose frames are too large for a small stack, or that round numbers. */
#include "python/host.h"

#include "base/shelter.h"

#include <dlfcn.h>

#if PY_VERSION_HEX < 0x030d0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

typedef struct {
    vectorcallfunc function;
    PyObject *self, *const *args, *keywords, *result;
    size_t count;
} call;

static hd_status make_call(void *context, hd_error *err)
{
    call *c = context;
    c->result = c->function(c->self, c->args, c->count, c->keywords);
    return HD_OK;
}

PyObject *hd_py_call_sheltered(vectorcallfunc function, PyObject *self, PyObject *const *args, size_t count,
                               PyObject *keywords)
{
    if (hd_is_sheltered(HD_STACK_TO_LAUNCH))
        return function(self, args, count, keywords);
    call c = {function, self, args, keywords, .count = count};
    hd_error err;
    return hd_shelter(HD_STACK_TO_LAUNCH, make_call, &c, &err) == HD_OK ? c.result : hd_py_raise(&err);
}

static int (*set_stack)(PyThreadState *thread, void *bottom, size_t size);
static void (*reset_stack)(PyThreadState *thread);

/* Both only write the thread's own state, so they need no GIL. */
static void tell_python(void *bottom, size_t size)
{
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (thread && bottom)
        set_stack(thread, bottom, size);
    else if (thread)
        reset_stack(thread);
}

/* A greenlet saves its part of the thread's own stack when it switches, and crashes if it is on another one.
 * Any Python code may switch, as under gevent. Work that runs without the GIL is safe. */
static bool may_switch_greenlets(void)
{
    PyThreadState *thread = PyGILState_GetThisThreadState();
    return thread && thread == PyThreadState_GetUnchecked() &&
           PyDict_GetItemString(PyImport_GetModuleDict(), "greenlet");
}

/* From 3.14 on, Python judges its depth by the stack pointer. 3.14.0 cannot be told of another stack, and one
 * build of heddle serves every 3.14, so the functions are looked up now. */
int hd_py_add_shelter(PyObject *module)
{
    hd_avoid_spare_stacks_when(may_switch_greenlets);
    if (PY_VERSION_HEX < 0x030e0000)
        return 0;
    *(void **)&set_stack = dlsym(RTLD_DEFAULT, "PyUnstable_ThreadState_SetStackProtection");
    *(void **)&reset_stack = dlsym(RTLD_DEFAULT, "PyUnstable_ThreadState_ResetStackProtection");
    if (set_stack && reset_stack)
        hd_announce_spare_stacks(tell_python);
    else
        hd_forbid_spare_stacks();
    return 0;
}
