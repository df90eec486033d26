-- Advisory locks are taken by name. The prefix keeps their keys apart from those of an application's locks.

-- name: LockUntilCommit :exec
SELECT pg_advisory_xact_lock(hashtextextended('shardhelm ' || @name::text, 0));

-- name: TryShareUntilCommit :one
SELECT pg_try_advisory_xact_lock_shared(hashtextextended('shardhelm ' || @name::text, 0))::boolean;

-- name: TryLock :one
SELECT pg_try_advisory_lock(hashtextextended('shardhelm ' || @name::text, 0))::boolean;

-- name: Unlock :exec
SELECT pg_advisory_unlock(hashtextextended('shardhelm ' || @name::text, 0));

-- name: AnyWaits :one
-- Reports whether one of the sessions waits for a lock. It is far cheaper than ListWaits, because it does not read pg_locks.
SELECT EXISTS (SELECT FROM pg_stat_get_backend_idset() AS backend
               WHERE pg_stat_get_backend_pid(backend) = ANY (@pids::integer[]) AND pg_stat_get_backend_wait_event_type(backend) = 'Lock');

-- name: ListWaits :many
-- Lists the sessions that block the given sessions, or block the link sessions with the given names.
SELECT w.pid::integer AS pid,
       coalesce(l.relation::regclass::text, '')::text AS relation,
       coalesce((SELECT c.relkind IN ('r', 'p') FROM pg_catalog.pg_class c WHERE c.oid = l.relation), false)::boolean AS is_table,
       coalesce(l.mode, '')::text AS mode,
       blocker::integer AS blocker_pid,
       coalesce(b.usename, '')::text AS blocker_role,
       coalesce(b.application_name, '')::text AS blocker_application,
       coalesce(b.state, '')::text AS blocker_state,
       coalesce(b.query, '')::text AS blocker_query,
       coalesce(extract(epoch FROM clock_timestamp() - b.xact_start), 0)::float8 AS blocker_seconds,
       coalesce(extract(epoch FROM b.xact_start) * 1000000, 0)::bigint AS blocker_began,
       (pg_blocking_pids(blocker::integer) && @pids::integer[])::boolean AS deadlock
FROM pg_catalog.pg_stat_activity w
CROSS JOIN LATERAL unnest(pg_blocking_pids(w.pid)) AS blocker
LEFT JOIN pg_catalog.pg_stat_activity b ON b.pid = blocker
LEFT JOIN pg_catalog.pg_locks l ON l.pid = w.pid AND NOT l.granted
WHERE (w.pid = ANY (@pids::integer[]) AND w.wait_event_type = 'Lock' OR w.application_name = ANY (@link_names::text[]))
  AND blocker <> ALL (@pids::integer[]);

-- name: ListOwnLocks :many
-- Lists the session's own locks on relations and other objects. For a lock on an index, it also returns the index's table.
SELECT coalesce(l.relation, l.objid)::oid AS oid, l.mode::text AS mode,
       coalesce(i.indrelid, 0)::oid AS indexed_table
FROM pg_catalog.pg_locks l
LEFT JOIN pg_catalog.pg_index i ON i.indexrelid = l.relation
WHERE l.pid = pg_backend_pid() AND l.locktype IN ('relation', 'object') AND coalesce(l.relation, l.objid) >= 16384;

-- name: EndFormerSessions :exec
-- Terminates those sessions of a job whose application_name ends in a lower generation, and waits until they have exited.
SELECT pg_terminate_backend(a.pid, 10000) FROM pg_catalog.pg_stat_activity a
WHERE CASE WHEN a.usename = session_user AND starts_with(a.application_name, @prefix::text)
           THEN substr(a.application_name, length(@prefix::text) + 1)::bigint < @generation::bigint END;

-- name: SessionIsWorking :one
SELECT EXISTS (SELECT FROM pg_catalog.pg_stat_activity WHERE pid = @pid::integer AND wait_event_type IS DISTINCT FROM 'Client')::boolean;
