// A Poisson or Normal hidden Markov model with ordered means.
data {
  int<lower=1> T;
  int<lower=2> K;
  int<lower=0, upper=1> is_normal;
  vector[T] y;
  vector[2] mu_prior;  // Normal on the mean, or on its logarithm for counts
  vector[2] sigma_prior;  // Normal on the logarithm
  array[K] vector[K] transition_prior;
}
transformed data {
  row_vector[T] values = y';
}
parameters {
  simplex[K] initial;
  array[K] simplex[K] transition;
  ordered[K] location;
  vector[is_normal ? K : 0] log_sigma;
}
model {
  matrix[K, K] moves;
  matrix[K, T] log_density;  // up to a constant
  for (k in 1:K) {
    moves[k] = transition[k]';
    transition[k] ~ dirichlet(transition_prior[k]);
    if (is_normal) {
      log_density[k] = -0.5 * exp(-2 * log_sigma[k]) * square(values - location[k]) - log_sigma[k];
    } else {
      log_density[k] = location[k] * values - exp(location[k]);
    }
  }
  location ~ normal(mu_prior[1], mu_prior[2]);
  log_sigma ~ normal(sigma_prior[1], sigma_prior[2]);
  target += hmm_marginal(log_density, moves, initial);
}
