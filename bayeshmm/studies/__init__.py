"""Work across several fits: choosing the number of states, and comparing and testing intervals."""
