"""Numeric forms of a workload."""
