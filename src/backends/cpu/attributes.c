#include "backends/cpu/attributes.h"

#include "runtime/attributes.h"

#include <stdio.h>
#include <unistd.h>

#define AS_VALUE(name, number, emulated) [number] = (emulated),
static const int values[] = {HD_DEVICE_ATTRIBUTES(AS_VALUE)};

hd_status hd_cpu_survey(const hd_settings *settings, hd_device_info *info, hd_error *err)
{
    int threads = settings->threads;
    snprintf(info->name, sizeof info->name, "CPU (%d thread%s)", threads, threads == 1 ? "" : "s");
    snprintf((char *)info->uuid, sizeof info->uuid, "heddle cpu %d", info->ordinal);
    info->arch =
        values[HD_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] * 10 + values[HD_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR];
    info->max_shared_bytes = (uint32_t)values[HD_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN];
    info->memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    return HD_OK;
}

hd_status hd_cpu_attribute(const hd_settings *settings, int hardware, int attribute, int *value,
                           hd_error *err)
{
    if (attribute == HD_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = settings->threads;
    else
        *value = attribute >= 0 && attribute < HD_COUNT(values) ? values[attribute] : 0;
    return HD_OK;
}
