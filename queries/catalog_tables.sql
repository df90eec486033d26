-- Queries on a table's definition. They must run with search_path = pg_catalog, so that every name is printed with its schema.

-- name: FindRelation :one
SELECT c.oid::oid AS oid, c.relkind::text AS kind
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = @schema::text AND c.relname = @name::text;

-- name: DescribeTable :one
-- Comments are looked up directly, here and below: obj_description would be planned anew on every run.
SELECT n.nspname::text AS schema, c.relname::text AS name, c.relkind::text AS kind,
       (c.relpersistence = 'p')::boolean AS logged,
       pg_get_userbyid(c.relowner)::text AS owner,
       c.relreplident::text AS replica_identity,
       coalesce((SELECT ic.relname FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class ic ON ic.oid = i.indexrelid
                 WHERE i.indrelid = c.oid AND i.indisreplident), '')::text AS replica_index,
       coalesce((SELECT ic.relname FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class ic ON ic.oid = i.indexrelid
                 WHERE i.indrelid = c.oid AND i.indisclustered), '')::text AS clustered_index,
       c.relrowsecurity::boolean AS row_security,
       (c.reltoastrelid <> 0)::boolean AS toastable,
       (c.reloftype <> 0)::boolean AS typed,
       c.relfilenode::oid AS file_node,
       (c.relacl IS NOT NULL)::boolean AS has_grants,
       coalesce((SELECT am.amname FROM pg_catalog.pg_am am WHERE am.oid = c.relam), 'heap')::text AS access_method,
       (coalesce(c.reloptions, '{}') || ARRAY(
           SELECT 'toast.' || o FROM pg_catalog.pg_class toast, unnest(toast.reloptions) AS o WHERE toast.oid = c.reltoastrelid
       ))::text[] AS options,
       coalesce((SELECT s.spcname FROM pg_catalog.pg_tablespace s WHERE s.oid = c.reltablespace AND has_tablespace_privilege(s.oid, 'CREATE')), '')::text AS tablespace,
       coalesce(pg_get_partkeydef(c.oid), '')::text AS partition_key,
       coalesce(pg_get_expr(c.relpartbound, c.oid), '')::text AS partition_bound,
       coalesce((SELECT i.inhparent FROM pg_catalog.pg_inherits i WHERE i.inhrelid = c.oid AND c.relispartition), 0)::oid AS parent_oid,
       coalesce((SELECT description FROM pg_catalog.pg_description WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = 0), '')::text AS comment
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = @oid::oid;

-- name: SearchPathOf :one
SELECT shardhelm.search_path_of('pg_class', @oid::oid)::text[];

-- name: ListColumns :many
-- When pg_get_expr is given a relation, its time grows with the square of the number of columns. So it is given one only for a
-- generated column, whose expression is the only kind that can name other columns.
SELECT a.attnum::integer AS number, a.attname::text AS name,
       format_type(a.atttypid, a.atttypmod)::text AS type, a.atttypid::oid AS type_oid,
       (CASE WHEN a.attcollation <> t.typcollation THEN a.attcollation::regcollation::text ELSE '' END)::text AS collation,
       coalesce((SELECT NOT co.collisdeterministic FROM pg_catalog.pg_collation co WHERE co.oid = a.attcollation), false)::boolean AS loose_collation,
       a.attnotnull::boolean AS not_null,
       coalesce((SELECT jsonb_object_agg(k.conkey[1], k.conname) FROM pg_catalog.pg_constraint k
                 WHERE k.conrelid = @oid::oid AND k.contype = 'n') ->> a.attnum::text, '')::text AS not_null_name,
       coalesce(pg_get_expr(d.adbin, CASE WHEN a.attgenerated = '' THEN 0 ELSE d.adrelid END), '')::text AS expression,
       EXISTS (SELECT FROM pg_catalog.pg_depend dep
               WHERE dep.classid = 'pg_attrdef'::regclass AND dep.objid = d.oid
                 AND dep.refclassid = 'pg_class'::regclass AND dep.refobjid <> a.attrelid)::boolean AS uses_relation,
       a.attgenerated::text AS generated, a.attidentity::text AS identity,
       (CASE WHEN a.attstorage <> t.typstorage THEN a.attstorage::text ELSE '' END)::text AS storage,
       a.attcompression::text AS compression,
       coalesce(a.attstattarget, -1)::integer AS statistics,
       coalesce(a.attoptions, '{}')::text[] AS options,
       coalesce((SELECT description FROM pg_catalog.pg_description WHERE objoid = a.attrelid AND classoid = 'pg_class'::regclass AND objsubid = a.attnum), '')::text AS comment,
       -- A binary form is portable unless it holds an OID, or there is none.
       (SELECT e.typsend::oid <> 0 AND (e.oid < 10000 AND e.typname NOT LIKE 'reg%' OR e.typtype = 'e' AND e.oid = t.oid)
        FROM pg_catalog.pg_type e
        WHERE e.oid = CASE WHEN t.typcategory = 'A' AND t.typelem <> 0 THEN t.typelem ELSE t.oid END)::boolean AS portable_binary,
       a.xmin::text AS version
