#include "base/text.h"

#include <string.h>

void hd_text_add_bytes(hd_text *text, const char *bytes, size_t length)
{
    if (text->length + length >= text->capacity) {
        text->capacity = 2 * (text->length + length) + 32;
        char *larger = hd_alloc(text->arena, text->capacity);
        text->bytes = text->length ? memcpy(larger, text->bytes, text->length) : larger;
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
}

void hd_text_add(hd_text *text, const char *string)
{
    hd_text_add_bytes(text, string, strlen(string));
}

void hd_text_format(hd_text *text, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *piece = hd_formatv(text->arena, format, values);
    va_end(values);
    hd_text_add(text, piece);
}

void hd_text_add_quoted(hd_text *text, const char *string)
{
    hd_text_add(text, "\"");
    for (const char *at = string; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        if (byte < ' ' || byte > '~' || strchr("\"\\?", byte)) /* `?` could start a trigraph */
            hd_text_format(text, "\\%03o", byte);
        else
            hd_text_add_bytes(text, at, 1);
    }
    hd_text_add(text, "\"");
}

const char *hd_text_string(const hd_text *text)
{
    return text->bytes ? text->bytes : "";
}
