# Times depmixS4 on the files in a folder, and writes each operation's seconds and answer there.
suppressMessages(library(depmixS4))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
tolerance <- as.numeric(arguments[2])

data <- read.csv("data.csv")
params <- scan("params.txt", quiet = TRUE)
start <- scan("start.txt", quiet = TRUE)
build <- function(transition) {
  depmix(y ~ x, data, nstates = as.integer(arguments[3]), transition = transition,
         ntimes = rle(data$id)$lengths)
}
# A row's covariates drive the move out of it in the likelihood, but the move into it in viterbi.
model <- build(~next_x)
decoder <- build(~x)
control <- em.control(maxit = 10000, tol = tolerance, crit = "absolute", random.start = FALSE)

# setpars evaluates the densities and the transition matrices, so it is part of each call.
calls <- list(
  loglik = function() logLik(setpars(model, params)),
  state_probs = function() t(forwardbackward(setpars(model, params))$gamma),
  viterbi = function() viterbi(setpars(decoder, params))$state - 1,
  fit = function() logLik(fit(setpars(model, start), emcontrol = control, verbose = FALSE))
)
cpu_time <- function() sum(proc.time()[1:2])
for (name in arguments[-(1:3)]) {
  # The clock counts milliseconds, so short calls are averaged.
  if (name != "fit") calls[[name]]()
  before <- cpu_time()
  n <- 0
  while (cpu_time() - before < 0.15) {
    answer <- calls[[name]]()
    n <- n + 1
  }
  writeBin(c((cpu_time() - before) / n, as.numeric(answer)), name)
}
