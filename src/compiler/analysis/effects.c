/* What a kernel does with its arguments and its memory, which the launch needs to know. */
#include "compiler/analysis/analysis.h"

#include <math.h>

typedef struct {
    hd_arena *arena;
    const hd_function *f;
    const hd_place **reason; /* by id: the place that depends on this value, or NULL */
    hd_insts marked;
} tracing;

static void mark(tracing *t, hd_inst *inst, const hd_place *reason)
{
    if (t->reason[inst->id])
        return;
    t->reason[inst->id] = reason;
    HD_PUSH(t->arena, t->marked, inst);
}

/* Marks what flows into the operand that `pick` chooses of each instruction, but not through memory. */
static hd_insts trace(tracing *t, hd_inst *(*pick)(const hd_inst *), bool pointers)
{
    t->reason = HD_NEW(t->arena, const hd_place *, t->f->inst_count);
    t->marked = (hd_insts){0};
    HD_EACH_INST (inst, t->f)
        if (pick(inst))
            mark(t, pick(inst), inst->place);
    int receipts = 0;
    HD_EACH (inst, t->marked) {
        for (int i = 0; i < inst->count && !hd_has(inst, HD_READS); i++)
            if (pointers ? inst->args[i]->type == HD_PTR : hd_is_whole(inst->args[i]->type))
                mark(t, inst->args[i], t->reason[inst->id]);
        if (pointers && inst->op == HD_OP_RECEIVE &&
            !receipts++) /* it may be any that a recursion passes on */
            HD_EACH_INST (passing, t->f)
                if (hd_hands_over(passing))
                    mark(t, passing, t->reason[inst->id]);
    }
    return t->marked;
}

static hd_inst *accessed_base(const hd_inst *inst)
{
    return hd_ops[inst->op].rule == HD_ACCESS ? hd_base(inst) : NULL;
}

static hd_inst *written_base(const hd_inst *inst)
{
    return hd_has(inst, HD_WRITES) ? hd_base(inst) : NULL;
}

static hd_inst *updated_base(const hd_inst *inst)
{
    return inst->implicit ? hd_base(inst) : NULL;
}

static hd_inst *combined_base(const hd_inst *inst)
{
    return hd_is_atomic(inst) ? hd_base(inst) : NULL;
}

/* Whether a thread does the access at most once, and to an array that is known. */
static bool is_countable(const hd_inst *inst)
{
    return hd_is_access(inst) && !inst->block->loop && hd_origin(hd_base(inst))->op == HD_OP_PARAM;
}

static hd_inst *countless_read_base(const hd_inst *inst)
{
    return hd_has(inst, HD_READS) && !is_countable(inst) ? accessed_base(inst) : NULL;
}

static hd_inst *countless_written_base(const hd_inst *inst)
{
    return is_countable(inst) ? NULL : written_base(inst);
}

static hd_inst *exit_condition(const hd_inst *inst)
{
    const hd_block *block = inst->block;
    bool leaves = inst->op == HD_OP_BRANCH && block->loop &&
                  hd_in_loop(block->loop, block->next[0]) != hd_in_loop(block->loop, block->next[1]);
    return leaves ? hd_condition(inst) : NULL;
}

/* Whether `value` is a thread's position, or comes from dividing one. */
static bool is_part_of_position(const hd_inst *value)
{
    value = hd_unconverted(value);
    bool divides = value->op >= HD_OP_FLOOR_DIVIDE && value->op <= HD_OP_REST;
    return divides ? is_part_of_position(value->args[0]) : hd_position_axis(value, NULL) >= 0;
}

/* The `n` of `cuda.grid(1) // n`. */
static hd_inst *grid_width(const hd_inst *inst)
{
    return inst->op >= HD_OP_FLOOR_DIVIDE && inst->op <= HD_OP_REST && is_part_of_position(inst)
               ? inst->args[1]
               : NULL;
}

static hd_inst *exit_condition_or_width(const hd_inst *inst)
{
    return inst->op == HD_OP_BRANCH ? exit_condition(inst) : grid_width(inst);
}

static hd_inst *offset_or_condition(const hd_inst *inst)
{
    return hd_ops[inst->op].rule == HD_ACCESS ? hd_offset(inst)
           : inst->op == HD_OP_BRANCH         ? hd_condition(inst)
                                              : NULL;
}

