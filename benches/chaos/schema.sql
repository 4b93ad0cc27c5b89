-- The published tables. `stamp` is different in every version of every row.
CREATE TABLE accounts (id bigint PRIMARY KEY, stamp bigint, balance bigint, note text);
CREATE TABLE documents (id bigint PRIMARY KEY, stamp bigint, title text, body text);
ALTER TABLE documents ALTER body SET STORAGE external;
CREATE TABLE ledger (id bigserial, stamp bigint, memo text);

-- What was committed, unpublished. An entry commits or vanishes with its change, even in a
-- failover, and is numbered while its key is locked, so `position` is each key's order.
CREATE SCHEMA oracle;
CREATE SEQUENCE oracle.stamps;
CREATE TABLE oracle.history (
    position bigserial,
    xid xid DEFAULT pg_current_xact_id()::xid,
    relation text, id bigint, op text, image jsonb
);

CREATE FUNCTION oracle.image(r jsonb) RETURNS jsonb
RETURN jsonb_strip_nulls(r || jsonb_build_object('body', md5(r ->> 'body')));

CREATE FUNCTION oracle.stamp() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.stamp = nextval('oracle.stamps');
    RETURN NEW;
END $$;

CREATE FUNCTION oracle.record() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    same_key boolean = OLD.id IS NOT DISTINCT FROM NEW.id;
BEGIN
    IF OLD.id IS NOT NULL AND NOT same_key THEN
        INSERT INTO oracle.history (relation, id, op) VALUES (TG_TABLE_NAME, OLD.id, 'd');
    END IF;
    IF NEW.id IS NOT NULL THEN
        INSERT INTO oracle.history (relation, id, op, image) VALUES
            (TG_TABLE_NAME, NEW.id, CASE WHEN same_key THEN 'u' ELSE 'c' END, oracle.image(to_jsonb(NEW)));
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['accounts', 'documents', 'ledger'] LOOP
        EXECUTE format('CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON %I
                        FOR EACH ROW EXECUTE FUNCTION oracle.stamp()', name);
        EXECUTE format('CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON %I
                        FOR EACH ROW EXECUTE FUNCTION oracle.record()', name);
    END LOOP;
END $$;

CREATE FUNCTION large_text(kilobytes int) RETURNS text
RETURN (SELECT string_agg(md5(random()::text), '') FROM generate_series(1, kilobytes * 32));

-- Replaces the last added column of accounts with a new one, between changes of one transaction.
CREATE FUNCTION reshape(account bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    LOCK accounts;
    UPDATE accounts SET note = 'before' WHERE id IN (account, -account);
    FOR name IN SELECT attname FROM pg_attribute
                WHERE attrelid = 'accounts'::regclass AND attname LIKE 'extra%' LOOP
        EXECUTE format('ALTER TABLE accounts DROP %I', name);
    END LOOP;
    name = 'extra_' || nextval('oracle.stamps');
    EXECUTE format('ALTER TABLE accounts ADD %I int', name);
    EXECUTE format('UPDATE accounts SET %I = 1 WHERE id IN ($1, -$1)', name) USING account;
END $$;
