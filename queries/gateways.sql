-- name: GetGatewayLinkAddress :one
SELECT link_address FROM shardhelm.gateway_switch;

-- name: SetGatewayLinkAddress :exec
UPDATE shardhelm.gateway_switch SET link_address = $1;

-- name: RenewGateway :exec
INSERT INTO shardhelm.gateways (id, address, link_address, certificate, started_at, expires_at, activity)
VALUES (@id, @address, @link_address, @certificate, @started_at, now() + make_interval(secs => @lease_seconds::float8), @activity)
ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at, activity = excluded.activity;

-- name: SetGatewayPoolWaits :exec
UPDATE shardhelm.gateways SET pool_waits = $2 WHERE id = $1;

-- name: AcknowledgeJobs :exec
UPDATE shardhelm.gateways SET acknowledged = $2 WHERE id = $1;

-- name: ListGatewaysUnaware :many
SELECT address FROM shardhelm.gateways WHERE expires_at > now() AND NOT (sqlc.arg(run)::text = ANY (acknowledged)) ORDER BY address;

-- name: ListRunningClaims :many
SELECT id, epoch, exclusive_claims FROM shardhelm.jobs WHERE ended_at IS NULL AND state <> 'queued' ORDER BY id;

-- name: SetGatewayStatements :exec
INSERT INTO shardhelm.gateway_statements (gateway_id, statements) VALUES ($1, $2) ON CONFLICT (gateway_id) DO UPDATE SET statements = excluded.statements;

-- name: ListGatewayStatements :many
SELECT s.statements FROM shardhelm.gateway_statements s JOIN shardhelm.gateways g ON g.id = s.gateway_id WHERE g.expires_at > now();

-- name: DeleteGateway :exec
-- It also clears away the rows of gateways that were killed.
DELETE FROM shardhelm.gateways WHERE id = $1 OR expires_at < now() - interval '1 hour';

-- name: ListGateways :many
SELECT * FROM shardhelm.gateways WHERE expires_at > now() ORDER BY address, id;

-- name: ListGatewayPeers :many
SELECT id, link_address, certificate FROM shardhelm.gateways;

-- name: DescribeRelations :one
SELECT shardhelm_gateway.describe(@relations::oid[], @calls::boolean, @deletes::boolean)::json;

-- name: ListSchemaNumbers :many
SELECT id, name FROM shardhelm.schemas;

-- name: GetCatalogVersion :one
-- The version changes with any catalog row that a gateway's map is made from.
SELECT getdatabaseencoding()::text AS encoding, concat_ws('/',
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_class WHERE oid >= 16384 AND relpersistence <> 't'),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_proc WHERE oid >= 16384),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_operator WHERE oid >= 16384),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_rewrite WHERE oid >= 16384),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_policy),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_trigger),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_cast),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_attrdef),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_auth_members),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_'),
    (SELECT sum(hashtext(concat(oid, rolname, rolsuper, rolinherit))) FROM pg_catalog.pg_roles),
    (SELECT sum(a.xmin::text::bigint) FROM shardhelm.tables t JOIN pg_catalog.pg_attribute a ON a.attrelid = t.router::oid),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM shardhelm.tables),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM shardhelm.placements),
    (SELECT count(*) || ':' || sum(xmin::text::bigint) FROM shardhelm.shared_objects))::text AS version;

-- name: ListFunctionTraits :many
-- Lists what holds for all functions of one name in one schema. "shared" says that every worker has them, and that every role may call them.
SELECT n.nspname::text AS schema, p.proname::text AS name,
       bool_or(p.provolatile = 'v')::boolean AS volatile, bool_and(p.provolatile = 'i')::boolean AS immutable,
       bool_and(p.prokind = 'f' AND NOT p.proretset)::boolean AS scalar,
       bool_and(NOT p.prosecdef AND 'regclass'::regtype <> ALL (p.proargtypes)
           AND (p.proacl IS NULL OR EXISTS (SELECT FROM aclexplode(p.proacl) a WHERE a.grantee = 0))
           AND (p.oid < 16384 OR EXISTS (
               SELECT FROM shardhelm.shared_objects s
               WHERE s.kind = 'function' AND s.identity = p.oid::regprocedure::text
                  OR s.kind = 'extension' AND s.identity = (
                      SELECT quote_ident(e.extname) FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid
                      WHERE d.classid = 'pg_proc'::regclass AND d.objid = p.oid AND d.deptype = 'e'))))::boolean AS shared
FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
GROUP BY 1, 2;

