CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE EXTENSION citext;
CREATE EXTENSION isn;
CREATE TYPE mood AS ENUM ('calm', 'o''er, the top');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN fare AS numeric(8,3);
CREATE DOMAIN cheap AS fare;
CREATE DOMAIN amount AS numeric;
CREATE DOMAIN tag AS varchar(8);
CREATE DOMAIN prose AS text;
CREATE DOMAIN tally AS int;
CREATE DOMAIN tallies AS int[];
CREATE DOMAIN temper AS mood;
CREATE DOMAIN moment AS timestamp(2);
CREATE DOMAIN instant AS timestamptz;
CREATE DOMAIN flags AS bit(3);
CREATE SEQUENCE counter;
GRANT USAGE ON counter TO PUBLIC;

-- Debezium knows pgvector and PostGIS by the names of their types, and reads their text.
DO $$
DECLARE name text;
BEGIN
    FOREACH name IN ARRAY '{vector,halfvec,sparsevec,geometry,geography}'::text[] LOOP
        EXECUTE replace('CREATE TYPE @;
            CREATE FUNCTION @_in(cstring) RETURNS @ LANGUAGE internal STRICT IMMUTABLE AS ''textin'';
            CREATE FUNCTION @_out(@) RETURNS cstring LANGUAGE internal STRICT IMMUTABLE AS ''textout'';
            CREATE TYPE @ (INPUT = @_in, OUTPUT = @_out, LIKE = text)', '@', name);
    END LOOP;
END $$;
