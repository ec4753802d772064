/* The log of the values that a backward program cannot compute again, and the tracer that writes it.
 *
 * A value outside loops has a column, with an item for each thread. Values in loops go one after another into
 * the thread's chunks, since nobody knows how many there will be. A chunk's last word is the number of the
 * next chunk. A tracer that runs out of chunks goes on counting them, so that it can be run again with
 * enough.
 */
#include "compiler/grad/survey.h"

enum { VECTOR_PARTS = HD_ARRAY_SHAPE + 2 };

static hd_scalar chunk_word(const hd_survey *s)
{
    return s->plan->chunk_word_bytes == 8 ? HD_U64 : HD_U32;
}

static hd_scalar element_of(const hd_survey *s, hd_log_slot item)
{
    return item == HD_NARROW_COLUMNS ? HD_U32
           : item == HD_WIDE_COLUMNS ? HD_U64
           : item == HD_CHUNKS       ? chunk_word(s)
                                     : HD_I64;
}

static bool has_log(const hd_gradient_plan *plan)
{
    return plan->narrow_columns || plan->wide_columns || plan->chunk_word_bytes;
}

void hd_list_log_parameters(hd_arena *arena, const hd_survey *s, hd_extra_parameters *list)
{
    static const char *const names[HD_LOG_ITEMS] = {"narrow_log",  "wide_log", "chunks", "chunk_count",
                                                    "first_block", "grid_x",   "grid_y", "grid_z"};
    for (hd_log_slot item = 0; has_log(s->plan) && item < HD_LOG_ITEMS; item++) {
        const hd_type *number = hd_number_type(element_of(s, item));
        const hd_type *type = item < HD_FIRST_BLOCK ? hd_array_type(arena, number, 1, 'C', false) : number;
        HD_PUSH(arena, *list, ((hd_argument){type, names[item]}));
    }
}

int hd_first_twin_slot(const hd_survey *s)
{
    enum { LOG_SLOTS = HD_FIRST_BLOCK * VECTOR_PARTS + HD_LOG_ITEMS - HD_FIRST_BLOCK };
    return s->program->parameters->part_count + (has_log(s->plan) ? LOG_SLOTS : 0);
}

static hd_inst *parameter(const hd_log *log, hd_scalar type, int slot)
{
    return hd_unpinned(log->f, HD_OP_PARAM, type,
                       (uint64_t)log->survey->program->parameters->part_count + (uint64_t)slot);
}

static hd_memory part_of_log(const hd_log *log, hd_log_slot item)
{
    int slot = (int)item * VECTOR_PARTS;
    return (hd_memory){parameter(log, HD_PTR, slot), parameter(log, HD_I64, slot + HD_ARRAY_EXTENT),
                       element_of(log->survey, item)};
}

static hd_inst *i64(hd_function *f, int64_t value)
{
    return hd_integer(f, HD_I64, value);
}

static hd_inst *of_grid(hd_function *f, hd_op op, int axis)
{
    return hd_convert(f, hd_unpinned(f, op, HD_I32, (uint64_t)axis), HD_I64);
}

static hd_inst *scaled_sum(hd_function *f, hd_inst *value, hd_inst *factor, hd_inst *start)
{
    return hd_op2(f, HD_OP_ADD, hd_op2(f, HD_OP_MULTIPLY, value, factor), start);
}

hd_log hd_open_log(const hd_survey *s, hd_function *f)
{
    hd_log log = {s, f, i64(f, 0), .threads = i64(f, 1)};
    for (int axis = 0; axis < 3; axis++) {
        if (axis && !(s->launch.axes >> axis & 1))
            continue;
        hd_inst *block = of_grid(f, HD_OP_BLOCK_DIM, axis), *index = of_grid(f, HD_OP_BLOCK_INDEX, axis);
        hd_inst *position = scaled_sum(f, index, block, of_grid(f, HD_OP_THREAD_INDEX, axis));
        log.thread = scaled_sum(f, position, log.threads, log.thread);
        log.threads = hd_op2(f, HD_OP_MULTIPLY, log.threads,
                             hd_op2(f, HD_OP_MULTIPLY, of_grid(f, HD_OP_GRID_DIM, axis), block));
    }
    if (s->plan->chunk_word_bytes)
        log.cursor = hd_variable_new(f, hd_op2(f, HD_OP_MULTIPLY, log.thread, i64(f, HD_CHUNK_WORDS)));
    return log;
}

