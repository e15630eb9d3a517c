"""What is written to those PodGroups, and to pods that no scheduler will bind."""
