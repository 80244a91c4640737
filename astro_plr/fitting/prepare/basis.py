"""An orthogonal basis for linear terms that are nearly alike, as a polynomial's are on a narrow band.

A *group* is the parameters of one component, by name. Its *mixing* is the matrix that turns their values in the new
basis into those that the user gave.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from astro_plr.core.arrays import Array, row_norm
from astro_plr.core.errors import InputError
from astro_plr.core.model import Component, Expression, Model, components
from astro_plr.core.parameters import Parameter, Parameters
from astro_plr.core.problem import Hypotheses
from astro_plr.fitting.evaluate.linear_terms import LinearForm, separate

# These two are shares of a term that those before it cannot imitate. A fit's equations lose twice as many digits
# as the share has zeros, so below this one the basis is changed...
_TOO_ALIKE = 1e-3
# ...and below this one, double precision has next to no digits left to change it with.
_LOST_IN_ROUNDING = 1e-13
# A series with more terms than this gets the new basis anyway, in which one matrix product evaluates it.
_LONG_SERIES = 9

Group = tuple[str, ...]
_FormOf = Callable[[Component], LinearForm | None]


def with_distinct_terms(hypotheses: Hypotheses) -> Hypotheses:
    """The same models, in parameters that can be fitted and sampled. `Parameters.as_given` leads back.

    Each term loses what the unbounded terms before it can imitate. The null's come first, so that a tested
    coefficient keeps its meaning and the null stays nested. The change has a Jacobian of one.
    """
    basis = _new_basis(hypotheses)
    if basis is None:
        return hypotheses
    null = basis.model(hypotheses.null)
    alternative = null if hypotheses.alternative is hypotheses.null else basis.model(hypotheses.alternative)
    spectrum = hypotheses.spectrum
    if spectrum is not None:
        sightlines = tuple(
            replace(
                sightline,
                null=basis.expression(sightline.null),
                alternative=basis.expression(sightline.alternative),
            )
            for sightline in spectrum.sightlines
        )
        spectrum = replace(spectrum, sightlines=sightlines)
    return replace(hypotheses, null=null, alternative=alternative, spectrum=spectrum)


@dataclass(frozen=True)
class _Basis:
    """The mixing of each group that may be changed, and the means to apply them."""

    mixings: Mapping[Group, Array]
    form_of: _FormOf
    changed: dict[Component, Component] = field(default_factory=dict)
    """The components changed so far, so that one which two models share stays shared."""

    def model(self, model: Model) -> Model:
        """The model in the new basis, with values that give the same prediction."""
        by_name = {parameter.name: parameter for parameter in model.parameters}
        for group in set(_groups(model)) & set(self.mixings):
            off_diagonal = self.mixings[group] - np.eye(len(group))
            for name, shares in zip(group, off_diagonal, strict=True):
                mixed = tuple(
                    (other, float(share)) for other, share in zip(group, shares, strict=True) if share
                )
                by_name[name] = replace(by_name[name], mixed=mixed)
        new_values = Parameters(by_name.values()).from_given(model.parameters.values)
        parameters = Parameters(
            replace(parameter, value=value) if parameter.mixed else parameter
            for parameter, value in zip(by_name.values(), new_values, strict=True)
        )
        paths = tuple(replace(path, source=self.expression(path.source)) for path in model.paths)
        return replace(model, parameters=parameters, paths=paths)

    def expression(self, expression: Expression) -> Expression:
        """The expression with each of its components in the new basis."""
        if not isinstance(expression, Component):
            return replace(expression, parts=tuple(map(self.expression, expression.parts)))
        mixing = self.mixings.get(expression.parameters)
        if mixing is None or (mixing == np.eye(len(mixing))).all():
            return expression
        if expression not in self.changed:
            form = self.form_of(expression)
            assert form is not None, "Only linear components are mixed."
            in_new_basis = LinearForm(mixing.T @ form.terms, form.constant)
            self.changed[expression] = Component(
                expression.name, expression.parameters, in_new_basis, expression.size
            )
        return self.changed[expression]


def _new_basis(hypotheses: Hypotheses) -> _Basis | None:
    """The basis for both models, or None if no group needs one."""
    models = (hypotheses.null, hypotheses.alternative)
    parameters = {parameter.name: parameter for model in models for parameter in model.parameters}
    unbounded = {name for name, parameter in parameters.items() if _is_unbounded(parameter)}
    form_of = cache(partial(_linear_form, parameters=parameters))

    # A group that both models have is judged by its terms in the null. Either model can forbid changing it.
    folded_terms: dict[Group, Array] = {}
    unchangeable: set[str] = set()
    for model in models:
        for group in _groups(model):
            terms = _folded_terms(model, group, unbounded, form_of)
            if terms is None:
                unchangeable.update(group)
            else:
                folded_terms.setdefault(group, terms)

    mixings = {}
    is_needed = False
    for group, terms in folded_terms.items():
        if not unchangeable.isdisjoint(group):
            continue
        mixings[group], distinct_terms = _orthogonalised(group, terms, unbounded, hypotheses.null.parameters)
        is_long_series = len(group) > _LONG_SERIES and not unbounded.isdisjoint(group)
        is_needed |= _are_too_alike(group, terms, distinct_terms) or is_long_series
    return _Basis(mixings, form_of) if is_needed else None


def _is_unbounded(parameter: Parameter) -> bool:
    """Whether a parameter has no limit and no prior, either of which a change of basis would distort."""
    return parameter.lower == -np.inf and parameter.upper == np.inf and parameter.prior is None


def _groups(model: Model) -> list[Group]:
    """The groups of a model's components, each once."""
    groups = (component.parameters for path in model.paths for component in components(path.source))
    return list(dict.fromkeys(groups))


