package store

// tables is the schema. Times are microseconds since 1970, and doc columns hold
// JSON. The log has no index besides its sequence number: see Block.
const tables = `
CREATE TABLE head (
  id <int> PRIMARY KEY CHECK (id = 1), schema_version <int> NOT NULL, epoch <int> NOT NULL DEFAULT 0,
  sweep_due <int> NOT NULL DEFAULT 0, seen <int> NOT NULL DEFAULT 0,
  size <int> NOT NULL DEFAULT 0, frontier <bytes>,
  earliest <int> NOT NULL DEFAULT 0, latest <int> NOT NULL DEFAULT 0, names <bytes>);
CREATE TABLE entries (seq <int> PRIMARY KEY, leaf <bytes> NOT NULL, hashes <bytes> NOT NULL, details <bytes>);
CREATE TABLE blocks (n <int> PRIMARY KEY, earliest <int> NOT NULL, latest <int> NOT NULL, names <bytes> NOT NULL);
CREATE TABLE changes (epoch <int> NOT NULL, name <bytes> NOT NULL);
CREATE INDEX changes_epoch ON changes (epoch);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE policies (n <int> PRIMARY KEY, version TEXT NOT NULL, source TEXT NOT NULL, created <int> NOT NULL, doc <bytes> NOT NULL);
CREATE TABLE secrets (
  service TEXT NOT NULL, user_id TEXT NOT NULL, binding TEXT NOT NULL, sealed <bytes> NOT NULL,
  lease <int> NOT NULL DEFAULT 0, PRIMARY KEY (service, user_id));
CREATE TABLE grants (
  id TEXT PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE, parent TEXT NOT NULL, session_id TEXT NOT NULL,
  user_id TEXT NOT NULL, agent TEXT NOT NULL, expires <int> NOT NULL,
  used <int> NOT NULL DEFAULT 0, revoked <int> NOT NULL DEFAULT 0, doc <bytes> NOT NULL);
CREATE INDEX grants_session ON grants (session_id, parent);
CREATE INDEX grants_expires ON grants (expires);
CREATE TABLE closed_sessions (id TEXT PRIMARY KEY);
CREATE TABLE histories (
  session_id TEXT NOT NULL, user_id TEXT NOT NULL, updated <int> NOT NULL, doc <bytes> NOT NULL,
  PRIMARY KEY (session_id, user_id));
CREATE INDEX histories_updated ON histories (updated);
CREATE TABLE approvals (
  id TEXT PRIMARY KEY, shape TEXT NOT NULL, credential_id TEXT NOT NULL, user_id TEXT NOT NULL, status TEXT NOT NULL,
  created <int> NOT NULL, expires <int> NOT NULL, doc <bytes> NOT NULL);
CREATE INDEX approvals_shape ON approvals (shape, created);
CREATE INDEX approvals_credential ON approvals (credential_id, expires);
CREATE INDEX approvals_expires ON approvals (expires);
CREATE TABLE hosts (name TEXT PRIMARY KEY, key_hash TEXT NOT NULL UNIQUE, doc <bytes> NOT NULL);
CREATE TABLE sign_ins (token_hash TEXT PRIMARY KEY, user_id TEXT NOT NULL, expires <int> NOT NULL, doc <bytes> NOT NULL);
INSERT INTO head (id, schema_version) VALUES (1, 0);
`
