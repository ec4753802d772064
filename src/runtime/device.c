/* Choosing the backend, opening its devices, and carrying both across a fork. */
#include "runtime/recording.h"

#include "base/shelter.h"

#include <stdlib.h>

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER; /* guards `runtime`, and writes to `devices` */
static struct {
    hd_settings settings;
    const hd_backend *_Atomic backend; /* NULL until it is chosen */
    hd_runtime_info info;
    int hardware_count;
    hd_error no_gpu;
} runtime;
static hd_device *_Atomic devices[HD_MAX_DEVICES];
static hd_device *_Atomic hosts[2]; /* with one thread, and with all */
static _Thread_local hd_device *current;

static _Thread_local uint64_t locked_for_fork;
static _Thread_local hd_device *hosts_locked_for_fork[HD_COUNT(hosts)];
static bool gpu_left_in_parent;

/* `opening` is not taken here: the driver itself may fork while we hold it. */
static void before_fork(void)
{
    for (int i = 0; i < HD_COUNT(hosts); i++)
        if ((hosts_locked_for_fork[i] = hosts[i]))
            pthread_mutex_lock(&hosts_locked_for_fork[i]->lock);
    locked_for_fork = 0;
    for (int i = 0; i < HD_MAX_DEVICES; i++) {
        if (devices[i]) {
            pthread_mutex_lock(&devices[i]->lock);
            locked_for_fork |= 1ULL << i;
        }
    }
}

static void after_fork(void)
{
    for (int i = 0; i < HD_COUNT(hosts); i++)
        if (hosts_locked_for_fork[i])
            pthread_mutex_unlock(&hosts_locked_for_fork[i]->lock);
    for (int i = 0; i < HD_MAX_DEVICES; i++)
        if (locked_for_fork >> i & 1)
            pthread_mutex_unlock(&devices[i]->lock);
}

static void after_fork_in_child(void)
{
    after_fork();
    pthread_mutex_init(&opening, NULL);
    gpu_left_in_parent = runtime.backend && runtime.backend->is_gpu;
}

__attribute__((constructor)) static void watch_for_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

hd_status hd_fail_after_fork(hd_error *err)
{
    return hd_fail(err, HD_ERR_SUPPORT,
                   "CUDA initialized before forking: the parent of this process had started to use the GPU, "
                   "and CUDA does not survive "
                   "a fork. Use multiprocessing's 'spawn' start method, or fork before the first use.");
}

static hd_status choose_backend(void *unused, hd_error *err)
{
    HD_TRY(hd_settings_read(&runtime.settings, err));
    hd_runtime_info info = {0};
    const hd_backend *backend = &hd_cuda_backend;
    if (runtime.settings.backend != HD_BACKEND_CPU) {
        HD_TRY(backend->start(&info.device_count, err));
        if (info.device_count == 0) {
            runtime.no_gpu = *err;
            info.fallback = runtime.no_gpu.text;
        }
        if (info.fallback && runtime.settings.backend == HD_BACKEND_GPU)
            return hd_fail(err, HD_ERR_SUPPORT, "HEDDLE_BACKEND=gpu, but there is no GPU: %s", info.fallback);
    }
    if (info.device_count == 0) {
        backend = &hd_cpu_backend;
        HD_TRY(backend->start(&info.device_count, err));
    }
    runtime.hardware_count = info.device_count;
    if (runtime.settings.devices)
        info.device_count = runtime.settings.devices;
    if (info.device_count > HD_MAX_DEVICES)
        info.device_count = HD_MAX_DEVICES;
    runtime.info = info;
    runtime.backend = backend;
    return HD_OK;
}

hd_status hd_runtime_start(hd_runtime_info *info, hd_error *err)
{
    if (gpu_left_in_parent)
        return hd_fail_after_fork(err);
    pthread_mutex_lock(&opening);
    hd_status status = runtime.backend ? HD_OK : hd_shelter(HD_STACK_TO_LAUNCH, choose_backend, NULL, err);
    *info = runtime.info;
    pthread_mutex_unlock(&opening);
    return status;
}

static hd_status survey_and_open(void *context, hd_error *err)
{
    hd_device *device = context;
    HD_TRY(device->backend->survey(device->settings, &device->info, err));
    return device->backend->open(device, err);
}

hd_status hd_device_open(const hd_backend *backend, const hd_settings *settings, int ordinal, int hardware,
                         hd_device **device, hd_error *err)
{
    hd_device *opened = calloc(1, sizeof *opened);
    if (!opened)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    opened->backend = backend;
    opened->settings = settings;
    opened->info.ordinal = ordinal;
    opened->info.hardware = hardware;
    opened->default_stream.device = opened;
    opened->default_stream.bit = backend->is_gpu ? HD_DEFAULT_STREAM_BIT : 0;
    opened->clock = 1;
    pthread_mutex_init(&opened->lock, NULL);
    hd_status status = hd_shelter(HD_STACK_TO_LAUNCH, survey_and_open, opened, err);
    if (status == HD_OK)
        *device = opened;
    else
        free(opened);
    return status;
}

