-- One row, which a backup shares with the database that it was made from.
CREATE TABLE lineage (id INTEGER NOT NULL) STRICT;
INSERT INTO lineage VALUES (random());

-- The owners that have a session.
CREATE TABLE owners (
  id            INTEGER PRIMARY KEY,
  name          TEXT NOT NULL UNIQUE,
  session_count INTEGER NOT NULL
) STRICT;

CREATE TABLE sessions (
  id         INTEGER PRIMARY KEY,
  owner_id   INTEGER NOT NULL,
  name       TEXT NOT NULL,
  used       INTEGER NOT NULL,
  wake_at    INTEGER NOT NULL,
  agent      TEXT NOT NULL,
  title      TEXT NOT NULL,
  turn_count INTEGER NOT NULL,
  created    TEXT NOT NULL,
  updated    TEXT NOT NULL,
  metadata   BLOB,
  state      BLOB,
  UNIQUE (owner_id, name)
) STRICT;
CREATE INDEX sessions_by_owner ON sessions (owner_id, used);
CREATE INDEX sessions_by_used ON sessions (used);
CREATE INDEX sessions_by_wake_at ON sessions (wake_at) WHERE wake_at > 0;

-- id is a document id: sessions.id << 20, plus 1, plus the entry's index in history.
CREATE TABLE entries (id INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;

CREATE TABLE records (
  id         INTEGER PRIMARY KEY,
  session_id INTEGER NOT NULL,
  stream     TEXT NOT NULL,
  data       BLOB
) STRICT;
CREATE INDEX records_by_stream ON records (session_id, stream);

-- rowid is the document id of an entry, or sessions.id << 20 for the title. The table
-- keeps its content, so that a delete does not depend on tokenizing the text again.
CREATE VIRTUAL TABLE documents USING fts5 (terms, tokenize = "ascii tokenchars '_'", detail = none, columnsize = 0);
INSERT INTO documents (documents, rank) VALUES ('secure-delete', 1);

CREATE TABLE tokens (
  id      TEXT NOT NULL UNIQUE,
  owner   TEXT NOT NULL,
  hash    BLOB NOT NULL,
  agents  BLOB NOT NULL, -- a JSON array, or null for all
  created TEXT NOT NULL,
  expires TEXT NOT NULL
) STRICT;