def _linear_form(component: Component, parameters: Mapping[str, Parameter]) -> LinearForm | None:
    """The component's terms, or None unless it is linear in all its parameters."""
    group = Parameters(parameters[name] for name in component.parameters)
    with np.errstate(all="ignore"):
        monomials = separate(component, group, group.values[None])
    by_amplitudes = {monomial.amplitudes: monomial.factors[0] for monomial in monomials}
    if not all((name,) in by_amplitudes for name in group.names):
        return None
    no_parameters = np.empty((1, 0))
    terms = np.array([by_amplitudes[(name,)].function(no_parameters)[0] for name in group.names])
    constant = (
        by_amplitudes[()].function(no_parameters)[0] if () in by_amplitudes else np.zeros(component.size)
    )
    return LinearForm(terms, constant)


def _folded_terms(model: Model, group: Group, unbounded: set[str], form_of: _FormOf) -> Array | None:
    """A row for each of the group's terms, as the data see it. None if its parameters must stay as they are."""
    uses = [
        (path, component)
        for path in model.paths
        for component in components(path.source)
        if not set(group).isdisjoint(component.parameters)
    ]
    if any(component.parameters != group for _, component in uses):
        return None
    if len(group) < 2 or unbounded.isdisjoint(group):
        # Nothing can be mixed here, so the terms may as well be orthogonal already.
        return np.eye(len(group))
    folded = []
    for path, component in uses:
        form = form_of(component)
        if form is None:
            return None
        folded.append(path.fold.apply(form.terms))
    return np.hstack(folded)


def _orthogonalised(group: Group, terms: Array, unbounded: set[str], null: Parameters) -> tuple[Array, Array]:
    """The group's mixing and its terms in the new basis, by modified Gram-Schmidt."""
    norms = row_norm(terms)
    distinct = np.array(terms)
    mixing = np.eye(len(group))
    # The null's terms come first, and then the unbounded before the bounded.
    order = sorted(range(len(group)), key=lambda i: (group[i] not in null.names, group[i] not in unbounded))
    for turn, index in enumerate(order):
        term = distinct[index]
        if group[index] in unbounded and row_norm(term) > _LOST_IN_ROUNDING * norms[index]:
            later = order[turn + 1 :]
            shares = distinct[later] @ term / (term @ term)
            distinct[later] -= shares[:, None] * term
            mixing[:, later] -= shares * mixing[:, index, None]
    return mixing, distinct


def _are_too_alike(group: Group, terms: Array, distinct_terms: Array) -> bool:
    """Whether some term is nearly imitated by those before it. Raises if another is then lost in rounding.

    A term that is imitated exactly, with none that is nearly so, is a plain degeneracy, which fits can bear.
    """
    norms = row_norm(terms)
    distinct_norms = row_norm(distinct_terms)
    is_lost = distinct_norms <= _LOST_IN_ROUNDING * norms
    too_alike = bool((~is_lost & (distinct_norms < _TOO_ALIKE * norms)).any())
    if too_alike and is_lost.any():
        raise InputError(
            f"On this band the term of {group[is_lost.argmax()]} differs from the lower ones only by rounding. "
            "Lower the polynomial's degree, or centre it on the band with its domain or offset."
        )
    return too_alike
