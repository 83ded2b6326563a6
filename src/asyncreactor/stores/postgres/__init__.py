"""The PostgreSQL store. Its operations are those of `stores/sql`."""
