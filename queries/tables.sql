-- name: NumberSchema :one
WITH known AS (
    SELECT s.id FROM shardhelm.schemas s WHERE s.name = @name::text
), added AS (
    INSERT INTO shardhelm.schemas (name) SELECT @name::text WHERE NOT EXISTS (SELECT FROM known)
    ON CONFLICT (name) DO UPDATE SET name = excluded.name
    RETURNING id
)
SELECT id FROM known UNION ALL SELECT id FROM added;

-- name: RenameSchema :exec
WITH moved_aside AS (
    UPDATE shardhelm.schemas s SET name = 'shardhelm_former_' || s.id WHERE s.name = @new_name::text RETURNING 1
)
UPDATE shardhelm.schemas s SET name = @new_name::text
WHERE s.name = @old_name::text AND (SELECT count(*) FROM moved_aside) >= 0;

-- name: ListTables :many
SELECT t.id, t.schema_id, s.name AS schema_name, t.name, coalesce(t.group_id, 0)::integer AS group_id, t.key_column, t.job_id,
       coalesce(t.parent_id, 0)::integer AS parent_id, t.partitioned,
       coalesce(g.key_type, '')::text AS key_type, coalesce(g.shard_count, 0)::integer AS shard_count,
       coalesce(t.router::oid, 0)::oid AS router_oid,
       coalesce((SELECT n.nspname FROM pg_catalog.pg_namespace n
                 WHERE n.oid = (SELECT c.relnamespace FROM pg_catalog.pg_class c WHERE c.oid = t.old_table)), '')::text AS old_schema,
       coalesce((SELECT c.relname FROM pg_catalog.pg_class c WHERE c.oid = t.old_table), '')::text AS old_name
FROM shardhelm.tables t
JOIN shardhelm.schemas s ON s.id = t.schema_id
LEFT JOIN shardhelm.groups g ON g.id = t.group_id
ORDER BY s.name, t.name;

-- name: InsertTable :one
INSERT INTO shardhelm.tables (schema_id, name, group_id, key_column, job_id, parent_id, partitioned)
VALUES (@schema_id, @name, nullif(@group_id::integer, 0), @key_column, @job_id, nullif(@parent_id::integer, 0), @partitioned)
RETURNING id;

-- name: ActivateTable :exec
UPDATE shardhelm.tables SET router = (@router::text)::regclass, old_table = nullif(@old_table::oid, 0)::regclass WHERE id = @id;

-- name: UpdateTable :exec
UPDATE shardhelm.tables SET schema_id = $2, name = $3, key_column = $4 WHERE id = $1;

-- name: DeleteTable :exec
DELETE FROM shardhelm.tables WHERE id = $1;