FROM pg_catalog.pg_attribute a
JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
WHERE a.attrelid = @oid::oid AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum;

-- name: ListConstraints :many
SELECT k.oid::oid AS oid, k.conname::text AS name, k.contype::text AS kind,
       pg_get_constraintdef(k.oid)::text AS definition,
       k.convalidated::boolean AS valid, k.condeferrable::boolean AS is_deferrable, k.connoinherit::boolean AS no_inherit,
       (k.conparentid <> 0 OR k.coninhcount > 0)::boolean AS inherited,
       (CASE WHEN k.contype <> 'f' THEN k.conindid ELSE 0 END)::oid AS index_oid,
       ARRAY(SELECT coalesce((SELECT a.attname FROM pg_catalog.pg_attribute a WHERE a.attrelid = k.conrelid AND a.attnum = k.conkey[i]), '')
             FROM generate_subscripts(k.conkey, 1) AS i ORDER BY i)::text[] AS columns,
       ARRAY(SELECT o.oprname FROM generate_subscripts(k.conexclop, 1) AS i
             JOIN pg_catalog.pg_operator o ON o.oid = k.conexclop[i] ORDER BY i)::text[] AS operators,
       coalesce(rn.nspname, '')::text AS referenced_schema, coalesce(rc.relname, '')::text AS referenced_name,
       (k.confrelid::regclass::text)::text AS referenced_text,
       ARRAY(SELECT a.attname FROM generate_subscripts(k.confkey, 1) AS i
             JOIN pg_catalog.pg_attribute a ON a.attrelid = k.confrelid AND a.attnum = k.confkey[i] ORDER BY i)::text[] AS referenced_columns,
       k.confdeltype::text AS on_delete, k.confupdtype::text AS on_update,
       ARRAY(SELECT a.attname FROM pg_catalog.pg_attribute a
             WHERE a.attrelid = k.conrelid AND a.attnum = ANY (coalesce(k.confdelsetcols, k.conkey)))::text[] AS cleared_columns,
       coalesce((SELECT ic.reloptions FROM pg_catalog.pg_class ic WHERE ic.oid = k.conindid AND k.contype IN ('p', 'u')), '{}')::text[] AS index_options,
       coalesce((SELECT description FROM pg_catalog.pg_description WHERE objoid = k.oid AND classoid = 'pg_constraint'::regclass AND objsubid = 0), '')::text AS comment
FROM pg_catalog.pg_constraint k
LEFT JOIN pg_catalog.pg_class rc ON rc.oid = k.confrelid
LEFT JOIN pg_catalog.pg_namespace rn ON rn.oid = rc.relnamespace
WHERE k.conrelid = @oid::oid AND (k.contype IN ('c', 'p', 'u', 'x', 'f') OR k.contype = 'n' AND (NOT k.convalidated OR k.connoinherit
        OR (SELECT true FROM pg_catalog.pg_description WHERE objoid = k.oid AND classoid = 'pg_constraint'::regclass AND objsubid = 0)))
  -- A foreign key onto a partitioned table has one more row for each partition.
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint whole WHERE whole.oid = k.conparentid AND whole.conrelid = k.conrelid)
ORDER BY k.oid;

