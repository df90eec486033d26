-- The catalog queries of a schema change. None of them waits for a locked table, unless its comment says so.

-- name: ListSameNamed :many
-- Lists the relations with a given name in some schemas. For an index, it also returns the index's table.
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
    -- The LIMIT keeps this an index look-up for each table. A join would read every foreign partition, since those have the
    -- table's name too.
    SELECT oid, relfilenode FROM pg_catalog.pg_class
    WHERE relname = t.name::name AND relnamespace = to_regnamespace('shardhelm_template_' || t.schema_id)::oid LIMIT 1
) c;

-- name: ListConstrainedRelations :many
SELECT k.conrelid::oid FROM pg_catalog.pg_constraint k
WHERE k.conname = (@name::text)::name AND k.conrelid = ANY (@oids::oid[]) AND k.contype <> 'c';

-- name: ListReferrers :many
-- Lists the tables whose foreign keys lead to the given ones, directly or through other tables.
WITH RECURSIVE referrers AS (
    SELECT k.conrelid FROM pg_catalog.pg_constraint k WHERE k.confrelid = ANY (@oids::oid[])
    UNION
    SELECT k.conrelid FROM referrers r JOIN pg_catalog.pg_constraint k ON k.confrelid = r.conrelid
)
SELECT r.conrelid::oid FROM referrers r;

-- name: ListTablesBehind :many
-- Lists the distributed tables that a view reads, directly or through other views.
WITH RECURSIVE reached AS (
    SELECT @oid::oid AS oid
    UNION
    SELECT d.refobjid FROM reached r
    JOIN pg_catalog.pg_rewrite w ON w.ev_class = r.oid
    JOIN pg_catalog.pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
)
SELECT t.id FROM reached r JOIN shardhelm.tables t ON t.router::oid = r.oid WHERE t.group_id IS NOT NULL;

-- name: GetDomainDefault :one
-- Returns the default that a column gets from its domain, or an empty string.
SELECT coalesce(pg_get_expr(t.typdefaultbin, 0), '')::text
FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
WHERE a.attrelid = @oid::oid AND a.attname = (@name::text)::name;

-- name: ListOtherOwners :many
-- Returns a table's owner, unless that is the session's own role.
SELECT pg_get_userbyid(c.relowner)::text FROM pg_catalog.pg_class c
WHERE c.oid = @oid::oid AND c.relkind IN ('r', 'p') AND pg_get_userbyid(c.relowner) <> current_user;