static hd_status find_hardware(int ordinal, int *hardware, hd_error *err)
{
    hd_runtime_info info = {0};
    HD_TRY(hd_runtime_start(&info, err));
    if (ordinal < 0 || ordinal >= info.device_count)
        return hd_fail(err, HD_ERR_VALUE, "there is no device %d: they are numbered from 0 to %d", ordinal,
                       info.device_count - 1);
    *hardware = ordinal % runtime.hardware_count;
    return HD_OK;
}

hd_status hd_device_survey(int ordinal, hd_device_info *info, hd_error *err)
{
    *info = (hd_device_info){.ordinal = ordinal};
    HD_TRY(find_hardware(ordinal, &info->hardware, err));
    return runtime.backend->survey(&runtime.settings, info, err);
}

hd_status hd_device_attribute(int ordinal, int attribute, int *value, hd_error *err)
{
    int hardware = 0;
    HD_TRY(find_hardware(ordinal, &hardware, err));
    return runtime.backend->attribute(&runtime.settings, hardware, attribute, value, err);
}

hd_status hd_device_get(int ordinal, hd_device **device, hd_error *err)
{
    int hardware = 0;
    HD_TRY(find_hardware(ordinal, &hardware, err));
    hd_status status = HD_OK;
    if (ordinal != hardware) /* other libraries go on working in the GPU's primary context */
        HD_TRY(hd_device_get(hardware, device, err));
    pthread_mutex_lock(&opening);
    *device = devices[ordinal];
    if (!*device) {
        status = hd_device_open(runtime.backend, &runtime.settings, ordinal, hardware, device, err);
        devices[ordinal] = *device;
    }
    pthread_mutex_unlock(&opening);
    return status;
}

static hd_status open_host(bool parallel, hd_error *err)
{
    static hd_settings settings[HD_COUNT(hosts)];
    hd_device *device = NULL;
    HD_TRY(hd_settings_read(&settings[parallel], err));
    settings[parallel].threads = parallel ? settings[parallel].threads : 1;
    settings[parallel].pool = false; /* malloc is as quick, and nobody would flush it */
    HD_TRY(hd_device_open(&hd_cpu_backend, &settings[parallel], HD_HOST_ORDINAL, 0, &device, err));
    hosts[parallel] = device;
    return HD_OK;
}

hd_status hd_device_get_host(bool parallel, hd_device **device, hd_error *err)
{
    hd_status status = HD_OK;
    if (!hosts[parallel]) {
        pthread_mutex_lock(&opening);
        status = hosts[parallel] ? HD_OK : open_host(parallel, err);
        pthread_mutex_unlock(&opening);
    }
    *device = hosts[parallel];
    return status;
}

hd_device *hd_device_peek(int ordinal)
{
    return devices[ordinal];
}

hd_device *hd_device_current(int *ordinal)
{
    *ordinal = 0;
    hd_device *device = current;
    if (gpu_left_in_parent || (device && runtime.hardware_count == 1))
        return gpu_left_in_parent ? NULL : device;
    const hd_backend *backend = runtime.backend;
    int hardware = backend && backend->active ? backend->active() : -1;
    if (hardware < 0 || hardware >= runtime.info.device_count ||
        (device && device->info.hardware == hardware))
        return device;
    *ordinal = hardware;
    return current = devices[hardware];
}

void hd_device_select(hd_device *device)
{
    current = device;
    if (device && device->backend->activate)
        device->backend->activate(device);
}

const hd_device_info *hd_device_describe(const hd_device *device)
{
    return &device->info;
}

bool hd_device_is_gpu(const hd_device *device)
{
    return device->backend->is_gpu;
}

uintptr_t hd_device_context(const hd_device *device)
{
    return (uintptr_t)device->handle;
}

hd_status hd_device_free_bytes(hd_device *device, size_t *bytes, hd_error *err)
{
    return device->backend->free_bytes(device, bytes, err);
}

hd_status hd_device_wait(hd_device *device, hd_error *err)
{
    HD_TRY(hd_device_check_waitable(device, err));
    uint64_t time = hd_device_tick(device);
    HD_TRY(device->backend->wait(device, err));
    hd_device_forget_captures(device);
    hd_time_advance(&device->done, time);
    return HD_OK;
}

hd_status hd_device_profile(hd_device *device, bool start, hd_error *err)
{
    return device->backend->profile ? device->backend->profile(device, start, err) : HD_OK;
}
