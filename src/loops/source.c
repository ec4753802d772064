/* The text of a loop's kernel: the function, the plan as macros, then the walk from src/prelude. */
#include "base/text.h"
#include "dispatch/describe.h"
#include "loops/plan.h"

#include <stdlib.h>
#include <string.h>

extern const char hd_prelude_loop[], hd_prelude_loop_cpu[], hd_prelude_loop_gpu[],
    hd_prelude_loop_channels_gpu[], hd_prelude_loop_rows_cpu[], hd_prelude_loop_rows_gpu[],
    hd_prelude_loop_reduce[], hd_prelude_loop_reduce_cpu[], hd_prelude_loop_reduce_gpu[];

static const char *const walks[][2] = {
    [HD_WALKS_ELEMENTS] = {hd_prelude_loop_cpu, hd_prelude_loop_gpu},
    [HD_WALKS_CHANNELS] = {NULL, hd_prelude_loop_channels_gpu},
    [HD_WALKS_ROWS] = {hd_prelude_loop_rows_cpu, hd_prelude_loop_rows_gpu},
    [HD_WALKS_REDUCTION] = {hd_prelude_loop_reduce_cpu, hd_prelude_loop_reduce_gpu},
};

typedef struct {
    hd_arena arena;
    const hd_loop *loop;
    const hd_plan_kind *kind;
    bool gpu, needs_faults;
    const char *text;
    hd_remarks remarks;
} writing;

static void define_list(hd_text *text, const char *name, int first, int end, const char *between)
{
    hd_text_format(text, "#define %s(X)", name);
    for (int k = first; k < end; k++)
        hd_text_format(text, "%s X(%d)", k > first ? between : "", k);
    hd_text_add(text, "\n");
}

static void define_plan(const writing *w, hd_text *text)
{
    const hd_plan_kind *kind = w->kind;
    const hd_loop *loop = w->loop;
    bool reduces = kind->walk == HD_WALKS_REDUCTION, by_rows = kind->walk == HD_WALKS_ROWS;
    int count = reduces ? 2 : loop->count;
    int extras = reduces ? HD_REDUCTION_EXTRAS : by_rows ? loop->routine->program->arguments->part_count : 0;
    hd_text_format(text, "#define NAME %s\n#define GPU %d\n#define TILED %d\n#define HEAVY %d\n", loop->name,
                   w->gpu, hd_is_tiled(kind), loop->routine && loop->routine->heavy);
    hd_text_format(text, "#define KEPT %uU\ntypedef %s position;\n", kind->kept, kind->wide ? "i64" : "i32");
    hd_text_format(text, "enum { NDIM = %d, LANES = %d, ROUNDS = %d, THREADS = %d, GROUP = %d };\n",
                   kind->ndim, kind->lanes, kind->rounds, by_rows ? HD_ROWS_THREADS : HD_LOOP_THREADS,
                   kind->group);
    hd_text_format(text, "enum { HEIGHT = %d, WIDTH = %d, EXTRAS = %d };\n", 1 << kind->tile_bits[0],
                   1 << kind->tile_bits[1], extras);
    if (w->gpu && hd_is_tiled(kind))
        hd_text_format(text, "#define READS_AHEAD %d\nenum { SKEW = %d };\n", kind->reads_ahead, kind->skew);
    for (int k = 0; k < count; k++) {
        bool in_words = kind->movements[k] == HD_MOVES_DENSE ||
                        (kind->movements[k] == HD_MOVES_ACROSS && kind->walk == HD_WALKS_CHANNELS);
        hd_text_format(text, "#define MOVES%d %d\n#define LANE_BYTES%d %d\n", k, kind->movements[k], k,
                       in_words ? kind->sizes[k] * kind->lanes : 1);
    }
    define_list(text, "OUTPUTS", 0, loop->output_count, "");
    define_list(text, "INPUTS", loop->output_count, count, "");
    define_list(text, "LISTED", 0, count, ",");
}

/* The routine finds operand k at `base##k`, and its other slots among the extras. */
static void define_slots(const hd_program *program, hd_text *text)
{
    hd_text_add(text, "#define SLOT(n) SLOT##n\n");
    for (int k = 0; k < program->arguments->count; k++) {
        const hd_array_use *array = &program->arrays.at[k];
        hd_text_format(text, "#define SLOT%d base%d\n", array->slot, k);
        for (int slot = array->slot + 1; array->type->count && slot < array->slot + array->type->part_count;
             slot++)
            hd_text_format(text, "#define SLOT%d p.extras[%d]\n", slot, slot);
    }
}