-- name: DescribeCalls :many
-- Describes every function with a given name. Source is empty for a function written in C, and for one with a BEGIN ATOMIC
-- body, for which the catalog records the relations and functions that it uses instead.
SELECT p.proname::text AS name, (p.oid < 16384)::boolean AS builtin, p.provolatile::text AS volatility,
       p.proretset::boolean AS returns_set, (p.prokind = 'a')::boolean AS is_aggregate,
       coalesce(used.relations, '{}')::text[] AS relations, coalesce(used.schemas, '{}')::text[] AS relation_schemas,
       ARRAY(SELECT (SELECT f.proname FROM pg_catalog.pg_proc f WHERE f.oid = d.refobjid) FROM pg_catalog.pg_depend d
             WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.refclassid = 'pg_proc'::regclass)::text[] AS callees,
       (CASE WHEN l.lanname IN ('c', 'internal') OR p.oid < 16384 THEN '' ELSE p.prosrc END)::text AS source,
       (p.oid >= 16384 AND EXISTS (
            SELECT FROM shardhelm.shared_objects s
            WHERE shardhelm.find_object(s.kind, s.identity) IN (
                SELECT p.oid UNION ALL
                SELECT d.refobjid FROM pg_catalog.pg_depend d WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e')
       ))::boolean AS shared
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_language l ON l.oid = p.prolang CROSS JOIN LATERAL (
    SELECT array_agg(c.relname) AS relations, array_agg((SELECT n.nspname FROM pg_catalog.pg_namespace n WHERE n.oid = c.relnamespace)) AS schemas
    FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_class c ON c.oid = d.refobjid
    WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.refclassid = 'pg_class'::regclass
) used
WHERE p.proname = (@name::text)::name;

-- name: WorkersKnowTypes :one
-- Reports whether values of the named types mean the same on every worker. An OID, for example, does not.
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

-- name: ListTriggersAndRules :many
-- Lists the application's triggers and rules on some tables. Events is pg_trigger.tgtype; a rule counts as firing on inserts,
-- updates and deletes.
SELECT g.tgrelid::oid AS relation, g.tgname::text AS name, false AS is_rule, g.tgtype::integer AS events, (g.tgenabled <> 'D')::boolean AS enabled,
       (g.tgparentid <> 0)::boolean AS cloned, p.oid::oid AS function, n.nspname::text AS function_schema, p.proname::text AS function_name
FROM pg_catalog.pg_trigger g JOIN pg_catalog.pg_proc p ON p.oid = g.tgfoid JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
WHERE g.tgrelid = ANY (@oids::oid[]) AND NOT g.tgisinternal AND NOT starts_with(g.tgname, 'shardhelm_')
UNION ALL
SELECT w.ev_class, w.rulename::text, true, 28, true, false, 0, '', '' FROM pg_catalog.pg_rewrite w WHERE w.ev_class = ANY (@oids::oid[]);

-- name: FindPlainFunction :one
-- Finds the function with a given name and no arguments, in the first of some schemas that has one.
SELECT p.oid::oid AS oid, n.nspname::text AS schema
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
WHERE p.proname = (@name::text)::name AND p.pronargs = 0 AND n.nspname = ANY (@schemas::text[])
ORDER BY array_position(@schemas::text[], n.nspname::text) LIMIT 1;

-- name: ListColumnTraits :many
-- Lists a table's columns in order, each with the functions that its default calls. A column without a default has its
-- domain's.
SELECT a.attname::text AS name, (a.atttypid < 10000)::boolean AS builtin, (t.typcategory = 'D')::boolean AS is_time,
       (a.attgenerated <> '')::boolean AS generated,
       ARRAY(SELECT (SELECT p.proname FROM pg_catalog.pg_proc p WHERE p.oid = d.refobjid) FROM pg_catalog.pg_depend d
             WHERE d.classid = CASE WHEN f.oid IS NULL THEN 'pg_type'::regclass ELSE 'pg_attrdef'::regclass END
               AND d.objid = coalesce(f.oid, t.oid) AND d.refclassid = 'pg_proc'::regclass)::text[] AS default_calls
FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_catalog.pg_attrdef f ON f.adrelid = a.attrelid AND f.adnum = a.attnum
WHERE a.attrelid = @oid::oid AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum;

-- name: ListKeyActions :many
-- Lists the foreign keys of some templates, with their referential actions.
SELECT k.conname::text AS name, k.conrelid::oid AS template, k.confrelid::oid AS referenced,
       k.confdeltype::text AS on_delete, k.confupdtype::text AS on_update,
       ARRAY(SELECT a.attname FROM pg_catalog.pg_attribute a WHERE a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey))::text[] AS columns,
       ARRAY(SELECT a.attname FROM pg_catalog.pg_attribute a WHERE a.attrelid = k.confrelid AND a.attnum = ANY (k.confkey))::text[] AS referenced_columns,
       ARRAY(SELECT a.attname FROM pg_catalog.pg_attribute a
             WHERE a.attrelid = k.conrelid AND a.attnum = ANY (coalesce(k.confdelsetcols, k.conkey)))::text[] AS cleared_columns
FROM pg_catalog.pg_constraint k WHERE k.conrelid = ANY (@oids::oid[]) AND k.contype = 'f' ORDER BY k.oid;

