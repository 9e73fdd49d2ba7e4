"""Everything that is kept in PostgreSQL: staging, ids, the CDM and the ledger."""
