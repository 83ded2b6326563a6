"""The Redis store: one server, a Sentinel set or a Cluster."""
