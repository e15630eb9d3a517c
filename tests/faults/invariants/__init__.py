"""Muster's invariants, checked only on the objects that the cluster shows.

`always.Checker` is given every change, in order. `rest.at_rest` is for when all has settled.
Neither uses muster's code, so that a bug in muster cannot hide itself.
"""
