/* kernel.h: the Kernel type, and the way from `kernel[grid, block](arguments)` to a launch.
 *
 *     arguments -> their key -> a binding -> a program -> the launch's facts -> a variant
 *
 * A key describes the arguments' types, and a binding remembers which program serves a key. A warm launch
 * only searches these short lists. They grow under the GIL, and what a thread has found stays valid until it
 * calls hd_py_programs_leave. Threads that race may each type a program, which is quick, but only one at a
 * time compiles it.
 *
 * All of it needs the GIL. A function that returns NULL or -1 has set a Python exception.
 */
#ifndef HD_PYTHON_KERNEL_KERNEL_H
#define HD_PYTHON_KERNEL_KERNEL_H

#include "python/kernel/reader.h"

#include "dispatch/variants.h"
#include "python/graph.h"
#include "runtime/cuda_source.h"

/* A launch keeps its arguments on the stack. This is twice what fits in a GPU's 4 KiB of parameters. */
enum { HD_PY_MAX_SLOTS = 1024 };

/* One entry of a key: the type of an argument, or of an item of one. A compound's items follow it. It has no
 * padding, so keys are compared by memcmp. */
typedef struct {
    union {
        const hd_type *element; /* an array's element, or the type of a number or a time */
        PyObject *object;       /* known by its identity: an HD_OBJECT, a class, or a dict's keys */
    };
    int32_t count; /* an array's axes, or a compound's items */
    uint8_t kind, layout, unaligned;
    union {
        uint8_t is_record;  /* of an array */
        uint8_t is_pythons; /* of a number: it is Python's own, and so is weak under weak_floats */
    };
} hd_py_key_item;
/* The `kind` of an entry that only gives the class of the next entry's value, when that is of a subclass. */
enum { HD_PY_SUBCLASS = HD_NAMED };
enum { HD_PY_EITHER_LAYOUT = 'E' }; /* the layout of an array that is contiguous in both 'C' and 'F' */

typedef struct {
    PyObject *object;                  /* a device array or a NumPy array, borrowed from the caller */
    int16_t slot, key_item, position;  /* its first slot, its entry in the key, and its argument's number */
    int16_t use;                       /* its place among the program's arrays */
    bool on_host, readonly, from_list; /* `from_list`: it was made from a Python list */
    bool discarded; /* what the kernel writes to its copy of a host array does not come back */
} hd_py_array_argument;

/* The arguments of one launch. */
typedef struct {
    int count, key_length, slot_count, array_count, host_array_count;
    int absent_count; /* the program's optional arrays for which None was given */
    hd_py_key_item key[HD_PY_MAX_SLOTS];
    uint64_t slots[HD_PY_MAX_SLOTS + HD_EXTRA_SLOTS];
    hd_py_array_argument arrays[HD_PY_MAX_SLOTS / HD_ARRAY_SHAPE];
    hd_py_loan loan;
    int borrowed_count;
    /* References that the launch owns: the arrays that stand for other libraries' arrays, for lists and
     * such. */
    PyObject *borrowed[HD_PY_MAX_SLOTS / HD_ARRAY_SHAPE];
} hd_py_arguments;

typedef struct hd_py_program {
    struct hd_py_program *next;
    hd_arena arena;
    const hd_program *typed;
    PyObject *links; /* a list of the code to link it to, or NULL; the kernel's `identities` own it */
    hd_variants variants;
    const hd_loaded_variant *latest; /* the variant that the last launch used */
    PyObject *gradients;             /* a dict in which a tape keeps its plans for the program, or NULL */
} hd_py_program;

/* A binding: arguments with this key go to this program. */
typedef struct hd_py_binding {
    struct hd_py_binding *next;
    hd_py_program *program;
    bool converts; /* some number's type is not the one that the program was declared with */
    int key_length;
    hd_py_key_item key[];
} hd_py_binding;

