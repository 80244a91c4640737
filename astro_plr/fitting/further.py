"""The search of the observed data for one more line, with the scan that was built for the first."""

import numpy as np

from ..core.arrays import Array
from ..core.likelihood import Likelihood
from ..core.model import Model
from .compiled import compile_model
from .local import fit_observed
from .optimiser import Fits, Optimiser
from .scan import Scan
from .search import WIDEST_MARGIN, Progress, Search
from .separation import Separator
from .structure import switched_off


def find_further(model: Model, likelihood: Likelihood, scan: Scan) -> Array:
    """The best fit of a model whose values are the fit so far, and whose new feature is in the scan's columns."""
    feature, data, separator = scan.feature, likelihood.observed, Separator()
    switches = [switch.column for switch in feature.switches]
    theta, examples = (
        switched_off(model.parameters.values, feature.switches),
        np.tile(model.parameters.values, (3, 1)),
    )
    examples[:, feature.searched], examples[:, switches] = scan.examples(len(examples))
    compiled = compile_model(model, separator, examples)
    search = Search(Optimiser(compiled, likelihood.statistic, 2e-4, 300), [scan], WIDEST_MARGIN)
    reach = 3 * compiled.lengths[None]
    reach[:, [*switches, *feature.searched]] = 0
    base = Fits(
        theta[None], likelihood.statistic.value(data, compiled.predict(theta[None])), np.ones(1, bool)
    )
    found, _ = search.run(data, Progress(base, reach), search.whole(data, theta[None]))
    if found.fits.value[0] == base.value[0]:
        return theta
    return fit_observed(model, likelihood, found.fits.theta[0], separator, found.reach[0])
