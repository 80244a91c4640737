"""The errors that users can catch."""


class InputError(ValueError):
    """The data, models or options cannot be tested as given."""


class ModelError(InputError):
    """A model raised an exception or returned something unusable."""


class ConvergenceError(RuntimeError):
    """A fit or a sampler did not converge."""
