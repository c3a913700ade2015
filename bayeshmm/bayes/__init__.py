"""The Bayesian route: the likelihood in PyTensor, a PyMC distribution, and sampling."""
