/* exchange.h: the protocols by which libraries share arrays, to and from one plain description.
 *
 * Nothing here touches a device or waits for a stream, and no address is followed or checked: that is for
 * whoever uses the description. A reader that succeeds has filled in all of `tensor`, which the caller must
 * clear; one that fails leaves nothing to clear. The other conventions are those of host.h.
 */
#ifndef HD_PYTHON_EXCHANGE_EXCHANGE_H
#define HD_PYTHON_EXCHANGE_EXCHANGE_H

#include "python/host.h"

#include "python/exchange/dlpack.h"

/* DLPack and the CUDA Array Interface name streams by the driver's handles, but forbid 0, so it can mean
 * none. */
enum { HD_PY_NO_STREAM = 0 };

/* The description of another library's array, or of one that we offer. */
typedef struct {
    PyArray_Descr *dtype; /* owned */
    PyObject *owner;      /* owned: it calls a DLPack tensor's deleter when it dies; NULL for an interface */
    hd_dl_device device;  /* the id is -1 from a CUDA Array Interface, which does not say */
    uintptr_t stream;     /* where the producer has work that the reader has yet to wait for, or 0 */
    int version;          /* of an interface dict */
    bool readonly;
    bool has_strides; /* whether the producer gave any; the view has them either way */
    hd_view view;     /* has passed hd_view_check; its `memory` is NULL */
} hd_py_tensor;

static inline void hd_py_tensor_clear(hd_py_tensor *tensor)
{
    Py_CLEAR(tensor->dtype);
    Py_CLEAR(tensor->owner);
}

/* Like getattr, but a missing attribute gives 0 and sets no exception. `name` should be interned. */
static inline int hd_py_optional_attribute(PyObject *object, PyObject *name, PyObject **value)
{
#if PY_VERSION_HEX >= 0x030d0000
    return PyObject_GetOptionalAttr(object, name, value);
#else
    return _PyObject_LookupAttr(object, name, value);
#endif
}

/* A description that has been through JSON has lists for its tuples. Returns a new reference. */
static inline PyObject *hd_py_list_as_tuple(PyObject *object)
{
    return PyList_Check(object) ? PyList_AsTuple(object) : Py_NewRef(object);
}

/* Interned strings, as hd_py_names.shape. */
/* clang-format off */
#define HD_PY_NAMES(X) \
    X(__array_interface__) X(__cuda_array_interface__) X(__dlpack__) X(__dlpack_device__) \
    X(__dlpack_c_exchange_api__) X(data) X(descr) X(mask) X(max_version) X(shape) X(stream) X(strides) \
    X(synchronize) X(typestr) X(version) X(__array__) X(is_conj) X(is_neg) X(CUDA_ARRAY_INTERFACE_SYNC) \
    X(_heddle_array)
/* clang-format on */
#define HD_PY_AS_MEMBER(name) PyObject *name;
extern struct hd_py_names {
    HD_PY_NAMES(HD_PY_AS_MEMBER)
} hd_py_names;

/* dtypes.c
 *
 * NumPy lacks bfloat16 and the 8-bit floats. They get ml_dtypes' dtype where that is installed, and otherwise
 * a stand-in: a record whose one field has the type's name, and holds the bits as an unsigned integer. */

/* Returns a new reference to the dtype for a DLPack type. It raises BufferError if there is none. */
PyArray_Descr *hd_py_dtype_from_dlpack(hd_dl_dtype type);
/* Returns whether DLPack has a type for `dtype`, and if so fills `type`. It never raises. */
bool hd_py_dtype_find_dlpack(PyArray_Descr *dtype, hd_dl_dtype *type);
/* Fills `type` with DLPack's type for `dtype`, or raises BufferError. */
int hd_py_dtype_to_dlpack(PyArray_Descr *dtype, hd_dl_dtype *type);
bool hd_py_dtype_is_stand_in(PyArray_Descr *dtype);
/* Returns a new reference to the dtype that an array interface describes. `descr` may be NULL. */
PyArray_Descr *hd_py_dtype_from_interface(PyObject *typestr, PyObject *descr);

/* interface.c */

/* Reads an interface's dict, of any version. `device_type` is HD_DL_CUDA for a __cuda_array_interface__, and
 * HD_DL_CPU for an __array_interface__. A mask raises NotImplementedError; other mistakes raise TypeError or
 * ValueError. */
