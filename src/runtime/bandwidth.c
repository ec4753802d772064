/* How fast a device's memory is. A GPU tells its peak. Nothing tells the CPU's, so that is measured. */
#include "base/clock.h"
#include "base/thread_pool.h"
#include "runtime/attributes.h"
#include "runtime/device.h"
#include "runtime/profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE = 1 << 18, PIECES = 512, CACHE_LINE = 64, ROUNDS = 3 };

static double peak_of_gpu(const hd_device *device)
{
    int ordinal = device->info.ordinal, kilohertz, bits;
    hd_error ignored;
    if (hd_device_attribute(ordinal, HD_ATTRIBUTE_MEMORY_CLOCK_RATE, &kilohertz, &ignored) != HD_OK ||
        hd_device_attribute(ordinal, HD_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, &bits, &ignored) != HD_OK)
        return 0;
    return 2 * 1e3 * kilohertz * bits / 8; /* data moves on both edges of the clock */
}

/* A move in place reads and writes each line once. A copy would also read the lines that it overwrites. */
static void move_pieces(const void *context, uint64_t first, uint64_t end, char *scratch)
{
    char *const *buffer = context;
    for (char *piece = *buffer + first * PIECE; piece < *buffer + end * PIECE; piece += PIECE)
        memmove(piece, piece + CACHE_LINE, PIECE - CACHE_LINE);
}

/* The first round only maps the pages, and is never the best. */
static double measure_cpu(const hd_device *device)
{
    char *buffer = calloc(PIECES, PIECE);
    hd_job job = {move_pieces, (const void *)&buffer, PIECES, .threads = device->settings->threads};
    hd_error ignored;
    double best = 0;
    for (int round = 0; buffer && round <= ROUNDS; round++) {
        int64_t start = hd_nanoseconds();
        if (hd_job_run(&job, &ignored) == HD_OK)
            best = fmax(best, 2e9 * PIECES * PIECE / (double)(hd_nanoseconds() - start));
    }
    free(buffer);
    return best;
}

double hd_device_bandwidth(hd_device *device)
{
    if (!device->bandwidth)
        device->bandwidth = device->backend->is_gpu ? peak_of_gpu(device) : measure_cpu(device);
    return device->bandwidth;
}
