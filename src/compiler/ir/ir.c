#include "compiler/ir/ir.h"

#include <string.h>

#define AS_INFO(id, ...) [HD_OP_##id] = {#id, __VA_ARGS__},
const hd_op_info hd_ops[HD_OP_COUNT] = {HD_OPS(AS_INFO)};

hd_function *hd_function_new(hd_arena *arena)
{
    hd_function *f = HD_NEW(arena, hd_function, 1);
    f->arena = arena;
    return f;
}

hd_block *hd_block_new(hd_function *f)
{
    return HD_NEW(f->arena, hd_block, 1);
}

void hd_block_start(hd_function *f, hd_block *block)
{
    block->id = f->blocks.count;
    HD_PUSH(f->arena, f->blocks, block);
    f->block = block;
}

void hd_block_link(hd_function *f, hd_block *from, hd_block *to)
{
    from->next[from->next_count] = to;
    from->next_slot[from->next_count++] = to->preds.count;
    HD_PUSH(f->arena, to->preds, from);
}

/* The table of values that are already computed. */

struct hd_known {
    hd_inst *inst;
    const hd_block *scope;
};

static bool same_work(const hd_inst *a, const hd_inst *b)
{
    if (a->op != b->op || a->type != b->type || a->bits != b->bits || a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++)
        if (a->args[i] != b->args[i])
            return false;
    return true;
}

static struct hd_known *find_known(const hd_function *f, const hd_inst *inst)
{
    const uint64_t mix = 0x9e3779b97f4a7c15;
    uint64_t hash = (inst->bits ^ inst->bits >> 32) * mix + inst->op + ((uint64_t)inst->type << 8);
    for (int i = 0; i < inst->count; i++)
        hash = hash * mix + (uint64_t)inst->args[i]->id;
    for (uint64_t at = hash * mix >> 32;; at++) {
        struct hd_known *entry = &f->known[at & (uint64_t)(f->known_capacity - 1)];
        if (!entry->inst || same_work(entry->inst, inst))
            return entry;
    }
}

static void make_room_for_known(hd_function *f)
{
    if (2 * f->known_count < f->known_capacity)
        return;
    struct hd_known *old = f->known;
    int old_capacity = f->known_capacity;
    f->known_capacity = old_capacity ? 4 * old_capacity : 64;
    f->known = HD_NEW(f->arena, struct hd_known, f->known_capacity);
    for (int i = 0; i < old_capacity; i++)
        if (old[i].inst)
            *find_known(f, old[i].inst) = old[i];
}

static hd_inst *append(hd_function *f, const hd_inst *model, int capacity)
{
    hd_inst *inst = hd_alloc(f->arena, sizeof *inst + (size_t)capacity * sizeof(hd_inst *));
    *inst = *model;
    inst->id = f->inst_count++;
    inst->args = (hd_inst **)(inst + 1);
    for (int i = 0; i < model->count; i++)
        inst->args[i] = model->args[i];
    inst->place = f->place;
    inst->block = hd_has(inst, HD_UNPINNED) ? NULL : f->block;
    if (!inst->block)
        return inst;
    hd_insts *insts = &f->block->insts;
    HD_PUSH(f->arena, *insts, inst);
    for (int at = insts->count - 1; f->before && f->before->block == f->block; at--) {
        insts->at[at] = insts->at[at - 1];
        insts->at[at - 1] = inst;
        if (insts->at[at] == f->before)
            break;
    }
    return inst;
}

hd_inst *hd_add(hd_function *f, hd_inst model)
{
    int effects = hd_ops[model.op].effects;
    hd_inst *simpler = effects == HD_PURE ? hd_fold(f, &model) : NULL;
    if (simpler)
        return simpler;
    if (effects != HD_UNPINNED && !(effects == HD_PURE && f->scope))
        return append(f, &model, model.count);

    make_room_for_known(f);
    struct hd_known *entry = find_known(f, &model);
    if (entry->inst && (effects == HD_UNPINNED || hd_dominates(entry->scope, f->scope)))
        return entry->inst;
    f->known_count += !entry->inst;
    *entry = (struct hd_known){append(f, &model, model.count), f->scope};
    return entry->inst;
}

