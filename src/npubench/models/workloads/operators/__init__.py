"""The workload `operator`: one operator alone, in one of its cases."""