-- name: ListIndexes :many
SELECT i.indexrelid::oid AS oid, ic.relname::text AS name, i.indisunique::boolean AS is_unique,
       i.indisvalid::boolean AS valid, i.indimmediate::boolean AS immediate,
       (i.indpred IS NOT NULL)::boolean AS partial, ic.relispartition::boolean AS inherited,
       substr(pg_get_indexdef(i.indexrelid), 1 + length(format('CREATE %sINDEX %I ON %s%s ',
           CASE WHEN i.indisunique THEN 'UNIQUE ' END, ic.relname,
           CASE WHEN ic.relkind = 'I' THEN 'ONLY ' END, i.indrelid::regclass)))::text AS body,
       -- The name is left empty for an expression, and for a column that is indexed with another collation than its own.
       ARRAY(SELECT coalesce((SELECT a.attname FROM pg_catalog.pg_attribute a
                              WHERE a.attrelid = i.indrelid AND a.attnum = i.indkey[p] AND a.attcollation = i.indcollation[p]), '')
             FROM generate_series(0, i.indnkeyatts - 1) AS p ORDER BY p)::text[] AS columns,
       -- This is the operator with which a B-tree compares each column. A domain over an enum has no operator that SQL can
       -- name.
       ARRAY(SELECT coalesce((SELECT format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname)
                              FROM pg_catalog.pg_opclass oc
                              JOIN pg_catalog.pg_amop m ON m.amopfamily = oc.opcfamily AND m.amopstrategy = 3 AND m.amopmethod = 403
                                   AND m.amoplefttype = oc.opcintype AND m.amoprighttype = oc.opcintype
                              JOIN pg_catalog.pg_operator o ON o.oid = m.amopopr
                              JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[p]
                              JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
                              WHERE oc.oid = i.indclass[p] AND NOT (t.typtype = 'd' AND t.typcategory = 'E')), '')
             FROM generate_series(0, i.indnkeyatts - 1) AS p ORDER BY p)::text[] AS equalities,
       ARRAY(SELECT coalesce(a.attstattarget, -1) FROM pg_catalog.pg_attribute a WHERE a.attrelid = i.indexrelid ORDER BY a.attnum)::integer[] AS statistics,
       coalesce((SELECT s.spcname FROM pg_catalog.pg_tablespace s WHERE s.oid = ic.reltablespace AND has_tablespace_privilege(s.oid, 'CREATE')), '')::text AS tablespace,
       coalesce((SELECT description FROM pg_catalog.pg_description WHERE objoid = i.indexrelid AND classoid = 'pg_class'::regclass AND objsubid = 0), '')::text AS comment
FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class ic ON ic.oid = i.indexrelid
WHERE i.indrelid = @oid::oid
ORDER BY i.indexrelid;

-- name: ListTriggers :many
SELECT g.tgname::text AS name, pg_get_triggerdef(g.oid)::text AS definition, (g.tgrelid::regclass::text)::text AS table_text,
       g.tgenabled::text AS firing, g.tgtype::integer AS type_bits,
       (g.tgconstraint <> 0)::boolean AS is_constraint,
       (g.tgoldtable IS NOT NULL OR g.tgnewtable IS NOT NULL)::boolean AS has_transition_table,
       (p.prosrc ILIKE '%tg\_table\_schema%' OR p.prosrc ILIKE '%tg\_relid%')::boolean AS reads_own_location,
       coalesce((SELECT description FROM pg_catalog.pg_description WHERE objoid = g.oid AND classoid = 'pg_trigger'::regclass AND objsubid = 0), '')::text AS comment
FROM pg_catalog.pg_trigger g JOIN pg_catalog.pg_proc p ON p.oid = g.tgfoid
WHERE g.tgrelid = @oid::oid AND NOT g.tgisinternal AND g.tgparentid = 0 AND p.pronamespace <> 'shardhelm'::regnamespace
ORDER BY g.tgname;

-- name: ListGrants :many
-- Lists a relation's privileges in the order in which they were granted, which is the order that pg_dump prints.
SELECT coalesce(pg_get_userbyid(nullif(g.grantee, 0)), '')::text AS grantee, g.privilege::text AS privilege,
       g.grantable::boolean AS grantable, g.column_name::text AS column_name
FROM (
    SELECT (aclexplode(c.relacl)).grantee AS grantee, (aclexplode(c.relacl)).privilege_type AS privilege,
           (aclexplode(c.relacl)).is_grantable AS grantable, ''::name AS column_name
    FROM pg_catalog.pg_class c WHERE c.oid = @oid::oid
    UNION ALL
    SELECT (aclexplode(a.attacl)).grantee, (aclexplode(a.attacl)).privilege_type, (aclexplode(a.attacl)).is_grantable, a.attname
    FROM pg_catalog.pg_attribute a WHERE a.attrelid = @oid::oid AND NOT a.attisdropped
) g;

-- name: ListOwnedSequences :many
SELECT c.oid::oid AS oid, n.nspname::text AS schema, c.relname::text AS name, a.attname::text AS column_name,
       (d.deptype = 'i')::boolean AS is_identity, (c.relacl IS NOT NULL)::boolean AS has_grants,
       s.seqstart::bigint AS start, s.seqincrement::bigint AS increment, s.seqmin::bigint AS min, s.seqmax::bigint AS max,
       s.seqcache::bigint AS cache, s.seqcycle::boolean AS cycles,
       coalesce((SELECT description FROM pg_catalog.pg_description WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = 0), '')::text AS comment
