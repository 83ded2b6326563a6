"""What the suites run in other processes, through `harness.children.child`."""
