"""The controller as a process: leader election, threads, probes, and the wiring of its parts."""
