"""calc_ppp against Sherpa's plot_pvalue, one core each, with all of calc_ppp's set-up included.

python -m benchmarks.speed [NAME ...]
tox run -e xspec -- python -m benchmarks.speed xspec
"""

import resource

import numpy as np
from sherpa.astro import ui

from astro_plr.sherpa import calc_ppp
from tests import setups

from .timing import each_in_a_process, plot_pvalue_per_replicate, seconds

# The set-up, and the replicates for calc_ppp and for Sherpa.
CASES = {
    "reference": (setups.reference_case, 50_000, 40),
    "reference-500": (setups.reference_case, 500, 40),
    "joint": (setups.joint, 5_000, 10),
    "eight-parameters": (setups.eight_parameters, 5_000, 6),
    "xspec": (setups.xspec_continuum, 50_000, 6),
}
MEMORY = {"million": (setups.reference_case, 1_000_000), "large-response": (setups.large_response, 5_000)}


def loop_per_replicate(null, alternative, num):
    """plot_pvalue's steps, for what it cannot take, such as several spectra: simulate, then fit twice."""
    ids, rng = ui.list_data_ids(), np.random.default_rng(1)
    ui.set_method("neldermead")
    sources = [own if isinstance(own, dict) else dict.fromkeys(ids, own) for own in (null, alternative)]
    for id in ids:
        ui.set_source(id, sources[0][id])
    ui.fit()
    means = [np.maximum(ui.get_data(id).eval_model(ui.get_model(id)), 0) for id in ids]
    starts = {id: model.thawedpars for id, model in sources[1].items()}

    def replicate():
        for id, mean in zip(ids, means, strict=True):
            sources[1][id].thawedpars = starts[id]
            data = ui.get_data(id)
            counts = np.zeros(data.size)
            # Behind pile-up, Sherpa gives only the noticed channels.
            counts[slice(None) if len(mean) == data.size else data.mask] = rng.poisson(mean)
            ui.set_dep(id, counts)
        for by_id in sources:
            for id in ids:
                ui.set_source(id, by_id[id])
            ui.fit()

    return sum(seconds(replicate)[0] for _ in range(num)) / num


def measure(name):
    if name in MEMORY:
        setup, num = MEMORY[name]
        elapsed, _ = seconds(calc_ppp, *setup(), num=num, rng=1, numcores=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        return f"{num:,} replicates in {elapsed:.0f} s, peak memory {peak:.2f} GB"
    if name == "cores":
        models, reports = setups.reference_case(), []
        for num in (50_000, 200_000):
            one, two = (seconds(calc_ppp, *models, num=num, rng=1, numcores=cores)[0] for cores in (1, 2))
            reports.append(f"num={num:,}: {one:.2f} s on one and {two:.2f} s on two: {one / two:.2f} times")
        return "; ".join(reports)
    setup, num, peer_num = CASES[name]
    ours = seconds(calc_ppp, *setup(), num=num, rng=1, numcores=1)[0] / num
    ui.set_rng(np.random.default_rng(1))
    peer = (loop_per_replicate if name == "joint" else plot_pvalue_per_replicate)(*setup(), peer_num)
    return f"num={num:,}: {ours * 1e3:.3f} ms against Sherpa's {peer * 1e3:.0f} ms: {peer / ours:,.0f} times"


if __name__ == "__main__":
    each_in_a_process(
        __spec__.name, measure, [name for name in [*CASES, "cores", *MEMORY] if name != "xspec"]
    )
