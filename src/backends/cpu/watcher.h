/* watcher.h: runs a checked kernel, and finds its races, reads of uninitialised memory and skipped barriers.
 *
 * The watcher judges by what orders the threads, not by the order in which they happened to run. It puts the
 * first fault that it finds in the device's fault record, and lets the kernel finish. watch_state.h has a map
 * of its parts.
 */
#ifndef HD_BACKENDS_CPU_WATCHER_H
#define HD_BACKENDS_CPU_WATCHER_H

#include "runtime/runtime.h"

/* A function that launches `entry`, on one CPU thread. */
typedef hd_status hd_entry_runner(hd_stream *stream, const hd_cpu_entry *entry, const hd_cpu_launch *launch,
                                  void **params, hd_error *err);
/* Has `run` launch an entry that wraps `entry`. Fails if the check could not be completed. */
hd_status hd_run_watched(hd_entry_runner *run, hd_stream *stream, const hd_cpu_entry *entry,
                         const hd_cpu_launch *launch, void **params, hd_error *err);

#endif