-- name: ListApplicationOperators :many
-- Lists the operators that neither PostgreSQL nor an extension has brought, and those that call a volatile function.
SELECT DISTINCT n.nspname::text AS schema, o.oprname::text AS name
FROM pg_catalog.pg_operator o JOIN pg_catalog.pg_namespace n ON n.oid = o.oprnamespace JOIN pg_catalog.pg_proc p ON p.oid = o.oprcode
WHERE o.oid >= 16384 AND (p.provolatile = 'v' OR NOT EXISTS (
    SELECT FROM pg_catalog.pg_depend d WHERE d.classid = 'pg_operator'::regclass AND d.objid = o.oid AND d.deptype = 'e'));

-- name: ListSharedTypes :many
-- Lists the types that mean the same on every worker, with their arrays. Those that name an object by its OID do not.
-- "portable" says that the binary form does too, which it does not if it holds the OID of an element's or a field's type.
SELECT t.oid, n.nspname::text AS schema, t.typname::text AS name,
       (t.oid < 10000 OR t.oid = base.oid AND (t.typtype IN ('b', 'e') OR t.typtype = 'd' AND t.typbasetype < 10000))::boolean AS portable
FROM pg_catalog.pg_type base
JOIN pg_catalog.pg_type t ON t.oid = ANY (ARRAY[base.oid, base.typarray]) JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace
WHERE base.typarray <> 0 AND t.oid NOT IN (SELECT oid FROM shardhelm.types_with_own_casts) AND CASE
    WHEN base.oid < 10000 THEN base.typtype NOT IN ('c', 'p') AND base.typname !~ '^(reg|aclitem)'
    ELSE EXISTS (
        SELECT FROM shardhelm.shared_objects s
        WHERE s.kind = 'type' AND s.identity = base.oid::regtype::text
           OR s.kind = 'extension' AND s.identity = (
               SELECT quote_ident(e.extname) FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid
               WHERE d.classid = 'pg_type'::regclass AND d.objid = base.oid AND d.deptype = 'e')) END;

-- name: ListPlainRelations :many
-- Lists the names under which every relation can be read without calling a volatile function or locking a row.
-- pg_depend omits built-in functions, so the trees of views and policies are searched.
WITH RECURSIVE trees AS (
    SELECT 'pg_rewrite'::regclass AS catalog, oid, ev_class AS relation, ev_action::text AS tree FROM pg_catalog.pg_rewrite WHERE oid >= 16384 AND ev_type = '1'
    UNION ALL
    SELECT 'pg_policy'::regclass, oid, polrelid, polqual::text FROM pg_catalog.pg_policy
), active (relation) AS (
    SELECT t.relation FROM trees t
    WHERE strpos(t.tree, ':hasForUpdate true') > 0 OR EXISTS (
        SELECT FROM pg_catalog.pg_proc p
        WHERE p.provolatile = 'v' AND p.oid = ANY (ARRAY(SELECT (regexp_matches(t.tree, 'funcid (\d+)', 'g'))[1]::oid)))
    UNION
    SELECT t.relation FROM active a
    JOIN pg_catalog.pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = a.relation
    JOIN trees t ON t.catalog = d.classid AND t.oid = d.objid
)
SELECT c.relname::text FROM pg_catalog.pg_class c LEFT JOIN active a ON a.relation = c.oid
WHERE c.relkind NOT IN ('i', 'I', 't', 'c') AND c.relpersistence <> 't'
GROUP BY 1 HAVING count(a.relation) = 0;

-- name: ListTablesLockedByCode :many
-- Lists the tables whose rows a function, a view or a rule may lock FOR UPDATE. A function that builds such SQL may lock any table.
WITH RECURSIVE bodies AS MATERIALIZED (
    SELECT lower(p.prosrc) AS body FROM pg_catalog.pg_proc p WHERE p.oid >= 16384 AND p.prosrc ~* '\mfor\s+update\M'
), locked (oid) AS (
    SELECT c.oid FROM bodies b
    JOIN pg_catalog.pg_class c ON c.oid >= 16384 AND c.relkind IN ('r', 'p', 'v') AND (strpos(b.body, lower(c.relname)) > 0 OR b.body ~ '\mexecute\M')
    UNION
    SELECT d.refobjid FROM pg_catalog.pg_depend d WHERE d.refclassid = 'pg_class'::regclass AND (d.classid, d.objid) IN (
        SELECT 'pg_rewrite'::regclass, w.oid FROM pg_catalog.pg_rewrite w WHERE w.oid >= 16384 AND strpos(w.ev_action::text, ':hasForUpdate true') > 0
        UNION ALL
        SELECT 'pg_proc'::regclass, p.oid FROM pg_catalog.pg_proc p WHERE p.oid >= 16384 AND strpos(p.prosqlbody::text, ':hasForUpdate true') > 0)
    UNION
    SELECT below.oid FROM locked l, LATERAL (
        SELECT i.inhrelid AS oid FROM pg_catalog.pg_inherits i WHERE i.inhparent = l.oid
        UNION ALL
        SELECT d.refobjid FROM pg_catalog.pg_rewrite w
        JOIN pg_catalog.pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = w.oid AND d.refclassid = 'pg_class'::regclass
        WHERE w.ev_class = l.oid) below
)
SELECT DISTINCT c.relname::text FROM locked l JOIN pg_catalog.pg_class c ON c.oid = l.oid;