FROM pg_catalog.pg_depend d
JOIN pg_catalog.pg_sequence s ON s.seqrelid = d.objid
JOIN pg_catalog.pg_class c ON c.oid = s.seqrelid
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
WHERE d.classid = 'pg_class'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid = @oid::oid AND d.deptype IN ('a', 'i')
ORDER BY c.oid;

-- name: ListDependents :many
-- Lists the objects that depend on a table, its row type or its identity sequences, and are not part of the table.
SELECT DISTINCT d.classid::regclass::text AS catalog,
       (d.refclassid = 'pg_class'::regclass AND d.refobjid = c.oid)::boolean AS on_table,
       coalesce(v.oid, k.conrelid, d.objid)::oid AS oid,
       coalesce(v.relkind::text, k.contype::text, '')::text AS kind,
       coalesce(k.conname, '')::text AS constraint_name,
       (CASE WHEN v.oid IS NULL THEN (pg_identify_object(d.classid, d.objid, d.objsubid)).type
             ELSE (pg_identify_object('pg_class'::regclass, v.oid, 0)).type END)::text AS object_type,
       (CASE WHEN v.oid IS NULL THEN (pg_identify_object(d.classid, d.objid, d.objsubid)).identity
             ELSE v.oid::regclass::text END)::text AS identity
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_type t ON t.oid = c.reltype
CROSS JOIN LATERAL (
    SELECT * FROM pg_catalog.pg_depend r WHERE r.refclassid = 'pg_class'::regclass AND r.refobjid = ANY (c.oid || ARRAY(
        SELECT q.objid FROM pg_catalog.pg_depend q JOIN pg_catalog.pg_sequence s ON s.seqrelid = q.objid
        WHERE q.classid = 'pg_class'::regclass AND q.refclassid = 'pg_class'::regclass AND q.refobjid = c.oid AND q.deptype = 'i'))
    UNION ALL
    SELECT * FROM pg_catalog.pg_depend r WHERE r.refclassid = 'pg_type'::regclass AND r.refobjid = ANY (ARRAY[t.oid, t.typarray])
    OFFSET 0 -- or the planner may read all of pg_depend
) d
LEFT JOIN pg_catalog.pg_rewrite w ON d.classid = 'pg_rewrite'::regclass AND w.oid = d.objid AND w.rulename = '_RETURN'
LEFT JOIN pg_catalog.pg_class v ON v.oid = w.ev_class
LEFT JOIN pg_catalog.pg_constraint k ON d.classid = 'pg_constraint'::regclass AND k.oid = d.objid
WHERE c.oid = @oid::oid AND d.deptype NOT IN ('i', 'S') AND k.conrelid IS DISTINCT FROM c.oid AND coalesce(k.conparentid, 0) = 0
  AND d.classid <> 'pg_publication_rel'::regclass
  AND NOT (d.classid = 'pg_class'::regclass AND d.deptype = 'a')
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits i WHERE d.classid = 'pg_class'::regclass AND i.inhrelid = d.objid AND i.inhparent = c.oid)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_attrdef a WHERE d.classid = 'pg_attrdef'::regclass AND a.oid = d.objid AND a.adrelid = c.oid)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger g WHERE d.classid = 'pg_trigger'::regclass AND g.oid = d.objid AND g.tgrelid = c.oid)
ORDER BY 7, 2;

-- name: ListPublications :many
-- Lists the other publications that publish a table's changes.
SELECT p.pubname::text AS name, EXISTS (
    SELECT FROM pg_catalog.pg_publication_rel r WHERE r.prpubid = p.oid AND r.prrelid = c.oid
)::boolean AS by_name
FROM pg_catalog.pg_publication p, pg_catalog.pg_class c
WHERE c.oid = @oid::oid AND NOT starts_with(p.pubname, 'shardhelm_') AND (p.puballtables
    OR EXISTS (SELECT FROM pg_catalog.pg_publication_rel r WHERE r.prpubid = p.oid AND r.prrelid = c.oid)
    OR EXISTS (SELECT FROM pg_catalog.pg_publication_namespace s WHERE s.pnpubid = p.oid AND s.pnnspid = c.relnamespace))
ORDER BY 1;

