/* Calls from Python whose frames are too large for a small stack, or that round numbers. */
#include "python/host.h"

#include "base/shelter.h"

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

/* Python 3.14.0, unlike the releases before and after it, aborts if it finds itself on another stack. */
int hd_py_add_shelter(PyObject *module)
{
    if (Py_Version >> 8 == 0x030e00)
        hd_forbid_spare_stacks();
    return 0;
}