-- name: ListShardedTables :many
-- Lists the tables that have been cut over. It takes no lock on any of them.
SELECT t.id, coalesce(t.parent_id, 0)::integer AS parent_id, c.oid, n.nspname::text AS schema, c.relname::text AS name, t.schema_id,
       coalesce(t.group_id, 0)::integer AS group_id, t.key_column,
       coalesce((SELECT a.atttypid FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attname = t.key_column
                 AND (a.atttypmod < 0 OR a.atttypid = 'varchar'::regtype)), 0)::oid AS key_type,
       shardhelm_gateway.table_version(c.oid)::text AS version, (c.relrowsecurity OR c.relhasrules)::boolean AS has_policies_or_rules,
       EXISTS (SELECT FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid
               AND ARRAY[a.atttypid, c.reltype] && ARRAY(SELECT oid FROM shardhelm.types_with_own_casts))::boolean AS has_own_casts,
       ARRAY(SELECT p.worker_id FROM shardhelm.placements p WHERE p.group_id = t.group_id ORDER BY p.shard_index)::integer[] AS workers,
       (SELECT coalesce(json_agg(json_build_object('name', g.tgname, 'type', g.tgtype) ORDER BY g.tgname), '[]')
        FROM pg_catalog.pg_trigger g JOIN pg_catalog.pg_proc p ON p.oid = g.tgfoid
        WHERE g.tgrelid = c.oid AND g.tgenabled <> 'D' AND p.pronamespace <> 'shardhelm'::regnamespace
          AND g.tgfoid <> 'pg_catalog.unique_key_recheck'::regproc)::json AS triggers,
       (SELECT json_agg(json_build_object(
            'name', a.attname,
            'default', CASE
                WHEN a.attgenerated <> '' THEN ''
                WHEN a.attidentity <> '' THEN format('shardhelm_gateway.next_identity(%L)', shardhelm.identity_sequence(t.id, a.attname))
                -- By its OID, a sequence is found even while it is renamed.
                WHEN pg_get_expr(f.adbin, 0) ~ '^nextval\(''[^'']*''::regclass\)$' THEN format('pg_catalog.nextval(%L)', (
                    SELECT min(d.refobjid::bigint) FROM pg_catalog.pg_depend d
                    WHERE d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid AND d.deptype = 'n' AND d.refobjid <> c.oid))
                ELSE coalesce(pg_get_expr(coalesce(f.adbin, y.typdefaultbin), 0), '') END,
            'indexed', EXISTS (
                SELECT FROM pg_catalog.pg_namespace tn JOIN pg_catalog.pg_class tc ON tc.relnamespace = tn.oid AND tc.relname = t.name::name
                JOIN pg_catalog.pg_index i ON i.indrelid = tc.oid AND i.indpred IS NULL
                JOIN pg_catalog.pg_attribute ta ON ta.attrelid = tc.oid AND ta.attname = a.attname
                WHERE tn.nspname = ('shardhelm_template_' || t.schema_id)::name
                  AND (i.indkey[0] = ta.attnum OR i.indisprimary AND ta.attnum = ANY (i.indkey)))) ORDER BY a.attnum)
        FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type y ON y.oid = a.atttypid
        LEFT JOIN pg_catalog.pg_attrdef f ON f.adrelid = a.attrelid AND f.adnum = a.attnum
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)::json AS columns
FROM shardhelm.tables t JOIN pg_catalog.pg_class c ON c.oid = t.router::oid JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace;

-- name: InspectRelations :one
SELECT shardhelm_gateway.inspect(sqlc.arg(relations)::oid[]::regclass[])::json;

-- name: ListLockWaits :many
-- Lists the sessions that wait for a lock or belong to a link or a job. It reads only what every role may see.
SELECT a.pid::integer AS pid, coalesce(a.usename, '')::text AS role, coalesce(a.application_name, '')::text AS application,
       coalesce(extract(epoch FROM l.waitstart) * 1000000, 0)::bigint AS wait_start,
       (CASE WHEN l.pid IS NULL THEN '{}' ELSE pg_blocking_pids(a.pid) END)::integer[] AS blockers
FROM pg_catalog.pg_stat_activity a LEFT JOIN pg_catalog.pg_locks l ON l.pid = a.pid AND NOT l.granted
WHERE a.datname = current_database() AND (l.pid IS NOT NULL OR starts_with(a.application_name, 'shardhelm'));
