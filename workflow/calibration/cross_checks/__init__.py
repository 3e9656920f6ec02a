"""Tests against measurements that no fit has used: Qualcomm's errors, and Microsoft's times."""
