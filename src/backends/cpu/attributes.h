/* attributes.h: what an emulated device says about itself, as hd_backend's `survey` and `attribute`. */
#ifndef HD_BACKENDS_CPU_ATTRIBUTES_H
#define HD_BACKENDS_CPU_ATTRIBUTES_H

#include "runtime/backend.h"

hd_status hd_cpu_survey(const hd_settings *settings, hd_device_info *info, hd_error *err);
hd_status hd_cpu_attribute(const hd_settings *settings, int hardware, int attribute, int *value,
                           hd_error *err);

#endif
