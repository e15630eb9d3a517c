"""Reservations and backfill: which waiting gang is owed room, when, and who may use it meanwhile.

In each queue, one gang that has waited long enough has a reservation, for the earliest time at
which the running gangs' time limits leave room for it. A gang with no better right starts only if
it will have ended by then, or if it takes nothing that the reservation needs.
"""
