"""Figures drawn from plain arrays and pandas. Its modules load matplotlib, so import them late."""
