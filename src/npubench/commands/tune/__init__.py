"""Search for a workload's best set-up, by running one small study after another."""
