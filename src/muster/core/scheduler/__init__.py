"""The scheduling cycle: choosing among nominations, assuming admissions, and resizing gangs."""
