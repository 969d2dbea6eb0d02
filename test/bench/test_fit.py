"""The fit of the cost model's rates, and the model's error on the kept measurements."""

import subprocess
import sys

import fit
import luminal
import measurements
import pytest
import tables
from program_runner import BUILD, ROOT
from toolchain import BenchError

KEPT = list(filter(fit.can_fit, measurements.read()))
MOST_ERROR = 0.15


@pytest.fixture(scope="module")
def model():
    with fit.Model(BUILD) as started:
        yield started


def test_the_compilers_error_is_within_the_target(model):
    assert fit.mean_error(model.ratios(KEPT, {})) <= MOST_ERROR
    assert fit.mean_error(fit.left_out_ratios(model, KEPT)) <= MOST_ERROR


def test_the_rates_and_the_docs_are_those_of_the_fit(model):
    found, document = fit.fit(model, KEPT), tables.DOCUMENT.read_text(encoding="utf-8")
    text = fit.describe_all(model, measurements.read(), found)
    current = tables.with_sections(document, {"error": text}, "fit")
    assert fit.RATES_FILE.read_text() == fit.rates_text(found.rates), "run `./dev fit --update`"
    assert document == current, "run `./dev fit --update`"


def test_the_fit_finds_the_rates_that_made_the_times(model):
    rates = {"memoryShare": 0.7, "tensorSlowdown": 0.5, "specialExposure": 0.8}
    made = [each | {"seconds": model.seconds(each, rates) + 2e-6} for each in KEPT]
    assert fit.fit(model, made) == fit.Fit(rates, 2e-6)


def test_a_left_out_time_does_not_pull_its_own_fit(model):
    slow = [KEPT[0] | {"seconds": 2 * KEPT[0]["seconds"]}, *KEPT[1:]]
    before, after = (fit.left_out_ratios(model, each)[0] for each in (KEPT, slow))
    assert after == pytest.approx(before / 2)


def test_kept_counts_are_priced_as_reports_are(model):
    module = luminal.load(ROOT / "examples/attention.mlir")
    options = {"chip": "sm_90a", "sm_count": 132}
    kept = measurements.measurement("a", [module] * 2, options, 1, "NVIDIA H100 80GB HBM3", "abc")
    launches = module.compile("emulator", **options).report["launches"]
    reported = 2e-9 * sum(launch["modelled_ns"] for launch in launches)
    assert model.seconds(kept, {}) == pytest.approx(reported, rel=0.005)


def test_a_card_without_a_record_is_refused(model):
    with pytest.raises(BenchError, match=r"cannot price gemm: .* no card 'An emulator'"):
        model.seconds(KEPT[0] | {"card": "An emulator"}, {})


@pytest.mark.parametrize(
    ("line", "error"),
    [("<<<<<<< HEAD", "Expecting value"), ('{"name": "a"}', "it lacks card"), ("3", "")],
)
def test_a_damaged_file_is_refused_by_its_line(tmp_path, line, error):
    path = tmp_path / "more.jsonl"
    measurements.append(path, KEPT[:1])
    path.write_text(path.read_text() + line)
    command = [sys.executable, ROOT / "bench/fit.py", path, f"--build={BUILD}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and f"more.jsonl:2: this is no measurement: {error}" in done.stderr