-- name: DescribeTableContext :one
SELECT ARRAY(SELECT i.inhparent::regclass::text FROM pg_catalog.pg_inherits i WHERE i.inhrelid = c.oid ORDER BY 1)::text[] AS parents,
       ARRAY(SELECT i.inhrelid::regclass::text FROM pg_catalog.pg_inherits i WHERE i.inhparent = c.oid ORDER BY 1)::text[] AS children,
       c.relispartition::boolean AS is_partition,
       EXISTS (SELECT FROM pg_catalog.pg_subscription_rel s WHERE s.srrelid = c.oid)::boolean AS subscribed,
       coalesce((SELECT e.extname FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid
                 WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'), '')::text AS extension,
       pg_has_role(c.relowner, 'USAGE')::boolean AS owned,
       -- Giving a table to a role takes the right to become that role, which PostgreSQL 16 lets a membership withhold.
       pg_has_role(c.relowner, CASE WHEN current_setting('server_version_num')::integer < 160000 THEN 'MEMBER' ELSE 'SET' END)::boolean AS can_give,
       has_schema_privilege(c.relnamespace, 'CREATE')::boolean AS can_create_beside
FROM pg_catalog.pg_class c WHERE c.oid = @oid::oid;

-- name: DescribeView :one
SELECT n.nspname::text AS schema, c.relname::text AS name, pg_get_userbyid(c.relowner)::text AS owner,
       pg_get_viewdef(c.oid)::text AS query, coalesce(c.reloptions, '{}')::text[] AS options,
       shardhelm.search_path_of('pg_class', c.oid)::text[] AS search_path,
       pg_has_role(c.relowner, 'USAGE')::boolean AS owned,
       has_schema_privilege(c.relnamespace, 'CREATE')::boolean AS can_create_beside
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = @oid::oid;

-- name: MeasureTable :one
SELECT shardhelm.size_of(c.oid)::bigint AS bytes,
       (CASE WHEN c.reltuples >= 0 THEN greatest(c.reltuples, pg_stat_get_live_tuples(c.oid))
             ELSE pg_stat_get_live_tuples(c.oid) END)::bigint AS estimated_rows
FROM pg_catalog.pg_class c WHERE c.oid = @oid::oid;

-- name: ListApplicationTables :many
SELECT c.oid::oid AS oid, n.nspname::text AS schema, c.relname::text AS name, count(*) OVER () AS total
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
  AND n.nspname NOT IN ('pg_catalog', 'information_schema', 'shardhelm') AND NOT starts_with(n.nspname, 'shardhelm_')
  AND strpos(c.relname, '_shardhelm_old_') = 0
  AND strpos(lower(n.nspname || '.' || c.relname), lower(@search::text)) > 0
ORDER BY n.nspname, c.relname
LIMIT @max_rows OFFSET @skip_rows;

-- name: ListColumnNames :many
-- Unlike ListColumns, this does not wait for a locked table.
SELECT a.attname::text AS name, format_type(a.atttypid, a.atttypmod)::text AS type, a.atttypid::oid AS type_oid,
       a.attnotnull::boolean AS not_null
FROM pg_catalog.pg_attribute a WHERE a.attrelid = @oid::oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum;

-- name: ListPartitions :many
SELECT i.inhrelid::oid FROM pg_catalog.pg_inherits i JOIN pg_catalog.pg_class c ON c.oid = i.inhrelid
WHERE i.inhparent = @oid::oid AND c.relispartition ORDER BY c.relname;

-- name: ListPartNames :many
-- Lists a table's constraints and indexes with their columns. Unlike reading their definitions, this does not wait for a locked
-- table.
SELECT part.name::text AS name, part.kind::text AS kind, part.valid::boolean AS valid,
       ARRAY(SELECT coalesce((SELECT a.attname FROM pg_catalog.pg_attribute a WHERE a.attrelid = @oid::oid AND a.attnum = part.numbers[i]), 'an expression')
             FROM generate_subscripts(part.numbers, 1) AS i ORDER BY i)::text[] AS columns
FROM (
    SELECT k.conname AS name, k.convalidated AS valid, k.conkey AS numbers,
           CASE k.contype WHEN 'p' THEN 'primary key' WHEN 'u' THEN 'unique' WHEN 'c' THEN 'check' WHEN 'x' THEN 'exclusion'
                ELSE 'foreign key to ' || (SELECT quote_ident(r.relname) FROM pg_catalog.pg_class r WHERE r.oid = k.confrelid) END AS kind
    FROM pg_catalog.pg_constraint k WHERE k.conrelid = @oid::oid AND k.contype IN ('p', 'u', 'c', 'x', 'f')
    UNION ALL
    SELECT c.relname, i.indisvalid, i.indkey::smallint[], CASE WHEN i.indisunique THEN 'unique index' ELSE 'index' END
    FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
    WHERE i.indrelid = @oid::oid AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint k WHERE k.conrelid = i.indrelid AND k.conindid = i.indexrelid AND k.contype <> 'f')
) part ORDER BY 1;
