/* Templates, and the pieces of src/prelude that they name.
 *
 * A piece starts at a comment of the form `piece NAME` or `piece NAME_$T for TYPES`, and runs to the next.
 * It is itself a template, in which $T is the type that ends the name it was asked for by. The first piece
 * that fits is taken, and only what a kernel uses is emitted, since NVRTC's time grows with the text.
 */
#include "compiler/emit/emit.h"

#include <string.h>

extern const char hd_prelude_common[], hd_prelude_cpu[], hd_prelude_gpu[], hd_prelude_half[],
    hd_prelude_intrinsics[], hd_prelude_intrinsics_cpu[], hd_prelude_intrinsics_gpu[], hd_prelude_check[],
    hd_prelude_libdevice_cpu[], hd_prelude_gang_cpu[];

static const char piece_mark[] = "/* piece ", function_mark[] = "static inline";

static bool is_name_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (is_name_letter(text[length]))
        length++;
    return length;
}

static hd_scalar type_ending(const char *name)
{
    for (hd_scalar type = 0; type < HD_PTR; type++)
        if (strcmp(strrchr(name, '_') + 1, hd_c_type(type)) == 0)
            return type;
    return HD_VOID;
}

/* `heading` follows the word "piece". */
static bool piece_fits(const char *heading, const char *name)
{
    size_t stem = name_length(heading);
    if (strncmp(heading, name, stem) != 0)
        return false;
    if (heading[stem] != '$')
        return !name[stem];
    if (name + stem != strrchr(name, '_') + 1 || type_ending(name) == HD_VOID)
        return false;
    const char *types = heading + stem + strlen("$T"), *found = strstr(types, name + stem);
    return types[1] == '*' || (found && found < strchr(types, '\n'));
}

static const char *find_piece(hd_emitter *e, const char *name)
{
    const char *files[] = {e->gpu ? hd_prelude_gpu : hd_prelude_cpu,
                           hd_prelude_common,
                           hd_prelude_half,
                           e->gpu ? hd_prelude_intrinsics_gpu : hd_prelude_intrinsics_cpu,
                           hd_prelude_intrinsics,
                           hd_prelude_check,
                           hd_prelude_libdevice_cpu,
                           hd_prelude_gang_cpu};
    for (int i = 0; i < HD_COUNT(files); i++)
        for (const char *at = strstr(files[i], piece_mark); at; at = strstr(at + 1, piece_mark)) {
            if (!piece_fits(at + strlen(piece_mark), name))
                continue;
            const char *start = strchr(at, '\n') + 1;
            return hd_format(e->arena, "%.*s", (int)(strstr(start, "\n\n/* ") + 2 - start), start);
        }
    hd_arena_fail(e->arena, HD_ERR_INTERNAL, "the prelude has no %s", name);
}

static void need_piece(hd_emitter *e, const char *name)
{
    HD_EACH (piece, e->pieces)
        if (strcmp(piece, name) == 0)
            return;
    HD_PUSH(e->arena, e->pieces, name);
    const char *template = find_piece(e, name);
    hd_text piece = {.arena = e->arena};
    if (e->gpu && strncmp(template, function_mark, strlen(function_mark)) == 0)
        hd_text_add(&piece, "__device__ ");
    hd_emit_template(e, &piece, template, (hd_filling){.type = type_ending(name)});
    hd_text_add(&e->prelude, hd_text_string(&piece)); /* after the pieces that it needs */
}

// NOLINTBEGIN(clang-analyzer-core.NullDereference): text that comes with no instruction asks for none
static const char *fill(hd_emitter *e, char letter, hd_filling with)
{
    const char *unsigned_twin = hd_scalars[with.type].size == 8 ? "u64" : "u32";
    switch (letter) {
    case 'T': return hd_c_type(with.type);
    case 'R': return hd_c_type(with.result);
    case 'U': return unsigned_twin;
    case 'W':
        return hd_is_signed(with.type) && !with.inst->proved ? hd_format(e->arena, "(%s)", unsigned_twin)
                                                             : "";
    case 'p':
        return hd_format(e->arena, "((%s *)%s + %s)", hd_c_type(with.type), fill(e, '0', with),
                         fill(e, '1', with));
    case 'a': return hd_format(e->arena, "%c", "xyz"[with.inst->bits]);
    default:
        return with.operands ? with.operands[letter - '0'] : hd_operand(e, with.inst->args[letter - '0']);
    }
}
// NOLINTEND(clang-analyzer-core.NullDereference)

/* Adds one name, which may have `$` in it, and returns what follows. */
static const char *add_name(hd_emitter *e, hd_text *out, const char *at, hd_filling filling)
{
    size_t start = out->length;
    bool is_piece = strncmp(at, "hd_", 3) == 0 || (strncmp(at, "$T", 2) == 0 && filling.type == HD_QUAD);
    while (*at == '$' || is_name_letter(*at)) {
        size_t length = name_length(at);
        if (length)
            hd_text_add_bytes(out, at, length);
        else
            hd_text_add(out, fill(e, at[1], filling));
        at += length ? length : 2;
    }
    if (is_piece)
        need_piece(e, hd_format(e->arena, "%s", hd_text_string(out) + start));
    return at;
}

void hd_emit_template(hd_emitter *e, hd_text *out, const char *template, hd_filling filling)
{
    for (const char *at = template; *at;) {
        if (*at == '@') {
            hd_text_add(out, e->gpu ? "" : "__builtin_");
            at = add_name(e, out, at + 1, filling);
            hd_text_add(out, filling.type == HD_F32 ? "f" : "");
        } else if (*at == '$' || is_name_letter(*at)) {
            at = add_name(e, out, at, filling);
        } else {
            hd_text_add_bytes(out, at++, 1);
        }
    }
}

void hd_emit_text(hd_emitter *e, hd_text *out, const char *text)
{
    hd_emit_template(e, out, text, (hd_filling){.type = HD_VOID});
}

void hd_start_prelude(hd_emitter *e)
{
    e->prelude = (hd_text){.arena = e->arena};
    need_piece(e, "hd_types");
    if (!e->gpu)
        need_piece(e, "hd_bool");
}

const char *hd_with_prelude(hd_arena *arena, const char *text, bool gpu)
{
    hd_emitter e = {.arena = arena, .gpu = gpu, .body = {.arena = arena}};
    hd_start_prelude(&e);
    hd_emit_text(&e, &e.body, text);
    hd_text_add(&e.prelude, hd_text_string(&e.body));
    return hd_text_string(&e.prelude);
}
