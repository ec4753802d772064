/* nvrtc_library.h: a loaded NVRTC. It is private to this folder. */
#ifndef HD_BACKENDS_CUDA_NVRTC_LIBRARY_H
#define HD_BACKENDS_CUDA_NVRTC_LIBRARY_H

#include "backends/cuda/api.h"
#include "backends/cuda/nvrtc.h"

enum { HD_NVRTC_MAX_ARCHS = 128 };

#define HD_AS_NVRTC_FIELD(name, suffix, parameters) hd_nvrtc_result(*name) parameters;
typedef struct hd_nvrtc {
    HD_NVRTC_FUNCTIONS(HD_AS_NVRTC_FIELD)
    /* NULL before NVRTC 12.8. The callback gives 1 to cancel the compilation. */
    hd_nvrtc_result (*set_flow_callback)(hd_nvrtc_program, int (*)(void *, void *), void *);
    const char *path;
    int version; /* 12040 for NVRTC 12.4 */
    int arch_count, archs[HD_NVRTC_MAX_ARCHS];
    struct hd_nvrtc *next;
} hd_nvrtc;

/* Loads what hd_nvrtc_find finds, and never unloads it. Returns NULL, and fills `err`, if that fails. */
const hd_nvrtc *hd_nvrtc_load(hd_nvrtc_target target, hd_error *err);
/* The path of `relative`, starting from the folder that holds this NVRTC. */
bool hd_nvrtc_path_beside(const hd_nvrtc *nvrtc, const char *relative, char path[HD_PATH_SIZE]);
/* The newest architecture that this NVRTC knows and a GPU of `arch` can run, or 0. */
int hd_nvrtc_nearest_arch(const hd_nvrtc *nvrtc, int arch);

/* Calls nvrtcCompileProgram, and stores its answer in `result`. If it `may_take_long`, Ctrl-C cancels it, and
 * this then fails. That needs another thread, which costs a small kernel a twentieth of its time. */
hd_status hd_nvrtc_run(const hd_nvrtc *nvrtc, hd_nvrtc_program program, int count, const char *const *options,
                       bool may_take_long, hd_nvrtc_result *result, hd_error *err);

typedef hd_nvrtc_result (*hd_nvrtc_size_getter)(hd_nvrtc_program, size_t *);
typedef hd_nvrtc_result (*hd_nvrtc_data_getter)(hd_nvrtc_program, char *);

/* Copies one of a compilation's results, such as its PTX, into a new blob. */
hd_status hd_nvrtc_fetch(hd_nvrtc_program program, hd_nvrtc_size_getter get_size,
                         hd_nvrtc_data_getter get_data, hd_blob *blob, hd_error *err);

enum { HD_MOST_HEADER_FOLDERS = 6 };
/* Writes "-I" options for the folders of NVIDIA's headers that suit this NVRTC, and returns how many.
 * `passed_over` receives a folder that was left out for being of another major version, or else "". */
int hd_nvrtc_find_headers(const hd_nvrtc *nvrtc, char options[HD_MOST_HEADER_FOLDERS][HD_PATH_SIZE],
                          char passed_over[HD_PATH_SIZE]);

#endif