/* By slot, the place that depends on each parameter. */
static const hd_place **by_slot(const tracing *t, const hd_program *program, hd_insts marked)
{
    const hd_place **places = HD_NEW(t->arena, const hd_place *, program->parameters->part_count);
    HD_EACH (inst, marked)
        if (inst->op == HD_OP_PARAM)
            places[inst->number] = t->reason[inst->id];
    return places;
}

/* By slot, the most bytes that a thread moves by the accesses that have `flag`. */
static const double *count_bytes(tracing *t, const hd_program *program, int flag)
{
    hd_insts countless = trace(t, flag == HD_READS ? countless_read_base : countless_written_base, true);
    double *bytes = HD_NEW(t->arena, double, program->parameters->part_count);
    HD_EACH (base, countless)
        if (base->op == HD_OP_PARAM)
            bytes[base->number] = INFINITY;
    HD_EACH_INST (inst, t->f)
        if (hd_has(inst, flag) && is_countable(inst))
            bytes[hd_origin(hd_base(inst))->number] += hd_scalars[hd_accessed_type(inst)].size;
    return bytes;
}

static void check_storage(const tracing *t, hd_insts bases)
{
    int64_t left[] = {HD_MOST_LOCAL_BYTES, HD_MOST_SHARED_BYTES};
    HD_EACH (base, bases) {
        if (base->op != HD_OP_STORAGE)
            continue;
        const hd_storage *storage = base->data;
        const hd_place *place = base->place;
        left[storage->shared] -= storage->count * hd_scalars[storage->element].size;
        if (left[storage->shared] < 0)
            hd_arena_fail(t->arena, HD_ERR_TYPING,
                          "a kernel's %s arrays may take %d bytes in all\n  File \"%s\", line %d, in %s",
                          storage->shared ? "shared" : "local",
                          storage->shared ? HD_MOST_SHARED_BYTES : HD_MOST_LOCAL_BYTES, place->file,
                          place->line, place->function);
    }
}

static void check_constants(const tracing *t, hd_insts written)
{
    HD_EACH (base, written) {
        const hd_place *place = t->reason[base->id];
        if (base->op == HD_OP_CONSTANTS)
            hd_arena_fail(
                t->arena, HD_ERR_TYPING,
                "cannot write to a readonly array, which the kernel captured\n  File \"%s\", line %d, in %s\n"
                "  hint: pass the array as an argument",
                place->file, place->line, place->function);
    }
}

typedef struct {
    hd_arena *arena;
    hd_program *program;
    const hd_place **used, **updated, **combined, **written, **counting;
    const double *loaded, *stored;
} uses;

static void list_arguments(const uses *u, const hd_type *type, int slot, bool pointers)
{
    if (type->kind == HD_ARRAY && (type->layout == HD_POINTER) == pointers)
        HD_PUSH(u->arena, u->program->arrays,
                ((hd_array_use){slot, type, hd_element_size(type->element), u->used[slot] != NULL,
                                u->updated[slot] != NULL, u->combined[slot] != NULL, u->written[slot],
                                u->loaded[slot], .stored_bytes = u->stored[slot]}));
    if (type->kind == HD_NUMBER && hd_is_integer(type->scalar) && u->counting[slot] && !pointers)
        HD_PUSH(u->arena, u->program->counters, slot);
    for (int i = 0; hd_is_compound(type) && i < type->count; slot += type->items[i++]->part_count)
        list_arguments(u, type->items[i], slot, pointers);
}

enum { ADDS_COUNTER = 1, ADDS_POSITION = 2 };

/* Which of those an index is a sum of, if it may also be clamped or wrapped. */
static int terms_of(const hd_ir_loop *loop, const hd_inst *index, int depth)
{
    int found = 0;
    switch (depth ? index->op : HD_OP_CONST) {
    case HD_OP_THREAD_INDEX: return ADDS_POSITION;
    case HD_OP_PHI:
        return index->block == loop->header
                   ? ADDS_COUNTER | terms_of(loop, index->args[HD_ENTERING], depth - 1)
                   : 0;
    case HD_OP_ADD:
    case HD_OP_SUBTRACT:
    case HD_OP_MIN:
    case HD_OP_MAX: found = terms_of(loop, index->args[1], depth - 1); /* fall through */
    case HD_OP_CONVERT:
    case HD_OP_MODULO:
    case HD_OP_WRAP_INDEX: return found | terms_of(loop, index->args[0], depth - 1);
    default: return 0;
    }
}

