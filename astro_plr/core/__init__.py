"""Parameters, priors, models, likelihoods and the problem protocol, all over plain arrays."""