hd_inst *hd_in_wave(const hd_log *log, const hd_inst *old)
{
    if (!log->survey->plan->has_waves || (old->op != HD_OP_BLOCK_INDEX && old->op != HD_OP_GRID_DIM))
        return NULL;
    hd_function *f = log->f;
    int first = HD_FIRST_BLOCK * VECTOR_PARTS, grid = first + 1, axis = (int)old->number;
    hd_inst *length = parameter(log, HD_I64, grid + axis);
    if (old->op == HD_OP_GRID_DIM)
        return hd_convert(f, length, HD_I32);
    hd_inst *block = hd_op2(f, HD_OP_ADD, parameter(log, HD_I64, first), of_grid(f, HD_OP_BLOCK_INDEX, 0));
    for (int faster = 0; faster < axis; faster++)
        block = hd_op2(f, HD_OP_FLOOR_DIVIDE, block, parameter(log, HD_I64, grid + faster));
    return hd_convert(f, hd_op2(f, HD_OP_MODULO, block, length), HD_I32);
}

void hd_check_log(const hd_log *log)
{
    static const hd_raise overflow = {"MemoryError",
                                      "a graph's backward pass outgrew the memory that was set aside for it; "
                                      "run it once on such inputs before capturing it",
                                      true};
    if (!log->cursor.base)
        return;
    hd_function *f = log->f;
    hd_inst *chunks =
        hd_op2(f, HD_OP_ADD, log->threads, hd_load_item(f, part_of_log(log, HD_CHUNK_COUNT), i64(f, 0)));
    hd_inst *words = hd_op2(f, HD_OP_MULTIPLY, chunks, i64(f, HD_CHUNK_WORDS));
    hd_block *fits = hd_begin_if(f, hd_op2(f, HD_OP_LESS, part_of_log(log, HD_CHUNKS).extent, words));
    hd_add(f, (hd_inst){HD_OP_RAISE, HD_VOID, .data = &overflow});
    hd_block_start(f, fits);
}

static hd_memory memory_for(const hd_log *log, const hd_inst *old)
{
    bool in_chunks = log->survey->log[old->id].part == HD_IN_CHUNKS;
    return part_of_log(log, in_chunks                         ? HD_CHUNKS
                            : hd_scalars[old->type].size == 8 ? HD_WIDE_COLUMNS
                                                              : HD_NARROW_COLUMNS);
}

static hd_inst *offset_in_column(const hd_log *log, const hd_inst *old)
{
    return scaled_sum(log->f, i64(log->f, log->survey->log[old->id].column), log->threads, log->thread);
}

/* Gives the cursor, and moves it on. At the end of a chunk, `link` gives the number of the next. */
static hd_inst *take_word(const hd_log *log, hd_inst *(*link)(const hd_log *, hd_inst *))
{
    hd_function *f = log->f;
    hd_inst *cursor = hd_get(f, log->cursor), *last = i64(f, HD_CHUNK_WORDS - 1);
    hd_block *within = hd_begin_if(f, hd_op2(f, HD_OP_EQUAL, hd_op2(f, HD_OP_AND, cursor, last), last));
    hd_set(f, log->cursor, hd_op2(f, HD_OP_MULTIPLY, link(log, cursor), i64(f, HD_CHUNK_WORDS)));
    hd_end_if(f, within);
    cursor = hd_get(f, log->cursor);
    hd_set(f, log->cursor, hd_op2(f, HD_OP_ADD, cursor, i64(f, 1)));
    return cursor;
}

/* Under fastmath a thread may take another path than it did in the tracer, and must not stray then. */
static hd_inst *read_word(const hd_log *log, hd_inst *cursor)
{
    hd_function *f = log->f;
    hd_memory chunks = part_of_log(log, HD_CHUNKS);
    return hd_load_item(f, chunks, hd_select(f, hd_is_inside(f, cursor, chunks.extent), cursor, i64(f, 0)));
}

static hd_inst *follow_link(const hd_log *log, hd_inst *cursor)
{
    return hd_convert(log->f, read_word(log, cursor), HD_I64);
}

