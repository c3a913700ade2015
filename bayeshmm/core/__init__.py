"""Numba recursions over a table of log-densities. Nothing here knows a family.

The kernels share these arguments, for K states, T steps, U distinct rows of data and G distinct
transition matrices:

states : a token whose length is K (see `passes.state_token`)
table : (K, U) log-densities; a missing step points at a column of zeros
rows : (T,) int32, each step's column of `table`
initial : (K,) probabilities
transition : (G, K, K) probabilities
moves : (T,) int32, the matrix that drives the move into each step; unread when G is 1
ends : int64, the exclusive end of each sequence
"""
