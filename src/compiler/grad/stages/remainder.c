/* The stages that run on the program's own grid: the remainder, and the one that only saves values. */
#include "compiler/grad/stages/code.h"

typedef struct {
    hd_stage_writer w;
    bool saves, writes;
} copier;

static hd_inst *write_counter(copier *t, const hd_region_copy *c, const hd_counter *counter)
{
    hd_function *f = c->to;
    int number = (int)(counter - t->w.nest->counters);
    if (number < 3)
        return hd_stage_position(f, number);
    const hd_induction *own = &counter->loop.counter;
    hd_inst *value = hd_convert(f, hd_copied(c, own->phi, 0), HD_I64);
    if (counter->strided_axis < 0) {
        value = hd_op2(f, HD_OP_SUBTRACT, value, hd_convert(f, hd_copied(c, own->start, 0), HD_I64));
        value = hd_op2(f, HD_OP_FLOOR_DIVIDE, value, hd_stage_number(&t->w, HD_I64, counter->step));
    }
    return hd_convert(f, value, HD_I32);
}

static hd_inst *place_in_scratch(copier *t, const hd_region_copy *c, const hd_inst *old)
{
    hd_scratch_layout layout = hd_lay_out_scratch(t->w.staging->updates, old);
    hd_inst *offset = hd_i32(c->to, 0);
    HD_EACH (counter, layout.counters) {
        hd_inst *pitch = hd_stage_number(&t->w, HD_I32, layout.pitches[counter_at]);
        offset = hd_exact(c->to, HD_OP_ADD, offset,
                          hd_exact(c->to, HD_OP_MULTIPLY, write_counter(t, c, counter), pitch));
    }
    return offset;
}

static void save(copier *t, const hd_region_copy *c, const hd_inst *old, hd_inst *value)
{
    hd_memory memory;
    if (t->saves && hd_find_scratch(&t->w, old, &memory))
        hd_store_item(c->to, memory, place_in_scratch(t, c, old), hd_convert(c->to, value, memory.type));
}

/* Gives NULL unless an earlier stage has saved the value. */
static hd_inst *load_saved(copier *t, const hd_region_copy *c, const hd_inst *old)
{
    hd_memory memory;
    bool is_saved = !t->saves && !old->block->is_header && hd_find_scratch(&t->w, old, &memory);
    return is_saved ? hd_convert(c->to, hd_load_item(c->to, memory, place_in_scratch(t, c, old)), old->type)
                    : NULL;
}

static void require_straight(copier *t, const hd_region_copy *c, const hd_inst *old, hd_block *otherwise)
{
    hd_function *f = c->to;
    hd_bend bend = hd_index_of(t->w.nest, old)->bend;
    hd_inst *value = hd_convert(f, hd_copied(c, old->args[bend.side], 0), HD_I64);
    hd_inst *other = hd_convert(f, hd_copied(c, old->args[!bend.side], 0), HD_I64),
            *zero = hd_integer(f, HD_I64, 0);
    value = hd_op2(f, HD_OP_ADD, value,
                   hd_op2(f, HD_OP_MULTIPLY, other, hd_stage_number(&t->w, HD_I64, bend.times)));
    if (old->op != HD_OP_MIN)
        hd_require(f, hd_op2(f, HD_OP_LESS_EQUAL, old->op == HD_OP_MAX ? other : zero, value), otherwise);
    if (old->op != HD_OP_MAX && old->op != HD_OP_WRAP_INDEX)
        hd_require(f, hd_op2(f, old->op == HD_OP_MIN ? HD_OP_LESS_EQUAL : HD_OP_LESS, value, other),
                   otherwise);
}

static void keep_where_bent(copier *t, const hd_region_copy *c, const hd_update *update)
{
    hd_block *bent = hd_block_new(c->to);
    HD_EACH (bend, update->bends)
        require_straight(t, c, bend, bent);
    hd_block *after = hd_begin_else(c->to, bent);
    hd_add(c->to, hd_copied_model(c, update->inst, 0));
    hd_end_if(c->to, after);
}

/* For an exchange or an addition. Without `writes`, it only reads. */
static hd_inst *do_plainly(const hd_region_copy *c, const hd_inst *old, bool writes)
{
    hd_inst model = hd_copied_model(c, old, 0);
    hd_inst *before = hd_load_item(c->to, hd_memory_of(&model), hd_offset(&model));
    if (writes && old->op == HD_OP_ATOMIC_EXCH)
        hd_store_item(c->to, hd_memory_of(&model), hd_offset(&model), hd_stored(&model));
    else if (writes)
        hd_add_to_item(c->to, hd_memory_of(&model), hd_offset(&model), hd_stored(&model), true);
    return before;
}

static hd_inst *copy_instruction(copier *t, const hd_region_copy *c, const hd_inst *old)
{
    const hd_staging *staging = t->w.staging;
    const hd_update *moved = staging->moved[old->id];
    hd_inst *saved = load_saved(t, c, old);
    if (saved || old->op == HD_OP_EXIT_COPY)
        return saved ? saved : hd_copied(c, old->args[0], 0);
    if (moved && moved->bends.count && t->writes)
        keep_where_bent(t, c, moved);
    bool is_dropped = !t->writes && hd_has(old, HD_WRITES) && !hd_is_local(hd_origin(hd_base(old)));
    if (!moved && (is_dropped ? old->op == HD_OP_ATOMIC_EXCH : staging->unlocked[old->id]))
        return do_plainly(c, old, t->writes);
    if (moved || is_dropped)
        return hd_integer(c->to, HD_BOOL, false); /* which nothing uses */
    return hd_add(c->to, hd_copied_model(c, old, 0));
}

static hd_inst *replace(const hd_region_copy *c, const hd_inst *old, int instance)
{
    if (!old->block)
        return NULL;
    hd_inst *value = copy_instruction(c->context, c, old);
    if (!old->block->is_header)
        save(c->context, c, old, value);
    return value;
}

/* A header's values are saved as the turn begins, since its last run has no place in the scratch array. */
static void enter_block(const hd_region_copy *c, const hd_block *old)
{
    if (old->is_header)
        return;
    for (int i = 0; i < hd_phi_count(old); i++) {
        const hd_inst *phi = old->insts.at[i];
        hd_inst *saved = load_saved(c->context, c, phi);
        if (saved)
            hd_set_copied(c, phi, 0, saved);
        save(c->context, c, phi, hd_copied(c, phi, 0));
    }
    if (old->loop && old->preds.at[0] == old->loop->header)
        HD_EACH (inst, old->loop->header->insts)
            if (inst->type != HD_VOID)
                save(c->context, c, inst, hd_copied(c, inst, 0));
}

static hd_stage copy_program(const hd_staging *staging, bool saves, bool writes)
{
    static const hd_copy_rules rules = {.replace = replace, .entered = enter_block};
    const hd_nest *nest = staging->updates->nest;
    copier t = {hd_begin_stage_code(staging, nest->request->grid, nest->request->block), saves, writes};
    hd_region_copy c = {t.w.f, nest->f, 1, hd_block_new(t.w.f), &rules, .context = &t};
    hd_start_copy(&c);
    hd_copy_whole(&c);
    hd_block_start(t.w.f, c.end);
    return hd_end_stage_code(&t.w, writes ? "remainder" : "saver");
}

hd_stage hd_write_remainder(const hd_staging *staging)
{
    return copy_program(staging, staging->updates->remainder_saves, true);
}

hd_stage hd_write_saver(const hd_staging *staging)
{
    return copy_program(staging, true, false);
}
