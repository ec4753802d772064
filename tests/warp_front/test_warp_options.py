"""No option is accepted and ignored if it could change a result: it is honoured, or it warns."""

import ast
import importlib
import importlib.util
import inspect
import re
import sys
from pathlib import Path

import pytest

import heddle.warp as wp
from heddle.errors import HeddleWarning, TypingError

# The parameters that their functions never read, by the reason why that changes no result.
UNREAD = {
    "each kernel is compiled at its first launch": """load_module.args load_module.kwargs Module.load.args
        Module.load.kwargs capture_begin.force_module_load jax_kernel.module_preload_mode
        jax_callable.module_preload_mode""",
    "every function is inlined, under its caller's options": "func.module func.inline struct.module",
    "it tunes Warp's speed": """Launch.__init__.max_blocks from_torch.return_ctype _switch.args _switch.kwargs
        _scoped_switch.args _scoped_switch.kwargs get_event_elapsed_time.synchronize""",
    "only profilers see it": """ScopedTimer.__init__.use_nvtx ScopedTimer.__init__.color
        ScopedTimer.__init__.report_func""",
    "graphs are not saved, and have one mode": "capture_begin.apic capture_begin.capture_mode",
    "a recording runs on XLA's own buffers, so nothing is staged and no graph is cached": """
        jax_callable.stage_in_argnames jax_callable.stage_out_argnames jax_callable.graph_cache_max
        clear_jax_callable_graph_cache.callable""",
    "the backward kernel is made when JAX asks for a gradient": "jax_kernel.enable_backward",
    "wp.launch has acted on it": "Launch.__init__.record_cmd launch.record_cmd",
    "it is no option, but what the recorder asks about": "WarpRecorder.wants.launch",
}
FRONT = sorted(Path(wp.__file__).parent.glob("*.py"))


def unread_parameters(node, owner=""):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield from unread_parameters(child, f"{child.name}.")
        elif isinstance(child, ast.FunctionDef):
            if child.name.startswith("__") and child.name != "__init__":
                continue  # Python's protocols choose these parameters
            read = {n.id for n in ast.walk(child) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
            parameters = {n.arg for n in ast.walk(child.args) if isinstance(n, ast.arg)} - {"self", "cls"}
            yield from (f"{owner}{child.name}.{name}" for name in parameters - read)


def test_each_parameter_is_read_or_has_a_reason():
    found = {name for path in FRONT for name in unread_parameters(ast.parse(path.read_text()))}
    assert found == {name for names in UNREAD.values() for name in names.split()}


def nothing():
    pass


def captured(**options):
    with wp.ScopedCapture("cuda:0", **options):
        pass


# A call of each public function that takes any keyword, but for those above that read none.
TAKE_ANY_KEYWORD = {
    "Event": lambda **more: wp.Event("cuda:0", **more),
    "Kernel": lambda **more: wp.Kernel(nothing, **more),
    "Launch": lambda **more: wp.Launch(wp.kernel(nothing), "cpu", **more),
    "ScopedCapture": captured,
    "ScopedTimer": lambda **more: wp.ScopedTimer("", **more),
    "Stream": lambda **more: wp.Stream("cuda:0", **more),
    "capture_begin": captured,
    "capture_if": lambda **more: wp.capture_if(wp.ones(1, dtype=int), lambda: None, **more),
    "capture_while": lambda **more: wp.capture_while(wp.ones(1, dtype=int), lambda: None, **more),
    "from_numpy": lambda **more: wp.from_numpy(wp.zeros(1).numpy(), **more),
    "from_torch": lambda **more: wp.from_torch(None, **more),
    "full_like": lambda **more: wp.full_like(wp.zeros(1), 1, **more),
    "kernel": lambda **more: wp.kernel(nothing, **more),
}
for maker in ("empty", "zeros", "ones", "full", "array1d", "array2d", "array3d", "array4d"):
    TAKE_ANY_KEYWORD[maker] = getattr(wp, maker)
for maker in ("empty_like", "zeros_like", "ones_like", "clone"):
    TAKE_ANY_KEYWORD[maker] = lambda maker=maker, **more: getattr(wp, maker)(wp.zeros(1), **more)


def takes_any_keyword(value):
    if not callable(value) or getattr(value, "__module__", "") in (
        "builtins",
        "numpy",
        "heddle.warp._absent",
    ):
        return False
    if (hasattr(value, "_form") and value is not wp.array) or isinstance(value, type(wp.CaptureMode)):
        return False  # a vector's keywords are its numbers
    if inspect.isfunction(value) and any(f"{value.__name__}.kwargs" in names for names in UNREAD.values()):
        return False
    if isinstance(value, type(wp.sin)) and value.__signature__ is None:
        return False
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(value).parameters.values())


