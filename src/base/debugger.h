/* debugger.h: whether a debugger watches this process. */
#ifndef HD_BASE_DEBUGGER_H
#define HD_BASE_DEBUGGER_H

#include <stdbool.h>

/* Asks the system on every call, since a debugger may attach at any moment. It takes some microseconds. */
bool hd_is_debugged(void);

#endif