typedef struct {
    PyObject_HEAD
    PyObject *function;
    PyObject *declared;   /* a tuple of the only signatures that it takes, or NULL */
    PyObject *link;       /* a tuple of the code that its decorator names, or NULL */
    PyObject *extensions; /* a list of objects that convert its arguments */
    PyObject *identities; /* a list of the objects that keys and programs refer to */
    bool device, debug, optimize, specialize, fastmath, lineinfo, fma; /* `device`: it is a device function */
    bool checks_cuda;                                                  /* on the CPU, NVRTC compiles it too */
    bool weak_floats, chooses_floats;                                  /* as in hd_code */
    bool deterministic;                                                /* as in hd_target */
    hd_checking check;
    bool allows_global_races;
    bool frozen; /* a launch must choose among the existing programs, and may not type another */
    hd_limits limits;
    int carveout;            /* the percentage of a multiprocessor's cache to use as shared memory, or -1 */
    hd_py_program *programs; /* oldest first */
    hd_py_binding *bindings;
    /* Programs and bindings that have been dropped, but that launches on other threads may still be using. */
    hd_py_program *retired_programs;
    hd_py_binding *retired_bindings;
    int visitors; /* calls that are between hd_py_programs_enter and hd_py_programs_leave */
} hd_py_kernel;

/* kernel.c */
extern PyTypeObject hd_py_kernel_type;

/* hint.c: an argument that is wrapped in cuda.In, cuda.Out or cuda.InOut. */
typedef struct {
    PyObject_HEAD
    PyObject *value;
    bool discards; /* what the kernel writes to it does not come back to the host */
} hd_py_hint;
extern PyTypeObject hd_py_hint_type;

/* advice.c: checks the shape of a `launcher` that has just been made, and takes over that reference. Returns
 * what `kernel[...]` gives. */
PyObject *hd_py_review_launcher(hd_py_kernel *kernel, const hd_launch_shape *shape, PyObject *launcher);
/* These give numba's performance warnings, if its settings ask for them. */
int hd_py_warn_of_host_arrays(void);
int hd_py_warn_of_few_blocks(double blocks);
int hd_py_add_advice(PyObject *module);

/* launch.c */
extern PyTypeObject hd_py_launcher_type;
/* Does `kernel[configuration]`, and returns the launcher. */
PyObject *hd_py_configure(PyObject *kernel, PyObject *configuration);
/* Launches with arguments that have been collected, on the stream of their loan, which must reach all their
 * arrays. */
int hd_py_launch_collected(hd_py_kernel *kernel, const hd_launch_shape *shape, hd_py_arguments *arguments);

/* Launches a program on slots that have room for HD_EXTRA_SLOTS more. The caller tells the pool what it uses.
 */
int hd_py_launch_program(hd_py_program *program, hd_stream *stream, const hd_launch_shape *shape,
                         uint64_t *slots);

/* arguments.c: finds the key and the slots of `objects`. A host array's layout and slots are left for staging
 * to fill in. */
int hd_py_arguments_collect(hd_py_arguments *arguments, hd_stream *stream, PyObject *const *objects,
                            Py_ssize_t count);
/* Adds the device arrays that the program captured, once the arguments have their final slots. */
int hd_py_arguments_add_captured(hd_py_arguments *arguments, const hd_program *program);
/* The type that a device array would have as an argument; NULL if kernels cannot take `object` as one. It
 * never raises. */
const hd_type *hd_py_device_array_type(hd_arena *arena, PyObject *object);
/* After a launch, tells PyTorch's autograd of each tensor that the program may have written. */
int hd_py_arguments_note_writes(const hd_py_arguments *arguments, const hd_program *program);
/* Ends the arguments' loan, and drops their references. Call it after every hd_py_arguments_collect, even one
 * that failed, once the work is on the stream. */
int hd_py_arguments_release(hd_py_arguments *arguments);
/* Fills in the slots and the layout of one array argument, for elements at `data`. */
void hd_py_arguments_place(hd_py_arguments *arguments, const hd_py_array_argument *array, uintptr_t data,
                           const ptrdiff_t *shape, const ptrdiff_t *strides);

/* key.c */
/* The tuple of the arguments' types. The objects that those types refer to are added to the kernel's
 * `identities`. */
const hd_type *hd_py_key_type(hd_py_reader *reader, const hd_py_arguments *arguments,
                              const hd_py_kernel *kernel);
