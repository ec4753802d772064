/* launch.h: a kernel's launch as a tape keeps it, and the programs that are derived from that kernel's. */
#ifndef HD_PYTHON_TAPE_LAUNCH_H
#define HD_PYTHON_TAPE_LAUNCH_H

#include "compiler/grad/grad.h"
#include "python/kernel/kernel.h"
#include "python/tape/tape.h"

/* A launch without its arrays, which the recorder keeps only if it must. */
typedef struct {
    PyObject_VAR_HEAD
    PyObject *owner; /* it keeps `program` alive */
    hd_py_program *program;
    hd_launch_shape shape;
    uint64_t slots[]; /* in place of each array's base, that less the address of its first element */
} hd_py_taped_launch;

/* A plan, with its tracer if it has one; or a backward program. */
typedef struct {
    PyObject_HEAD
    hd_py_program program; /* its arena also holds `plan` */
    const hd_gradient_plan *plan;
    PyObject *parent; /* what it was derived from, and refers to */
} hd_py_derived_program;

extern PyTypeObject hd_py_taped_launch_type, hd_py_derived_program_type;

/* launch.c: `arrays` is a tuple with an item for each of the program's: a device array, NumPy's, or None. It
 * is NULL if the slots' bases are relative already. */
PyObject *hd_py_taped_launch_new(PyObject *owner, hd_py_program *program, const hd_launch_shape *shape,
                                 const uint64_t *slots, PyObject *arrays);

/* programs.c: the methods `plan` and `differentiate` of a launch. */
PyObject *hd_py_plan_gradient(hd_py_taped_launch *launch, PyObject *args);
PyObject *hd_py_differentiate(hd_py_taped_launch *launch, PyObject *args);

/* It has no program yet. `parent` may be NULL. */
hd_py_derived_program *hd_py_derived_program_new(PyObject *parent);

/* stages.c: for the methods `schedule_key` and `schedule` of a launch. `slots` are the backward program's. */
PyObject *hd_py_schedule_key(hd_py_taped_launch *launch, PyObject *native);
PyObject *hd_py_schedule(const hd_py_taped_launch *launch, hd_py_derived_program *backward, hd_stream *stream,
                         const uint64_t *slots);

/* record.c: tells the watchers of a launch's writes, and gives the launch to the thread's recorder. It
 * returns 1 if that has run it, 0 if the caller is to, and HD_PY_ONLY_RECORDED if nothing is to. */
enum { HD_PY_ONLY_RECORDED = 2 };
int hd_py_tape_launch(hd_py_kernel *kernel, hd_py_program *program, const hd_launch_shape *shape,
                      const hd_py_arguments *arguments);
/* Has the recorder copy the host's arrays to the device, and puts the copies in their place. The result holds
 * them, and is for hd_py_tape_download, which brings back those that the program writes. */
PyObject *hd_py_tape_upload(hd_py_arguments *arguments);
int hd_py_tape_download(PyObject *staging, const hd_py_arguments *arguments, const hd_program *program);

#endif
