"""Runs the samples of PyTorch's own OpInfo database through the backend.

`./dev opinfo` runs them all and rewrites docs/pytorch-ops.md. Words after it choose ops by name.
"""

import argparse
import collections
import itertools
import json
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import luminal
import torch
from as_on_gpu import traced_as_on_gpu
from luminal.pytorch.compiler import autograd_settings
from luminal.pytorch.tracing import without_device_kernels
from module_samples import MODULE_OPS
from torch._dispatch.python import enable_python_dispatcher
from torch._functorch.aot_autograd import aot_function, default_partition, make_boxed_func
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

TABLE = Path(__file__).parents[2] / "docs/pytorch-ops.md"
RECORD = Path(__file__).parents[2] / "build/opinfo.jsonl"
OPS = {op.full_name: op for op in (*op_db, *MODULE_OPS)}

# Each column's type, device, most samples, and whether it takes gradients. A "cuda" sample is
# traced with fake CUDA tensors, and then runs on the CPU path.
COLUMNS = {
    "f32": (torch.float32, "cpu", None, False),
    "gradient": (torch.float32, "cpu", 2, True),
    "bf16": (torch.bfloat16, "cpu", 2, False),
    "i64": (torch.int64, "cpu", 2, False),
    "emulator": (torch.float32, "emulator", 1, False),
    "CUDA f32": (torch.float32, "cuda", 4, False),
    "CUDA gradient": (torch.float32, "cuda", 2, True),
    "CUDA bf16": (torch.bfloat16, "cuda", 1, False),
}

# Their values are whatever the memory held, or they exist to change PyTorch's own bookkeeping.
UNDEFINED = ("empty", "new_empty", "resize_", "resize_as_", "jiterator")
# On CUDA their second and third results are in f32, and are there in inference too.
SAVE_STATISTICS = (
    "_batch_norm_with_update",
    "_native_batch_norm_legit",
    "native_batch_norm",
    "native_layer_norm",
)
NAMES = sorted((name for name in OPS if not name.startswith(UNDEFINED)), key=str.lower)


