/* Goes back through a loop's turns, in memory that does not depend on their number.
 *
 * To reverse turn t, the loop's *state* at the start of t is needed: its phis, the log's cursor, and the
 * replayed arrays that it changes. A counter is computed from t. The rest is had by running the loop on from
 * the latest checkpoint, and on the way new checkpoints are spaced so that the fewest turns are repeated.
 *
 *     checkpoint 0 = the state on entry
 *     for t from the last turn down to 0:
 *         drop the top checkpoint if it is past t
 *         run from the top checkpoint to t, and add checkpoints while there is room
 *         sweep turn t, and go back through it
 *
 * With 64 checkpoints, 2,000 turns are each run twice more, and a million five times. A loop that only adds
 * up sums needs none, since its turns can be taken in their own order (order.c). Nor does one that selects a
 * value (selections.c).
 */
#include "compiler/grad/reverse.h"

enum { CHECKPOINT_BYTES = 2048, FEWEST_CHECKPOINTS = 6, MOST_CHECKPOINTS = 64 };

/* One part of the state: a variable, or else a replayed array. */
typedef struct {
    const hd_inst *phi; /* NULL for the cursor, and for an array */
    hd_variable variable;
    const hd_region *region;
    hd_memory stack;
} state_part;

typedef struct {
    hd_reverser *r;
    const hd_ir_loop *loop;
    hd_selection selection;
    bool keeps_order;
    HD_LIST(state_part) parts;
    int capacity;
    hd_memory turn_at; /* the turn that each checkpoint is the start of */
    hd_variable top;
} checkpoints;

static hd_inst *i64(hd_function *f, int64_t value)
{
    return hd_integer(f, HD_I64, value);
}

hd_inst *hd_thread_in_block(hd_function *f)
{
    hd_inst *number = hd_i32(f, 0);
    for (uint64_t axis = 3; axis--;)
        number = hd_exact(f, HD_OP_ADD,
                          hd_exact(f, HD_OP_MULTIPLY, number, hd_unpinned(f, HD_OP_BLOCK_DIM, HD_I32, axis)),
                          hd_unpinned(f, HD_OP_THREAD_INDEX, HD_I32, axis));
    return number;
}

/* Copies the thread's share of a replayed array to or from one place in `stack`. */
static void copy_share(const hd_reverser *r, const hd_region *region, hd_memory stack, hd_inst *place,
                       bool saves)
{
    hd_function *f = r->f;
    const hd_storage *storage = region->base->data;
    hd_memory array = {r->replays[region->number], i64(f, storage->count), storage->element};
    int share = hd_checkpointed_items(r->survey, region);
    if (storage->shared)
        hd_barrier(f);
    hd_for each = hd_begin_for(f, hd_i32(f, 0), hd_i32(f, share), hd_i32(f, 1));
    hd_inst *item = storage->shared
                        ? hd_scaled(f, each.counter, r->survey->launch.block_threads, hd_thread_in_block(f))
                        : each.counter;
    hd_inst *kept = hd_scaled(f, place, share, each.counter);
    hd_block *beyond = hd_begin_if(f, hd_op2(f, HD_OP_LESS, item, hd_i32(f, (int)storage->count)));
    if (saves)
        hd_store_item(f, stack, kept, hd_load_item(f, array, item));
    else
        hd_store_item(f, array, item, hd_load_item(f, stack, kept));
    hd_end_if(f, beyond);
    hd_end_for(f, each);
    if (storage->shared)
        hd_barrier(f);
}

static hd_scalar element_of(const hd_region *region)
{
    return ((const hd_storage *)region->base->data)->element;
}

static bool reaches_in_loop(const hd_region *region, int effect, const hd_ir_loop *loop)
{
    return hd_reaches_between(region, effect, loop->header->id, loop->latch->id);
}

static bool has_barrier(const hd_reverser *r, const hd_ir_loop *loop)
{
    HD_EACH_IN_LOOP (inst, r->survey->f, loop)
        if (hd_is_block_barrier(inst) && !r->survey->in_derivative[inst->block->id])
            return true;
    return false;
}

