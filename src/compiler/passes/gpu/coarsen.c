/* Rebuilds a kernel for an hd_mapping, where one real thread takes several points of the user's grid.
 *
 * The points go in step, instruction by instruction, and do once whatever is the same for several. That is
 * one of the orders that a GPU may choose anyway, so no result changes. At a branch that may part them:
 *  - if it tests only positions, and nothing is written yet, they nearly always agree. If not, they start
 * again in a loop that takes one point at a time;
 *  - otherwise each finishes in its own copy of the rest, which mapping.c has seen to have no loop.
 */
#include "compiler/passes/gpu/mapping.h"

typedef struct {
    hd_block *from; /* still open */
    const hd_block *old;
} parting;

typedef struct {
    hd_arena *arena;
    const hd_function *old;
    hd_function *f;
    const hd_assumptions *assumed;
    hd_mapping mapping;
    const uint8_t *masks;
    hd_inst *grid[3]; /* by the user's axis */
    hd_block *one_by_one, *done;
    HD_LIST(parting) partings;
} merger;

/* One copy of some of the old blocks, for `count` points in step. */
typedef struct copy {
    merger *m;
    int count;
    hd_inst *(*positions)[3]; /* by point, then by the user's axis */
    hd_inst **values;         /* by id, then by point */
    hd_block **blocks;        /* by old id; NULL while nothing leads there */
    hd_block *end;
    const struct copy *before; /* what it continues, as that one's `point` */
    int point;
} copy;

static copy new_copy(merger *m, int count, hd_inst *(*positions)[3], hd_block *end)
{
    return (copy){m,
                  count,
                  positions,
                  HD_NEW(m->arena, hd_inst *, m->old->inst_count * count),
                  HD_NEW(m->arena, hd_block *, m->old->blocks.count),
                  .end = end};
}

static hd_inst *number(merger *m, int value)
{
    return hd_integer(m->f, HD_I32, value);
}

static hd_inst *exactly(merger *m, hd_op op, hd_inst *a, hd_inst *b)
{
    hd_inst *args[] = {a, b};
    return hd_add(m->f, (hd_inst){.op = op, .type = a->type, .count = 2, .args = args, .proved = true});
}

/* The first point for which `old` has the same value. */
// NOLINTBEGIN(clang-analyzer-core.*): a mapping merges at least one point, and a value is made before its use
static int twin_of(const copy *c, const hd_inst *old, int point)
{
    const hd_mapping *mapping = &c->m->mapping;
    int mask = c->m->masks[old->id], across = mapping->merged[0];
    if (c->count == 1)
        return 0;
    return (mask >> mapping->order[0] & 1 ? point % across : 0) +
           (mask >> mapping->order[1] & 1 ? point - point % across : 0);
}

static hd_inst **place_of(const copy *c, const hd_inst *old, int point)
{
    return &c->values[old->id * c->count + twin_of(c, old, point)];
}

static hd_inst *value_of(const copy *c, const hd_inst *old, int point)
{
    merger *m = c->m;
    if (old->block)
        return *place_of(c, old, point) ? *place_of(c, old, point) : value_of(c->before, old, c->point);
    if (old->op == HD_OP_GRID_DIM)
        return m->grid[old->number];
    if (old->op != HD_OP_THREAD_INDEX && old->op != HD_OP_BLOCK_INDEX)
        return hd_add(m->f, *old);
    hd_inst *position = hd_convert(m->f, c->positions[point][old->number], HD_U32);
    hd_inst *size = hd_integer(m->f, HD_U32, m->assumed->block[old->number]);
    return hd_convert(
        m->f, hd_op2(m->f, old->op == HD_OP_BLOCK_INDEX ? HD_OP_FLOOR_DIVIDE : HD_OP_MODULO, position, size),
        HD_I32);
}

// NOLINTEND(clang-analyzer-core.*)

/* The axis for which `old` is blockIdx * blockDim + threadIdx, or -1. */
static int grid_axis_of(const merger *m, const hd_inst *old)
{
    for (int side = 0; side < 2 && old->op == HD_OP_ADD; side++) {
        const hd_inst *thread = old->args[side], *product = old->args[!side];
        for (int i = 0; i < 2 && thread->op == HD_OP_THREAD_INDEX && product->op == HD_OP_MULTIPLY; i++) {
            const hd_inst *block = product->args[i], *size = product->args[!i];
            if (block->op == HD_OP_BLOCK_INDEX && block->number == thread->number && hd_is_const(size) &&
                size->number == m->assumed->block[thread->number])
                return (int)thread->number;
        }
    }
    return -1;
}

