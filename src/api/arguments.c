/* From a C program's arguments to a launch's slots. */
#include "api/api.h"

#include "runtime/view.h"

#include <string.h>

/* The bytes that an array lies among. */
typedef struct {
    uintptr_t start, end;
    uint32_t access;
} region;

static void bind_number(const hd_exported_parameter *parameter, const char *data, uint64_t *slots)
{
    uint32_t parts = hd_export_slot_count(parameter), size = parameter->item_size / parts;
    for (uint32_t i = 0; i < parts; i++) {
        slots[i] = 0;
        memcpy(&slots[i], data + i * size, size);
    }
    if (parameter->kind == 'b')
        *slots = *slots != 0;
    if (parameter->kind == 'i' && *slots >> (8 * size - 1))
        *slots |= UINT64_MAX << (8 * size - 1);
}

static hd_status read_view(const hd_exported_parameter *parameter, const heddle_argument *given,
                           hd_view *view, hd_error *err)
{
    *view = (hd_view){.data = (char *)given->data, .item_size = parameter->item_size, .ndim = given->ndim};
    for (int axis = 0; axis < view->ndim; axis++) {
        view->shape[axis] = given->shape[axis];
        view->strides[axis] = given->strides ? given->strides[axis] : 0;
    }
    HD_TRY(hd_view_check(view, err));
    if (!given->strides)
        hd_view_pack(view, HD_ORDER_C);
    if (parameter->layout != 'A') {
        hd_order order = parameter->layout == 'C' ? HD_ORDER_C : HD_ORDER_F;
        if (!hd_view_is_contiguous(view, order))
            return hd_fail(err, HD_ERR_VALUE, "it must be contiguous, in %c order", (int)parameter->layout);
        hd_view_pack(view, order); /* an axis of length 1 may have had any stride */
    }
    bool astray = (uintptr_t)view->data % parameter->alignment;
    for (int axis = 0; axis < view->ndim; axis++)
        astray |= view->shape[axis] > 1 && view->strides[axis] % view->item_size;
    if (astray && hd_view_count(view))
        return hd_fail(err, HD_ERR_VALUE,
                       "its address or its strides, which count bytes, are not aligned for %s",
                       parameter->dtype);
    return HD_OK;
}

static hd_status bind_array(hd_device *device, const hd_exported_parameter *parameter,
                            const heddle_argument *given, uint64_t *slots, region *bytes, hd_error *err)
{
    hd_view view;
    HD_TRY(read_view(parameter, given, &view, err));
    hd_span span = hd_view_span(&view);
    char *base = NULL;
    if (span.size) {
        base = (char *)((uintptr_t)view.data + (uintptr_t)span.start); // NOLINT(performance-no-int-to-ptr)
        HD_TRY(hd_api_locate(device, &base, (size_t)span.size, err));
    }
    slots[HD_ARRAY_BASE] = (uintptr_t)base;
    slots[HD_ARRAY_EXTENT] = (uint64_t)(span.size / view.item_size);
    slots[HD_ARRAY_OFFSET] = (uint64_t)(-span.start / view.item_size);
    for (int axis = 0; axis < view.ndim; axis++) {
        slots[HD_ARRAY_SHAPE + axis] = (uint64_t)view.shape[axis];
        slots[HD_ARRAY_SHAPE + view.ndim + axis] = (uint64_t)(view.strides[axis] / view.item_size);
    }
    *bytes = (region){(uintptr_t)base, (uintptr_t)base + (uintptr_t)span.size, parameter->access};
    return HD_OK;
}

static hd_status check_type(const hd_exported_parameter *parameter, const heddle_argument *given,
                            hd_error *err)
{
    if (!given->dtype || strcmp(given->dtype, parameter->dtype) != 0)
        return hd_fail(err, HD_ERR_VALUE, "its dtype must be %s, not %s", parameter->dtype,
                       given->dtype ? given->dtype : "NULL");
    if (parameter->layout && (!given->shape || given->ndim != (int)parameter->axes))
        return hd_fail(err, HD_ERR_VALUE, "it must be an array, with a shape and an ndim of %u",
                       parameter->axes);
    if (!parameter->layout && (given->shape || given->ndim || !given->data))
        return hd_fail(err, HD_ERR_VALUE, "it must point to a number, and have no shape");
    return HD_OK;
}

static bool is_small(region bytes, const uint64_t *slots, uint32_t axes, uint64_t small)
{
    bool fits = bytes.end - bytes.start <= small;
    for (uint32_t axis = 0; axis < axes; axis++)
        fits &=
            slots[HD_ARRAY_SHAPE + axis] <= small && slots[HD_ARRAY_SHAPE + axes + axis] + small <= 2 * small;
    return fits;
}

static bool is_alone(region bytes, const region *others, int count)
{
    for (const region *other = others; other < others + count; other++)
        if (bytes.access && other->access && (bytes.access | other->access) & HD_EXPORT_WRITTEN &&
            bytes.start < other->end && other->start < bytes.end)
            return false;
    return true;
}

hd_status hd_api_bind(hd_device *device, const hd_exported *kernel, const heddle_argument *arguments,
                      int count, uint64_t *slots, bool *ordinary, hd_error *err)
{
    if (count != (int)kernel->parameter_count)
        return hd_fail(err, HD_ERR_VALUE, "%s takes %u arguments, not %d", kernel->name,
                       kernel->parameter_count, count);
    region regions[HD_EXPORT_MAX_SLOTS / HD_ARRAY_SHAPE];
    int array_count = 0;
    uint64_t *next = slots;
    for (int i = 0; i < count; i++) {
        const hd_exported_parameter *parameter = &kernel->parameters[i];
        region bytes = {0};
        hd_error why;
        hd_status status = check_type(parameter, &arguments[i], &why);
        if (status == HD_OK && parameter->layout)
            status = bind_array(device, parameter, &arguments[i], next, &bytes, &why);
        if (status != HD_OK)
            return hd_fail(err, status, "argument %d of %s: %s", i + 1, kernel->name, why.text);
        if (parameter->layout) {
            *ordinary &= is_small(bytes, next, parameter->axes, kernel->small) &&
                         is_alone(bytes, regions, array_count);
            regions[array_count++] = bytes;
        } else {
            bind_number(parameter, arguments[i].data, next);
        }
        next += hd_export_slot_count(parameter);
    }
    for (uint32_t i = 0; i < kernel->counters.count; i++)
        *ordinary &= slots[kernel->counters.at[i]] <= kernel->small;
    return HD_OK;
}
