/* watcher.h: finds races, reads of uninitialised memory and skipped barriers in one block of a checked
 * kernel.
 *
 * It judges by what orders the threads, not by the order in which they happened to run. It reports the first
 * thing that it finds, in the device's fault record, and then lets the kernel finish.
 */
#ifndef HD_BACKENDS_CPU_WATCHER_H
#define HD_BACKENDS_CPU_WATCHER_H

#include "runtime/runtime.h"

typedef struct hd_watcher hd_watcher;

/* NULL if there is no memory. One serves any number of blocks, one after another. */
hd_watcher *hd_watcher_new(const hd_cpu_launch *launch, hd_fault *fault);
void hd_watcher_start(hd_watcher *w, uint64_t block);
/* Reports what it has held back. It must follow the end of each block. */
void hd_watcher_settle(hd_watcher *w);
/* What to give the kernel as its `shape`. */
const hd_launch_shape *hd_watcher_shape(const hd_watcher *w);
/* False if it ran out of memory at some time, and so missed things. */
bool hd_watcher_free(hd_watcher *w);

/* watched_launch.c: has `run` launch an entry that gives each block of `entry` a watcher. */
typedef hd_status hd_entry_runner(hd_stream *stream, const hd_cpu_entry *entry, const hd_cpu_launch *launch,
                                  void **params, hd_error *err);
hd_status hd_run_watched(hd_entry_runner *run, hd_stream *stream, const hd_cpu_entry *entry,
                         const hd_cpu_launch *launch, void **params, hd_error *err);

#endif
