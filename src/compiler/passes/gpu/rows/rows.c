/* Has other threads load the long row that a thread walks, while that thread still adds in order.
 *
 *     row = cuda.grid(1)                       128 threads take 32 rows, and 64 columns at a time:
 *     for k in range(n):                ->         all: tile[r, c] = a[r, c] * x[c], with c along a warp
 *         total += a[row, k] * x[k]                one thread for each row: total += tile[r, c], in order
 *
 * As written, each lane of a warp touches a different cache line, and few loads are in flight. choose.c finds
 * the loops for which sharing pays, turn.h splits one into stages, shape.c sizes the team, and team.c writes
 * it.
 */
#include "compiler/passes/gpu/rows/rows.h"

/* The instructions that a thread runs in the shared loops, and in the others. */
static void weigh_work(const hd_kernel_plan *plan, hd_shared_loops loops, double work[2])
{
    enum { UNKNOWN_TRIPS = 8 };
    HD_EACH (block, plan->f->blocks) {
        double times = 1;
        bool shared = false;
        for (const hd_ir_loop *around = block->loop; around; around = around->parent) {
            int64_t trips = hd_estimate_trips(plan->assumed, around);
            HD_EACH (loop, loops)
                if (loop.turn->loop == around) {
                    shared = true;
                    trips = loop.profile.trips;
                }
            times *= (double)(trips < 0 ? UNKNOWN_TRIPS : trips);
        }
        HD_EACH (inst, block->insts)
            work[!shared] += times * hd_cost_of(inst);
    }
}

/* A real grid has room for only one huge axis. Otherwise the owners should write neighbouring results. */
static int choose_axis(const hd_row_finder *m)
{
    const hd_assumptions *assumed = m->plan->assumed;
    int best = 0, scores[3], huge = 0;
    for (int axis = 0; axis < 3; axis++) {
        huge += assumed->extents[axis] == HD_HUGE_AXIS;
        scores[axis] = 2 * (int)assumed->extents[axis];
        HD_EACH_INST (inst, m->plan->f)
            if (inst->op == HD_OP_STORE && m->variation.along[axis][hd_offset(inst)->id].distance == HD_NEAR)
                scores[axis] |= 1;
        best = scores[axis] > scores[best] ? axis : best;
    }
    return huge > 1 ? -1 : best;
}

static bool merges_pointers(const hd_function *f)
{
    HD_EACH_INST (inst, f)
        if (inst->type == HD_PTR && inst->op != HD_OP_ADDRESS)
            return true;
    return false;
}

static void remark_on(hd_kernel_plan *plan, const hd_shared_loop *loop, hd_team_shape shape)
{
    const hd_inst *reason = loop->profile.reason;
    const char *how = loop->sharing == HD_SPREAD && loop->turn->states.count
                          ? ", and join their partial results"
                      : loop->turn->states.count ? ", and each thread still takes its own items in order"
                                                 : "";
    const char *what = loop->by_columns ? "columns" : loop->sharing == HD_END_TO_END ? "uneven rows" : "rows";
    hd_remark_done(plan, reason->place, "%d threads go through %d %s of %s together%s", shape.threads,
                   shape.rows, what, hd_array_name(plan, hd_base(reason)), how);
}

static hd_function *adopt(hd_kernel_plan *plan, hd_team_shape shape, hd_shared_loops loops)
{
    hd_function *f = hd_build_teams(plan, shape, loops);
    hd_mapping mapping = {.block = {(uint16_t)(shape.threads * shape.per_block), 1, 1},
                          .order = {0, 1, 2},
                          .span = {(uint32_t)(shape.rows * shape.per_block), 1, 1}};
    mapping.order[shape.axis] = 0;
    mapping.order[0] = (uint8_t)shape.axis;
    HD_EACH (loop, loops)
        remark_on(plan, &loop, shape);
    hd_adopt_mapping(plan, mapping);
    /* One thread may now read what another wrote, across a barrier. */
    plan->f = f;
    if (plan->restricted)
        hd_choose_restricted(plan);
    return f;
}

hd_function *hd_share_rows(hd_kernel_plan *plan)
{
    const hd_function *f = plan->f;
    if (!f->loops.count || !hd_may_remap(plan) || hd_find_meeting(f) || merges_pointers(f))
        return NULL;
    hd_row_finder m = {plan, hd_vary_on_all_axes(plan->arena, f, plan->assumed->block), .axes = 0};
    for (int axis = 0; axis < 3; axis++)
        m.axes |= (plan->assumed->extents[axis] >= (axis ? HD_LONG_AXIS : HD_SHORT_AXIS)) << axis;
    hd_shared_loops loops = {0};
    HD_EACH (old, f->loops) {
        hd_shared_loop loop = {0};
        if (hd_choose_sharing(&m, old, &loop))
            HD_PUSH(plan->arena, loops, loop);
    }
    double work[2] = {0};
    weigh_work(plan, loops, work);
    hd_team_shape shape = {.axis = choose_axis(&m)};
    /* Only the owners do the other work, so the GPU has fewer threads to hide its latencies with. */
    if (!loops.count || work[1] > 2 * work[0] || shape.axis < 0 ||
        !hd_shape_team(plan, loops, work[1] / work[0], &shape))
        return NULL;
    return adopt(plan, shape, loops);
}
