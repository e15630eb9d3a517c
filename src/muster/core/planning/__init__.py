"""The plan in time: who is owed room, when it will be there, and who may use it meanwhile.

In each queue, one gang that has waited long enough has a reservation, for the earliest time at
which the running gangs' limits leave room for it. A gang with no better right starts only if it
will be over by that time, or if it takes nothing that the reservation needs.
"""
