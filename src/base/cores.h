/* cores.h: how many threads this process can keep busy. */
#ifndef HD_BASE_CORES_H
#define HD_BASE_CORES_H

/* The number of cores that the process may run on, or fewer if its container has a smaller quota. */
int hd_usable_cores(void);
/* The least quota of this process's control groups and their ancestors, in cores, rounded up; INT_MAX if
 * there is none. `root` goes before every path, and is "" except in tests. */
int hd_core_quota(const char *root);

#endif
