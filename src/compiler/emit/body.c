/* What one thread does, as labels and gotos: both C compilers find the loops again by themselves. */
#include "compiler/emit/emit.h"

#include "base/kernel_abi.h"

#include <string.h>

/* NVRTC copies a file's name into its PTX, between quotes, and escapes nothing. */
static const char *fit_for_ptx(hd_emitter *e, const char *file)
{
    char *name = hd_format(e->arena, "%s", file);
    for (char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '"' || *at == '\\')
            *at = '_';
    return name;
}

/* Profilers and compute-sanitizer then name the Python line. So each Python line is one line of C. */
void hd_move_to(hd_emitter *e, const hd_place *place)
{
    if (!place || place->line < 1 ||
        (e->place && e->place->line == place->line && e->place->file == place->file))
        return;
    hd_text_format(&e->body, "\n#line %d", place->line);
    if (!e->place || e->place->file != place->file) {
        hd_text_add(&e->body, " ");
        hd_text_add_quoted(&e->body, fit_for_ptx(e, place->file));
    }
    hd_text_add(&e->body, "\n   ");
    e->place = place;
}

/* Ends the last #line. Otherwise the C that follows would pass for the Python file's next lines, and a
 * breakpoint on one of those would stop in the kernel. */
void hd_leave_python_lines(hd_emitter *e)
{
    if (!e->gpu)
        hd_text_add(&e->body, "\n#line 1 \"heddle\"");
}

/* Cuts between characters, so that the result is still UTF-8. */
static const char *shortened(hd_emitter *e, const char *text, size_t most, bool keep_end)
{
    size_t length = strlen(text);
    if (length <= most)
        return text;
    size_t cut = keep_end ? length - most : most;
    while (cut && (text[cut] & 0xc0) == 0x80)
        cut--;
    return keep_end ? hd_format(e->arena, "...%s", text + cut)
                    : hd_format(e->arena, "%.*s...", (int)cut, text);
}

/* Notes a fault, which is reported when the thread ends. A later one replaces it: keeping the first would
 * need a test at each place, and cc would take four times as long. */
void hd_note_fault(hd_emitter *e, const hd_inst *inst, hd_raise raise)
{
    enum { CLASS_ROOM = 80, MESSAGE_ROOM = 500, FILE_ROOM = 250, FUNCTION_ROOM = 80, OTHER_ROOM = 80 };
    _Static_assert(CLASS_ROOM + MESSAGE_ROOM + FILE_ROOM + FUNCTION_ROOM + OTHER_ROOM <=
                       sizeof((hd_fault){0}.text),
                   "a fault's text must fit its record");
    const char *message = raise.message ? shortened(e, raise.message, MESSAGE_ROOM, false) : "";
    const char *text = hd_format(
        e->arena, "%s\n%s%sFile \"%s\", line %d, in %s", shortened(e, raise.class_name, CLASS_ROOM, false),
        message, *message ? "\n  " : "", shortened(e, inst->place->file, FILE_ROOM, true), inst->place->line,
        shortened(e, inst->place->function, FUNCTION_ROOM, false));
    const hd_fault_site *latest = e->faults.count ? &e->faults.at[e->faults.count - 1] : NULL;
    if (!latest || latest->fatal != raise.fatal || strcmp(latest->text, text) != 0)
        HD_PUSH(e->arena, e->faults, ((hd_fault_site){text, raise.fatal}));
    if (e->gang) { /* it reports one lane's fault, and an error comes before any warning */
        const char *rank = raise.fatal ? "lane" : "LANES + lane";
        hd_text_format(&e->body, " if (%s <= faulty) faulty = %s,", rank, rank);
    }
    hd_text_format(&e->body, " fault = %d;", e->faults.count);
    for (int i = 0; inst->op == HD_OP_RAISE && i < inst->count; i++) {
        hd_text_format(&e->body, " numbers[%d] = %s;", i, hd_operand(e, inst->args[i]));
        e->fault_numbers = i < e->fault_numbers ? e->fault_numbers : i + 1;
    }
}

static void emit_statement(hd_emitter *e, const hd_inst *inst, const char *template, hd_scalar type)
{
    hd_text_add(&e->body, " ");
    if (inst->type != HD_VOID)
        hd_text_format(&e->body, "%s = ", hd_operand(e, inst));
    hd_emit_template(e, &e->body, template, (hd_filling){type, inst->type, .inst = inst});
    hd_text_add(&e->body, ";");
}

static bool is_rounded_double(const hd_inst *value)
{
    return value->op == HD_OP_CONVERT && value->type == HD_F32 && value->args[0]->type == HD_F64;
}