/* The test that ends a loop over a filter's window, such as one that loads `x[i - k]`; or NULL. */
static hd_inst *window_condition(const hd_inst *inst)
{
    enum { DEEPEST_TERM = 9 };
    const hd_ir_loop *loop = inst->block->loop;
    if (inst->op != HD_OP_OFFSET || !loop || loop->parent ||
        terms_of(loop, inst->args[HD_OFFSET_INDEX], DEEPEST_TERM) != (ADDS_COUNTER | ADDS_POSITION))
        return NULL;
    return exit_condition(hd_terminator(loop->header));
}

static void list_lengths(tracing *t, hd_program *program)
{
    enum { MOST_LENGTHS = 12 };
    hd_insts limits = trace(t, t->f->loops.count ? exit_condition_or_width : exit_condition, false);
    HD_EACH (value, limits) {
        program->indexed_loops |= hd_has(value, HD_READS);
        if (value->op == HD_OP_PARAM && hd_is_integer(value->type) && program->lengths.count < MOST_LENGTHS)
            HD_PUSH(t->arena, program->lengths, (int)value->number);
    }
    hd_insts widths = trace(t, window_condition, false);
    HD_EACH (value, widths)
        HD_EACH (slot, program->lengths)
            program->windows |= (value->op == HD_OP_PARAM && value->number == slot) << slot_at;
}

enum { FROM_LOAD = 1, FROM_COUNTER = 2, DEEPEST_SOURCE = 7 };

static int sources_of(const hd_ir_loop *loop, const hd_inst *value, int depth)
{
    if (hd_has(value, HD_READS))
        return FROM_LOAD;
    int found = value->op == HD_OP_PHI && value->block == loop->header ? FROM_COUNTER : 0;
    for (int i = 0; depth && i < value->count && i < HD_RANGED_OPERANDS; i++)
        found |= sources_of(loop, value->args[i], depth - 1);
    return found;
}

static void mark_walked(hd_program *program, const hd_ir_loop *loop)
{
    bool indexed = false;
    HD_EACH_IN_LOOP (inst, program->body, loop)
        indexed |= inst->block->loop == loop && exit_condition(inst) &&
                   sources_of(loop, exit_condition(inst), DEEPEST_SOURCE) & FROM_LOAD;
    HD_EACH_IN_LOOP (inst, program->body, loop)
        if (indexed && accessed_base(inst) && hd_base(inst)->op == HD_OP_PARAM &&
            sources_of(loop, hd_offset(inst), DEEPEST_SOURCE) & FROM_COUNTER)
            HD_EACH (array, program->arrays)
                program->arrays.at[array_at].walked |= array.slot == hd_base(inst)->number;
}

int *hd_count_uses(hd_arena *arena, const hd_function *f)
{
    int *uses = HD_NEW(arena, int, f->inst_count);
    HD_EACH_INST (inst, f)
        for (int i = 0; i < inst->count; i++)
            uses[inst->args[i]->id]++;
    return uses;
}

void hd_find_effects(hd_arena *arena, hd_program *program)
{
    tracing t = {.arena = arena, .f = program->body};
    uses u = {.arena = arena, .program = program};
    hd_insts bases = trace(&t, accessed_base, true);
    check_storage(&t, bases);
    u.used = by_slot(&t, program, bases);
    bases = trace(&t, written_base, true);
    check_constants(&t, bases);
    u.written = by_slot(&t, program, bases);
    u.updated = by_slot(&t, program, trace(&t, updated_base, true));
    u.combined = by_slot(&t, program, trace(&t, combined_base, true));
    u.loaded = count_bytes(&t, program, HD_READS);
    u.stored = count_bytes(&t, program, HD_WRITES);
    list_lengths(&t, program);
    u.counting = by_slot(&t, program, trace(&t, offset_or_condition, false));
    list_arguments(&u, program->parameters, 0, false);
    list_arguments(&u, program->parameters, 0, true);
    HD_EACH (loop, program->body->loops)
        mark_walked(program, loop);
    HD_EACH_INST (inst, program->body) {
        program->syncs |= hd_has(inst, HD_SYNCS);
        program->links |= inst->op == HD_OP_FOREIGN_CALL;
        program->polls |= inst->op == HD_OP_POLL;
        program->cooperative |= inst->op == HD_OP_THIS_GRID || inst->op == HD_OP_GRID_BARRIER;
    }
    program->fact_bytes = hd_facts_size(program);
}
