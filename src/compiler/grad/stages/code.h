/* code.h: the writing of the stages. */
#ifndef HD_COMPILER_STAGES_CODE_H
#define HD_COMPILER_STAGES_CODE_H

#include "compiler/grad/stages/gathers.h"
#include "compiler/ir/build.h"
#include "compiler/ir/edit.h"

/* What has been decided for a launch. */
typedef struct {
    const hd_updates *updates;
    hd_insts saved;          /* in the order of the scratch arrays */
    const hd_update **moved; /* by id: the update, if a gather does it */
    bool *unlocked;          /* by id: this atomic's element is the thread's own */
} hd_staging;

/* One stage, as it is being written. */
typedef struct {
    const hd_staging *staging;
    hd_nest *nest;
    hd_function *f;
    hd_stage stage;
} hd_stage_writer;

/* The CPU's vectors cannot load a bool. */
static inline hd_scalar hd_scratch_type(const hd_inst *saved)
{
    return saved->type == HD_BOOL ? HD_U8 : saved->type;
}

/* code.c */
hd_stage_writer hd_begin_stage_code(const hd_staging *staging, const uint32_t grid[3],
                                    const uint32_t block[3]);
/* The stage has no program if it would write nothing. */
hd_stage hd_end_stage_code(hd_stage_writer *w, const char *suffix);
/* A constant if the number is small, and else a parameter. */
hd_inst *hd_stage_number(hd_stage_writer *w, hd_scalar type, int64_t number);
/* The thread's position in the stage's own grid, as an int32. */
hd_inst *hd_stage_position(hd_function *f, int axis);
/* Gives false if `value` is not saved. */
bool hd_find_scratch(const hd_stage_writer *w, const hd_inst *value, hd_memory *memory);
/* Adds `amount` to the element at `offset`. */
void hd_add_to_item(hd_function *f, hd_memory memory, hd_inst *offset, hd_inst *amount, bool is_plain);

/* gather.c */
hd_stage hd_write_gather(const hd_staging *staging, const hd_gather *g);

/* remainder.c: these run on the program's own grid. */
hd_stage hd_write_remainder(const hd_staging *staging);
/* The stage that only saves values. */
hd_stage hd_write_saver(const hd_staging *staging);

#endif
