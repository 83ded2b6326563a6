"""The measured systems, one module each. `workloads.System` is what they offer."""