/* GCC 12 drops both conversions of (double)(float)x when it does two of them in one vector. */
static bool widens_rounded_double(const hd_inst *inst)
{
    if (inst->op != HD_OP_CONVERT || inst->type != HD_F64)
        return false;
    const hd_inst *value = inst->args[0];
    bool rounded = is_rounded_double(value);
    for (int i = 0; value->op == HD_OP_PHI && i < value->count; i++)
        rounded |= is_rounded_double(value->args[i]);
    return rounded;
}

static const char *template_of(hd_emitter *e, const hd_inst *inst)
{
    if (inst->op == HD_OP_LIBDEVICE)
        return hd_libdevice_template(e, inst);
    if (inst->op == HD_OP_FOREIGN_RESULT)
        return hd_foreign_result_template(e, inst);
    if (inst->op == HD_OP_LOAD)
        return hd_counts_bytes(inst) ? "hd_load_$T($0 + $1)" : "(($T *)$0)[$1]";
    if (inst->op == HD_OP_STORE)
        return hd_counts_bytes(inst) ? "hd_store_$T($0 + $1, $3)" : "(($T *)$0)[$1] = $3";
    if (e->gpu && inst->op == HD_OP_CONVERT && (inst->type == HD_I16 || inst->type == HD_U16) &&
        hd_scalars[inst->args[0]->type].size > 2)
        return "hd_low_half($0)";
    if (!e->gpu && widens_rounded_double(inst))
        return "(f64)hd_from_bits_f32((u32)hd_hide(hd_to_bits_f32($0)))";
    if (e->gpu && inst->op == HD_OP_BARRIER && inst->number)
        return "__syncthreads()";
    if (hd_unlocked_update(e, inst))
        return hd_unlocked_update(e, inst);
    const hd_op_info *op = &hd_ops[inst->op];
    return e->gpu && op->gpu_text ? op->gpu_text : op->text;
}

/* On the CPU a stray access would corrupt the interpreter, so it reads 0 or writes nothing, and warns. */
static void emit_access(hd_emitter *e, const hd_inst *inst)
{
    bool guarded = !e->gpu && !inst->proved && inst->op != HD_OP_ADDRESS;
    if (guarded)
        hd_emit_template(e, &e->body, " if (__builtin_expect((u64)$1 < (u64)$2, 1))",
                         (hd_filling){.inst = inst});
    emit_statement(e, inst, template_of(e, inst), hd_accessed_type(inst));
    if (!guarded)
        return;
    hd_text_add(&e->body, " else {");
    if (inst->type != HD_VOID)
        hd_text_format(&e->body, " %s = 0;", hd_operand(e, inst));
    const char *message =
        hd_has(inst, HD_WRITES) ? "a write outside its array was dropped" : "a read outside its array gave 0";
    hd_note_fault(e, inst, (hd_raise){"IndexError", message, false});
    hd_text_add(&e->body, " }");
}

/* The phis all change at once, so one that feeds another goes through a temporary. */
static void emit_phi_moves(hd_emitter *e, const hd_block *from)
{
    const hd_block *to = from->next[0];
    int count = hd_phi_count(to), slot = from->next_slot[0];
    bool tangled = false;
    for (int i = 0; i < count; i++) {
        const hd_inst *value = to->insts.at[i]->args[slot];
        tangled |= value->op == HD_OP_PHI && value->block == to && value != to->insts.at[i];
    }
    hd_text_add(&e->body, tangled ? " {" : "");
    for (int i = 0; tangled && i < count; i++)
        hd_text_format(&e->body, " %s t%d = %s;", hd_c_type(to->insts.at[i]->type), i,
                       hd_operand(e, to->insts.at[i]->args[slot]));
    for (int i = 0; i < count; i++) {
        const hd_inst *phi = to->insts.at[i];
        const char *value = tangled ? hd_format(e->arena, "t%d", i) : hd_operand(e, phi->args[slot]);
        if (phi->args[slot] != phi)
            hd_text_format(&e->body, " %s = %s;", hd_operand(e, phi), value);
    }
    hd_text_add(&e->body, tangled ? " }" : "");
}

static void go_to(hd_emitter *e, const hd_block *from, const hd_block *to)
{
    if (to->id != from->id + 1)
        hd_text_format(&e->body, " goto b%d;", to->id);
}

static void emit_terminator(hd_emitter *e, const hd_inst *inst)
{
    const hd_block *block = inst->block;
    if (inst->op == HD_OP_JUMP) {
        if (!e->gpu && block->next[0]->id <= block->id)
            hd_emit_loop_interrupt(e, block->next[0]);
        emit_phi_moves(e, block);
        go_to(e, block, block->next[0]);
    } else if (inst->op == HD_OP_BRANCH) { /* rewriting leaves no phi on either side */
        bool inverted = block->next[0]->id == block->id + 1;
        hd_text_format(&e->body, " if (%s%s) goto b%d;", inverted ? "!" : "",
                       hd_operand(e, hd_condition(inst)), block->next[inverted]->id);
        go_to(e, block, block->next[!inverted]);
    } else {
        if (inst->op == HD_OP_RAISE)
            hd_note_fault(e, inst, *(const hd_raise *)inst->data);
        else
            hd_emit_result(e, inst);
        hd_text_add(&e->body, " goto done;");
    }
}

