"""The two tables in the application's own database.

Only `schema` and `trouble` can be imported without SQLAlchemy.
"""
