/* libheddle, for the sanitizers: files that are wrong under a right checksum, and allocations that fail. */
#include "check.h"

#include "export/format.h"

#include <errno.h>
#include <fcntl.h>
#include <heddle.h>

static _Atomic int allocations_to_failure;

static bool fails(void)
{
    if (allocations_to_failure <= 0 || --allocations_to_failure)
        return false;
    errno = ENOMEM;
    return true;
}

/* The linker sends the library's calls here. */
#define WRAP(type, name, failure, parameters, arguments)    \
    type __real_##name parameters;                          \
    type __wrap_##name parameters                           \
    {                                                       \
        return fails() ? failure : __real_##name arguments; \
    }
WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *block, size_t size), (block, size))
WRAP(int, posix_memalign, ENOMEM, (void **block, size_t alignment, size_t size), (block, alignment, size))

/* `y` is also `x`, so the launch needs the variant that loading does not compile. */
static heddle_status triple(float values[2])
{
    heddle_device *device = NULL;
    heddle_kernel *kernel = NULL;
    void *y = NULL;
    heddle_status status = heddle_device_open(0, &device);
    status = status ? status : heddle_kernel_load(device, STORED, &kernel);
    status = status ? status : heddle_allocate(device, 2 * sizeof *values, &y);
    status = status ? status : heddle_copy_to_device(device, y, values, 2 * sizeof *values);
    heddle_argument array = {"float32", y, .ndim = 1, .shape = (int64_t[]){2}};
    heddle_argument arguments[] = {{.dtype = "float32", .data = &(float){2}}, array, array};
    const uint32_t sizes[] = {2, 1, 1};
    status = status ? status : heddle_launch(kernel, sizes, sizes, 0, arguments, 3);
    status = status ? status : heddle_copy_to_host(device, values, y, 2 * sizeof *values);
    heddle_free(device, y);
    heddle_kernel_free(kernel);
    return status;
}

/* Each trial is a new process, which has allocated nothing, and is checked for leaks as it exits. */
static bool survives_the_failure_of(int allocation)
{
    enum { NO_SUCH_ALLOCATION = 3 };
    pid_t child = fork();
    if (child == 0) {
        float values[] = {1, 2};
        allocations_to_failure = allocation;
        heddle_status status = triple(values);
        CHECK(status == HEDDLE_OK || (status == HEDDLE_ERROR_MEMORY && !allocations_to_failure));
        CHECK(status == HEDDLE_OK || triple(values) == HEDDLE_OK);
        CHECK(values[0] == 3 && values[1] == 6);
        exit(allocations_to_failure ? NO_SUCH_ALLOCATION : 0);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    CHECK(WEXITSTATUS(status) == 0 || WEXITSTATUS(status) == NO_SUCH_ALLOCATION);
    return WEXITSTATUS(status) == 0;
}

static void each_allocation_may_fail(void)
{
    char folder[HD_PATH_SIZE];
    make_scratch_folder(folder);
    CHECK(setenv("HEDDLE_CACHE_DIR", folder, 1) == 0 && setenv("HEDDLE_BACKEND", "cpu", 1) == 0);
    int allocation = 1;
    while (survives_the_failure_of(allocation))
        allocation++;
    CHECK(allocation > 8);
    remove_folder(folder);
}

static bool reads_with_checksum(const hd_blob *sound, size_t size, size_t at, int byte)
{
    hd_hash sum = {0};
    hd_blob file = {malloc(size + sizeof sum), size + sizeof sum};
    CHECK(file.data);
    memcpy(file.data, sound->data, size);
    file.data[at] = (char)byte;
    hd_hash_add(&sum, file.data, size);
    memcpy(file.data + size, &sum, sizeof sum);
    hd_arena arena = {0};
    hd_exported kernel;
    hd_status status = hd_export_read(file, &arena, &kernel, &err);
    CHECK(status == HD_OK ? strlen(kernel.variants[1][1].text) < size : status == HD_ERR_VALUE);
    hd_arena_free(&arena);
    free(file.data);
    return status == HD_OK;
}

static void fields_are_checked_whatever_the_checksum(void)
{
    enum { FIELDS = 200 }; /* bytes at each end; the middle is C text */
    hd_blob sound;
    CHECK(hd_file_read(AT_FDCWD, STORED, &sound));
    size_t size = sound.size - sizeof(hd_hash);
    CHECK(reads_with_checksum(&sound, size, 0, *sound.data));
    for (size_t i = 0; i < FIELDS; i++) {
        CHECK(!reads_with_checksum(&sound, 1 + i, 0, *sound.data));
        CHECK(!reads_with_checksum(&sound, size - 1 - i, 0, *sound.data));
        for (int byte = 0; byte < 256; byte += 85) {
            reads_with_checksum(&sound, size, i, byte);
            reads_with_checksum(&sound, size, size - 1 - i, byte);
        }
    }
    free(sound.data);
}

int main(void)
{
    fields_are_checked_whatever_the_checksum();
    each_allocation_may_fail();
}
