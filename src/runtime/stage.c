/* The pinned buffers that pageable memory passes through. They are made when needed, and kept. */
#include "runtime/device.h"

#include <sched.h>
#include <stdlib.h>

static hd_status make_stage(hd_device *device, hd_stage **stage, hd_error *err)
{
    hd_stage *made = calloc(1, sizeof *made);
    if (!made)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    char *host, *address;
    hd_status status = device->backend->event_new(device, false, &made->event, err);
    if (status == HD_OK)
        status = device->backend->allocate_shared(device, HD_MEMORY_PINNED, 0, HD_STAGE_BYTES, &host,
                                                  &address, err);
    if (status == HD_OK) {
        made->bytes = host;
        *stage = made;
        return HD_OK;
    }
    if (made->event)
        device->backend->event_free(device, made->event);
    free(made);
    return status;
}

/* The newest that is idle, since the processor's cache may still hold it; or else the oldest, unless another
 * may be made. Hold the lock. */
static hd_stage *take_spare(hd_device *device, bool may_make)
{
    for (hd_stage **link = &device->stages; *link; link = &(*link)->next) {
        hd_stage *stage = *link;
        hd_error ignored; /* the wait that follows reports it */
        bool idle = false;
        if ((!stage->next && !may_make) ||
            device->backend->event_query(device, stage->event, &idle, &ignored) != HD_OK || idle) {
            *link = stage->next;
            return stage;
        }
    }
    return NULL;
}

hd_status hd_stage_take(hd_device *device, int wanted, bool needed, hd_stage **stage, hd_error *err)
{
    for (;; sched_yield()) {
        hd_device_lock(device);
        bool may_make = device->stage_count < (device->stages ? wanted : HD_MOST_STAGES);
        *stage = take_spare(device, may_make);
        device->stage_count += !*stage && may_make;
        hd_device_unlock(device);
        if (*stage) {
            hd_status status = device->backend->event_wait(device, (*stage)->event, err);
            if (status != HD_OK)
                hd_stage_return(device, *stage);
            return status;
        }
        if (!may_make && needed)
            continue;
        if (!may_make)
            return HD_OK;
        hd_status status = make_stage(device, stage, err);
        hd_device_lock(device);
        device->stage_count -= status != HD_OK;
        hd_device_unlock(device);
        return status;
    }
}

void hd_stage_return(hd_device *device, hd_stage *stage)
{
    hd_device_lock(device);
    stage->next = device->stages;
    device->stages = stage;
    hd_device_unlock(device);
}
