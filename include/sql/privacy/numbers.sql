-- `is_marked`: it was some patient's when the scope's texts were scanned.
CREATE TABLE {table} (needle bigint, scope text, is_marked boolean NOT NULL, PRIMARY KEY (needle, scope));
CREATE INDEX ON {table} (needle) WHERE is_marked
