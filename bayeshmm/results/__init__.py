"""What fitting and sampling return: one set of questions, answered by one or many parameter sets."""