hd_inst *hd_unpinned(hd_function *f, hd_op op, hd_scalar type, uint64_t bits)
{
    return hd_add(f, (hd_inst){.op = op, .type = type, .bits = bits});
}

hd_inst *hd_integer(hd_function *f, hd_scalar type, int64_t value)
{
    return hd_unpinned(f, HD_OP_CONST, type, hd_bits_convert(HD_I64, type, (uint64_t)value));
}

hd_inst *hd_real(hd_function *f, hd_scalar type, double value)
{
    return hd_unpinned(f, HD_OP_CONST, type, hd_bits_of_real(type, value));
}

static hd_inst *apply(hd_function *f, hd_op op, int count, hd_inst **args)
{
    bool tests = hd_ops[op].rule == HD_TEST || hd_ops[op].rule == HD_REAL_TEST;
    return hd_add(f,
                  (hd_inst){.op = op, .type = tests ? HD_BOOL : args[0]->type, .count = count, .args = args});
}

hd_inst *hd_op1(hd_function *f, hd_op op, hd_inst *a)
{
    return apply(f, op, 1, &a);
}

hd_inst *hd_op2(hd_function *f, hd_op op, hd_inst *a, hd_inst *b)
{
    return apply(f, op, 2, (hd_inst *[]){a, b});
}

hd_inst *hd_op3(hd_function *f, hd_op op, hd_inst *a, hd_inst *b, hd_inst *c)
{
    return apply(f, op, 3, (hd_inst *[]){a, b, c});
}

hd_inst *hd_select(hd_function *f, hd_inst *condition, hd_inst *yes, hd_inst *no)
{
    hd_inst *args[] = {condition, yes, no};
    return hd_add(f, (hd_inst){.op = HD_OP_SELECT, .type = yes->type, .count = 3, .args = args});
}

static hd_inst *change_type(hd_function *f, hd_op op, hd_inst *value, hd_scalar type)
{
    return hd_add(f, (hd_inst){.op = op, .type = type, .count = 1, .args = &value});
}

hd_inst *hd_convert(hd_function *f, hd_inst *value, hd_scalar type)
{
    hd_scalar from = value->type;
    if (from == type)
        return value;
    if (hd_is_half(from))
        return hd_convert(
            f, change_type(f, from == HD_F16 ? HD_OP_FROM_HALF : HD_OP_FROM_BFLOAT, value, HD_F32), type);
    if (type == HD_BF16)
        return change_type(f, HD_OP_TO_BFLOAT, hd_convert(f, value, hd_scalar_join(from, HD_F32)), type);
    /* An integer may go by float32: one that is rounded on the way is infinite as a float16 anyway. */
    if (type == HD_F16)
        return change_type(f, HD_OP_TO_HALF, hd_is_float(from) ? value : hd_convert(f, value, HD_F32), type);
    if (type == HD_BOOL)
        return hd_op2(f, HD_OP_NOT_EQUAL, value, hd_integer(f, from, 0));
    if (hd_is_float(from) && hd_is_integer(type))
        return hd_convert(f, change_type(f, HD_OP_TRUNCATE, value, hd_scalars[type].size < 4 ? HD_I32 : type),
                          type);
    return change_type(f, HD_OP_CONVERT, value, type);
}

hd_inst *hd_reinterpret(hd_function *f, hd_inst *value, hd_scalar type)
{
    if (value->type == type || (!hd_is_float(value->type) && !hd_is_float(type)))
        return hd_convert(f, value, type);
    return change_type(f, HD_OP_REINTERPRET, value, type);
}

hd_inst *hd_phi(hd_function *f, hd_scalar type, int capacity, const char *variable)
{
    return append(f, &(hd_inst){.op = HD_OP_PHI, .type = type, .text = variable}, capacity);
}

void hd_jump(hd_function *f, hd_block *target)
{
    hd_add(f, (hd_inst){.op = HD_OP_JUMP, .type = HD_VOID});
    hd_block_link(f, f->block, target);
}

void hd_branch(hd_function *f, hd_inst *condition, hd_block *yes, hd_block *no)
{
    hd_add(f, (hd_inst){.op = HD_OP_BRANCH, .type = HD_VOID, .count = 1, .args = &condition});
    hd_block_link(f, f->block, yes);
    hd_block_link(f, f->block, no);
}
