/* NumPy arrays as arguments: they go to the device before a launch, and come back if it may have written
 * them.
 *
 * Arrays whose bytes lie among each other's form a group, which gets one block of device memory with the same
 * strides and distances, so the kernel sees the same sharing. An array that is alone is packed instead.
 * Either way only an array's own elements come back. The CPU works in place wherever nobody could tell.
 */
#include "python/kernel/kernel.h"

#include <stdlib.h>

typedef struct {
    const hd_py_array_argument *argument;
    PyArrayObject *array;
    hd_view host, device;
    uintptr_t low, high; /* its span on the host */
    size_t offset;       /* of the first element, in the group's block */
    bool swapped, written;
} member;

typedef struct {
    member *members;
    int count;
    uintptr_t low, high;
    enum { IN_PLACE, PACKED, MIRRORED } method;
    size_t padding, size; /* of the block, whose padding comes first */
    hd_memory *memory;
} group;

struct hd_py_staging {
    hd_py_arguments *arguments;
    hd_stream *stream;
    member *members; /* by address */
    int group_count;
    group groups[];
};

static int describe_member(member *m, const hd_py_array_argument *argument)
{
    m->argument = argument;
    m->array = (PyArrayObject *)argument->object;
    m->swapped = !hd_py_is_native(PyArray_DESCR(m->array));
    if (hd_py_numpy_view(m->array, &m->host) < 0)
        return -1;
    hd_span span = hd_view_span(&m->host);
    m->low = span.size ? (uintptr_t)m->host.data + (uintptr_t)span.start : 0;
    m->high = m->low + (uintptr_t)span.size;
    m->device = m->host;
    return 0;
}

static int compare_addresses(const void *a, const void *b)
{
    const member *first = a, *second = b;
    return (first->low > second->low) - (first->low < second->low);
}

static void form_groups(hd_py_staging *staging, int count)
{
    qsort(staging->members, (size_t)count, sizeof(member), compare_addresses);
    group *g = NULL;
    for (member *m = staging->members; m < staging->members + count; m++) {
        if (!g || m->low >= g->high) {
            g = &staging->groups[staging->group_count++];
            *g = (group){.members = m, .low = m->low};
        }
        g->count++;
        g->high = m->high > g->high ? m->high : g->high;
    }
}

static int share_memory(const member *a, const member *b)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    PyObject *answer = numpy ? PyObject_CallMethod(numpy, "shares_memory", "OO", a->array, b->array) : NULL;
    int shared = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    Py_XDECREF(numpy);
    return shared;
}

/* The device holds native numbers, so bytes that two arrays share must be swapped for both alike. */
static int check_byte_orders(const group *g)
{
    for (const member *a = g->members; a < g->members + g->count; a++)
        for (const member *b = g->members; a->swapped && b < g->members + g->count; b++) {
            int clash = b->swapped && b->host.item_size == a->host.item_size ? 0 : share_memory(a, b);
            if (clash > 0)
                PyErr_Format(PyExc_ValueError,
                             "arguments %d and %d share memory, but disagree on the order of its bytes\n"
                             "  hint: pass a copy of one",
                             a->argument->position, b->argument->position);
            if (clash)
                return -1;
        }
    return 0;
}

/* With no gaps, even a stray write that the CPU lets through lands on one of the array's own elements. */
static bool can_stay(const group *g)
{
    for (const member *m = g->members; m < g->members + g->count; m++)
        if (m->swapped || m->argument->discarded || (uintptr_t)m->host.data % (uintptr_t)m->host.item_size ||
            !(hd_view_is_contiguous(&m->host, HD_ORDER_C) || hd_view_is_contiguous(&m->host, HD_ORDER_F)))
            return false;
    return true;
}

/* False only if no two elements can share a byte: each stride clears all that the smaller ones reach. */
static bool may_overlap_itself(const hd_view *view)
{
    for (int axis = 0; axis < view->ndim; axis++) {
        ptrdiff_t stride = labs(view->strides[axis]), reach = view->item_size;
        for (int other = 0; other < view->ndim; other++)
            if (other != axis && labs(view->strides[other]) <= stride)
                reach += labs(view->strides[other]) * (view->shape[other] - 1);
        if (view->shape[axis] > 1 && stride < reach)
            return true;
    }
    return false;
}

static void pack(group *g)
{
    g->method = PACKED;
    hd_view_repack(&g->members->device);
    g->size = (size_t)hd_view_span(&g->members->device).size;
}

/* The padding aligns the widest elements, whether or not the host has them aligned. */
static void mirror(group *g)
{
    const member *widest = g->members;
    for (const member *m = g->members; m < g->members + g->count; m++)
        widest = m->host.item_size > widest->host.item_size ? m : widest;
    g->method = MIRRORED;
    g->padding = (g->low - (uintptr_t)widest->host.data) % (size_t)widest->host.item_size;
    g->size = g->padding + (g->high - g->low);
    for (member *m = g->members; m < g->members + g->count; m++)
        m->offset = g->padding + ((uintptr_t)m->host.data - g->low);
}

/* Blocks are aligned for any number, so the offsets alone settle the types, before there is any memory. */
static void place(hd_py_staging *staging, const group *g)
{
    uintptr_t block = g->memory ? (uintptr_t)hd_memory_address(g->memory) : 0;
    for (const member *m = g->members; m < g->members + g->count; m++)
        hd_py_arguments_place(staging->arguments, m->argument,
                              g->method == IN_PLACE ? (uintptr_t)m->host.data : block + m->offset,
                              m->device.shape, m->device.strides);
}

