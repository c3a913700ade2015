"""What fitting and sampling return: the same questions, for one or many parameter sets."""
