"""The scheduling cycle: nominating pending gangs, assigning flavors, and resizing running gangs."""