static int plan(hd_py_staging *staging)
{
    const hd_py_arguments *arguments = staging->arguments;
    int count = 0;
    for (int i = 0; i < arguments->array_count; i++)
        if (arguments->arrays[i].on_host &&
            describe_member(&staging->members[count++], &arguments->arrays[i]) < 0)
            return -1;
    form_groups(staging, count);
    bool on_cpu = !hd_device_is_gpu(hd_stream_device(staging->stream));
    for (group *g = staging->groups; g < staging->groups + staging->group_count; g++) {
        if (check_byte_orders(g) < 0)
            return -1;
        if (g->low == g->high || (on_cpu && can_stay(g)))
            g->method = IN_PLACE;
        else if (g->count == 1 && !may_overlap_itself(&g->members->host))
            pack(g);
        else
            mirror(g);
        place(staging, g);
    }
    return 0;
}

hd_py_staging *hd_py_staging_plan(hd_py_arguments *arguments, hd_stream *stream)
{
    size_t count = (size_t)arguments->host_array_count;
    hd_py_staging *staging = PyMem_Calloc(1, sizeof *staging + count * (sizeof(group) + sizeof(member)));
    if (!staging)
        return (hd_py_staging *)PyErr_NoMemory();
    staging->arguments = arguments;
    staging->stream = stream;
    staging->members = (member *)(staging->groups + count);
    if (plan(staging) == 0)
        return staging;
    hd_py_staging_free(staging);
    return NULL;
}

static bool has_shape(PyArrayObject *array, const hd_view *view)
{
    return PyArray_NDIM(array) == view->ndim && PyArray_ITEMSIZE(array) == view->item_size &&
           PyArray_CompareLists(PyArray_DIMS(array), view->shape, view->ndim);
}

/* By way of an array in the native byte order. */
static int copy_swapped(hd_stream *stream, const member *m, bool to_device)
{
    PyArray_Descr *dtype = PyArray_DescrNewByteorder(PyArray_DESCR(m->array), NPY_NATIVE);
    PyArrayObject *native =
        dtype ? (PyArrayObject *)PyArray_NewLikeArray(m->array, NPY_KEEPORDER, dtype, 0) : NULL;
    hd_view view;
    int status = native ? hd_py_numpy_view(native, &view) : -1;
    if (status == 0 && !has_shape(native, &m->device)) {
        PyErr_Format(PyExc_RuntimeError, "argument %d changed its shape during the launch",
                     m->argument->position);
        status = -1;
    }
    if (status == 0 && to_device)
        status = PyArray_CopyInto(native, m->array) < 0 ? -1 : hd_py_copy(stream, &m->device, &view);
    else if (status == 0)
        status = hd_py_copy(stream, &view, &m->device) < 0 ? -1 : PyArray_CopyInto(m->array, native);
    Py_XDECREF(native);
    return status;
}

/* One run of bytes, gaps and all, is the quickest to send. */
static int send_span(hd_stream *stream, const group *g)
{
    const member *first = g->members;
    hd_view host = {.data = first->host.data + hd_view_span(&first->host).start,
                    .item_size = 1,
                    .ndim = 1,
                    .shape = {(ptrdiff_t)(g->high - g->low)},
                    .strides = {1}};
    hd_view device = host;
    device.memory = g->memory;
    device.data = hd_memory_address(g->memory) + g->padding;
    return hd_py_copy(stream, &device, &host);
}

static int send_group(hd_py_staging *staging, group *g)
{
    hd_stream *stream = staging->stream;
    g->memory = hd_py_allocate(stream, g->size);
    if (!g->memory || (g->method == MIRRORED && send_span(stream, g) < 0))
        return -1;
    for (member *m = g->members; m < g->members + g->count; m++) {
        m->device.memory = g->memory;
        m->device.data = hd_memory_address(g->memory) + m->offset;
        if (m->swapped ? copy_swapped(stream, m, true) < 0
                       : g->method == PACKED && hd_py_copy(stream, &m->device, &m->host) < 0)
            return -1;
    }
    place(staging, g);
    return 0;
}

int hd_py_staging_send(hd_py_staging *staging, const hd_program *program)
{
    for (group *g = staging->groups; g < staging->groups + staging->group_count; g++) {
        bool used = false;
        for (member *m = g->members; m < g->members + g->count; m++) {
            const hd_array_use *use = &program->arrays.at[m->argument->use];
            m->written = use->written && !m->argument->discarded;
            used |= use->used || use->written;
        }
        if (used && g->method != IN_PLACE && send_group(staging, g) < 0)
            return -1;
    }
    return 0;
}

int hd_py_staging_fetch(hd_py_staging *staging)
{
    hd_stream *stream = staging->stream;
    const group *end = staging->groups + staging->group_count;
    for (const group *g = staging->groups; g < end; g++)
        if (g->memory)
            hd_memory_used(g->memory, stream);
    for (const group *g = staging->groups; g < end; g++)
        for (const member *m = g->members; g->memory && m < g->members + g->count; m++)
            if (m->written &&
                (m->swapped ? copy_swapped(stream, m, false) : hd_py_copy(stream, &m->host, &m->device)) < 0)
                return -1;
    return 0;
}

void hd_py_staging_free(hd_py_staging *staging)
{
    for (int i = 0; staging && i < staging->group_count; i++)
        if (staging->groups[i].memory)
            hd_memory_release(staging->groups[i].memory);
    PyMem_Free(staging);
}