def test_a_misspelt_keyword_warns_or_raises():
    public = {name: value for name, value in vars(wp).items() if name[0] != "_" and name != "print"}
    assert {name for name, value in public.items() if takes_any_keyword(value)} == set(TAKE_ANY_KEYWORD)
    for call in TAKE_ANY_KEYWORD.values():
        with pytest.raises((HeddleWarning, TypeError), match="misspelt"):
            call(misspelt=1)


def configure(**settings):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setattr(wp.config, name, value, raising=False)


def external_event():
    with wp.ScopedDevice("cuda:0"), wp.ScopedCapture():
        wp.record_event(external=True)


def in_own_module(**options):
    wp.set_module_options(options, wp.kernel(nothing, module="unique").module)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: in_own_module(compile_time_trace=True), "no trace"),
        (lambda: wp.kernel(nothing, module="unique", module_options={"compile_time_trace": 1}), "no trace"),
        (lambda: configure(verify_pf=True), "no option 'verify_pf'.*did you mean 'verify_fp'"),
        (lambda: in_own_module(fastmath=True), "did you mean 'fast_math'"),
        (lambda: wp.Kernel(nothing, options={"fuse": False}), "did you mean 'fuse_fp'"),
        (lambda: configure(mode="Debug"), 'as "release"'),
        (lambda: configure(cpu_compiler_flags="-ffast-math"), "compiler's flags"),
        (lambda: configure(verify_cuda=True), "next synchronisation"),
        (lambda: wp.kernel(nothing, entry_point_abi="external_constant_params"), "only wp.launch"),
        (lambda: wp.Launch(wp.kernel(nothing), "cpu", params=[1]), "no option 'params'"),
        (lambda: wp.ScopedTimer("", cuda_filter=1), "not listed"),
        (lambda: wp.Kernel(eval("lambda: None"), code_transformers=[Doubled()]), "has no source"),
        (external_event, "external=True"),
    ],
)
def test_what_is_not_honoured_warns_at_the_programs_line(action, message):
    with pytest.warns(HeddleWarning, match=message) as caught:
        action()
    assert len(caught) == 1 and not re.search(r"/heddle/\w+/\w+\.py$", caught[0].filename)


def test_harmless_options_are_silent():
    configure(quiet=True, max_unroll=4, optimization_level=0, deterministic=wp.DeterministicMode(0))
    in_own_module(enable_backward=False, max_unroll=0, block_dim=64)
    wp.kernel(
        nothing, enable_backward=False, launch_bounds=(256, 1), grid_stride=False, entry_point_abi="warp"
    )
    wp.func(nothing, inline=False)
    assert wp.struct(module="unique")(type("Point", (), {"__annotations__": {"x": float}}))(2).x == 2
    captured(force_module_load=True, capture_mode=wp.CaptureMode.RELAXED)


def test_config_has_each_of_warps_names():
    found = importlib.util.find_spec("warp") or pytest.skip("needs warp-lang")
    source = Path(found.origin).with_name("config.py").read_text()
    theirs = re.findall(r"^([a-z]\w*): ", source, re.MULTILINE)
    assert len(theirs) > 30 and [name for name in theirs if not hasattr(wp.config, name)] == []


def result(kernel, *inputs):
    out = wp.zeros(1)
    wp.launch(kernel, 1, [out, *inputs])
    return out.list()[0]


def test_options_reach_kernels_that_exist_and_spare_unique_ones():
    def residue(out: wp.array[float], x: float):
        out[0] = x * x - 1.00048828125

    shared, x = wp.kernel(residue, module="fused"), 1 + 2**-12
    assert result(shared, x) == 2**-24
    wp.get_module_options("fused")["fuse_fp"] = False
    assert result(shared, x) == 0
    wp.set_module_options({"fuse_fp": False})
    try:
        assert result(wp.kernel(residue, module="unique"), x) == 2**-24
    finally:
        wp.set_module_options({"fuse_fp": True})