/* Whether a launch can make the arguments, which hd_signature_choose has accepted, into `declared`. */
bool hd_py_key_fits(const hd_py_arguments *arguments, const hd_type *declared);
/* Converts the arguments' slots to those of `declared`. */
int hd_py_key_convert(hd_py_arguments *arguments, const hd_type *declared);
/* A declared signature as a launch passes it: with each record as the one element of an array. */
const hd_type *hd_py_as_passed(hd_arena *arena, const hd_type *declared);

/* program.c */
/* The program for a heddle.types.Signature. It is typed now if it is new. */
hd_py_program *hd_py_program_declare(hd_py_kernel *kernel, PyObject *signature);
/* The type that a device function returns for a signature. */
PyObject *hd_py_result_type(hd_py_kernel *kernel, PyObject *signature);
/* Gives a dict with the name of the type of each expression, by its line, column and end column. It is for
 * `program`, or if that is NULL for `signature`. */
PyObject *hd_py_expression_types(hd_py_kernel *kernel, const hd_py_program *program, PyObject *signature);
/* Finds the program for the arguments, and types one if need be. It also converts the numbers in `arguments`
 * to the program's types, and adds the arrays that it captured. */
hd_py_program *hd_py_program_for(hd_py_kernel *kernel, hd_py_arguments *arguments);
/* The types of the program's arguments, as a heddle.types.Tuple. */
PyObject *hd_py_program_types(const hd_py_program *program);
/* Forgets the programs. They are freed as soon as no call is using them. */
int hd_py_programs_retire(hd_py_kernel *kernel);
void hd_py_programs_free_retired(hd_py_kernel *kernel);
void hd_py_programs_free(hd_py_kernel *kernel);

/* Call hd_py_programs_enter and hd_py_programs_leave around every use of a program that may run Python or
 * release the GIL. */
static inline void hd_py_programs_enter(hd_py_kernel *kernel)
{
    kernel->visitors++;
}

static inline void hd_py_programs_leave(hd_py_kernel *kernel)
{
    if (--kernel->visitors == 0 && kernel->retired_programs)
        hd_py_programs_free_retired(kernel);
}

typedef enum { HD_PY_SOURCE, HD_PY_ASSEMBLY, HD_PY_CUBIN, HD_PY_LTOIR, HD_PY_REMARKS } hd_py_code_form;
/* Compiles a function or a kernel for other code to use. It returns a tuple of the code, the type of its
 * result, and what it must be linked to. */
PyObject *hd_py_export(hd_py_kernel *kernel, PyObject *signature, hd_foreign exported, int arch,
                       hd_py_code_form form);

/* linking.c: the code that a program is linked to, ready for the linker. Close it even if opening fails. */
typedef struct {
    PyObject *owner;
    hd_link_input *inputs;
    int count;
} hd_py_links;
int hd_py_links_open(hd_py_links *links, PyObject *linked, int arch, int most_registers);
void hd_py_links_close(hd_py_links *links);

/* variant.c */
hd_build_options hd_py_build_options(const hd_py_kernel *kernel);
/* Gives the variant for a launch, compiling it if need be, and makes it the program's `latest`. */
const hd_loaded_variant *hd_py_variant_for(hd_py_program *program, hd_device *device,
                                           const hd_launch_shape *shape, const uint64_t *slots);
/* The code of the latest variant, for a GPU of compute capability `arch`, or with 0 for the CPU. */
PyObject *hd_py_variant_code(const hd_py_kernel *kernel, const hd_py_program *program, int arch,
                             hd_py_code_form form);
/* A dict of the latest variant's registers, memory and limit on threads, on the current device. */
PyObject *hd_py_variant_resources(const hd_py_kernel *kernel, hd_py_program *program);
/* How many blocks of the latest variant the current device holds at once. */
PyObject *hd_py_variant_resident_blocks(const hd_py_kernel *kernel, hd_py_program *program, uint32_t threads,
                                        uint32_t shared_bytes);

/* staging.c: the device's copies of NumPy arguments. Call these in order, with the launch between `send` and
 * `fetch`. Call `free` whatever happened. */
typedef struct hd_py_staging hd_py_staging;
hd_py_staging *hd_py_staging_plan(hd_py_arguments *arguments, hd_stream *stream);
int hd_py_staging_send(hd_py_staging *staging, const hd_program *program);
int hd_py_staging_fetch(hd_py_staging *staging);
void hd_py_staging_free(hd_py_staging *staging);

#endif
