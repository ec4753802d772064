/* Lowering a whole kernel, in as many tries as it takes to learn what must be known beforehand. */
#include "compiler/lower/expressions.h"

static hd_callee keep_callee(hd_lowering *l, const hd_code *code)
{
    hd_callee callee = {code, hd_code_to_ssa(l->arena, code)};
    hd_map_set(l->arena, &l->lessons->callees, code->handle, hd_copy(l->arena, &callee, sizeof callee));
    return callee;
}

hd_callee hd_read_callee(hd_lowering *l, void *function)
{
    const hd_callee *known = hd_map_get(&l->lessons->callees, function);
    if (known && !known->ssa) /* its steps have changed */
        return keep_callee(l, known->code);
    return known ? *known : keep_callee(l, l->host->read(l->host, function));
}

hd_value hd_abandon(hd_lowering *l)
{
    hd_raise_now(l, "SystemError", NULL);
    return (hd_value){.type = &hd_none_type};
}

bool hd_unroll(hd_lowering *l, int turns)
{
    hd_peeling *plan = hd_map_get(&l->peeling_of, l->frame->code);
    if (!plan) {
        plan = hd_copy(l->arena, &(hd_peeling){.code = l->frame->code}, sizeof *plan);
        hd_map_set(l->arena, &l->peeling_of, plan->code, plan);
        HD_PUSH(l->arena, l->peelings, plan);
    }
    bool planned = hd_plan_peeling(l->arena, plan, l->step, turns);
    l->again |= planned;
    return planned;
}

/* A record comes to a kernel as the one element of an array. */
static hd_value elements_taken(hd_lowering *l, hd_value given)
{
    if (given.type->kind == HD_ARRAY && given.type->layout == HD_ELEMENT_ONLY)
        return hd_array_get(l, given, hd_compound(l, HD_TUPLE, 0, NULL));
    if (!hd_is_compound(given.type))
        return given;
    hd_value *items = hd_items(l, given);
    for (int i = 0; i < given.type->count; i++)
        items[i] = elements_taken(l, items[i]);
    return hd_compound_as(l, given.type, items);
}

/* Returns the result's type. */
static const hd_type *try_lowering(hd_lowering *l, void *function, hd_signature signature,
                                   hd_adapter *adapter)
{
    const hd_type *arguments = signature.arguments;
    hd_callee callee = hd_read_callee(l, function);
    hd_frame *frame = HD_NEW(l->arena, hd_frame, 1);
    *frame = (hd_frame){.code = callee.code,
                        .debug = callee.code->debug,
                        .check = callee.code->check != HD_UNCHECKED,
                        .weak = hd_has_weak_floats(NULL, callee.code, NULL),
                        .cells = HD_NEW(l->arena, hd_value, callee.code->locals.count)};
    l->frame = frame;
    l->slot_count = arguments->part_count;
    l->f->place = &callee.code->place;
    hd_block_start(l->f, hd_block_new(l->f));

    hd_value given = {arguments, HD_NEW(l->arena, hd_inst *, arguments->part_count)};
    for (int slot = 0; slot < arguments->part_count; slot++)
        given.parts[slot] = hd_unpinned(l->f, HD_OP_PARAM, arguments->parts[slot], (uint64_t)slot);
    given = adapter ? adapter->before(l, adapter, given) : elements_taken(l, given);
    given = callee.code->takes_dim ? hd_enter_warp_kernel(l, given) : given;
    given = frame->weak ? given : hd_strengthened(l, given);
    hd_value result = hd_lower_body(l, callee.ssa, hd_bind(l, callee.code, given), signature.result);
    result = hd_strengthened(l, result);
    if (adapter && !l->again)
        adapter->after(l, adapter, result);
    if (l->f->block)
        hd_add(l->f, (hd_inst){.op = HD_OP_RETURN, .type = HD_VOID});
    return result.type;
}

typedef struct {
    hd_lowering *l;
    void *function;
    hd_signature signature;
    hd_adapter *adapter;
    const hd_type *result;
} attempt;

static void run_attempt(void *context)
{
    attempt *a = context;
    a->result = try_lowering(a->l, a->function, a->signature, a->adapter);
}

hd_status hd_lower_either_way(hd_arena *arena, void (*lower)(void *), void *context, bool *prune_all,
                              hd_error *err)
{
    hd_status status = hd_arena_run(arena, lower, context, err);
    *prune_all = status == HD_ERR_TYPING || status == HD_ERR_UNSUPPORTED;
    return *prune_all ? hd_arena_run(arena, lower, context, err) : status;
}

hd_function *hd_lower_entry(hd_host *host, void *function, hd_signature *signature, bool prune_all)
{
    return hd_lower_adapted(host, function, signature, prune_all, NULL);
}

hd_function *hd_lower_adapted(hd_host *host, void *function, hd_signature *signature, bool prune_all,
                              hd_adapter *adapter)
{
    for (hd_lessons lessons = {0};;) {
        hd_lowering l = {host->arena,
                         host,
                         hd_function_new(host->arena),
                         .prune_all = prune_all,
                         .lessons = &lessons,
                         .adapter = adapter};
        attempt a = {&l, function, *signature, adapter, NULL};
        hd_error err;
        hd_status status = hd_arena_run(l.arena, run_attempt, &a, &err);
        if ((status == HD_ERR_TYPING || status == HD_ERR_UNSUPPORTED) && hd_store_operands(&l))
            continue;
        if (status != HD_OK && !(status == HD_ERR_TYPING && l.misses_changes))
            hd_arena_fail(l.arena, status, "%s", err.text);
        HD_EACH (plan, l.peelings)
            if (plan->added)
                keep_callee(&l, hd_peel_loops(l.arena, plan));
        if (l.again || hd_store_outdated(&l))
            continue;
        signature->result = a.result;
        int count = 0;
        HD_EACH_INST (inst, l.f)
            inst->source_order = count++;
        hd_function_analyze(l.f);
        hd_verify(l.f, "lowering");
        hd_report_roundings(&l, signature->arguments);
        host->widening = hd_first_widening(&l);
        HD_EACH (warning, l.warnings)
            host->warn(host, function, warning.place, warning.message);
        return l.f;
    }
}
