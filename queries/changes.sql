-- What a schema change asks of the catalog. None of it waits for a locked table, unless it says so.

-- name: ListNamesakes :many
-- The relations of one name in some schemas, an index with its table.
SELECT wanted.schema::text AS schema, c.oid::oid AS oid, c.relkind::text AS kind, coalesce(c.indexed, 0)::oid AS indexed_oid,
       coalesce((SELECT t.relname FROM pg_catalog.pg_class t WHERE t.oid = c.indexed), '')::text AS indexed_name
FROM (SELECT DISTINCT unnest(@schemas::text[]) AS schema) wanted, LATERAL (
    SELECT r.oid, r.relkind, (SELECT i.indrelid FROM pg_catalog.pg_index i WHERE i.indexrelid = r.oid) AS indexed
    FROM pg_catalog.pg_class r
    WHERE r.relname = (@name::text)::name AND r.relnamespace = to_regnamespace(quote_ident(wanted.schema))::oid LIMIT 1
) c;

-- name: ListTemplateFiles :many
SELECT t.id, c.oid::oid AS oid, c.relfilenode::oid AS file_node
FROM shardhelm.tables t, LATERAL (
    -- The limit keeps this a look-up for each table. A join would read all routes, which have the table's name too.
    SELECT oid, relfilenode FROM pg_catalog.pg_class
    WHERE relname = t.name::name AND relnamespace = to_regnamespace('shardhelm_template_' || t.schema_id)::oid LIMIT 1
) c;

-- name: ListConstrainedRelations :many
SELECT k.conrelid::oid FROM pg_catalog.pg_constraint k
WHERE k.conname = (@name::text)::name AND k.conrelid = ANY (@oids::oid[]) AND k.contype <> 'c';

-- name: ListReferrers :many
-- The tables whose foreign keys lead to the given ones, however indirectly.
WITH RECURSIVE referrers AS (
    SELECT k.conrelid FROM pg_catalog.pg_constraint k WHERE k.confrelid = ANY (@oids::oid[])
    UNION
    SELECT k.conrelid FROM referrers r JOIN pg_catalog.pg_constraint k ON k.confrelid = r.conrelid
)
SELECT r.conrelid::oid FROM referrers r;

-- name: ListTablesBehind :many
-- The distributed tables that a view reads, itself or through other views.
WITH RECURSIVE reached AS (
    SELECT @oid::oid AS oid
    UNION
    SELECT d.refobjid FROM reached r
    JOIN pg_catalog.pg_rewrite w ON w.ev_class = r.oid
    JOIN pg_catalog.pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
)
SELECT t.id FROM reached r JOIN shardhelm.tables t ON t.router::oid = r.oid WHERE t.group_id IS NOT NULL;

-- name: GetDomainDefault :one
-- The default that a column has from its type, or an empty text.
SELECT coalesce(pg_get_expr(t.typdefaultbin, 0), '')::text
FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
WHERE a.attrelid = @oid::oid AND a.attname = (@name::text)::name;

-- name: ListOtherOwners :many
-- The owner of a table, unless that is the session's own role.
SELECT pg_get_userbyid(c.relowner)::text FROM pg_catalog.pg_class c
WHERE c.oid = @oid::oid AND c.relkind IN ('r', 'p') AND pg_get_userbyid(c.relowner) <> current_user;