static void define_element(const hd_program *program, hd_text *text)
{
    int count = program->arguments->count;
    for (int k = 0; k < count; k++) {
        const hd_type *element = program->arguments->items[k]->element;
        const char *part = hd_scalars[element->parts[0] == HD_BOOL ? HD_U8 : element->parts[0]].c_name;
        if (element->kind == HD_COMPLEX)
            hd_text_format(text, "typedef struct { %s real, imaginary; } T%d;\n", part, k);
        else
            hd_text_format(text, "typedef %s T%d;\n", part, k);
    }
    hd_text_add(text, "#define ELEMENT(");
    for (int k = 0; k < count; k++)
        hd_text_format(text, "%sx%d", k ? ", " : "", k);
    hd_text_add(text, ") do {");
    for (int k = 0; k < count; k++)
        hd_text_format(text, " const ptr base%d = (ptr)&x%d;", k, k);
    hd_text_add(text, " ROUTINE(SLOT, p.faults, STOP); } while (0)\n");
}

static void define_rows(const writing *w, hd_text *text, int64_t *known)
{
    const hd_rows_kind *rows = &w->kind->rows;
    const hd_program *program = w->loop->routine->program;
    for (int slot = 0; slot < program->arguments->part_count; slot++)
        known[slot] = rows->known[slot] == HD_NOT_KNOWN ? HD_UNKNOWN : rows->known[slot];
    hd_text_format(text, "#define WRITTEN %uU\nenum { ROWS = %d };\n", w->loop->routine->written,
                   rows->per_block);
    for (int k = 0; k < w->loop->count; k++)
        hd_text_format(text, "typedef u8 T%d;\n#define UNIT%d %d\nenum { PITCH%d = %d, UNITS%d = %d };\n", k,
                       k, rows->units[k], k, rows->pitches[k], k, rows->pitches[k] ? rows->lengths[k] : 1);
}

static void define_reduction(const writing *w, hd_text *text)
{
    const hd_plan_kind *kind = w->kind;
    char statement[HD_STATEMENT_ROOM] = "to = from";
    const char *type = "T0";
    if (kind->cast[0])
        type = hd_cast_statement(statement, (hd_element){kind->cast[0], kind->sizes[0]},
                                 (hd_element){kind->cast[1], kind->sizes[1]}, w->gpu);
    hd_text_format(text, "#define INLINE %sstatic inline\ntypedef %s item;\n#define CONVERSION %s\n",
                   w->gpu ? "__device__ " : "", type, statement);
    hd_text_add(text, hd_prelude_loop_reduce);
}

static void write_source(void *context)
{
    writing *w = context;
    const hd_routine *routine = w->loop->routine;
    bool by_rows = w->kind->walk == HD_WALKS_ROWS;
    hd_text text = {.arena = &w->arena};
    int64_t known[HD_MOST_SLOTS] = {0}; /* single elements use no slots but their bases */
    define_plan(w, &text);
    if (!routine) {
        hd_text_add(&text, w->loop->text[w->gpu]);
    } else {
        define_slots(routine->program, &text);
        if (by_rows)
            define_rows(w, &text, known);
        else
            define_element(routine->program, &text);
    }
    if (w->kind->walk == HD_WALKS_REDUCTION)
        define_reduction(w, &text);
    hd_text_add(&text, hd_prelude_loop);
    hd_text_add(&text, walks[w->kind->walk][w->gpu]);
    if (!routine) {
        w->text = hd_with_prelude(&w->arena, hd_text_string(&text), w->gpu);
        return;
    }
    hd_routine_facts facts = {w->gpu, w->loop->generic ? NULL : known,
                              .small = by_rows && w->kind->rows.small, .unaliased = !routine->program->syncs};
    w->text =
        hd_routine_emit(&w->arena, routine, facts, hd_text_string(&text), &w->needs_faults, &w->remarks);
}

static hd_status make_label(const writing *w, hd_label **label, hd_error *err)
{
    const hd_loop *loop = w->loop;
    if (!loop->routine)
        return hd_label_new(&(hd_note){HD_NOTE_COPY, "copies, casts and fills", .file = ""}, 1, label, err);
    return hd_label_program(loop->routine->program, HD_NOTE_UFUNC, w->remarks,
                            loop->generic ? HD_UNOPTIMISED : NULL, label, err);
}

hd_status hd_loop_source(const hd_loop *loop, const hd_plan_kind *kind, bool gpu, char **text,
                         bool *needs_faults, hd_label **label, hd_error *err)
{
    writing w = {.loop = loop, .kind = kind, .gpu = gpu};
    hd_status status = hd_arena_run(&w.arena, write_source, &w, err);
    if (status == HD_OK && label)
        status = make_label(&w, label, err);
    *text = status == HD_OK ? strdup(w.text) : NULL;
    *needs_faults = w.needs_faults;
    hd_arena_free(&w.arena);
    return status != HD_OK || *text ? status : hd_fail(err, HD_ERR_MEMORY, "out of host memory");
}