static void copy_inst(const copy *c, const hd_inst *old)
{
    int axis = grid_axis_of(c->m, old);
    c->m->f->place = old->place;
    for (int point = 0; point < c->count; point++) {
        if (twin_of(c, old, point) != point)
            continue;
        hd_inst model = *old;
        model.args = HD_NEW(c->m->arena, hd_inst *, old->count);
        for (int i = 0; i < old->count; i++)
            model.args[i] = value_of(c, old->args[i], point);
        *place_of(c, old, point) = axis < 0 ? hd_add(c->m->f, model) : c->positions[point][axis];
    }
}

/* The copy of a block that the open one is about to lead to, with that edge's values in its phis. */
static hd_block *lead_to(const copy *c, const hd_block *old, int side)
{
    hd_function *f = c->m->f;
    const hd_block *target = old->next[side];
    hd_block *open = f->block, **made = &c->blocks[target->id];
    bool is_new = !*made;
    *made = is_new ? hd_block_new(f) : *made;
    for (int i = 0, count = hd_phi_count(target); i < count; i++) {
        const hd_inst *phi = target->insts.at[i];
        for (int point = 0; point < c->count; point++) {
            if (twin_of(c, phi, point) != point)
                continue;
            hd_inst *value = value_of(c, phi->args[old->next_slot[side]], point),
                    **own = place_of(c, phi, point);
            f->block = *made;
            *own = is_new ? hd_phi(f, phi->type, phi->count, phi->text) : *own;
            (*own)->args[(*own)->count++] = value;
            f->block = open;
        }
    }
    return *made;
}

/* Goes on in a new block if `condition` holds. */
static void require(merger *m, hd_inst *condition, hd_block *otherwise)
{
    hd_block *next = hd_block_new(m->f);
    hd_branch(m->f, condition, next, otherwise);
    hd_block_start(m->f, next);
}

static void copy_branch(const copy *c, const hd_block *old, bool written)
{
    merger *m = c->m;
    const hd_inst *test = hd_terminator(old)->args[0];
    hd_inst *first = value_of(c, test, 0), *agreed = NULL;
    for (int point = 1; point < c->count; point++)
        if (twin_of(c, test, point) == point) {
            hd_inst *same = hd_op2(m->f, HD_OP_EQUAL, first, value_of(c, test, point));
            agreed = agreed ? hd_op2(m->f, HD_OP_AND, agreed, same) : same;
        }
    if (agreed && (written || m->masks[test->id] & HD_ON_DATA)) {
        HD_PUSH(m->arena, m->partings, ((parting){m->f->block, old}));
        return;
    }
    if (agreed)
        require(m, agreed, m->one_by_one);
    hd_block *yes = lead_to(c, old, 0);
    hd_branch(m->f, first, yes, lead_to(c, old, 1));
}

/* Copies what the blocks that are led to so far can reach. */
static void copy_blocks(const copy *c)
{
    hd_function *f = c->m->f;
    bool written = false; /* by any earlier block, as mapping.c reckons too */
    HD_EACH (old, c->m->old->blocks) {
        HD_EACH (inst, old->insts)
            written |= hd_has(inst, HD_WRITES);
        if (!c->blocks[old->id])
            continue;
        hd_block_start(f, c->blocks[old->id]);
        for (int i = hd_phi_count(old); i < old->insts.count - 1; i++)
            copy_inst(c, old->insts.at[i]);
        f->place = hd_terminator(old)->place;
        if (old->next_count == 2)
            copy_branch(c, old, written);
        else
            hd_jump(f, old->next_count ? lead_to(c, old, 0) : c->end);
    }
}

static void copy_whole(copy *c)
{
    hd_jump(c->m->f, c->blocks[0] = hd_block_new(c->m->f));
    copy_blocks(c);
}

static void finish_apart(const copy *together, parting at)
{
    merger *m = together->m;
    m->f->block = at.from;
    for (int point = 0; point < together->count; point++) {
        copy alone = new_copy(m, 1, together->positions + point, hd_block_new(m->f));
        alone.before = together;
        alone.point = point;
        copy_branch(&alone, at.old, true);
        copy_blocks(&alone);
        hd_block_start(m->f, alone.end);
    }
    hd_jump(m->f, m->done);
}

/* Neighbouring lanes take neighbouring points. Along the other axes a thread's own points are neighbours, so
 * that a stencil's loads coincide. */
static int spacing(const merger *m, int along)
{
    return along ? 1 : m->mapping.block[0];
}

