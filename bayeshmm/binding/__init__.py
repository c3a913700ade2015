"""A model bound to data: what it learned from the data's form, and the table of log-densities.

`Structure` is the model with its categories and designs. `Observations` is data as that structure
sees it, and `Encoded` the same data reduced to its distinct rows.
"""
