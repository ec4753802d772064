/* What the user reads when a kernel is wrong, whether that shows when it is typed or when it runs. */
#include "compiler/lower/lower.h"

#include "base/text.h"

#include <string.h>

/* These keep the hint inside an hd_error. */
enum { LONGEST_SUMMARY = 600, LONGEST_LINE = 300, MOST_CALLERS = 3 };

static int count_characters(const char *text, int bytes)
{
    int count = 0;
    for (int i = 0; i < bytes && text[i]; i++)
        count += (text[i] & 0xc0) != 0x80;
    return count;
}

static void show_source(hd_text *text, const char *line, const hd_place *place)
{
    int indent = (int)strspn(line, " \t"), length = (int)strcspn(line, "\r\n");
    if (indent >= length || length > LONGEST_LINE)
        return;
    hd_text_format(text, "\n    %.*s", length - indent, line + indent);
    bool known = place->column >= indent && place->column < length;
    int start = known ? place->column : indent;
    int end = known && place->end_column > start && place->end_column < length ? place->end_column : length;
    hd_text_format(text, "\n    %*s", count_characters(line + indent, start - indent), "");
    for (int i = count_characters(line + start, end - start); i > 0; i--)
        hd_text_add(text, "^");
}

/* A place in no file stands for an algorithm's operand, and has that operand's name for its function. */
static bool is_in_source(const hd_place *place)
{
    return place->file[0] || place->line;
}

static const char *describe(hd_lowering *l, const char *hint, const char *format, va_list values)
{
    const hd_place *place = l->f->place;
    const hd_frame *frame = l->frame;
    const char *summary = hd_formatv(l->arena, format, values);
    /* What goes wrong inside one of heddle's functions for the host would mean nothing to its caller. */
    for (const hd_frame *inner = l->frame; inner->caller; inner = inner->caller)
        if (inner->code->for_host && !inner->caller->code->for_host) {
            summary = hd_format(l->arena, "kernels do not support %s()", inner->code->place.function);
            hint = hd_host_function_hint(inner->code->place.function);
            place = inner->call_place;
            frame = inner->caller;
        }
    hd_text text = {.arena = l->arena};
    hd_text_format(&text, "%.*s", LONGEST_SUMMARY, summary);
    if (is_in_source(place))
        hd_text_format(&text, "\n  File \"%s\", line %d, in %s", place->file, place->line, place->function);
    else
        hd_text_format(&text, "\n  in %s", place->function);
    while (frame->code->internal && frame->caller)
        frame = frame->caller;
    const char *line = is_in_source(place) ? l->host->source_line(l->host, frame->code, place->line) : NULL;
    if (line)
        show_source(&text, line, place);
    if (hint)
        hd_text_format(&text, "\n  hint: %s", hint);
    for (int shown = 0; frame->caller && shown < MOST_CALLERS; frame = frame->caller, shown++)
        if (is_in_source(frame->call_place))
            hd_text_format(&text, "\n  called from \"%s\", line %d, in %s", frame->call_place->file,
                           frame->call_place->line, frame->call_place->function);
        else
            hd_text_format(&text, "\n  called as %s", frame->call_place->function);
    return hd_text_string(&text);
}

void hd_type_error(hd_lowering *l, const char *hint, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *message = describe(l, hint, format, values);
    va_end(values);
    hd_arena_fail(l->arena, HD_ERR_TYPING, "%s", message);
}

void hd_unsupported(hd_lowering *l, const char *hint, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *message = describe(l, hint, format, values);
    va_end(values);
    hd_arena_fail(l->arena, HD_ERR_UNSUPPORTED, "%s", message);
}

void hd_warn(hd_lowering *l, const hd_place *place, const char *hint, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    const char *summary = hd_formatv(l->arena, format, values);
    va_end(values);
    const char *message = hd_format(l->arena, "%s\n  File \"%s\", line %d, in %s\n  hint: %s", summary,
                                    place->file, place->line, place->function, hint);
    HD_PUSH(l->arena, l->warnings, ((hd_warning){place, message}));
}

const char *hd_sequence_hint(hd_lowering *l, hd_value value, const char *hint)
{
    if (!hd_is_element(value.type) || !l->adapter || !l->adapter->elementwise)
        return hint;
    return "vectorize passes one element at a time; to take whole rows, use guvectorize";
}

const char *hd_name_of(hd_lowering *l, hd_value value)
{
    return hd_type_name(l->arena, value.type);
}

void hd_raise_now(hd_lowering *l, const char *class_name, const char *message)
{
    hd_raise *raise = HD_NEW(l->arena, hd_raise, 1);
    *raise = (hd_raise){class_name, message, .fatal = l->frame->debug || l->frame->check};
    hd_add(l->f, (hd_inst){.op = HD_OP_RAISE, .type = HD_VOID, .data = raise});
    l->f->block = NULL;
}

void hd_raise_if(hd_lowering *l, hd_inst *condition, const char *class_name, const char *message)
{
    if (!l->f->block || (hd_is_const(condition) && !condition->bits))
        return;
    hd_block *failed = hd_block_new(l->f), *passed = hd_block_new(l->f);
    hd_branch(l->f, condition, failed, passed);
    hd_block_start(l->f, failed);
    hd_raise_now(l, class_name, message);
    hd_block_start(l->f, passed);
}
