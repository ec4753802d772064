#include "base/error.h"

#include <stdio.h>

hd_status hd_failv(hd_error *err, hd_status status, const char *format, va_list values)
{
    vsnprintf(err->text, sizeof err->text, format, values);
    err->status = status;
    err->code = 0;
    return status;
}

hd_status hd_fail(hd_error *err, hd_status status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    hd_failv(err, status, format, values);
    va_end(values);
    return status;
}
