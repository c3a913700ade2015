"""Maximum likelihood: Baum-Welch, EM-Viterbi, the bootstrap and the observed information."""
