/* Types an algorithm's operands, in the order of its roles, and lays out their slots. */
#include "loops/algorithms/algorithm.h"

typedef struct {
    hd_host *host;
    hd_typed_algorithm *typed;
    int role;
    hd_functor_request request;
} typing;

static void make_request(void *context)
{
    typing *t = context;
    const hd_typed_algorithm *typed = t->typed;
    const hd_role *role = &typed->algorithm->roles[t->role];
    const hd_type *values[1 + HD_COUNT(role->takes)] = {typed->values[HD_INDEX]};
    int count = role->kind != HD_OPERATOR;
    for (int i = 0; i < HD_COUNT(role->takes); i++)
        if (typed->values[role->takes[i]])
            values[count++] = typed->values[role->takes[i]];
    if (role->kind == HD_WRITER && count == 1)
        hd_arena_fail(t->host->arena, HD_ERR_TYPING, "%s was given, but not the input for it", role->name);
    t->request.name = role->name;
    t->request.kind = role->kind == HD_READER   ? HD_FUNCTOR_READS
                      : role->kind == HD_WRITER ? HD_FUNCTOR_WRITES
                                                : HD_FUNCTOR_OPERATES;
    t->request.operand = typed->operands->items[t->role];
    t->request.values = hd_compound_type(t->host->arena, HD_TUPLE, count,
                                         hd_copy(t->host->arena, (const void *)values, sizeof values));
    t->request.result = typed->values[role->gives];
    t->request.gives_integer = role->gives == HD_INDEX;
}

static hd_status type_role(typing *t, hd_error *err)
{
    hd_typed_algorithm *typed = t->typed;
    const hd_role *role = &typed->algorithm->roles[t->role];
    if (role->kind >= HD_RAW_INPUT || typed->operands->items[t->role]->kind == HD_NONE)
        return role->kind >= HD_RAW_INPUT || role->optional
                   ? HD_OK
                   : hd_fail(err, HD_ERR_TYPING, "%s cannot be None", role->name);
    const hd_functor **functor = &typed->roles[t->role].functor;
    HD_TRY(hd_arena_run(t->host->arena, make_request, t, err));
    HD_TRY(hd_functor_new(t->host, &t->request, functor, err));
    if (role->gives && !typed->values[role->gives])
        typed->values[role->gives] = (*functor)->result;
    if (role->covers != HD_COUNT_NONE && (*functor)->bulk > typed->bulk)
        typed->bulk = (*functor)->bulk;
    typed->heavy = typed->bulk > HD_MOST_LIGHT_BULK;
    return HD_OK;
}

/* Lists the role's arrays that are among its program's slots [first, end), which start at the next free slot.
 */
static int add_slots(const typing *t, int role, int first, int end)
{
    hd_typed_algorithm *typed = t->typed;
    int start = typed->slot_count;
    HD_EACH (array, typed->roles[role].functor->program->arrays)
        if (array.slot >= first && array.slot < end)
            HD_PUSH(t->host->arena, typed->arrays,
                    ((hd_array_role){role, start + array.slot - first, array_at}));
    typed->slot_count += end - first;
    return start;
}

static void lay_out_slots(void *context)
{
    const typing *t = context;
    hd_typed_algorithm *typed = t->typed;
    for (int role = 0; role < typed->algorithm->role_count; role++)
        if (typed->roles[role].functor)
            typed->roles[role].first_slot = add_slots(t, role, 0, typed->operands->items[role]->part_count);
    for (int role = 0; role < typed->algorithm->role_count; role++) {
        const hd_program *program = typed->roles[role].functor ? typed->roles[role].functor->program : NULL;
        if (program)
            typed->roles[role].first_captured_slot =
                add_slots(t, role, program->arguments->part_count, program->parameters->part_count);
    }
    if (typed->slot_count > HD_MOST_RUN_SLOTS)
        hd_arena_fail(t->host->arena, HD_ERR_UNSUPPORTED,
                      "the operands of an algorithm may hold %d numbers in all, where an array takes five or "
                      "more\n  hint: gather some of them in one array",
                      HD_MOST_RUN_SLOTS);
}

hd_status hd_algorithm_type(hd_host *host, const hd_algorithm *algorithm, const hd_type *operands,
                            void *entry, bool fuse, hd_typed_algorithm *typed, hd_error *err)
{
    *typed = (hd_typed_algorithm){algorithm,
                                  {[HD_INDEX] = hd_number_type(HD_I64), [HD_TRUTH] = hd_number_type(HD_BOOL)},
                                  .operands = operands};
    typing t = {host, typed, .request = {entry, .fuse = fuse}};
    for (; t.role < algorithm->role_count; t.role++)
        HD_TRY(type_role(&t, err));
    return hd_arena_run(host->arena, lay_out_slots, &t, err);
}
