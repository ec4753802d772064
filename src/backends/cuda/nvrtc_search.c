/* Where NVRTC is: NVIDIA's wheels first, then conda, then a toolkit, then wherever the loader looks. */
#include "backends/cuda/nvrtc.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Newest first. */
static const struct {
    int major, oldest_arch;
    const char *wheel_folder;
} releases[] = {{13, 75, "nvidia/cu13/lib"}, {12, 50, "nvidia/cuda_nvrtc/lib"}};

static const char *python_folders;
static char *_Atomic paths[HD_COUNT(releases)];

void hd_runtime_search_in(const char *folders)
{
    python_folders = folders;
}

/* Only this last resort has to load the library. */
static bool ask_loader(const char *name, char path[HD_PATH_SIZE])
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    struct link_map *map;
    return library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 && hd_path_format(path, "%s", map->l_name);
}

static bool search(int release, char path[HD_PATH_SIZE])
{
    char name[32], versioned_toolkit[32];
    snprintf(name, sizeof name, "libnvrtc.so.%d", releases[release].major);
    snprintf(versioned_toolkit, sizeof versioned_toolkit, "/usr/local/cuda-%d", releases[release].major);
    const struct {
        const char *folders, *below;
    } places[] = {
        {python_folders, releases[release].wheel_folder},
        {python_folders, "lib"},
        {getenv("CONDA_PREFIX"), "lib"},
        {getenv("CUDA_HOME"), "lib64"},
        {getenv("CUDA_HOME"), "lib"},
        {getenv("CUDA_PATH"), "lib64"},
        {getenv("LD_LIBRARY_PATH"), "."},
        {"/usr/local/cuda:/opt/cuda", "lib64"},
        {versioned_toolkit, "lib64"},
    };
    for (int i = 0; i < HD_COUNT(places); i++) {
        char relative[HD_PATH_SIZE];
        if (hd_path_format(relative, "%s/%s", places[i].below, name) &&
            hd_path_search(places[i].folders, relative, R_OK, path))
            return true;
    }
    return ask_loader(name, path);
}

static const char *path_of(int release)
{
    char path[HD_PATH_SIZE];
    if (!paths[release] && search(release, path)) {
        char *kept = strdup(path), *none = NULL;
        if (!atomic_compare_exchange_strong(&paths[release], &none, kept))
            free(kept);
    }
    return paths[release]; // NOLINT(clang-analyzer-unix.Malloc): `paths` keeps it
}

hd_status hd_nvrtc_find(hd_nvrtc_target target, const char **path, hd_error *err)
{
    int wanted = 0, too_new = 0;
    for (int release = 0; release < HD_COUNT(releases); release++) {
        int major = releases[release].major;
        if (target.arch < releases[release].oldest_arch) {
            too_new = major;
            continue;
        }
        if (target.driver_version && major > target.driver_version / 1000)
            continue;
        *path = path_of(release);
        if (*path)
            return HD_OK;
        wanted = wanted ? wanted : major;
    }
    if (!wanted)
        return hd_fail(
            err, HD_ERR_TOOLCHAIN,
            "no NVRTC that heddle supports compiles for compute capability %d.%d: the oldest is 5.0. "
            "Set HEDDLE_BACKEND=cpu to run without the GPU.",
            target.arch / 10, target.arch % 10);
    char reason[96] = "";
    if (too_new)
        snprintf(reason, sizeof reason, "NVRTC %d has dropped compute capability %d.%d. ", too_new,
                 target.arch / 10, target.arch % 10);
    return hd_fail(
        err, HD_ERR_TOOLCHAIN,
        "NVRTC, NVIDIA's compiler, was not found (libnvrtc.so.%d). %sInstall heddle's `cu%d` extra, or "
        "conda's cuda-nvrtc, or point CUDA_HOME at a CUDA %d toolkit.",
        wanted, reason, wanted, wanted);
}
