/* What a kernel's source calls each of the values that a launch passes, for messages and listings. */
#include "compiler/analysis/analysis.h"

static void name_items(hd_arena *arena, hd_argument *found, const hd_type *type, const char *name)
{
    if (!hd_is_compound(type) && type->part_count)
        *found = (hd_argument){type, name};
    for (int i = 0; hd_is_compound(type) && i < type->count; found += type->items[i++]->part_count) {
        const char *item = type->names ? hd_format(arena, "%s.%s", name, type->names[i])
                                       : hd_format(arena, "%s[%d]", name, i);
        name_items(arena, found, type->items[i], type->kind == HD_OPTIONAL ? name : item);
    }
}

static const char *name_of(hd_arena *arena, const hd_program *program, int index)
{
    const hd_code *code = program->code;
    if (!code)
        return hd_format(arena, "arg%d", index);
    if (code->takes_dim && index == program->arguments->count - 1)
        return "dim";
    if (index < code->positional_count)
        return code->locals.at[index];
    const char *rest = code->has_star ? code->locals.at[code->parameter_count] : "arguments";
    return hd_format(arena, "%s[%d]", rest, index - code->positional_count);
}

const hd_argument *hd_name_arguments(hd_arena *arena, const hd_program *program)
{
    hd_argument *found = HD_NEW(arena, hd_argument, program->parameters->part_count), *next = found;
    const hd_type *arguments = program->arguments;
    for (int i = 0; i < arguments->count; next += arguments->items[i++]->part_count)
        name_items(arena, next, arguments->items[i], name_of(arena, program, i));
    HD_EACH (name, program->captured_names) {
        *next = (hd_argument){program->parameters->items[1 + name_at], name ? name : "(a captured array)"};
        next += next->type->part_count;
    }
    return found;
}
