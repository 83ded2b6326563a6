"""The SQLite store, shared by the processes of one machine."""
