"""`Runtime`, `Reactor`, `Run` and `Worker`: where definitions meet a store."""
