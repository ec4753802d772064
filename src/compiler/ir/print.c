#include "compiler/ir/print.h"

#include "compiler/ir/libdevice.h"

#include <ctype.h>
#include <inttypes.h>

static const char *op_name(hd_arena *arena, hd_op op)
{
    char *name = hd_format(arena, "%s", hd_ops[op].name);
    for (char *at = name; *at; at++)
        *at = (char)tolower(*at);
    return name;
}

static const char *constant_name(hd_arena *arena, const hd_inst *constant)
{
    if (hd_is_float(constant->type))
        return hd_format(arena, "%.*g", constant->type == HD_F64 ? 17 : 9,
                         hd_bits_to_real(constant->type, constant->bits));
    return hd_format(arena, hd_is_signed(constant->type) ? "%" PRId64 : "%" PRIu64, constant->number);
}

static void number_values(hd_printer *p)
{
    int values = 0, memories = 0;
    p->numbers = HD_NEW(p->out.arena, int, p->f->inst_count);
    HD_EACH_INST (inst, p->f) {
        p->numbers[inst->id] = inst->type == HD_VOID ? 0 : ++values;
        for (int i = 0; i < inst->count; i++) {
            const hd_inst *arg = inst->args[i];
            if ((arg->op == HD_OP_STORAGE || arg->op == HD_OP_CONSTANTS) && !p->numbers[arg->id])
                p->numbers[arg->id] = ++memories;
        }
    }
}

const char *hd_printed_name(hd_printer *p, const hd_inst *value)
{
    hd_arena *arena = p->out.arena;
    if (!p->numbers)
        number_values(p);
    int number = p->numbers[value->id];
    switch (value->op) {
    case HD_OP_CONST: return constant_name(arena, value);
    case HD_OP_PARAM: return p->slot_names[value->number];
    case HD_OP_STORAGE:
        return hd_format(arena, ((const hd_storage *)value->data)->shared ? "shared%d" : "local%d", number);
    case HD_OP_CONSTANTS: return hd_format(arena, "constants%d", number);
    case HD_OP_THREAD_INDEX:
    case HD_OP_BLOCK_INDEX:
    case HD_OP_BLOCK_DIM:
    case HD_OP_GRID_DIM: return hd_format(arena, "%s.%c", op_name(arena, value->op), "xyz"[value->number]);
    default: return value->block ? hd_format(arena, "v%d", number) : op_name(arena, value->op);
    }
}

/* What an instruction holds besides its operands. */
static void print_details(hd_printer *p, const hd_inst *inst)
{
    if (inst->op == HD_OP_RAISE) {
        const hd_raise *raise = inst->data;
        hd_text_format(&p->out, " %s%s", raise->class_name, raise->fatal ? "" : " (warning)");
    } else if (inst->op == HD_OP_LIBDEVICE) {
        hd_text_format(&p->out, " %s", ((const hd_libdevice_function *)inst->data)->name);
    } else if (inst->op == HD_OP_PRINT) {
        hd_text_add(&p->out, " ");
        hd_text_add_quoted(&p->out, inst->text);
    } else if (hd_hands_over(inst) || inst->op == HD_OP_RECEIVE || inst->op == HD_OP_FOREIGN_RESULT) {
        hd_text_format(&p->out, " #%d", (int)inst->number);
    }
}

static void print_inst(hd_printer *p, const hd_inst *inst)
{
    hd_text *out = &p->out;
    hd_text_add(out, "    ");
    if (inst->type != HD_VOID)
        hd_text_format(out, "%s: %s = ", hd_printed_name(p, inst), hd_scalars[inst->type].c_name);
    hd_text_format(out, "%s%s", op_name(out->arena, inst->op),
                   inst->proved     ? "!"
                   : inst->implicit ? " (implicit)"
                                    : "");
    print_details(p, inst);
    /* What a result is taken from is the call just before it, which has no name of its own. */
    int printed = inst->op == HD_OP_RECEIVE || inst->op == HD_OP_FOREIGN_RESULT;
    if (hd_ops[inst->op].rule == HD_ACCESS) {
        hd_text_format(out, " %s[%s%s of %s]", hd_printed_name(p, hd_base(inst)),
                       hd_counts_bytes(inst) ? "byte " : "", hd_printed_name(p, hd_offset(inst)),
                       hd_printed_name(p, hd_extent(inst)));
        printed = HD_ACCESS_VALUE;
    }
    for (; printed < inst->count; printed++) {
        hd_text_format(out, "%s %s", printed ? "," : "", hd_printed_name(p, inst->args[printed]));
        if (inst->op == HD_OP_PHI)
            hd_text_format(out, " from b%d", inst->block->preds.at[printed]->id);
    }
    for (int side = 0; hd_has(inst, HD_ENDS) && side < inst->block->next_count; side++)
        hd_text_format(out, "%s b%d", side ? " else" : " to", inst->block->next[side]->id);
}

static void end_line(hd_printer *p, const char *note)
{
    hd_text_format(&p->out, "%s%s\n", note ? "  ; " : "", note ? note : "");
}

void hd_print_function(hd_printer *p)
{
    HD_EACH (block, p->f->blocks) {
        hd_text_format(&p->out, "b%d:", block->id);
        end_line(p, p->block_note ? p->block_note(p, block) : NULL);
        HD_EACH (inst, block->insts) {
            print_inst(p, inst);
            end_line(p, p->note ? p->note(p, inst) : NULL);
        }
    }
}
