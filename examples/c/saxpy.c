/* Runs the kernel that export.py saved: saxpy [FILE] */
#include <heddle.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 1000, THREADS = 256 };

static void check(heddle_status status)
{
    if (status != HEDDLE_OK) {
        fprintf(stderr, "%s\n", heddle_last_error());
        exit(EXIT_FAILURE);
    }
}

static void *to_device(heddle_device *device, const void *host, size_t size)
{
    void *memory;
    check(heddle_allocate(device, size, &memory));
    check(heddle_copy_to_device(device, memory, host, size));
    return memory;
}

int main(int argc, char **argv)
{
    heddle_device *device;
    heddle_kernel *saxpy;
    check(heddle_device_open(0, &device));
    check(heddle_kernel_load(device, argc > 1 ? argv[1] : "saxpy.heddle", &saxpy));

    float a = 2, x[N], y[N];
    for (int i = 0; i < N; i++) {
        x[i] = (float)i;
        y[i] = 1;
    }
    void *device_x = to_device(device, x, sizeof x), *device_y = to_device(device, y, sizeof y);

    const int64_t shape[] = {N};
    const uint32_t grid[] = {(N + THREADS - 1) / THREADS, 1, 1}, block[] = {THREADS, 1, 1};
    const heddle_argument arguments[] = {
        {.dtype = "float32", .data = &a},
        {.dtype = "float32", .data = device_x, .ndim = 1, .shape = shape},
        {.dtype = "float32", .data = device_y, .ndim = 1, .shape = shape},
    };
    check(heddle_launch(saxpy, grid, block, 0, arguments, 3));
    check(heddle_copy_to_host(device, y, device_y, sizeof y));
    printf("%s: %g %g %g ... %g\n", heddle_device_name(device), y[0], y[1], y[2], y[N - 1]);

    heddle_free(device, device_x);
    heddle_free(device, device_y);
    heddle_kernel_free(saxpy);
    return 0;
}