-- name: DescribeCalls :many
-- Every function of one name. Source is empty for one written in C.
SELECT p.proname::text AS name, (p.oid < 16384)::boolean AS builtin, p.provolatile::text AS volatility,
       (CASE WHEN l.lanname IN ('c', 'internal') OR p.oid < 16384 THEN '' ELSE p.prosrc END)::text AS source,
       (p.oid >= 16384 AND EXISTS (
            SELECT FROM shardhelm.shared_objects s
            WHERE shardhelm.find_object(s.kind, s.identity) IN (
                SELECT p.oid UNION ALL
                SELECT d.refobjid FROM pg_catalog.pg_depend d WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e')
       ))::boolean AS shared
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang
WHERE p.proname = (@name::text)::name;

-- name: WorkersKnowTypes :one
-- Whether the types of the given names mean the same on every worker. An OID does not.
SELECT (NOT EXISTS (
    SELECT FROM pg_catalog.pg_type t
    WHERE t.typname = ANY ((@names::text[])::name[]) AND CASE
        WHEN t.oid < 16384 THEN starts_with(t.typname, 'reg')
        ELSE NOT EXISTS (
            SELECT FROM shardhelm.shared_objects s
            WHERE shardhelm.find_object(s.kind, s.identity) IN (
                SELECT t.oid UNION ALL
                SELECT d.refobjid FROM pg_catalog.pg_depend d WHERE d.classid = 'pg_type'::regclass AND d.objid = t.oid AND d.deptype = 'e'))
    END
))::boolean;

-- name: ListHookedEvents :one
-- The events, as bits of pg_trigger's tgtype, for which some of the tables have an enabled trigger. A rule counts for all.
SELECT (coalesce((SELECT bit_or(g.tgtype) FROM pg_catalog.pg_trigger g
                  WHERE g.tgrelid = ANY (@oids::oid[]) AND NOT g.tgisinternal AND g.tgenabled <> 'D' AND NOT starts_with(g.tgname, 'shardhelm_')), 0)
        | CASE WHEN EXISTS (SELECT FROM pg_catalog.pg_rewrite w WHERE w.ev_class = ANY (@oids::oid[])) THEN 28 ELSE 0 END)::integer;

-- name: ListShapes :many
-- The parts of tables that their shards must agree with. A part's version changes with its meaning.
SELECT c.oid::oid AS oid, part.name::text AS part, part.version::text AS version
FROM pg_catalog.pg_class c CROSS JOIN LATERAL (
    SELECT 'table' AS name, concat_ws(' ', c.relname, c.relnamespace::regnamespace, c.relrowsecurity, c.relpersistence, c.relispartition,
                                      (SELECT count(*) FROM pg_catalog.pg_inherits i WHERE i.inhparent = c.oid)) AS version
    UNION ALL
    SELECT 'column ' || a.attname, concat_ws(' ', a.attnum, a.atttypid, a.atttypmod, a.attcollation, a.attnotnull, a.attidentity, a.attgenerated)
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    UNION ALL
    SELECT 'default of ' || a.attname, d.oid::text
    FROM pg_catalog.pg_attrdef d JOIN pg_catalog.pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum WHERE d.adrelid = c.oid
    UNION ALL
    SELECT 'constraint ' || k.conname, concat_ws(' ', k.oid, k.convalidated) FROM pg_catalog.pg_constraint k WHERE k.conrelid = c.oid AND k.contype NOT IN ('t', 'f')
    UNION ALL
    SELECT 'index ' || x.relname, x.oid::text FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid WHERE i.indrelid = c.oid
) part
WHERE c.oid = ANY (@oids::oid[]);

-- name: LinkUsed :one
SELECT shardhelm.link_used()::boolean;

-- name: ListPlacedIndexes :many
-- The indexes of the tables of one name in some schemas. It waits for a table that has the wanted index.
SELECT n.nspname::text AS schema, x.relname::text AS name, i.indisvalid::boolean AS valid,
       (CASE WHEN x.relname = @wanted::text THEN pg_get_indexdef(x.oid) ELSE '' END)::text AS definition
FROM pg_catalog.pg_namespace n
JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = (@table_name::text)::name
JOIN pg_catalog.pg_index i ON i.indrelid = c.oid
JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
WHERE n.nspname = ANY (@schemas::text[]);

-- name: LastSequenceValue :many
-- No row if the sequence has not been drawn from.
SELECT drawn.value::bigint FROM (SELECT pg_sequence_last_value((@sequence::text)::regclass) AS value) drawn WHERE drawn.value IS NOT NULL;

-- name: SkipSequenceValues :exec
-- Makes sure that a sequence, if it still exists, goes on beyond a value.
WITH drawn AS MATERIALIZED (
    SELECT s.seqrelid, s.seqincrement, nextval(s.seqrelid) AS upcoming FROM pg_catalog.pg_sequence s WHERE s.seqrelid = @oid::oid
)
SELECT CASE WHEN sign(d.upcoming::numeric - @used::bigint) = sign(d.seqincrement) THEN setval(d.seqrelid, d.upcoming, false)
            ELSE setval(d.seqrelid, @used::bigint) END
FROM drawn d;

-- name: SetTableParent :exec
UPDATE shardhelm.tables SET parent_id = nullif(@parent_id::integer, 0) WHERE id = @id;