-- name: FindBoundObject :one
-- Describes one object that would keep a local table from being dropped, or that a router in its place could not have. The
-- result is empty if there is none. Foreign keys onto the table count only if they are asked for.
SELECT coalesce(min(pg_describe_object(d.classid, d.objid, 0)), '')::text
FROM pg_catalog.pg_depend d
WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = @oid::oid AND (
    d.classid IN ('pg_rewrite'::regclass, 'pg_policy'::regclass, 'pg_publication_rel'::regclass, 'pg_proc'::regclass)
    OR d.classid = 'pg_class'::regclass AND d.deptype = 'n'
    OR @foreign_keys::boolean AND d.classid = 'pg_constraint'::regclass
       AND EXISTS (SELECT FROM pg_catalog.pg_constraint k WHERE k.oid = d.objid AND k.confrelid = d.refobjid)
    OR d.classid = 'pg_trigger'::regclass AND EXISTS (
        SELECT FROM pg_catalog.pg_trigger g
        WHERE g.oid = d.objid AND NOT g.tgisinternal AND (g.tgconstraint <> 0 OR g.tgoldtable IS NOT NULL OR g.tgnewtable IS NOT NULL)));

-- name: ListShapes :many
-- Lists the parts of tables' definitions that their shards must share. A part's version changes whenever its meaning does.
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
-- Lists the indexes of the tables with a given name in some schemas. It waits if a table that has the wanted index is locked.
SELECT n.nspname::text AS schema, x.relname::text AS name, i.indisvalid::boolean AS valid,
       (CASE WHEN x.relname = @wanted::text THEN pg_get_indexdef(x.oid) ELSE '' END)::text AS definition
FROM pg_catalog.pg_namespace n
JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = (@table_name::text)::name
JOIN pg_catalog.pg_index i ON i.indrelid = c.oid
JOIN pg_catalog.pg_class x ON x.oid = i.indexrelid
WHERE n.nspname = ANY (@schemas::text[]);

-- name: LastSequenceValue :many
-- Returns no row if nextval has never been called on the sequence.
SELECT drawn.value::bigint FROM (SELECT pg_sequence_last_value((@sequence::text)::regclass) AS value) drawn WHERE drawn.value IS NOT NULL;

-- name: SkipSequenceValues :exec
-- Makes sure that a sequence, if it still exists, next returns a value beyond the given one.
WITH drawn AS MATERIALIZED (
    SELECT s.seqrelid, s.seqincrement, nextval(s.seqrelid) AS upcoming FROM pg_catalog.pg_sequence s WHERE s.seqrelid = @oid::oid
)
SELECT CASE WHEN sign(d.upcoming::numeric - @used::bigint) = sign(d.seqincrement) THEN setval(d.seqrelid, d.upcoming, false)
            ELSE setval(d.seqrelid, @used::bigint) END
FROM drawn d;

-- name: SetTableParent :exec
UPDATE shardhelm.tables SET parent_id = nullif(@parent_id::integer, 0) WHERE id = @id;

-- name: ConstraintNameTaken :one
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_constraint k JOIN pg_catalog.pg_namespace n ON n.oid = k.connamespace
    WHERE k.conname = (@name::text)::name AND n.nspname = ANY (@schemas::text[]));

-- name: CanSetRole :one
SELECT pg_has_role((@member::text)::name, (@role::text)::name,
                   CASE WHEN current_setting('server_version_num')::integer < 160000 THEN 'MEMBER' ELSE 'SET' END)::boolean;

-- name: RoleMay :one
-- Reports whether a role has a privilege on a relation or on one of its columns. An empty privilege stands for owning it.
SELECT (CASE WHEN @privilege::text = '' THEN pg_has_role((@role::text)::name, c.relowner, 'USAGE')
             ELSE has_any_column_privilege((@role::text)::name, c.oid, @privilege::text) END)::boolean
FROM pg_catalog.pg_class c WHERE c.oid = @relation::oid;