def test_verify_fp_prints_where_a_float_stops_being_finite(monkeypatch, capfd):
    @wp.func
    def root(x: float):
        return wp.sqrt(x)

    @wp.kernel
    def spoil(out: wp.array[float], a: wp.array[wp.vec2], x: float):
        y = wp.min(root(x) + 1.0, wp.inf)
        out[0] = y / (x + 1.0)
        wp.atomic_add(a, 1, wp.vec2(wp.length(a[0]) * 0.0))

    def printed(x, first):
        result(spoil, wp.array([[first, 1], [0, 0]], wp.vec2), x)
        wp.synchronize()
        start = root.func.__code__.co_firstlineno
        pattern = rf"{re.escape(__file__)}:(\d+): verify_fp: (.*)"
        found = [re.fullmatch(pattern, line) for line in capfd.readouterr().out.splitlines()]
        return [(int(line[1]) - start, line[2].replace("-nan", "nan").strip()) for line in found]

    assert printed(-1.0, 0) == []
    monkeypatch.setattr(wp.config, "verify_fp", True)
    assert printed(4.0, 0) == []
    assert printed(-1.0, 0) == [(2, "root computed nan"), (7, "spoil stored inf")]
    assert printed(4.0, wp.inf) == [(8, "spoil loaded inf 1"), (8, "spoil stored nan nan")]
    monkeypatch.undo()
    assert printed(-1.0, 0) == []


class Doubled(ast.NodeTransformer):
    """Like many that are written for Warp, it leaves out `ctx` and the positions."""

    def visit_Assign(self, node):
        return ast.Assign(node.targets, ast.BinOp(node.value, ast.Mult(), ast.Name(id="TWO")))


TWO = 2.0


def test_code_transformers_and_source_give_the_kernels_text():
    def store(out: wp.array[float], x: float = 3.0):
        out[0] = x + offset + wp.static(TWO)

    def wrong(out: wp.array[float]):
        out[0] = out.missing

    offset, text = 10.0, "def other(out, x):\n    out[0] = x - offset"
    assert result(wp.Kernel(store, code_transformers=[Doubled(), Doubled()])) == 60
    assert result(wp.Kernel(store)) == 15
    assert result(wp.Kernel(store, source=text)) == -7
    assert result(wp.Kernel(store, "key", wp.get_module("elsewhere"), {}, [Doubled()], text)) == -14
    with pytest.raises(TypingError, match=r"out\[0\] = out.missing"):
        result(wp.Kernel(wrong, code_transformers=[Doubled()]))


def test_legacy_scalar_return_types(monkeypatch):
    assert type(wp.vec2h(1)[0]) is wp.float16
    monkeypatch.setattr(wp.config, "legacy_scalar_return_types", True)
    assert (type(wp.vec2h(1)[0]), type(wp.abs(wp.int8(1)))) == (float, int)


def test_gradients_follow_copies_and_views():
    a = wp.array([3.0, 1.0, 2.0], float, grad=wp.array([4.0, 5.0, 6.0], float))
    part = wp.zeros(3, requires_grad=True)
    wp.copy(part, a, 1, 0, 2)
    assert [made.grad.list() for made in (part, wp.clone(a), a[::2].contiguous())] == [
        [0, 4, 5],
        [4, 5, 6],
        [4, 6],
    ]
    assert a.view(wp.int32).grad.ptr == a.grad.ptr and wp.clone(a, requires_grad=False).grad is None
    wp.utils.radix_sort_pairs(wp.array([2, 0, 1], int), a, 3, 0, 8)
    assert (a.list(), a.grad.list()) == ([1, 2, 3], [4, 5, 6])


def test_gradients_are_shared_with_torch():
    torch = pytest.importorskip("torch")
    tensor = torch.ones(2, requires_grad=True)
    a = wp.from_torch(tensor)
    (tensor * 3).sum().backward()
    assert a.grad.list() == wp.to_torch(a).grad.tolist() == [3, 3]


def test_kernels_of_other_modules_see_a_reloaded_function(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path, text = (
        tmp_path / "reloaded_functions.py",
        "import heddle.warp as wp\n@wp.func\ndef f():\n    return ",
    )
    path.write_text(text + "1.0")
    functions = importlib.import_module(path.stem)

    @wp.kernel
    def caller(out: wp.array[float]):
        out[0] = functions.f()

    assert result(caller) == 1
    path.write_text(text + "20.0")
    importlib.reload(functions)
    assert result(caller) == 20
