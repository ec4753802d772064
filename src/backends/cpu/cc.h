/* cc.h: the system's C compiler: $CC, or else the first of cc, gcc and clang on the PATH.
 *
 * It is looked for once, and run with no shell. Any thread may call in. A compiler that is missing, and a
 * source that it rejects, are HD_ERR_TOOLCHAIN. Ctrl-C ends a compilation, with HD_ERR_HOST.
 */
#ifndef HD_BACKENDS_CPU_CC_H
#define HD_BACKENDS_CPU_CC_H

#include "runtime/backend.h"

typedef enum { HD_CC_LIBRARY, HD_CC_ASSEMBLY } hd_cc_output;

/* Gives the compiler's path, which lasts as long as the process. */
hd_status hd_cc_find(const char **path, hd_error *err);
/* Gives a hash that tells this compiler from others, for the keys of the kernel cache. */
hd_status hd_cc_identify(hd_hash *identity, hd_error *err);
hd_status hd_cc_compile(const hd_source *source, hd_cc_output kind, hd_blob *output, hd_error *err);
/* Whether a failed compilation has shown that the compiler lacks the vector extensions that gangs need. */
bool hd_cc_lacks_vectors(void);

#endif
