"""The operations in SQL that SQLite and PostgreSQL share, over `transaction.Transaction`."""
