"""The team server's own records, in SQL that SQLite and Postgres share."""