void hd_record_loop_entry(hd_reverser *r, const hd_ir_loop *loop)
{
    hd_function *f = r->f;
    hd_loop_record *record = &r->records[loop->header->id];
    if (record->turns.base)
        hd_set(f, record->turns, i64(f, 0));
    if (record->cursor.base)
        hd_set(f, record->cursor, hd_get(f, r->log.cursor));
    HD_EACH (region, r->survey->regions) {
        if (!region->replayed || !reaches_in_loop(region, HD_READS, loop) ||
            !hd_reaches_between(region, HD_WRITES, loop->header->id, r->sweeping->last))
            continue;
        if (hd_is_shared(region->base) && !has_barrier(r, loop)) { /* the block may not be in step here */
            region->replayable = false;
            continue;
        }
        record->entry[region_at] =
            hd_local_memory(f, element_of(region), hd_checkpointed_items(r->survey, region));
        copy_share(r, region, record->entry[region_at], hd_i32(f, 0), true);
    }
}

/* Whether `phi` is computed from the number of the turn. */
static bool is_counter(const checkpoints *c, const hd_inst *phi, hd_induction *found)
{
    return !c->keeps_order && hd_find_induction(phi, found) && !hd_in_loop(c->loop, found->step->block);
}

static int shift_of(const checkpoints *c, const hd_inst *phi)
{
    return c->keeps_order ? 0 : hd_shift_for_each_turn(phi);
}

static bool has_one_exit(const hd_reverser *r, const hd_ir_loop *loop)
{
    hd_exits exits = hd_find_exits(r->survey->f, loop);
    int count = 0;
    HD_EACH (exit, exits)
        count += !r->survey->in_derivative[exit->id];
    return count == 1;
}

static bool find_known_turns(const hd_reverser *r, const hd_ir_loop *loop, hd_counted_loop *counted)
{
    if (!has_one_exit(r, loop) || !hd_find_counted_loop(loop, counted))
        return false;
    const hd_induction *counter = &counted->counter;
    int64_t step =
        hd_is_const(counter->step) && hd_is_signed(counter->step->type) ? counter->step->number : 0;
    bool approaches = step && step != INT64_MIN && ((step > 0) != counter->subtracts) == counted->below;
    return approaches && (!counter->may_wrap || ((step == 1 || step == -1) && !counted->inclusive));
}

bool hd_has_known_turns(const hd_reverser *r, const hd_ir_loop *loop)
{
    hd_counted_loop counted;
    return find_known_turns(r, loop, &counted);
}

static hd_inst *count_turns(const hd_reverser *r, const hd_ir_loop *loop)
{
    hd_function *f = r->f;
    hd_counted_loop counted;
    if (!find_known_turns(r, loop, &counted))
        return hd_get(f, r->records[loop->header->id].turns);
    hd_inst *start = hd_convert(f, hd_forward(r, counted.counter.start), HD_I64);
    hd_inst *limit = hd_convert(f, hd_forward(r, counted.limit), HD_I64);
    hd_inst *low = counted.below ? start : limit, *high = counted.below ? limit : start;
    int64_t step =
        counted.counter.step->number < 0 ? -counted.counter.step->number : counted.counter.step->number;
    high = hd_op2(f, HD_OP_MAX, hd_op2(f, HD_OP_ADD, high, i64(f, counted.inclusive)), low);
    hd_inst *distance = hd_op2(f, HD_OP_SUBTRACT, high, low);
    return hd_op2(f, HD_OP_FLOOR_DIVIDE, hd_op2(f, HD_OP_ADD, distance, i64(f, step - 1)), i64(f, step));
}

