"""The names in `cuda` that mean something only inside a kernel.

The compiler knows each by its `_heddle_builtin`, so it may be reached under any name.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Intrinsic:
    def __init__(self, name: str, doc: str) -> None:
        self._heddle_builtin = f"cuda.{name}"
        self.__doc__ = doc

    def __repr__(self) -> str:
        return f"<{self._heddle_builtin}>"

    def __call__(self, *args: "Any", **kwargs: "Any") -> "Any":
        raise NotImplementedError(
            f"{self._heddle_builtin} cannot be called from host code: use it in a function under @cuda.jit"
        )

    def _refuse_arithmetic(self, other: object) -> "Any":
        raise TypeError(
            f"{self._heddle_builtin} has no value in host code: use it in a function under @cuda.jit"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse_arithmetic
    __floordiv__ = __mod__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_arithmetic


class _Namespace:
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, name: str, doc: str, **member_docs: str) -> None:
        self._heddle_namespace = f"cuda.{name}"
        self.__doc__ = doc
        for member, member_doc in member_docs.items():
            setattr(self, member, _Intrinsic(f"{name}.{member}", member_doc))

    def __repr__(self) -> str:
        return f"<{self._heddle_namespace}>"


def _function(doc: str) -> _Intrinsic:
    return _Intrinsic(doc.partition("(")[0], doc)


def _triple(name: str, doc: str) -> _Namespace:
    return _Namespace(name, f"{doc} It has the int32 attributes x, y and z.", x=doc, y=doc, z=doc)


threadIdx = _triple("threadIdx", "The thread's position in its block.")
blockIdx = _triple("blockIdx", "The block's position in the grid.")
blockDim = _triple("blockDim", "The size of a block, in threads.")
gridDim = _triple("gridDim", "The size of the grid, in blocks.")

grid = _function("grid(ndim): the thread's position in the grid, as an int64 or a tuple of 2 or 3.")
gridsize = _function("gridsize(ndim): the grid's size in threads, in the same form as grid().")
syncthreads = _function("syncthreads(): waits for the block's threads, and their writes.")

shared = _Namespace(
    "shared",
    "Memory that the threads of a block have in common.",
    array="array(shape, dtype): a block's array of a constant shape. The shape 0 gives the dynamic one.",
)
local = _Namespace(
    "local",
    "Memory that each thread has to itself.",
    array="array(shape, dtype): a thread's array of a constant shape.",
)
const = _Namespace(
    "const",
    "Memory that a GPU reads quickly when the threads of a warp want the same element.",
    array_like="array_like(ndarray): a read-only copy of a global or closure array.",
)
atomic = _Namespace(
    "atomic",
    "Changes to an array's element that no other thread can come between.",
    add="add(ary, idx, val): adds val to ary[idx]. Like every atomic, it returns what was there before.",
    sub="sub(ary, idx, val): subtracts val from ary[idx].",
    and_="and_(ary, idx, val): ary[idx] &= val.",
    or_="or_(ary, idx, val): ary[idx] |= val.",
    xor="xor(ary, idx, val): ary[idx] ^= val.",
    min="min(ary, idx, val): stores val if it is less than ary[idx].",
    max="max(ary, idx, val): stores val if it is greater than ary[idx].",
    nanmin="nanmin(ary, idx, val): as min, but a number also replaces a NaN.",
    nanmax="nanmax(ary, idx, val): as max, but a number also replaces a NaN.",
    inc="inc(ary, idx, val): adds 1 to ary[idx], or stores 0 if it was val or more.",
    dec="dec(ary, idx, val): subtracts 1 from ary[idx], or stores val if it was 0 or more than val.",
    exch="exch(ary, idx, val): stores val.",
    cas="cas(ary, idx, old, val): stores val if ary[idx] holds old.",
    compare_and_swap="compare_and_swap(ary, old, val): cas on the first element of a 1-d array.",
)

syncthreads_count = _function("syncthreads_count(predicate): syncthreads, giving how many passed true.")
syncthreads_and = _function("syncthreads_and(predicate): syncthreads, giving 1 if all passed true.")
syncthreads_or = _function("syncthreads_or(predicate): syncthreads, giving 1 if any passed true.")
threadfence_block = _function("threadfence_block(): the block sees earlier writes before later ones.")
threadfence = _function("threadfence(): the device sees earlier writes before later ones.")
threadfence_system = _function("threadfence_system(): as threadfence, for the host and other devices too.")
nanosleep = _function("nanosleep(ns): rests the thread for up to about twice that many nanoseconds.")

warpsize = _Intrinsic("warpsize", "The number of threads in a warp: 32.")
laneid = _Intrinsic("laneid", "The thread's position in its warp.")
lanemask_lt = _function("lanemask_lt(): the mask of the lanes below this one.")
activemask = _function("activemask(): the mask of the lanes that happen to be here together.")
syncwarp = _function("syncwarp(mask=0xffffffff): waits for those lanes, and their writes.")
ballot_sync = _function("ballot_sync(mask, predicate): the mask of the lanes that passed true.")
all_sync = _function("all_sync(mask, predicate): whether all those lanes passed true.")
any_sync = _function("any_sync(mask, predicate): whether any of those lanes passed true.")
eq_sync = _function("eq_sync(mask, predicate): whether those lanes agree.")
match_any_sync = _function("match_any_sync(mask, value): the mask of the lanes that passed the same bits.")
match_all_sync = _function("match_all_sync(mask, value): (the lanes, True) if all agree; else (0, False).")
shfl_sync = _function("shfl_sync(mask, value, src_lane): the value that src_lane passed.")
shfl_up_sync = _function("shfl_up_sync(mask, value, delta): the value of the lane delta below.")
shfl_down_sync = _function("shfl_down_sync(mask, value, delta): the value of the lane delta above.")
shfl_xor_sync = _function("shfl_xor_sync(mask, value, lane_mask): the value of lane laneid ^ lane_mask.")

popc = _function("popc(x): the number of bits that are set.")
clz = _function("clz(x): the number of zeros above the highest set bit.")
ffs = _function("ffs(x): the position of the lowest set bit, from 1; or 0 if there is none.")
brev = _function("brev(x): the 32 or 64 bits in reverse order.")
cbrt = _function("cbrt(x): the cube root.")
fma = _function("fma(a, b, c): a * b + c, rounded once.")
selp = _function("selp(test, a, b): a if test else b, without a branch.")

ldca = _function("ldca(array, i): loads array[i], caching it at every level.")
ldcg = _function("ldcg(array, i): loads array[i], caching it in L2 only.")
ldcs = _function("ldcs(array, i): loads array[i], which will hardly be used again.")
ldlu = _function("ldlu(array, i): loads array[i] for the last time.")
ldcv = _function("ldcv(array, i): loads array[i] afresh, whatever is cached.")
stcg = _function("stcg(array, i, value): stores to array[i], caching it in L2 only.")
stcs = _function("stcs(array, i, value): stores to array[i], which will hardly be used again.")
stwb = _function("stwb(array, i, value): stores to array[i], to be written back later.")
stwt = _function("stwt(array, i, value): stores to array[i], writing through to memory.")
