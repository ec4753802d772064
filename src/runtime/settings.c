#include "runtime/settings.h"

#include "base/cores.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_THREADS = 1024, USUAL_CACHE_MEGABYTES = 1024, MAX_CACHE_MEGABYTES = 1 << 20 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static hd_status read_backend(hd_backend_choice *backend, hd_error *err)
{
    static const char *const names[] = {
        [HD_BACKEND_AUTO] = "auto", [HD_BACKEND_GPU] = "gpu", [HD_BACKEND_CPU] = "cpu"};
    const char *value = variable("HEDDLE_BACKEND");
    for (int choice = 0; choice < HD_COUNT(names); choice++) {
        *backend = (hd_backend_choice)choice;
        if (!value || strcmp(value, names[choice]) == 0)
            return HD_OK;
    }
    return hd_fail(err, HD_ERR_VALUE, "HEDDLE_BACKEND must be auto, gpu or cpu, not '%s'", value);
}

static hd_status read_pool(bool *pool, hd_error *err)
{
    const char *value = variable("HEDDLE_POOL");
    *pool = !value || strcmp(value, "1") == 0;
    if (*pool || strcmp(value, "0") == 0)
        return HD_OK;
    return hd_fail(err, HD_ERR_VALUE, "HEDDLE_POOL must be 0 or 1, not '%s'", value);
}

/* Leaves `count` alone if the variable is unset. */
static hd_status read_count(const char *name, int least, int most, int *count, hd_error *err)
{
    const char *value = variable(name);
    if (!value)
        return HD_OK;
    char *end;
    long given = strtol(value, &end, 10);
    if (*end || given < least || given > most)
        return hd_fail(err, HD_ERR_VALUE, "%s must be a whole number from %d to %d, not '%s'", name, least,
                       most, value);
    *count = (int)given;
    return HD_OK;
}

static bool default_cache_folder(char folder[HD_PATH_SIZE])
{
    const char *caches = variable("XDG_CACHE_HOME"), *home = variable("HOME");
    if (caches && *caches == '/')
        return hd_path_format(folder, "%s/heddle", caches);
    return home && *home == '/' && hd_path_format(folder, "%s/.cache/heddle", home);
}

static hd_status read_cache_folder(char folder[HD_PATH_SIZE], hd_error *err)
{
    const char *value = variable("HEDDLE_CACHE_DIR");
    if (!value) {
        if (!default_cache_folder(folder))
            *folder = 0;
        return HD_OK;
    }
    /* Made absolute, so that a later chdir does not move the cache. */
    char base[HD_PATH_SIZE] = "";
    if ((*value == '/' || getcwd(base, sizeof base)) &&
        hd_path_format(folder, "%s%s%s", base, *base ? "/" : "", value))
        return HD_OK;
    return hd_fail(err, HD_ERR_VALUE, "HEDDLE_CACHE_DIR is not a usable path: %s", strerror(errno));
}

hd_status hd_settings_read(hd_settings *settings, hd_error *err)
{
    int cores = hd_usable_cores();
    *settings = (hd_settings){.threads = cores < MAX_THREADS ? cores : MAX_THREADS,
                              .cache_megabytes = USUAL_CACHE_MEGABYTES};
    HD_TRY(read_backend(&settings->backend, err));
    HD_TRY(read_pool(&settings->pool, err));
    HD_TRY(read_count("HEDDLE_THREADS", 1, MAX_THREADS, &settings->threads, err));
    HD_TRY(read_count("HEDDLE_DEVICES", 1, HD_MAX_DEVICES, &settings->devices, err));
    HD_TRY(read_count("HEDDLE_CACHE_SIZE", 0, MAX_CACHE_MEGABYTES, &settings->cache_megabytes, err));
    return settings->cache_megabytes ? read_cache_folder(settings->cache_folder, err) : HD_OK;
}