int hd_py_read_interface(PyObject *interface, int device_type, hd_py_tensor *tensor);
/* Makes the dict for version 3 of the CUDA Array Interface, with tensor->stream as its stream. */
PyObject *hd_py_write_interface(const hd_py_tensor *tensor);

/* dlpack_read.c. A tensor that makes no sense raises BufferError. */

/* Calls __dlpack__, which makes `stream` wait for the producer's work. `stream` is a handle, or -1 for no
 * waiting; 0 is taken as the default stream. A producer on the CPU is told of no stream. */
int hd_py_read_dlpack(PyObject *object, intptr_t stream, hd_py_tensor *tensor);
/* Whether the object's __dlpack_device__ names CUDA or managed memory: 1, 0, or -1 for an exception. */
int hd_py_dlpack_is_on_gpu(PyObject *object);
/* Consumes a DLPack capsule, whether versioned or legacy. */
int hd_py_read_capsule(PyObject *capsule, hd_py_tensor *tensor);
/* Reads a managed tensor, and takes it over even if that fails. */
int hd_py_read_managed(hd_dl_managed *managed, hd_py_tensor *tensor);
/* Reads a bare tensor. The result has no owner, and counts as writable. */
int hd_py_read_dl_tensor(const hd_dl_tensor *source, hd_py_tensor *tensor);
/* The type's DLPack exchange table, if it has one of a version that we know; else NULL. It never raises. */
const hd_dl_table *hd_py_exchange_table(PyTypeObject *type);
/* Whether `table`, which may be NULL, is PyTorch's. That is known only once it has described a tensor. */
bool hd_py_table_is_pytorchs(const hd_dl_table *table);
/* Describes `object` by its exchange table. With `briefly` the description need only last until Python code
 * next runs, so it may have no owner. */
int hd_py_describe_by_table(const hd_dl_table *table, PyObject *object, bool briefly, hd_py_tensor *tensor);
/* Sets tensor->stream to the producer's current one. If it fails it clears `tensor`. */
int hd_py_ask_for_stream(const hd_dl_table *table, PyObject *object, hd_py_tensor *tensor);

/* libraries.c */

/* The name of a DLPack tensor's `owner`. Its context holds the PyTorch tensor that exported it, if any. */
#define HD_PY_OWNER_CAPSULE "heddle.owner"

bool hd_py_is_pytorch_tensor(PyObject *object);
/* The PyTorch tensor that `object` is, or whose memory it shares as an owner, a device array or a NumPy
 * array. The reference is borrowed. It gives NULL for any other object, and for NULL, and never raises. */
PyObject *hd_py_pytorch_tensor_behind(PyObject *object);
/* Tells PyTorch's autograd that these tensors have been written, so that it refuses a backward pass that
 * needs their old values. */
int hd_py_advance_versions(PyObject *const *tensors, int count);
/* Tells autograd of a write to the PyTorch tensor behind `array`, if there is one. Whatever writes a caller's
 * array must call this. */
int hd_py_note_write(PyObject *array);
/* For an object that has no exchange table, gives one with only `current_stream`, or NULL if its library is
 * unknown. */
int hd_py_substitute_table(PyObject *object, const hd_dl_table **table);

/* dlpack_write.c */

/* The arguments of a call of __dlpack__. */
typedef struct {
    intptr_t stream; /* a handle, or -1 for no waiting; None is 1 */
    bool has_stream; /* false for None */
    bool versioned;
    hd_dl_device device; /* its type is 0 for None */
    int copy;            /* -1 for None */
} hd_py_dlpack_request;

int hd_py_read_dlpack_request(PyObject *args, PyObject *kwargs, hd_py_dlpack_request *request);
/* hd_py_write_capsule and hd_py_write_managed export the dtype, device, readonly and view of `tensor`, and
 * keep `keeper` alive until the consumer is done. They raise BufferError for what DLPack cannot express. */
PyObject *hd_py_write_capsule(const hd_py_tensor *tensor, PyObject *keeper, bool versioned, bool copied);
hd_dl_managed *hd_py_write_managed(const hd_py_tensor *tensor, PyObject *keeper);
/* Gives a type that is ready its __dlpack_c_exchange_api__. The table must last as long as the process. */
int hd_py_publish_table(PyTypeObject *type, const hd_dl_table *table);
/* Hands the Python exception to an allocator's caller, and clears it. Returns -1. */
int hd_py_complain(void *context, hd_dl_complain *complain);

#endif