static void start_shifted(const checkpoints *c, const hd_inst *phi, hd_inst *turn)
{
    hd_function *f = c->r->f;
    int shift = shift_of(c, phi);
    hd_inst *bits =
        hd_op2(f, HD_OP_MULTIPLY, hd_op2(f, HD_OP_MIN, turn, i64(f, 64)), i64(f, shift < 0 ? -shift : shift));
    hd_set_copied(&c->r->copy, phi, 0,
                  hd_op2(f, shift < 0 ? HD_OP_SHIFT_RIGHT : HD_OP_SHIFT_LEFT,
                         hd_forward(c->r, phi->args[HD_ENTERING]), hd_convert(f, bits, phi->type)));
}

/* Gives each of the header's phis its value at the start of `turn`, which is the one that the state is for.
 */
static void start_turn(const checkpoints *c, hd_inst *turn)
{
    hd_reverser *r = c->r;
    hd_function *f = r->f;
    const hd_block *header = c->loop->header;
    for (int i = 0; i < hd_phi_count(header); i++) {
        hd_induction counter;
        if (shift_of(c, header->insts.at[i]))
            start_shifted(c, header->insts.at[i], turn);
        if (!is_counter(c, header->insts.at[i], &counter))
            continue;
        hd_inst *distance =
            hd_op2(f, HD_OP_MULTIPLY, hd_convert(f, turn, counter.phi->type), hd_forward(r, counter.step));
        hd_set_copied(&r->copy, counter.phi, 0,
                      hd_op2(f, counter.subtracts ? HD_OP_SUBTRACT : HD_OP_ADD, hd_forward(r, counter.start),
                             distance));
    }
    HD_EACH (part, c->parts)
        if (part.phi)
            hd_set_copied(&r->copy, part.phi, 0, hd_get(f, part.variable));
}

static bool reads_chunks(const hd_reverser *r, const hd_ir_loop *loop)
{
    HD_EACH_IN_LOOP (inst, r->survey->f, loop)
        if (r->survey->log[inst->id].part == HD_IN_CHUNKS)
            return true;
    return false;
}

/* A local array is replayed in new memory, so that the code around the loop keeps its own. */
static void restore_arrays(checkpoints *c, const hd_loop_record *record)
{
    hd_reverser *r = c->r;
    HD_EACH (region, r->survey->regions) {
        hd_memory entry = record->entry[region_at];
        if (!entry.base) {
            r->replays[region_at] = reaches_in_loop(region, HD_READS, c->loop) ? r->replays[region_at] : NULL;
            continue;
        }
        if (hd_is_local(region->base))
            r->replays[region_at] =
                hd_local_memory(r->f, entry.type, hd_checkpointed_items(r->survey, region)).base;
        copy_share(r, region, entry, hd_i32(r->f, 0), false);
        if (reaches_in_loop(region, HD_WRITES, c->loop))
            HD_PUSH(r->arena, c->parts, ((state_part){.region = region}));
    }
}

/* Lists the parts of the state, and gives them their values on entry. */
static void restore_entry(checkpoints *c)
{
    hd_reverser *r = c->r;
    const hd_block *header = c->loop->header;
    const hd_loop_record *record = &r->records[header->id];
    for (int i = 0; i < hd_phi_count(header); i++) {
        const hd_inst *phi = header->insts.at[i];
        hd_induction counter;
        if (is_counter(c, phi, &counter) || shift_of(c, phi))
            continue;
        hd_variable variable = hd_variable_new(r->f, hd_forward(r, phi->args[HD_ENTERING]));
        HD_PUSH(r->arena, c->parts, ((state_part){phi, .variable = variable}));
    }
    if (reads_chunks(r, c->loop)) {
        hd_set(r->f, r->log.cursor, hd_get(r->f, record->cursor));
        HD_PUSH(r->arena, c->parts, ((state_part){.variable = r->log.cursor}));
    }
    restore_arrays(c, record);
}

