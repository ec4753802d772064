#include "base/debugger.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

bool hd_is_debugged(void)
{
    static const char label[] = "\nTracerPid:\t";
    char start[512] = "";
    int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const char *line = read(file, start, sizeof start - 1) > 0 ? strstr(start, label) : NULL;
    close(file);
    return line && line[strlen(label)] != '0';
}
