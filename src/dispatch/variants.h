/* variants.h: a program's binaries, one for each device and each pattern of facts, up to a cap.
 *
 *     hd_variants_find -> if there is none, hd_variants_add -> hd_variant_bind -> hd_kernel_launch
 *
 * Any thread may call in. The set only grows, so what one thread has found stays valid until it is freed.
 */
#ifndef HD_DISPATCH_VARIANTS_H
#define HD_DISPATCH_VARIANTS_H

#include "dispatch/build.h"
#include "runtime/label.h"

#include <sys/types.h>

typedef struct hd_loaded_variant {
    struct hd_loaded_variant *_Atomic next;
    hd_device *device;
    hd_kernel *binary;
    hd_label *label;
    void *faults; /* the device's fault records, if the kernel needs them */
    const uint8_t *facts;
    uint32_t most_threads; /* a larger block needs another variant, with fewer registers */
    hd_mapping mapping;
    hd_recipe *recipe; /* or NULL */
    int parameter_count;
    int slots[]; /* the slot to pass for each parameter; the bytes of `facts` follow */
} hd_loaded_variant;

/* The set of a program's variants. Fill in `program` and `options`, and zero the rest. */
typedef struct {
    const hd_program *program;
    hd_build_options options;
    hd_loaded_variant *_Atomic oldest;
    _Atomic pid_t builder; /* the process in which a thread is compiling a variant, or 0 */
} hd_variants;

/* The variant for a launch, or NULL if it has yet to be added. Either way it fills `facts` with that
 * variant's `program->fact_bytes` bytes. Quick; cannot fail. */
const hd_loaded_variant *hd_variants_find(const hd_variants *set, const hd_device *device,
                                          const hd_launch_shape *shape, const uint64_t *slots,
                                          uint8_t *facts);
/* Gives the variant with these facts for blocks of `threads`, and compiles it if need be. Slow: release the
 * GIL. Only one thread at a time compiles for a set. */
hd_status hd_variants_add(hd_variants *set, hd_device *device, const uint8_t *facts, uint32_t threads,
                          const hd_link_input *links, int link_count, const hd_loaded_variant **variant,
                          hd_error *err);
void hd_variants_free(hd_variants *set);

/* Makes the arguments of hd_kernel_launch from the user's. `slots` has room for HD_EXTRA_SLOTS after its
 * `slot_count`. A parameter narrower than its slot is read from the first bytes, which are the low ones. */
static inline void hd_variant_bind(const hd_loaded_variant *variant, const hd_launch_shape *given,
                                   uint64_t *slots, int slot_count, hd_launch_shape *shape, void **parameters)
{
    uint64_t *extra = slots + slot_count;
    *shape = *given;
    extra[HD_FAULT_SLOT] = (uintptr_t)variant->faults;
    if (variant->mapping.block[0]) {
        hd_mapping_apply(variant->mapping, given->grid, given->block, shape->grid, shape->block);
        shape->shared_bytes =
            variant->mapping.shared_bytes ? variant->mapping.shared_bytes : given->shared_bytes;
        for (int axis = 0; axis < 3; axis++) {
            extra[HD_GRID_SLOT + axis] = given->grid[axis];
            extra[HD_BLOCK_SLOT + axis] = given->block[axis];
        }
    }
    if (variant->recipe)
        hd_recipe_run(variant->recipe, slots);
    for (int i = 0; i < variant->parameter_count; i++)
        parameters[i] = &slots[variant->slots[i]];
}

#endif