static void make_stacks(checkpoints *c)
{
    const hd_survey *s = c->r->survey;
    int bytes = 1;
    HD_EACH (part, c->parts)
        bytes += part.region
                     ? hd_checkpointed_items(s, part.region) * hd_scalars[element_of(part.region)].size
                     : hd_scalars[part.variable.type].size;
    int room = CHECKPOINT_BYTES / bytes;
    c->capacity = room < FEWEST_CHECKPOINTS ? FEWEST_CHECKPOINTS
                  : room > MOST_CHECKPOINTS ? MOST_CHECKPOINTS
                                            : room;
    HD_EACH (part, c->parts)
        c->parts.at[part_at].stack =
            part.region ? hd_local_memory(c->r->f, element_of(part.region),
                                          c->capacity * hd_checkpointed_items(s, part.region))
                        : hd_local_memory(c->r->f, part.variable.type, c->capacity);
    c->turn_at = hd_local_memory(c->r->f, HD_I64, c->capacity);
}

/* Moves the state to or from the top checkpoint. */
static void copy_state(const checkpoints *c, bool saves)
{
    hd_function *f = c->r->f;
    hd_inst *top = hd_get(f, c->top);
    HD_EACH (part, c->parts)
        if (part.region)
            copy_share(c->r, part.region, part.stack, top, saves);
        else if (saves)
            hd_store_item(f, part.stack, top, hd_get(f, part.variable));
        else
            hd_set(f, part.variable, hd_load_item(f, part.stack, top));
}

static void save_checkpoint(const checkpoints *c, hd_inst *turn)
{
    hd_store_item(c->r->f, c->turn_at, hd_get(c->r->f, c->top), turn);
    copy_state(c, true);
}

static hd_inst *next_checkpoint(const checkpoints *c, hd_inst *turn, hd_inst *goal)
{
    hd_function *f = c->r->f;
    hd_inst *room =
        hd_op2(f, HD_OP_SUBTRACT, i64(f, c->capacity - 1), hd_convert(f, hd_get(f, c->top), HD_I64));
    return hd_op2(f, HD_OP_ADD, turn,
                  hd_op2(f, HD_OP_CHECKPOINT_GAP, hd_op2(f, HD_OP_SUBTRACT, goal, turn), room));
}

/* Brings the state to the start of the turn `goal`. */
static void advance_to(const checkpoints *c, hd_inst *goal)
{
    hd_reverser *r = c->r;
    hd_function *f = r->f;
    hd_inst *top = hd_get(f, c->top),
            *is_past = hd_op2(f, HD_OP_LESS, goal, hd_load_item(f, c->turn_at, top));
    hd_set(f, c->top, top = hd_op2(f, HD_OP_SUBTRACT, top, hd_convert(f, is_past, HD_I32)));
    copy_state(c, false);
    hd_inst *first = hd_load_item(f, c->turn_at, top);
    hd_variable due = hd_variable_new(f, next_checkpoint(c, first, goal));
    hd_for each = hd_begin_for(f, first, goal, i64(f, 1));
    hd_block *not_yet = hd_begin_if(f, hd_op2(f, HD_OP_EQUAL, each.counter, hd_get(f, due)));
    hd_set(f, c->top, hd_exact(f, HD_OP_ADD, hd_get(f, c->top), hd_i32(f, 1)));
    save_checkpoint(c, each.counter);
    hd_set(f, due, next_checkpoint(c, each.counter, goal));
    hd_end_if(f, not_yet);
    start_turn(c, each.counter);
    hd_sweep_turn(r, c->loop, NULL);
    HD_EACH (part, c->parts)
        if (part.phi)
            hd_set(f, part.variable, hd_forward(r, part.phi->args[HD_RETURNING]));
    hd_end_rolled_for(f, each);
}

/* The active floats whose adjoints pass from one turn to the one before: the header's phis, and what the loop
 * uses from outside. */
