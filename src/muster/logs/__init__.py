"""Reading a job's logs for its user, from its pods and from wherever they have been kept."""
