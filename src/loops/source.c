/* The text of a loop's kernel: the plan as macros, the scalar function, then the walk from src/prelude. */
#include "base/text.h"
#include "compiler/compiler.h"
#include "loops/plan.h"

#include <stdlib.h>
#include <string.h>

extern const char hd_prelude_loop[], hd_prelude_loop_cpu[], hd_prelude_loop_gpu[];

typedef struct {
    hd_arena arena;
    const hd_loop *loop;
    const hd_plan_kind *kind;
    bool gpu;
    const char *text;
} writing;

static void define_list(hd_text *text, const char *name, int first, int end, const char *between)
{
    hd_text_format(text, "#define %s(X)", name);
    for (int k = first; k < end; k++)
        hd_text_format(text, "%s X(%d)", k > first ? between : "", k);
    hd_text_add(text, "\n");
}

static void write_source(void *context)
{
    writing *w = context;
    const hd_plan_kind *kind = w->kind;
    hd_text text = {.arena = &w->arena};
    hd_text_format(&text, "#define NAME %s\n#define TILED %d\ntypedef %s position;\n", w->loop->name,
                   hd_is_tiled(kind), kind->wide ? "i64" : "i32");
    hd_text_format(&text, "enum { NDIM = %d, LANES = %d, ROUNDS = %d, THREADS = %d, ITEMS = %d };\n",
                   kind->ndim, kind->lanes, kind->rounds, HD_LOOP_THREADS, HD_LOOP_CPU_ITEMS);
    hd_text_format(&text, "enum { HEIGHT = %d, WIDTH = %d };\n", 1 << kind->tile_bits[0],
                   1 << kind->tile_bits[1]);
    for (int k = 0; k < w->loop->count; k++)
        hd_text_format(&text, "#define MOVES%d %d\n#define LANE_BYTES%d %d\n", k, kind->movements[k], k,
                       kind->movements[k] == HD_MOVES_DENSE ? kind->sizes[k] * kind->lanes : 1);
    define_list(&text, "OUTPUTS", 0, w->loop->output_count, "");
    define_list(&text, "INPUTS", w->loop->output_count, w->loop->count, "");
    define_list(&text, "LISTED", 0, w->loop->count, ",");
    hd_text_add(&text, w->loop->text[w->gpu]);
    hd_text_add(&text, hd_prelude_loop);
    hd_text_add(&text, w->gpu ? hd_prelude_loop_gpu : hd_prelude_loop_cpu);
    w->text = hd_with_prelude(&w->arena, hd_text_string(&text), w->gpu);
}

hd_status hd_loop_source(const hd_loop *loop, const hd_plan_kind *kind, bool gpu, char **text, hd_error *err)
{
    writing w = {.loop = loop, .kind = kind, .gpu = gpu};
    hd_status status = hd_arena_run(&w.arena, write_source, &w, err);
    *text = status == HD_OK ? strdup(w.text) : NULL;
    hd_arena_free(&w.arena);
    return status != HD_OK || *text ? status : hd_fail(err, HD_ERR_MEMORY, "out of host memory");
}