static hd_insts find_carried(const hd_reverser *r, const hd_ir_loop *loop)
{
    hd_insts carried = {0};
    bool *seen = HD_NEW(r->arena, bool, r->survey->f->inst_count);
    HD_EACH_IN_LOOP (inst, r->survey->f, loop) {
        bool is_state = inst->op == HD_OP_PHI && inst->block == loop->header;
        if (is_state && r->active[inst->id] && hd_is_float(inst->type))
            HD_PUSH(r->arena, carried, inst);
        for (int i = is_state; i < inst->count; i++) {
            hd_inst *used = inst->args[i];
            if (!hd_in_loop(loop, used->block) && r->active[used->id] && hd_is_float(used->type) &&
                !seen[used->id])
                HD_PUSH(r->arena, carried, used);
            seen[used->id] = true;
        }
    }
    return carried;
}

static hd_inst *adjoint_or_zero(const hd_reverser *r, const hd_inst *old)
{
    return r->adjoints[old->id] ? r->adjoints[old->id] : hd_real(r->f, hd_adjoint_type(old->type), 0);
}

static hd_inst *open_phi(hd_function *f, hd_inst *initial)
{
    hd_inst *phi = hd_phi(f, initial->type, 2, NULL);
    phi->args[phi->count++] = initial;
    return phi;
}

/* Gives the selected value as it was when `turn` began. */
static void recall_selection(const checkpoints *c, hd_inst *turn, hd_inst *final)
{
    hd_function *f = c->r->f;
    hd_inst *is_first = hd_op2(f, HD_OP_EQUAL, turn, hd_get(f, c->selection.first));
    HD_EACH (part, c->parts)
        if (part.phi == c->selection.phi)
            hd_set(f, part.variable, hd_select(f, is_first, hd_get(f, c->selection.before), final));
}

static void reverse_each_turn(const checkpoints *c, hd_inst *first, hd_inst *last)
{
    hd_reverser *r = c->r;
    hd_function *f = r->f;
    hd_insts carried = find_carried(r, c->loop);
    hd_inst **phis = HD_NEW(r->arena, hd_inst *, carried.count);
    hd_inst *selected = c->selection.phi ? hd_forward(r, c->selection.phi) : NULL;
    hd_block *header = hd_block_new(f), *after = hd_block_new(f);
    hd_jump(f, header);
    hd_block_start(f, header);
    hd_inst *turn = open_phi(f, last);
    HD_EACH (old, carried) {
        r->returning[old->id] = phis[old_at] = open_phi(f, adjoint_or_zero(r, old));
        hd_set_adjoint(r, old, old->block == c->loop->header ? NULL : phis[old_at]);
    }
    hd_require(f, hd_op2(f, HD_OP_LESS_EQUAL, first, turn), after);

    if (selected)
        recall_selection(c, turn, selected);
    else
        advance_to(c, turn);
    hd_stretch stretch = hd_find_stretch(r, c->loop);
    start_turn(c, turn);
    hd_sweep_turn(r, c->loop, &stretch);
    hd_reverse_block(r, &stretch, c->loop->header);

    f->place = hd_terminator(c->loop->header)->place;
    turn->args[turn->count++] = hd_exact(f, HD_OP_ADD, turn, i64(f, -1));
    HD_EACH (old, carried) {
        phis[old_at]->args[phis[old_at]->count++] = adjoint_or_zero(r, old);
        hd_set_adjoint(r, old, phis[old_at]);
    }
    hd_jump(f, header);
    hd_block_start(f, after);
}

/* Whether a turn's phis alone tell if it is a full one. */
static bool ends_at_header(const hd_reverser *r, const hd_ir_loop *loop)
{
    const hd_block *header = loop->header;
    for (int i = 0; i < header->insts.count - 1; i++) {
        const hd_inst *inst = header->insts.at[i];
        bool is_steady = inst->op == HD_OP_LOAD ? !hd_region_of(r->survey, inst)->replayed
                                                : !hd_has(inst, ~0) && inst->op != HD_OP_DERIVED;
        if (!is_steady || hd_is_fleeting(r->survey, inst))
            return false;
    }
    return has_one_exit(r, loop) && header->next_count == 2 && !hd_is_gate(header) &&
           hd_in_loop(loop, header->next[0]) != hd_in_loop(loop, header->next[1]);
}