static hd_inst *first_position(merger *m, int along)
{
    hd_inst *block = hd_unpinned(m->f, HD_OP_BLOCK_INDEX, HD_I32, (uint64_t)along);
    hd_inst *thread = m->mapping.block[along] == 1
                          ? number(m, 0)
                          : hd_unpinned(m->f, HD_OP_THREAD_INDEX, HD_I32, (uint64_t)along);
    int points = m->mapping.merged[along];
    block = exactly(m, HD_OP_MULTIPLY, block, number(m, m->mapping.block[along] * points));
    return exactly(m, HD_OP_ADD, block, exactly(m, HD_OP_MULTIPLY, thread, number(m, along ? points : 1)));
}

/* Loops over the points along real axis `along` and those before it, then leaves a block open. */
static void one_by_one(merger *m, int along, hd_inst *const first[3], hd_inst *const extents[3],
                       hd_inst *at[3])
{
    hd_function *f = m->f;
    hd_block *after = hd_block_new(f), *header = hd_block_new(f);
    if (along < 0) {
        copy alone = new_copy(m, 1, (hd_inst * (*)[3]) at, after);
        copy_whole(&alone);
        hd_block_start(f, after);
        return;
    }
    int axis = m->mapping.order[along], step = spacing(m, along);
    if (m->mapping.merged[along] == 1) {
        at[axis] = first[axis];
        one_by_one(m, along - 1, first, extents, at);
        return;
    }
    hd_inst *end = exactly(m, HD_OP_ADD, first[axis], number(m, m->mapping.merged[along] * step));
    end = hd_op2(f, HD_OP_MIN, end, extents[axis]);
    hd_jump(f, header);
    hd_block_start(f, header);
    hd_inst *position = at[axis] = hd_phi(f, HD_I32, 2, NULL);
    position->args[position->count++] = first[axis];
    require(m, hd_op2(f, HD_OP_LESS, position, end), after);
    one_by_one(m, along - 1, first, extents, at);
    position->args[position->count++] = exactly(m, HD_OP_ADD, position, number(m, step));
    hd_jump(f, header);
    hd_block_start(f, after);
}

hd_function *hd_coarsen(hd_kernel_plan *plan)
{
    hd_arena *arena = plan->arena;
    const hd_function *f = plan->f;
    const hd_assumptions *assumed = plan->assumed;
    hd_mapping mapping = plan->mapping;
    int grid_slot = plan->program->parameters->part_count + HD_GRID_SLOT;
    merger m = {arena, f, hd_function_new(arena), assumed, mapping, .masks = hd_find_dependence(arena, f)};
    m.one_by_one = hd_block_new(m.f);
    m.done = hd_block_new(m.f);
    m.f->place = hd_terminator(f->blocks.at[0])->place;
    hd_block_start(m.f, hd_block_new(m.f));

    int count = mapping.merged[0] * mapping.merged[1];
    hd_inst *(*positions)[3] = hd_alloc(arena, (size_t)count * sizeof *positions), *extents[3];
    for (int along = 0; along < 3; along++) {
        int axis = mapping.order[along];
        bool flat = assumed->extents[axis] == HD_FLAT_AXIS;
        m.grid[axis] = flat ? number(&m, 1)
                            : hd_unpinned(m.f, HD_OP_PARAM, HD_I32, (uint64_t)grid_slot + (uint64_t)axis);
        extents[axis] = exactly(&m, HD_OP_MULTIPLY, m.grid[axis], number(&m, assumed->block[axis]));
        hd_inst *first = flat ? number(&m, 0) : first_position(&m, along);
        for (int point = 0; point < count; point++) {
            int steps = along == 0 ? point % mapping.merged[0] : along == 1 ? point / mapping.merged[0] : 0;
            positions[point][axis] = exactly(&m, HD_OP_ADD, first, number(&m, steps * spacing(&m, along)));
        }
        if (mapping.merged[along] == 1 && mapping.block[along] > 1)
            require(&m, hd_op2(m.f, HD_OP_LESS, first, extents[axis]), m.done);
    }
    for (int along = 0; along < 2; along++)
        if (mapping.merged[along] > 1) {
            int axis = mapping.order[along];
            require(&m, hd_op2(m.f, HD_OP_LESS, positions[count - 1][axis], extents[axis]), m.one_by_one);
        }
    copy together = new_copy(&m, count, positions, m.done);
    copy_whole(&together);
    HD_EACH (at, m.partings)
        finish_apart(&together, at);
    if (count > 1) {
        hd_block_start(m.f, m.one_by_one);
        one_by_one(&m, 2, positions[0], extents, (hd_inst *[3]){0});
        hd_jump(m.f, m.done);
    }
    hd_block_start(m.f, m.done);
    hd_add(m.f, (hd_inst){.op = HD_OP_RETURN, .type = HD_VOID});
    hd_function_analyze(m.f);
    return m.f;
}
