/* The plans that a GPU gets, and that NVRTC takes their kernels. It needs no GPU. */
#include "check.h"
#include "loops/plan.h"

static hd_loop add = {"add",
                      {NULL, "typedef f32 T0, T1;\ntypedef i8 T2;\n#define ELEMENT(out, a, b) out = a + b\n"},
                      .count = 3,
                      .output_count = 1};
static bool compiled_all = true;

static hd_view matrix(ptrdiff_t item_size, ptrdiff_t first_item, ptrdiff_t row_step, ptrdiff_t column_step)
{
    static _Alignas(64) char somewhere[64];
    return (hd_view){(hd_memory *)somewhere,
                     somewhere + first_item * item_size,
                     item_size,
                     2,
                     {100, 200},
                     {row_step * item_size, column_step * item_size}};
}

static hd_plan_kind plan_for(hd_view out, hd_view a, hd_view b)
{
    hd_plan plan;
    hd_plan_elements(&plan, &add, (hd_view[]){out, a, b}, 0, true);
    char *text, *ptx;
    void *cubin;
    size_t size;
    CHECK_OK(hd_loop_source(&add, &plan.kind, true, &text, &(bool){0}, NULL, &err));
    hd_status status =
        hd_source_compile_for_gpu(&(hd_source){text, "add", .optimize = true}, 90, &ptx, &cubin, &size, &err);
    free(text);
    if (status != HD_OK) {
        CHECK(strstr(err.text, "was not found"));
        compiled_all = false;
        return plan.kind;
    }
    CHECK(!strstr(ptx, ".local")); /* every array of the kernel stayed in registers */
    CHECK(plan.kind.lanes == 1 || strstr(ptx, "st.global.v4"));
    free(ptx);
    free(cubin);
    return plan.kind;
}

int main(void)
{
    hd_view dense = matrix(4, 0, 200, 1), bytes = matrix(1, 0, 200, 1), scalar = matrix(1, 0, 0, 0);
    scalar.memory = NULL;

    hd_plan_kind kind = plan_for(dense, dense, bytes);
    CHECK(kind.ndim == 1 && kind.lanes == 4 && kind.rounds == 1 && !kind.wide && !hd_is_tiled(&kind));
    kind = plan_for(matrix(4, 0, 1, 100), matrix(4, 0, 1, 100), scalar); /* Fortran's order is as good */
    CHECK(kind.ndim == 1 && kind.lanes == 4 && kind.movements[2] == HD_MOVES_CONSTANT);
    kind = plan_for(dense, matrix(4, 0, 0, 1), matrix(1, 0, 1, 0)); /* a row and a column */
    CHECK(kind.ndim == 2 && kind.lanes == 4 && kind.movements[1] == HD_MOVES_DENSE &&
          kind.movements[2] == HD_MOVES_SAME);
    kind = plan_for(dense, matrix(4, 1, 200, 1), bytes); /* an input that is not aligned for its lanes */
    CHECK(kind.lanes == 4 && kind.movements[1] == HD_MOVES_STRIDED && kind.movements[2] == HD_MOVES_DENSE);
    kind = plan_for(matrix(4, 1, 200, 1), dense, bytes);
    CHECK(kind.lanes == 1 && kind.rounds == 4);
    kind = plan_for(dense, matrix(4, 0, 1, 100), bytes);
    CHECK(kind.tile_bits[0] == 6 && kind.tile_bits[1] == 6 && kind.movements[1] == HD_MOVES_ACROSS &&
          kind.movements[2] == HD_MOVES_DENSE);
    kind = plan_for(dense, dense, matrix(1, 0, 1, 100)); /* bytes pass through a tile in words */
    CHECK(kind.tile_bits[0] == 7 && kind.tile_bits[1] == 7 && kind.lanes == 4 && kind.rounds == 4);
    kind = plan_for(dense, dense, matrix(1, 1, 1, 100));
    CHECK(kind.lanes == 4 && kind.rounds == 1);
    hd_view planes[] = {matrix(4, 0, 5000, 1), matrix(4, 0, 1, 3), scalar}; /* from pixels of three colours */
    for (int k = 0; k < 3; k++)
        memcpy(planes[k].shape, (ptrdiff_t[]){3, 5000}, 2 * sizeof(ptrdiff_t));
    kind = plan_for(planes[0], planes[1], planes[2]);
    CHECK(kind.tile_bits[0] == 2 && kind.tile_bits[1] == 10);
    CHECK(kind.walk == HD_WALKS_CHANNELS && kind.lanes == 4 && kind.rounds == 3);
    kind = plan_for(planes[1], planes[0], planes[2]); /* and back */
    CHECK(kind.walk == HD_WALKS_CHANNELS && kind.movements[0] == HD_MOVES_ACROSS);
    planes[1].data += 4; /* pixels that are not in whole words go through a tile */
    kind = plan_for(planes[0], planes[1], planes[2]);
    CHECK(kind.walk == HD_WALKS_ELEMENTS && kind.tile_bits[0] == 2 && kind.tile_bits[1] == 10);
    hd_view ragged[] = {matrix(4, 0, 1001, 1), matrix(4, 0, 1, 999), scalar}; /* rows that start anywhere */
    for (int k = 0; k < 3; k++)
        memcpy(ragged[k].shape, (ptrdiff_t[]){999, 1001}, 2 * sizeof(ptrdiff_t));
    kind = plan_for(ragged[0], ragged[1], ragged[2]);
    CHECK(kind.tile_bits[0] == 5 && kind.tile_bits[1] == 7 && kind.skew == 8 && kind.reads_ahead);
    kind = plan_for(dense, matrix(4, 0, 1L << 30, 1), scalar);
    CHECK(kind.ndim == 2 && kind.wide);
    return compiled_all ? 0 : SKIPPED;
}
