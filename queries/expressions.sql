-- Queries on which operators and functions the expressions in a definition call. None of them waits for a locked table.

-- name: ListExpressions :many
-- Lists the parts of tables and views that hold an expression, each with the operators and functions that it calls, except
-- built-in ones.
SELECT c.oid::oid AS oid, part.kind::text AS kind, part.name::text AS name,
       ARRAY(SELECT called FROM regexp_matches(part.tree, ':(?:opno|funcid) \d+|:opnos \(o[ \d]+', 'g') AS found, regexp_split_to_table(found[1], ' ') AS called
             WHERE called ~ '^\d{5,}$' AND called::bigint >= 16384 ORDER BY 1)::text[] AS bindings,
       shardhelm.compares_as_text(part.tree)::boolean AS compares_as_text,
       shardhelm.count_text_comparisons(part.tree, '(?:DISTINCTEXPR|NULLIFEXPR)')::integer AS implicit_casts
FROM pg_catalog.pg_class c, LATERAL (
    SELECT 'constraint' AS kind, k.conname AS name, k.conbin::text AS tree FROM pg_catalog.pg_constraint k WHERE k.conrelid = c.oid
    UNION ALL
    SELECT 'index', (SELECT x.relname FROM pg_catalog.pg_class x WHERE x.oid = i.indexrelid), nullif(concat(i.indexprs, i.indpred), '')
    FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid
    UNION ALL
    SELECT 'column', (SELECT a.attname FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attnum = d.adnum), d.adbin::text
    FROM pg_catalog.pg_attrdef d WHERE d.adrelid = c.oid
    UNION ALL
    SELECT 'trigger', g.tgname, g.tgqual::text FROM pg_catalog.pg_trigger g WHERE g.tgrelid = c.oid
    UNION ALL
    SELECT 'partition key', '', p.partexprs::text FROM pg_catalog.pg_partitioned_table p WHERE p.partrelid = c.oid
    UNION ALL
    SELECT 'query', '', w.ev_action::text FROM pg_catalog.pg_rewrite w WHERE w.ev_class = c.oid AND w.rulename = '_RETURN'
) part
WHERE c.oid = ANY (@oids::oid[]) AND part.tree IS NOT NULL
ORDER BY 1, 2, 3;

-- name: ListTextLikeSchemas :many
-- Lists the schemas of the = operators whose type is implicitly cast to text, as citext is.
SELECT DISTINCT n.nspname::text FROM pg_catalog.pg_cast c
JOIN pg_catalog.pg_operator o ON o.oprname = '=' AND o.oprleft = c.castsource AND o.oprright = c.castsource
JOIN pg_catalog.pg_namespace n ON n.oid = o.oprnamespace
WHERE c.casttarget = 'text'::regtype AND c.castcontext = 'i' AND c.castsource >= 16384 AND n.nspname <> 'pg_catalog' ORDER BY 1;

-- name: IsFromFormat1 :one
SELECT EXISTS (SELECT FROM shardhelm.format_1_tables WHERE id = $1)::boolean;

-- name: ListKeywords :many
-- Lists those of the given words that the server quotes when they are names. A reserved word cannot name a column without
-- quotes.
SELECT k.word::text AS word, (k.catcode IN ('R', 'T'))::boolean AS reserved
FROM pg_catalog.pg_get_keywords() AS k (word, catcode) WHERE k.catcode <> 'U' AND k.word = ANY (@words::text[]);

-- name: ListObjectIdentifierColumns :many
-- Lists the columns that hold regclass or another OID alias type, also inside a domain, an array or a composite type.
WITH RECURSIVE held (name, type_oid, nested) AS (
    SELECT a.attname, a.atttypid, false FROM pg_catalog.pg_attribute a WHERE a.attrelid = @oid::oid AND a.attnum > 0 AND NOT a.attisdropped
    UNION
    SELECT h.name, inside.type_oid, h.nested OR inside.nested FROM held h JOIN pg_catalog.pg_type t ON t.oid = h.type_oid, LATERAL (
        SELECT t.typbasetype AS type_oid, false AS nested
        UNION ALL
        SELECT t.typelem, true
        UNION ALL
        SELECT a.atttypid, true FROM pg_catalog.pg_attribute a WHERE a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped
    ) inside WHERE inside.type_oid <> 0
)
SELECT h.name::text AS name, t.typname::text AS type, h.nested::boolean AS nested
FROM held h JOIN pg_catalog.pg_type t ON t.oid = h.type_oid
WHERE t.oid < 10000 AND starts_with(t.typname, 'reg') ORDER BY 1, 2;