def spread(samples, most):
    """At most that many, evenly spaced among those that have elements."""
    if most is None:
        return samples
    full = [s for s in samples if not isinstance(s.input, torch.Tensor) or s.input.numel() > 1]
    full = full or samples
    chosen = {len(full) * (2 * k + 1) // (2 * most) for k in range(most)} if full else ()
    return [full[number] for number in sorted(chosen)]


def call(function, tensors, with_gradients):
    """The results and what became of the arguments, and then the gradients of a weighted sum."""
    tensors = [t.detach().requires_grad_(t.requires_grad) for t in tensors]
    torch.manual_seed(0)
    results = tree_leaves(function(*tensors))
    outputs = [r for r in results if isinstance(r, torch.Tensor) and r.requires_grad]
    if with_gradients and outputs:
        weights = [torch.arange(r.numel()).cos().reshape(r.shape).to(r.dtype) for r in outputs]
        leaves = [t for t in tensors if t.requires_grad]
        results += torch.autograd.grad(outputs, leaves, weights, materialize_grads=True)
    return [r.detach().clone() if isinstance(r, torch.Tensor) else r for r in results + tensors]


def agrees(got, want, exact):
    """Within PyTorch's default tolerance of eager, or at most twice as far from f64 as eager is.
    A NaN passes only where eager has one."""
    try:
        torch.testing.assert_close(got, want, equal_nan=True)
        return True
    except AssertionError:
        if not (isinstance(want, torch.Tensor) and want.is_floating_point()):
            return False
    if (got.shape, got.dtype) != (want.shape, want.dtype) or (truth := exact()) is None:
        return False
    finite = want.isfinite()
    if not torch.isclose(got, want, equal_nan=True)[~finite].all():
        return False
    ours, theirs = ((t.double() - truth)[finite].abs().max() for t in (got, want))
    return bool(ours <= 2 * theirs)


def check_sample(op, sample, device, with_gradients):
    """One of "passed", "refused", "untraced" and "wrong", and the reason."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [n for n, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
    operator, is_on_gpu = op.op, False
    # Some ops come wrapped in a change of the seed, which `call` makes itself.
    seeded = sys.modules["torch.testing._internal.common_methods_invocations"]
    seeded.wrapper_set_seed = lambda f, *args, **kwargs: f(*args, **kwargs)

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        first, args, kwargs = tree_unflatten(
            [given.get(n, x) for n, x in enumerate(leaves)], structure
        )
        if "device" in kwargs:
            kwargs["device"] = "cuda" if is_on_gpu else "cpu"
        result = operator(first, *args, **kwargs)
        if op.name == "topk" and first.ndim:
            # Which of equal elements it names is not defined, so this compares what stands there.
            return result.values, first.gather(args[1] if len(args) > 1 else -1, result.indices)
        return result

    def fresh(widen=False):
        def copy(t):
            memory = torch.empty(0, dtype=t.dtype).set_(t.untyped_storage().clone())
            t = memory.as_strided(t.shape, t.stride(), t.storage_offset()).requires_grad_(
                t.requires_grad
            )
            return t.double() if widen and t.is_floating_point() else t

        return tree_map_only(torch.Tensor, copy, [leaves[n] for n in places])

    def exact(number):
        try:
            return call(function, fresh(widen=True), with_gradients)[number]
        except RuntimeError:
            return None

    def traced(settings):
        nonlocal is_on_gpu
        with without_device_kernels(), enable_python_dispatcher():
            if is_on_gpu := device == "cuda":
                compiled = traced_as_on_gpu(function, fresh(), settings)
            else:
                compiled = aot_function(function, **settings)
            is_on_gpu = False
            return call(compiled, fresh(), with_gradients)

    try:
        want = call(function, fresh(), with_gradients)
    except Exception as error:
        return "untraced", repr(error)
    options = {"device": "cpu" if device == "cuda" else device, "fallback_random": True}
    settings = autograd_settings(options)
    try:
        got = traced(settings)
    except luminal.Error as error:
        if device == "cuda" and check_sample(op, sample, "cpu", with_gradients)[0] == "passed":
            return "wrong", f"only CPU tensors are covered: {error}"
        return ("refused" if "cannot compile" in str(error) else "wrong"), str(error)
    except Exception as error:
        # It is our fault unless PyTorch's tracer fails by itself too.
        try:
            plain = {"fw_compiler": lambda graph, _: make_boxed_func(graph)}
            traced(settings | plain | {"partition_fn": default_partition})
        except Exception:
            return "untraced", repr(error)
        return "wrong", repr(error)
    for number, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if device == "cuda" and op.name in SAVE_STATISTICS and number in (1, 2):
            ours = ours.to(theirs.dtype) if theirs.numel() else theirs  # noqa: PLW2901
        if ours is not theirs and not agrees(ours, theirs, lambda n=number: exact(n)):
            given = tree_map_only(torch.Tensor, torch.Tensor.size, leaves)
            return "wrong", f"value {number} of {given}\n{ours}\nis not\n{theirs}"
    return "passed", ""


def check_op(name, columns=COLUMNS, known=()):
    """For each column, each sample's outcome and reason. The `known` columns are not run again."""
    op, outcomes = OPS[name], dict(known)
    for column, (dtype, device, most, with_gradients) in columns.items():
        if outcomes and not is_covered(outcomes):
            break
        if column in outcomes:
            continue
        if dtype not in op.supported_dtypes("cpu") or (with_gradients and not op.supports_autograd):
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.manual_seed(0)
            samples = spread(list(op.sample_inputs("cpu", dtype, with_gradients)), most)
            checks = (check_sample(op, sample, device, with_gradients) for sample in samples)
            outcomes[column] = list(itertools.islice(checks, 4))
            if is_covered(outcomes):
                outcomes[column] += checks
    return outcomes


def is_covered(outcomes):
    return any(kind in ("passed", "wrong") for column in outcomes.values() for kind, _ in column)


def mistakes_in(outcomes):
    return [
        f"{title}: {why}"
        for title, column in outcomes.items()
        for kind, why in column
        if kind == "wrong"
    ]


def table_of(results):
    def cell(outcomes):
        counts = collections.Counter(kind for kind, _ in outcomes)
        others = [
            f"{counts[kind]} {kind}" for kind in ("refused", "untraced", "wrong") if counts[kind]
        ]
        return ", ".join([str(counts["passed"]), *others]) if outcomes else ""

    def row(title, outcomes):
        return f"| {title} | {' | '.join(cell(outcomes.get(column, [])) for column in COLUMNS)} |"

    covered = {name: outcomes for name, outcomes in results.items() if is_covered(outcomes)}
    total = {c: [o for outcomes in covered.values() for o in outcomes.get(c, [])] for c in COLUMNS}
    rest = ", ".join(f"`{name}`" for name in results if name not in covered)
    return "\n".join(
        [
            "# PyTorch's ops\n",
            f"`./dev opinfo` wrote this from the OpInfo database of PyTorch {torch.__version__}.",
            "[pytorch.md](pytorch.md#accuracy) has the method.",
            "A bare number counts the samples that passed.\n",
            f"| Op | {' | '.join(COLUMNS)} |",
            "|---" * (len(COLUMNS) + 1) + "|",
            row(f"**All {len(covered)}**", total),
            *(row(f"`{name}`", outcomes) for name, outcomes in covered.items()),
            "\n## Not covered\n",
            "Luminal refuses the first four samples of each, or PyTorch cannot trace them.\n",
            rest + "\n",
        ]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--resume", action="store_true", help="keep what a stopped run had passed")
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no op is called {', '.join(sorted(unknown))}")
    results = {}
    if (options.names or options.resume) and RECORD.exists():
        results = dict(map(json.loads, RECORD.read_text().splitlines()))
    else:
        RECORD.write_text("")
    names = options.names or NAMES
    kept = {} if options.names else results
    known = [{c: o for c, o in kept.get(n, {}).items() if not mistakes_in({c: o})} for n in names]
    torch.set_num_threads(1)
    # Unlike a multiprocessing.Pool, this ends when a worker crashes.
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        checked = pool.map(check_op, names, itertools.repeat(COLUMNS), known)
        for name, outcomes in zip(names, checked, strict=True):
            results[name] = outcomes
            with RECORD.open("a") as record:
                print(json.dumps([name, outcomes]), file=record)
            for mistake in mistakes_in(outcomes)[:2]:
                print(f"{name}, {mistake[:900]}", flush=True)
    if results.keys() >= set(NAMES):
        TABLE.write_text(table_of({name: results[name] for name in NAMES}))
    return int(any(mistakes_in(results[name]) for name in names))


if __name__ == "__main__":
    sys.exit(main())
