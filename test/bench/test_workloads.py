"""The workloads' plans at their real sizes, against the record."""

import figures
import plans
import pytest
from workloads import WORKLOADS


# That step is the work of two others, and takes a minute to trace.
@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "gpt2_step"])
def test_no_plan_is_worse_than_recorded(name):
    recorded = figures.load()[figures.Key(plans.CHIP.name, name, "luminal")]
    now = plans.measure(WORKLOADS[name].real())
    assert now.keys() == recorded.keys(), "run `./dev bench --update`"
    assert not figures.regressions(recorded, now), "if that is meant, run `./dev bench --update`"


@pytest.mark.parametrize("name", ["gpt2_and_gradients", "llama_layer_and_gradients"])
def test_a_training_step_holds_less_than_eager(name):
    recorded = figures.load()[figures.Key(plans.CHIP.name, name, "luminal")]
    assert recorded["extra_mib"] < plans.eager_mib(WORKLOADS[name].real())