/* Runs the header, and gives whether the loop goes on. */
static hd_inst *test_header(const hd_reverser *r, const hd_ir_loop *loop)
{
    const hd_block *header = loop->header;
    for (int i = hd_phi_count(header); i < header->insts.count - 1; i++) {
        const hd_inst *old = header->insts.at[i];
        hd_set_copied(&r->copy, old, 0, hd_add(r->f, hd_copied_model(&r->copy, old, 0)));
    }
    hd_inst *test = hd_forward(r, hd_condition(hd_terminator(header)));
    return hd_in_loop(loop, header->next[0]) ? test : hd_op1(r->f, HD_OP_NOT, test);
}

static void reverse_turn_and_advance(const checkpoints *c)
{
    hd_reverser *r = c->r;
    hd_stretch stretch = hd_find_stretch(r, c->loop);
    hd_sweep_turn(r, c->loop, &stretch);
    HD_EACH (part, c->parts)
        if (part.phi)
            hd_set(r->f, part.variable, hd_forward(r, part.phi->args[HD_RETURNING]));
    hd_inst *cursor = r->log.cursor.base ? hd_get(r->f, r->log.cursor) : NULL;
    hd_reverse_block(r, &stretch, c->loop->header);
    if (cursor)
        hd_set(r->f, r->log.cursor, cursor);
}

/* The adjoint of a sum is the same in every turn. */
static void reverse_in_order(const checkpoints *c, hd_inst *turns)
{
    hd_reverser *r = c->r;
    hd_function *f = r->f;
    hd_insts carried = find_carried(r, c->loop);
    hd_block *header = hd_block_new(f), *after = hd_block_new(f);
    hd_jump(f, header);
    hd_block_start(f, header);
    hd_inst *turn = open_phi(f, i64(f, 0)), **adjoints = HD_NEW(r->arena, hd_inst *, carried.count);
    HD_EACH (old, carried) {
        bool is_sum = old->block == c->loop->header;
        r->returning[old->id] = adjoints[old_at] =
            is_sum ? r->adjoints[old->id] : open_phi(f, adjoint_or_zero(r, old));
        hd_set_adjoint(r, old, is_sum ? NULL : adjoints[old_at]);
    }
    start_turn(c, turn);
    hd_require(f, ends_at_header(r, c->loop) ? test_header(r, c->loop) : hd_op2(f, HD_OP_LESS, turn, turns),
               after);
    reverse_turn_and_advance(c);

    f->place = hd_terminator(c->loop->header)->place;
    turn->args[turn->count++] = hd_exact(f, HD_OP_ADD, turn, i64(f, 1));
    HD_EACH (old, carried) {
        if (old->block != c->loop->header)
            adjoints[old_at]->args[adjoints[old_at]->count++] = adjoint_or_zero(r, old);
        hd_set_adjoint(r, old, adjoints[old_at]);
    }
    hd_jump(f, header);
    hd_block_start(f, after);
}

void hd_reverse_turns(hd_reverser *r, const hd_ir_loop *loop)
{
    hd_function *f = r->f;
    hd_inst **replays = r->replays;
    r->replays = hd_copy(r->arena, (void *)replays, (size_t)r->survey->regions.count * sizeof *replays);
    f->place = hd_terminator(loop->header)->place;
    hd_selection selection = r->records[loop->header->id].selection;
    checkpoints c = {r, loop, selection, !selection.phi && hd_may_keep_order(r, loop),
                     .top = hd_variable_new(f, hd_i32(f, 0))};
    hd_inst *turns = count_turns(r, loop);
    restore_entry(&c);
    if (selection.phi) {
        reverse_each_turn(&c, hd_get(f, selection.first), hd_get(f, selection.last));
    } else if (c.keeps_order) {
        reverse_in_order(&c, turns);
    } else {
        make_stacks(&c);
        save_checkpoint(&c, i64(f, 0));
        reverse_each_turn(&c, i64(f, 0), hd_op2(f, HD_OP_SUBTRACT, turns, i64(f, 1)));
    }
    r->replays = replays;
}
