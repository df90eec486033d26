-- name: ReadClock :one
SELECT clock_timestamp()::timestamptz;

-- name: ListClaimsSince :many
-- Lists the exclusive claims that jobs have held at any time since a given moment.
SELECT id, exclusive_claims FROM shardhelm.jobs
WHERE started_at IS NOT NULL AND (ended_at IS NULL OR ended_at >= @since::timestamptz) ORDER BY id;

-- name: ListCopyReferrers :many
-- Lists the foreign keys that reference a table. The condition joins a referencing row s to its referenced row c.
SELECT (k.conrelid::regclass::text)::text AS referrer,
       array_agg(a.attname ORDER BY i)::text[] AS referenced_columns,
       string_agg(format('c.%I OPERATOR(%s.%s) s.%I', a.attname, o.oprnamespace::regnamespace, o.oprname, own.attname), ' AND ')::text AS condition
FROM pg_catalog.pg_constraint k
CROSS JOIN generate_subscripts(k.conkey, 1) AS i
JOIN pg_catalog.pg_attribute a ON a.attrelid = k.confrelid AND a.attnum = k.confkey[i]
JOIN pg_catalog.pg_attribute own ON own.attrelid = k.conrelid AND own.attnum = k.conkey[i]
JOIN pg_catalog.pg_operator o ON o.oid = k.conpfeqop[i]
WHERE k.confrelid = (@name::text)::regclass AND k.conparentid = 0
GROUP BY k.oid, k.conrelid ORDER BY k.oid;
