/* Where NVIDIA's headers are, for users' CUDA C. Those of another major version than NVRTC's are left out,
 * since the two sets include each other's files by name, and declare different things. */
#include "backends/cuda/nvrtc_library.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    int major, count;
    char (*options)[HD_PATH_SIZE];
    char *passed_over;
} header_search;

static bool has_file(const char *folder, const char *name)
{
    char path[HD_PATH_SIZE];
    return hd_path_format(path, "%s/%s", folder, name) && access(path, R_OK) == 0;
}

/* 0 if the folder does not say. */
static int major_version_of(const char *folder)
{
    static const char *const marks[][2] = {{"cuda.h", "#define CUDA_VERSION"},
                                           {"cuda_runtime_api.h", "#define CUDART_VERSION"}};
    long version = 0;
    for (int i = 0; !version && i < HD_COUNT(marks); i++) {
        char path[HD_PATH_SIZE];
        hd_blob text;
        if (!hd_path_format(path, "%s/%s", folder, marks[i][0]) || !hd_file_read(AT_FDCWD, path, &text))
            continue;
        const char *found = strstr(text.data, marks[i][1]);
        version = found ? strtol(found + strlen(marks[i][1]), NULL, 10) : 0;
        free(text.data);
    }
    return (int)(version / 1000);
}

static void add_folder(header_search *search, const char *folder, const char *below)
{
    if (hd_path_format(search->options[search->count], "-I%s%s", folder, below))
        search->count++;
}

/* Returns whether the folder has the headers of the right version. */
static bool try_folder(header_search *search, const char *folder)
{
    if (!has_file(folder, "cuda_fp16.h"))
        return false;
    int major = major_version_of(folder);
    if (major && major != search->major) {
        hd_path_format(search->passed_over, "%s", folder);
        return false;
    }
    add_folder(search, folder, "");
    /* The C++ library has a folder of its own: inside this one since CUDA 13, and in another wheel before. */
    add_folder(search, folder, "/cccl");
    if (search->major == 12)
        add_folder(search, folder, "/../../cuda_cccl/include");
    return true;
}

/* The toolkit or wheel that holds an NVRTC has its headers near its library folder. */
static void search_beside(header_search *search, const hd_nvrtc *nvrtc)
{
    static const char *const places[] = {"../include", "../../cuda_runtime/include",
                                         "../targets/x86_64-linux/include", "../targets/sbsa-linux/include"};
    char folder[HD_PATH_SIZE];
    for (int i = 0; i < HD_COUNT(places); i++)
        if (hd_nvrtc_path_beside(nvrtc, places[i], folder) && try_folder(search, folder))
            return;
}

/* Few environments have all of NVIDIA's wheels of headers, so a toolkit fills in. */
static void search_toolkits(header_search *search)
{
    static const char sample[] = "include/cuda_fp16.h";
    char versioned[32], found[HD_PATH_SIZE];
    snprintf(versioned, sizeof versioned, "/usr/local/cuda-%d", search->major);
    const char *const places[][2] = {
        {getenv("CUDA_HOME"), sample}, {getenv("CUDA_PATH"), sample},
        {"/usr/local/cuda", sample},   {"/opt/cuda", sample},
        {versioned, sample},           {getenv("PATH"), "../include/cuda_fp16.h"},
    };
    for (int i = 0; i < HD_COUNT(places); i++) {
        if (!hd_path_search(places[i][0], places[i][1], R_OK, found))
            continue;
        *strrchr(found, '/') = '\0';
        if (try_folder(search, found))
            return;
    }
}

int hd_nvrtc_find_headers(const hd_nvrtc *nvrtc, char options[HD_MOST_HEADER_FOLDERS][HD_PATH_SIZE],
                          char passed_over[HD_PATH_SIZE])
{
    header_search search = {.major = nvrtc->version / 1000, .options = options, .passed_over = passed_over};
    *passed_over = '\0';
    search_beside(&search, nvrtc);
    search_toolkits(&search);
    return search.count;
}
