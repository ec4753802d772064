/* The C API's kernels: loading an exported file, and launching the variant that suits the arguments. */
#include "api/api.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct heddle_kernel {
    hd_device *device;
    hd_blob file;
    hd_arena arena;
    hd_exported exported;
    void *faults;
    int fault_slot;
    /* By whether it is only for ordinary launches, and whether it is bounded. Each is made once one needs it.
     */
    hd_kernel *_Atomic binaries[2][2];
};

static const hd_exported_variant *variant_of(const heddle_kernel *kernel, bool ordinary)
{
    return &kernel->exported.variants[hd_device_is_gpu(kernel->device)][ordinary];
}

/* Where a GPU's kernel could be told to leave registers for the largest block, or NULL if its author has set
 * limits of their own. */
static const char *place_for_bounds(const hd_exported_variant *variant)
{
    static const char head[] = "extern \"C\" __global__ void ";
    const char *place = strstr(variant->text, head);
    return place && strncmp(place + strlen(head), variant->entry, strlen(variant->entry)) == 0
               ? place + strlen(head)
               : NULL;
}

#define LARGEST_BOUNDS "__launch_bounds__(1024) "
/* A file has only its C, so a gang cannot become lone threads. This supplies the one builtin that GCC 8
 * lacks. */
#define LANE_BY_LANE                                                                     \
    "#define __builtin_convertvector(x, type) ({ __auto_type given_ = (x); type made_; " \
    "for (int i_ = 0; i_ < LANES; i_++) made_[i_] = given_[i_]; made_; })\n"

/* As hd_kernel_get, with `addition` put into the text at `place`. */
static hd_status get_with(hd_device *device, hd_source source, const char *place, const char *addition,
                          hd_kernel **binary, hd_error *err)
{
    char *text;
    if (asprintf(&text, "%.*s%s%s", (int)(place - source.text), source.text, addition, place) < 0)
        return hd_fail(err, HD_ERR_MEMORY, "out of host memory");
    source.text = text;
    hd_status status = hd_kernel_get(device, &source, binary, err);
    free(text);
    return status;
}

static hd_status compile(heddle_kernel *kernel, bool ordinary, bool bounded, hd_error *err)
{
    uint32_t flags = kernel->exported.flags;
    hd_source source = {.text = variant_of(kernel, ordinary)->text,
                        .entry = variant_of(kernel, ordinary)->entry,
                        .optimize = flags & HD_EXPORT_OPTIMIZE,
                        .bulky = variant_of(kernel, ordinary)->bulky,
                        .fastmath = flags & HD_EXPORT_FASTMATH,
                        .lineinfo = flags & HD_EXPORT_LINEINFO,
                        .cooperative = flags & HD_EXPORT_COOPERATIVE};
    hd_kernel *binary = NULL, *none = NULL;
    const char *place = bounded ? place_for_bounds(variant_of(kernel, ordinary)) : NULL;
    bool was_known_old = hd_device_needs_lone_threads(kernel->device);
    hd_status status = place ? get_with(kernel->device, source, place, LARGEST_BOUNDS, &binary, err)
                       : was_known_old
                           ? get_with(kernel->device, source, source.text, LANE_BY_LANE, &binary, err)
                           : hd_kernel_get(kernel->device, &source, &binary, err);
    if (status == HD_ERR_TOOLCHAIN && !was_known_old && hd_device_needs_lone_threads(kernel->device))
        return compile(kernel, ordinary, bounded, err);
    HD_TRY(status);
    if (!atomic_compare_exchange_strong(&kernel->binaries[ordinary][bounded], &none, binary))
        hd_kernel_release(binary);
    return HD_OK;
}

static heddle_status load(heddle_kernel *kernel, const char *path)
{
    hd_error why;
    hd_status status =
        hd_file_read(AT_FDCWD, path, &kernel->file)
            ? hd_export_read(kernel->file, &kernel->arena, &kernel->exported, &why)
            : hd_fail(&why, errno == ENOMEM ? HD_ERR_MEMORY : HD_ERR_VALUE, "%s", strerror(errno));
    if (status != HD_OK) {
        hd_fail(&hd_api_error, status, "cannot load %s: %s", path, why.text);
        return status == HD_ERR_MEMORY ? HEDDLE_ERROR_MEMORY : HEDDLE_ERROR_FILE;
    }
    for (uint32_t i = 0; i < kernel->exported.parameter_count; i++)
        kernel->fault_slot += (int)hd_export_slot_count(&kernel->exported.parameters[i]);
    status = hd_device_faults(kernel->device, &kernel->faults, &hd_api_error);
    return hd_api_status(status == HD_OK ? compile(kernel, true, false, &hd_api_error) : status);
}

heddle_status heddle_kernel_load(heddle_device *device, const char *path, heddle_kernel **kernel)
{
    HD_API_NEEDS(device && path && kernel);
    *kernel = calloc(1, sizeof **kernel);
    if (!*kernel)
        return hd_api_status(hd_fail(&hd_api_error, HD_ERR_MEMORY, "out of host memory"));
    (*kernel)->device = (hd_device *)device;
    heddle_status status = load(*kernel, path);
    if (status != HEDDLE_OK) {
        heddle_kernel_free(*kernel);
        *kernel = NULL;
    }
    return status;
}

void heddle_kernel_free(heddle_kernel *kernel)
{
    if (!kernel)
        return;
    for (int i = 0; i < 4; i++)
        hd_kernel_release(kernel->binaries[i / 2][i % 2]);
    hd_arena_free(&kernel->arena);
    free(kernel->file.data);
    free(kernel);
}

static hd_status launch(heddle_kernel *kernel, const hd_launch_shape *shape, const heddle_argument *arguments,
                        int count, hd_error *err)
{
    uint64_t slots[HD_EXPORT_MAX_SLOTS + 1];
    slots[kernel->fault_slot] = (uintptr_t)kernel->faults;
    bool ordinary = (uint64_t)shape->grid[0] * shape->block[0] <= kernel->exported.small;
    HD_TRY(hd_api_bind(kernel->device, &kernel->exported, arguments, count, slots, &ordinary, err));
    hd_kernel *_Atomic *binaries = kernel->binaries[ordinary];
    if (!binaries[false])
        HD_TRY(compile(kernel, ordinary, false, err));
    bool bounded = hd_block_threads(shape) > hd_kernel_most_threads(binaries[false]);
    if (!binaries[bounded])
        HD_TRY(compile(kernel, ordinary, true, err));
    hd_exported_slots wanted = variant_of(kernel, ordinary)->slots;
    void *parameters[HD_COUNT(slots)];
    for (uint32_t i = 0; i < wanted.count; i++)
        parameters[i] = &slots[wanted.at[i]];
    return hd_kernel_launch(binaries[bounded], hd_device_default_stream(kernel->device), shape, parameters,
                            err);
}

heddle_status heddle_launch(heddle_kernel *kernel, const uint32_t grid[3], const uint32_t block[3],
                            uint32_t shared_bytes, const heddle_argument *arguments, int count)
{
    HD_API_NEEDS(kernel && grid && block && (arguments || !count));
    hd_launch_shape shape = {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shared_bytes};
    return hd_api_status(launch(kernel, &shape, arguments, count, &hd_api_error));
}
