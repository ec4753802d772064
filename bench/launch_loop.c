/* The floor of a launch: cuLaunchKernel in a loop, with no Python between the calls. */
#include <stddef.h>

typedef int launch_kernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,
                          void **params, void **extra);

int launch_loop(launch_kernel *launch, void *function, void **params, int count)
{
    int result = 0;
    for (int i = 0; i < count && !result; i++)
        result = launch(function, 1, 1, 1, 32, 1, 1, 0, NULL, params, NULL);
    return result;
}