static hd_scalar bits_of(hd_scalar type)
{
    return hd_scalar_of('u', hd_scalars[type].size);
}

hd_inst *hd_read_log(const hd_log *log, const hd_inst *old)
{
    hd_function *f = log->f;
    hd_inst *word = log->survey->log[old->id].part == HD_IN_CHUNKS
                        ? read_word(log, take_word(log, follow_link))
                        : hd_load_item(f, memory_for(log, old), offset_in_column(log, old));
    return hd_reinterpret(f, hd_convert(f, word, bits_of(old->type)), old->type);
}

static void write_word(const hd_log *log, hd_inst *cursor, hd_inst *word)
{
    hd_function *f = log->f;
    hd_memory chunks = part_of_log(log, HD_CHUNKS);
    hd_block *beyond = hd_begin_if(f, hd_op2(f, HD_OP_LESS, cursor, chunks.extent));
    hd_store_item(f, chunks, cursor, hd_convert(f, word, chunks.type));
    hd_end_if(f, beyond);
}

static hd_inst *add_link(const hd_log *log, hd_inst *cursor)
{
    hd_function *f = log->f;
    hd_memory count = part_of_log(log, HD_CHUNK_COUNT);
    hd_inst *args[] = {count.base, i64(f, 0), count.extent, i64(f, 1)};
    hd_inst *taken = hd_add(f, (hd_inst){HD_OP_ATOMIC_ADD, HD_I64, .count = HD_COUNT(args), .args = args});
    hd_inst *next = hd_op2(f, HD_OP_ADD, log->threads, taken);
    write_word(log, cursor, next);
    return next;
}

static void write_log(const hd_log *log, const hd_inst *old, hd_inst *value)
{
    hd_function *f = log->f;
    hd_memory memory = memory_for(log, old);
    hd_inst *word = hd_convert(f, hd_reinterpret(f, value, bits_of(old->type)), memory.type);
    if (log->survey->log[old->id].part == HD_IN_CHUNKS)
        write_word(log, take_word(log, add_link), word);
    else
        hd_store_item(f, memory, offset_in_column(log, old), word);
}

/* Whether a rehearsal leaves this out, since the launch itself has done it. */
static bool shows_outside(const hd_survey *s, const hd_inst *old)
{
    const hd_region *region = hd_is_access(old) && hd_has(old, HD_WRITES) ? hd_region_of(s, old) : NULL;
    return old->op == HD_OP_PRINT || old->op == HD_OP_RAISE ||
           (region && region->array >= 0 && !region->loaded && !region->aliased);
}

static hd_inst *trace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    const hd_log *log = c->context;
    const hd_survey *s = log->survey;
    if (!old->block)
        return hd_in_wave(log, old);
    if (old->op == HD_OP_DERIVED)
        return hd_copied(c, old->args[0], 0);
    if (s->plan->rehearses && shows_outside(s, old)) {
        if (old->op == HD_OP_RAISE)
            hd_jump(c->to, c->end);
        return hd_integer(c->to, HD_BOOL, false);
    }
    if (s->log[old->id].part == HD_UNLOGGED)
        return NULL;
    hd_inst *value = hd_add(c->to, hd_copied_model(c, old, 0));
    write_log(log, old, value);
    return value;
}

static int side_past_derivative(const hd_region_copy *c, const hd_block *old)
{
    return hd_is_gate(old) ? 1 : -1;
}

const hd_function *hd_write_tracer(hd_arena *arena, const hd_survey *s)
{
    static const hd_copy_rules rules = {.replace = trace, .known_side = side_past_derivative};
    hd_function *f = hd_begin_function(arena, s->f);
    hd_log log = hd_open_log(s, f);
    hd_region_copy copy = {f, s->f, 1, hd_block_new(f), &rules, .context = &log};
    hd_start_copy(&copy);
    hd_copy_whole(&copy);
    if (copy.end->preds.count) {
        hd_block_start(f, copy.end);
        hd_add(f, (hd_inst){HD_OP_RETURN, .type = HD_VOID});
    }
    hd_function_analyze(f);
    hd_kernel_plan plan = {arena, s->program, .f = f, .own = f};
    const hd_function *promoted = hd_promote_variables(&plan);
    return promoted ? promoted : hd_tidy(&plan);
}
