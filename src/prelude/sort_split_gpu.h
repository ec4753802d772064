
/* Before each pass of the merge sort on a GPU, a thread for each tile finds where its keys are. */

KERNEL
{
    const u32 tile = block * THREADS + threadIdx.x;
    if (tile < count_tiles(p))
        split(p, tile);
}
