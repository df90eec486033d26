-- name: ListRouterStatistics :many
-- Returns the planner's row estimate for each router, and whether any of its partitions has never been analyzed.
SELECT t.id, greatest(router.reltuples, 0)::bigint AS planner_rows,
       (router.oid IN (SELECT pg_partition_root(leaf.oid)::oid FROM pg_catalog.pg_class leaf
                       WHERE leaf.relkind = 'f' AND leaf.relispartition AND leaf.reltuples < 0))::boolean AS unanalyzed
FROM shardhelm.tables t JOIN pg_catalog.pg_class router ON router.oid = t.router::oid
WHERE t.group_id IS NOT NULL AND t.parent_id IS NULL;

-- name: BlocksAnyone :one
SELECT EXISTS (
    SELECT FROM pg_catalog.pg_locks l WHERE NOT l.granted AND @pid::integer = ANY (pg_blocking_pids(l.pid))
)::boolean;

-- name: ListUnanalyzedRouters :many
-- This runs on a routing worker, which has no metadata on its routers, so it finds them in the catalog.
SELECT DISTINCT n.nspname::text AS schema, router.relname::text AS name
FROM pg_catalog.pg_class leaf
JOIN pg_catalog.pg_class router ON router.oid = pg_partition_root(leaf.oid)::oid
JOIN pg_catalog.pg_namespace n ON n.oid = router.relnamespace
WHERE leaf.relkind = 'f' AND leaf.relispartition AND leaf.reltuples < 0;
