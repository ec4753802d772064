/* The IR's edits and its verifier, on functions that no Python kernel gives. */
#include "check.h"

#include "compiler/ir/edit.h"
#include "compiler/ir/print.h"

static hd_arena arena;

static hd_inst *parameter(hd_function *f, hd_scalar type)
{
    return hd_unpinned(f, HD_OP_PARAM, type, type == HD_BOOL);
}

static void finish(hd_function *f, hd_block *last)
{
    hd_block_start(f, last);
    hd_add(f, (hd_inst){.op = HD_OP_RETURN, .type = HD_VOID});
}

/* Two ways into a loop, a block within it that only leaves, and two ways back, of which one is a branch. */
static hd_function *ragged_loop(void)
{
    hd_function *f = hd_function_new(&arena);
    hd_block *blocks[7];
    for (int i = 0; i < HD_COUNT(blocks); i++)
        blocks[i] = hd_block_new(f);
    hd_inst *test = parameter(f, HD_BOOL), *n = parameter(f, HD_I32);
    hd_block_start(f, blocks[0]);
    hd_branch(f, test, blocks[1], blocks[2]);
    hd_block_start(f, blocks[1]);
    hd_jump(f, blocks[2]);
    hd_block_start(f, blocks[2]);
    hd_inst *phi = hd_phi(f, HD_I32, 4, NULL), *next = hd_op2(f, HD_OP_ADD, phi, n);
    hd_inst *values[] = {hd_integer(f, HD_I32, 0), n, next, phi};
    for (int i = 0; i < HD_COUNT(values); i++)
        phi->args[phi->count++] = values[i];
    hd_branch(f, test, blocks[3], blocks[4]);
    hd_block_start(f, blocks[3]);
    hd_jump(f, blocks[6]);
    hd_block_start(f, blocks[4]);
    hd_branch(f, test, blocks[2], blocks[5]);
    hd_block_start(f, blocks[5]);
    hd_jump(f, blocks[2]);
    finish(f, blocks[6]);
    return f;
}

static void check_listing(const hd_function *f, const char *expected)
{
    hd_verify(f, "the test");
    hd_printer p = {{.arena = &arena}, f, .slot_names = (const char *[]){"n", "test"}};
    hd_print_function(&p);
    if (strcmp(hd_text_string(&p.out), expected) != 0)
        hd_arena_fail(&arena, HD_ERR_VALUE, "the listing is\n%s", hd_text_string(&p.out));
}

static void shape_a_loop(void *unused)
{
    hd_function *f = ragged_loop();
    hd_function_analyze(f);
    check_listing(f, "b0:\n    branch test to b1 else b2\n"
                     "b1:\n    jump to b2\n"
                     "b2:\n    v1: i32 = phi 0 from b0, n from b1\n    jump to b3\n"
                     "b3:\n    v2: i32 = phi v1 from b2, v4 from b6\n    v3: i32 = add v2, n\n"
                     "    branch test to b7 else b4\n"
                     "b4:\n    branch test to b6 else b5\n"
                     "b5:\n    jump to b6\n"
                     "b6:\n    v4: i32 = phi v3 from b4, v2 from b5\n    jump to b3\n"
                     "b7:\n    jump to b8\n"
                     "b8:\n    return\n");
    CHECK(f->loops.count == 1 && f->loops.at[0]->header->id == 3 && f->loops.at[0]->latch->id == 6);
}

static void split_insert_and_remove(void *unused)
{
    hd_function *f = hd_function_new(&arena);
    hd_block *first = hd_block_new(f), *last = hd_block_new(f);
    hd_inst *n = parameter(f, HD_I32);
    hd_block_start(f, first);
    hd_branch(f, parameter(f, HD_BOOL), last, last);
    finish(f, last);
    hd_insert_before(f, hd_terminator(hd_split_edge(f, first, 1)));
    hd_inst *sum = hd_op2(f, HD_OP_ADD, n, n), *dropped = hd_op1(f, HD_OP_ABS, n);
    hd_op2(f, HD_OP_MULTIPLY, sum, n);
    hd_insert_after(f, sum);
    hd_op1(f, HD_OP_NEGATE, sum);
    hd_remove(dropped);
    hd_function_analyze(f);
    check_listing(f, "b0:\n    branch test to b2 else b1\n"
                     "b1:\n    v1: i32 = add n, n\n    v2: i32 = negate v1\n    v3: i32 = multiply v1, n\n"
                     "    jump to b2\n"
                     "b2:\n    return\n");
}

static void copy_a_loop(void *unused)
{
    hd_function *f = ragged_loop(), *to = hd_function_new(&arena);
    hd_function_analyze(f);
    hd_region_copy copy = {to, f, 2, hd_block_new(to), .rules = &(hd_copy_rules){0}};
    hd_start_copy(&copy);
    hd_block_start(to, hd_block_new(to));
    hd_copy_whole(&copy);
    finish(to, copy.end);
    hd_function_analyze(to);
    hd_verify(to, "copying");
    const hd_block *header = to->loops.at[0]->header;
    CHECK(to->loops.count == 1 && hd_phi_count(header) == 2);
    CHECK(header->insts.at[2]->args[0] == header->insts.at[0] &&
          header->insts.at[3]->args[0] == header->insts.at[1]);
}

static void verify_unshaped(void *unused)
{
    hd_function *f = ragged_loop();
    hd_find_dominators(f);
    hd_verify(f, "nothing");
}

static void verify_with_an_exit_inside(void *unused)
{
    hd_function *f = ragged_loop();
    hd_function_analyze(f);
    hd_replace_jump_with_return(f, f->blocks.at[5]);
    hd_verify(f, "an edit");
}

int main(void)
{
    CHECK_OK(hd_arena_run(&arena, shape_a_loop, NULL, &err));
    CHECK_OK(hd_arena_run(&arena, split_insert_and_remove, NULL, &err));
    CHECK_OK(hd_arena_run(&arena, copy_a_loop, NULL, &err));
    CHECK_FAILS(hd_arena_run(&arena, verify_unshaped, NULL, &err), HD_ERR_INTERNAL, "must head a loop");
    CHECK_FAILS(hd_arena_run(&arena, verify_with_an_exit_inside, NULL, &err), HD_ERR_INTERNAL,
                "can only leave");
    hd_arena_free(&arena);
}
