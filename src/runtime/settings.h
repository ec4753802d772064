/* settings.h: the environment variables that the runtime obeys. An empty one counts as unset. */
#ifndef HD_RUNTIME_SETTINGS_H
#define HD_RUNTIME_SETTINGS_H

#include "base/file.h"

enum { HD_MAX_DEVICES = 64 };

typedef enum { HD_BACKEND_AUTO, HD_BACKEND_GPU, HD_BACKEND_CPU } hd_backend_choice;

typedef struct {
    hd_backend_choice backend;       /* HEDDLE_BACKEND */
    bool pool;                       /* HEDDLE_POOL */
    int devices;                     /* HEDDLE_DEVICES, or 0 */
    int cache_megabytes;             /* HEDDLE_CACHE_SIZE */
    int threads;                     /* HEDDLE_THREADS */
    char cache_folder[HD_PATH_SIZE]; /* HEDDLE_CACHE_DIR; absolute, or empty for no disk cache */
} hd_settings;

/* Reads the environment. A value that makes no sense is HD_ERR_VALUE. */
hd_status hd_settings_read(hd_settings *settings, hd_error *err);

#endif
