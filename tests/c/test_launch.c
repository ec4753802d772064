/* A kernel written in C, compiled and launched on the backend that is present. */
#include "bytes.h"
#include "runtime/runtime.h"

#include <pthread.h>

/* Both add one to a counter for each block, by way of the last byte of the dynamic shared memory. */
static const char gpu_text[] =
    "extern \"C\" __global__ void count(int *counts, unsigned last) {\n"
    "    extern __shared__ volatile char dynamic[];\n"
    "    if (threadIdx.x + threadIdx.y + threadIdx.z) return;\n"
    "    dynamic[last] = 1;\n"
    "    counts[(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x] += dynamic[last];\n"
    "}\n";
static const char cpu_text[] =
    "typedef unsigned long u64;\n"
    "static void run(const void *shape, void *const *params, u64 first, u64 end, volatile char *dynamic) {\n"
    "    unsigned last = *(unsigned *)params[1];\n"
    "    dynamic[last] = 1;\n"
    "    while (first < end) (*(int **)params[0])[first++] += dynamic[last];\n"
    "}\n"
    "const struct { void *run; u64 shared_bytes, frame_bytes, declared_bytes; } count = {run};\n";

enum { BLOCKS = 7 * 11 * 13, LAUNCHES = 50, THREADS = 4 };

static hd_device *device;

static hd_kernel *get_kernel(void)
{
    hd_source source = {
        .text = hd_device_is_gpu(device) ? gpu_text : cpu_text, .entry = "count", .optimize = true};
    hd_kernel *kernel;
    CHECK_OK(hd_kernel_get(device, &source, &kernel, &err));
    return kernel;
}

static void count_blocks(uint32_t shared_bytes)
{
    hd_kernel *kernel = get_kernel();
    hd_stream *stream;
    hd_memory *memory;
    int counts[BLOCKS] = {0};
    CHECK_OK(hd_stream_new(device, &stream, &err));
    CHECK_OK(hd_memory_new(stream, sizeof counts, &memory, &err));
    CHECK_OK(upload(stream, memory, counts, sizeof counts));

    char *address = hd_memory_address(memory);
    uint32_t last = shared_bytes - 1;
    hd_launch_shape shape = {{7, 11, 13}, {8, 2, 2}, shared_bytes};
    for (int i = 0; i < LAUNCHES; i++)
        CHECK_OK(hd_kernel_launch(kernel, stream, &shape, (void *[]){&address, &last}, &err));
    CHECK_OK(download(stream, counts, memory, sizeof counts));
    for (int block = 0; block < BLOCKS; block++)
        CHECK(counts[block] == LAUNCHES);
    hd_memory_release(memory);
    hd_stream_free(stream);
    hd_kernel_release(kernel);
}

static void *count_blocks_in_thread(void *unused)
{
    count_blocks(1);
    return NULL;
}

static void threads_compile_and_launch_together(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, count_blocks_in_thread, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

static hd_status launch(hd_launch_shape shape)
{
    return hd_kernel_launch(get_kernel(), hd_device_default_stream(device), &shape, NULL, &err);
}

static void bad_shapes_name_their_cause(void)
{
    CHECK_FAILS(launch((hd_launch_shape){{0, 1, 1}, {1, 1, 1}, 0}), HD_ERR_VALUE, "grid of (0, 1, 1)");
    CHECK_FAILS(launch((hd_launch_shape){{1, 65536, 1}, {1, 1, 1}, 0}), HD_ERR_VALUE,
                "y must be from 1 to 65535");
    CHECK_FAILS(launch((hd_launch_shape){{1, 1, 1}, {1, 1, 65}, 0}), HD_ERR_VALUE, "z must be from 1 to 64");
    CHECK_FAILS(launch((hd_launch_shape){{1, 1, 1}, {33, 32, 1}, 0}), HD_ERR_VALUE, "1056 threads");
    CHECK_FAILS(launch((hd_launch_shape){{1, 1, 1}, {1, 1, 1}, UINT32_MAX}), HD_ERR_VALUE, "shared memory");
}

static void a_rejected_source_shows_the_compilers_words(void)
{
    hd_kernel *kernel;
    CHECK_FAILS(hd_kernel_get(device, &(hd_source){.text = "#error telltale\n", .entry = "k"}, &kernel, &err),
                HD_ERR_TOOLCHAIN, "telltale");
}

static void the_cpu_survives_a_fork_and_a_gpu_says_that_it_cannot(void)
{
    if (hd_device_is_gpu(device))
        CHECK_FAILS(hd_device_wait(device, &err), HD_ERR_SUPPORT, "spawn");
    else
        count_blocks(1);
}

int main(void)
{
    char cache[HD_PATH_SIZE];
    make_scratch_folder(cache);
    CHECK(setenv("HEDDLE_CACHE_DIR", cache, true) == 0 && setenv("HEDDLE_THREADS", "3", true) == 0);
    CHECK_OK(hd_device_get(0, &device, &err));

    threads_compile_and_launch_together();
    count_blocks(48 << 10);
    count_blocks(hd_device_describe(device)->max_shared_bytes);
    bad_shapes_name_their_cause();
    a_rejected_source_shows_the_compilers_words();
    check_in_child(the_cpu_survives_a_fork_and_a_gpu_says_that_it_cannot);
    remove_folder(cache);
    return 0;
}