/* A barrier, a poll or a warp operation on the CPU. If some lanes wait for others that are waiting elsewhere,
 * a GPU would hang; here they go on, and warn. */
static void emit_wait(hd_emitter *e, const hd_inst *inst)
{
    hd_emit_yield(e, inst);
    if (inst->type != HD_VOID)
        emit_statement(e, inst, template_of(e, inst), inst->type);
    if (!hd_has(inst, HD_MEETS) || inst->op == HD_OP_ACTIVE_LANES)
        return;
    hd_text_add(&e->body, " if (warp[lane].abandoned)");
    hd_note_fault(
        e, inst,
        (hd_raise){"RuntimeError", "the mask names lanes that wait elsewhere, which can hang a GPU", false});
}

void hd_emit_inst(hd_emitter *e, const hd_inst *inst)
{
    if (hd_has(inst, HD_ENDS))
        emit_terminator(e, inst);
    else if (hd_has(inst, HD_YIELDS) && !e->gpu)
        emit_wait(e, inst);
    else if (hd_hands_over(inst) || inst->op == HD_OP_RECEIVE)
        hd_emit_recursion(e, inst);
    else if (inst->op == HD_OP_PRINT)
        hd_emit_print(e, inst);
    else if (inst->op == HD_OP_FOREIGN_CALL)
        hd_emit_foreign_call(e, inst);
    else if (hd_ops[inst->op].rule == HD_ACCESS)
        emit_access(e, inst);
    else if (inst->op != HD_OP_PHI)
        emit_statement(e, inst, template_of(e, inst), inst->count ? inst->args[0]->type : inst->type);
    if (e->kept && e->kept[inst->id])
        hd_text_format(&e->body, " frame->%s = %s;", hd_operand(e, inst), hd_operand(e, inst));
}

/* NVRTC unrolls nearly any loop, which for one that seldom runs only costs time. That also goes for the loops
 * of a constant length inside such a loop. */
static bool stays_rolled(const hd_emitter *e, const hd_ir_loop *loop)
{
    hd_counted_loop counted;
    if (!e->gpu || !hd_find_counted_loop(loop, &counted))
        return false;
    return counted.counter.next->rare ||
           (counted.trips >= 0 && loop->parent && stays_rolled(e, loop->parent));
}

void hd_emit_body(hd_emitter *e)
{
    hd_plan_stack(e);
    hd_plan_interrupts(e);
    HD_EACH (block, e->f->blocks) {
        bool rolled = block->loop && stays_rolled(e, block->loop);
        if (block->preds.count > 1 || (block->preds.count && block->preds.at[0]->id != block->id - 1))
            hd_text_format(&e->body, " b%d:;", block->id);
        if (rolled && block->is_header)
            hd_text_add(&e->body, " _Pragma(\"unroll 1\") for (;;) {");
        HD_EACH (inst, block->insts) {
            if (inst->op != HD_OP_PHI)
                hd_move_to(e, inst->place);
            if (rolled && inst == hd_terminator(block->loop->latch))
                emit_phi_moves(e, block);
            else
                hd_emit_inst(e, inst);
        }
        hd_text_add(&e->body, rolled && block == block->loop->latch ? " }" : "");
    }
    hd_leave_python_lines(e);
    hd_text_add(&e->body, "\ndone:;\n");
    if (!e->gpu)
        hd_emit_thread_interrupt(e);
}

/* Declares all variables at the top, since C++ lets no goto pass an initializer. */
void hd_emit_variables(hd_emitter *e, hd_text *out)
{
    for (hd_scalar type = 0; type < HD_VOID; type++) {
        int count = 0;
        HD_EACH_INST (inst, e->f)
            if (inst->type == type && count++)
                hd_text_format(out, ", %s", hd_operand(e, inst));
            else if (inst->type == type)
                hd_text_format(out, "    %s %s", hd_c_type(type), hd_operand(e, inst));
        hd_text_add(out, count ? ";\n" : "");
    }
    if (e->passed_count)
        hd_emit_text(e, out, hd_format(e->arena, "    hd_word passed[%d];\n", e->passed_count));
    hd_text_add(out, e->faults.count ? "    i32 fault = 0;\n" : "");
    if (e->fault_numbers)
        hd_text_format(out, "    i64 numbers[%d];\n", e->fault_numbers);
}
