-- The cluster's metadata, held by the coordinator.

-- +goose Up
CREATE TABLE shardhelm.workers (
    id           integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text    NOT NULL UNIQUE,
    url          text    NOT NULL,
    -- host:port at which routers reach the worker; empty if it is the one in url.
    link_address text    NOT NULL,
    active       boolean NOT NULL DEFAULT false,
    routing      boolean NOT NULL DEFAULT false
);

-- Numbers the application's schemas, so that hidden schemas are never named from user text.
CREATE TABLE shardhelm.schemas (
    id   integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text    NOT NULL UNIQUE
);

CREATE TABLE shardhelm.groups (
    id          integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key_type    text    NOT NULL,
    shard_count integer NOT NULL CHECK (shard_count > 0),
    is_default  boolean NOT NULL
);
CREATE UNIQUE INDEX ON shardhelm.groups (key_type, shard_count) WHERE is_default;

CREATE TABLE shardhelm.placements (
    group_id    integer NOT NULL REFERENCES shardhelm.groups ON DELETE CASCADE,
    shard_index integer NOT NULL,
    worker_id   integer NOT NULL REFERENCES shardhelm.workers,
    PRIMARY KEY (group_id, shard_index)
);

CREATE TABLE shardhelm.jobs (
    id                bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind              text        NOT NULL,
    title             text        NOT NULL,
    created_by        text        NOT NULL,
    spec              jsonb       NOT NULL,
    exclusive_claims  text[]      NOT NULL,
    shared_claims     text[]      NOT NULL,
    state             text        NOT NULL DEFAULT 'queued',
    phase             text        NOT NULL DEFAULT '',
    epoch             bigint      NOT NULL DEFAULT 0,
    checkpoint        jsonb       NOT NULL DEFAULT '{}',
    progress          jsonb       NOT NULL DEFAULT '{}',
    -- The state in which the job will end once it has cleaned up; empty while it goes forward.
    ending            text        NOT NULL DEFAULT '',
    error             text        NOT NULL DEFAULT '',
    cancel_requested  boolean     NOT NULL DEFAULT false,
    pause_requested   boolean     NOT NULL DEFAULT false,
    cutover_requested boolean     NOT NULL DEFAULT false,
    abandon_requested boolean     NOT NULL DEFAULT false,
    -- Who asked what of the job after it was submitted, and when.
    requests          jsonb       NOT NULL DEFAULT '[]',
    created_at        timestamptz NOT NULL DEFAULT now(),
    started_at        timestamptz,
    ended_at          timestamptz
);
CREATE INDEX ON shardhelm.jobs (id) WHERE ended_at IS NULL;
CREATE INDEX ON shardhelm.jobs (ended_at) WHERE state = 'failed';

CREATE TABLE shardhelm.tables (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schema_id  integer NOT NULL REFERENCES shardhelm.schemas,
    name       text    NOT NULL,
    -- A reference table has no group and no key, and is its own router.
    group_id   integer REFERENCES shardhelm.groups,
    key_column text    NOT NULL,
    -- The partitioned table that this one is a partition of.
    parent_id  integer REFERENCES shardhelm.tables ON DELETE SET NULL,
    -- A partitioned table holds no rows itself, so its router has no foreign partitions.
    partitioned boolean NOT NULL DEFAULT false,
    job_id     bigint  NOT NULL REFERENCES shardhelm.jobs,
    -- Null until cutover. A regclass, unlike an oid, survives a dump and restore.
    router     regclass,
    old_table  regclass,
    UNIQUE (schema_id, name)
);

-- The types, functions, extensions and schemas that every worker has a copy of.
CREATE TABLE shardhelm.shared_objects (
    kind     text NOT NULL,
    identity text NOT NULL,
    PRIMARY KEY (kind, identity)
);

-- A step writes its row in its own transaction, so the row says whether it committed.
-- No foreign key: a prepared transaction must not hold a lock on its job.
CREATE TABLE shardhelm.committed_steps (
    job_id bigint NOT NULL,
    step   text   NOT NULL,
    PRIMARY KEY (job_id, step)
);

-- A row is the decision to commit. It stays until every node has confirmed.
CREATE TABLE shardhelm.commit_records (
    attempt  text      PRIMARY KEY,
    job_id   bigint    NOT NULL,
    node_ids integer[] NOT NULL
);

CREATE TABLE shardhelm.applied_files (
    name       text        PRIMARY KEY,
    checksum   text        NOT NULL,
    job_id     bigint      NOT NULL,
    applied_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE shardhelm.accounts (
    name          text        PRIMARY KEY,
    role          text        NOT NULL CHECK (role IN ('viewer', 'operator', 'admin')),
    -- Empty until a password is chosen.
    password_hash text        NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now()
);

-- Sign-in links, browsers' sign-ins and API tokens, by the SHA-256 of their secret.
CREATE TABLE shardhelm.secrets (
    id         bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    hash       bytea       NOT NULL UNIQUE,
    kind       text        NOT NULL,
    -- NULL for a browser that signed in with the console's own token.
    account    text        REFERENCES shardhelm.accounts ON DELETE CASCADE,
    -- The most that it allows, whatever its account's role.
    ceiling    text        NOT NULL,
    label      text        NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz
);

-- Passwords tried since the last right one. The name is hashed, since people type passwords there.
CREATE TABLE shardhelm.attempts (
    name_hash  bytea       PRIMARY KEY,
    count      integer     NOT NULL,
    expires_at timestamptz NOT NULL
);

-- The event triggers that call this are made at start, where the console's role may make them.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.fence() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    touched text;
BEGIN
    IF current_setting('shardhelm.console', true) = 'on' OR to_regclass('shardhelm.shared_objects') IS NULL THEN
        RETURN;
    END IF;
    IF TG_EVENT = 'sql_drop' THEN
        SELECT d.object_identity INTO touched FROM pg_event_trigger_dropped_objects() d
        WHERE d.classid = 'pg_class'::regclass AND d.objid IN (SELECT router::oid FROM shardhelm.tables)
           OR starts_with(d.schema_name, 'shardhelm_template_') OR starts_with(d.schema_name, 'shardhelm_route')
           OR d.object_type = 'index' AND EXISTS (
                SELECT FROM shardhelm.schemas s WHERE s.name = d.schema_name
                AND to_regclass(format('shardhelm_template_%s.%I', s.id, d.object_name)) IS NOT NULL);
    ELSE
        SELECT c.object_identity INTO touched FROM pg_event_trigger_ddl_commands() c
        LEFT JOIN pg_index i ON c.classid = 'pg_class'::regclass AND i.indexrelid = c.objid
        LEFT JOIN pg_constraint k ON c.classid = 'pg_constraint'::regclass AND k.oid = c.objid
        LEFT JOIN pg_policy p ON c.classid = 'pg_policy'::regclass AND p.oid = c.objid
        WHERE c.command_tag <> 'COMMENT' AND (
              c.classid IN ('pg_class'::regclass, 'pg_constraint'::regclass, 'pg_policy'::regclass)
              AND coalesce(i.indrelid, k.conrelid, p.polrelid, c.objid) IN (SELECT router::oid FROM shardhelm.tables)
           OR c.object_identity IN (SELECT identity FROM shardhelm.shared_objects WHERE kind <> 'schema'));
    END IF;
    IF touched IS NOT NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s is distributed by Shardhelm, and this statement would not reach the workers', touched),
            HINT = 'Run it as a schema change in the Shardhelm console, or with "shardhelm apply".';
    END IF;
END $$;
-- +goose StatementEnd

-- Lets every link send the shared extensions' functions and operators to its worker.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.ship_extensions() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted text := coalesce((SELECT string_agg(identity, ',' ORDER BY identity) FROM shardhelm.shared_objects WHERE kind = 'extension'), '');
    link record;
BEGIN
    FOR link IN
        SELECT srvname, (SELECT option_value FROM pg_options_to_table(srvoptions) WHERE option_name = 'extensions') AS shipped
        FROM pg_foreign_server WHERE starts_with(srvname, 'shardhelm_worker_')
    LOOP
        IF coalesce(link.shipped, '') <> wanted THEN
            EXECUTE format('ALTER SERVER %I OPTIONS (%s extensions %L)',
                           link.srvname, CASE WHEN link.shipped IS NULL THEN 'ADD' ELSE 'SET' END, wanted);
        END IF;
    END LOOP;
END $$;
-- +goose StatementEnd

-- Whether this session has gone through a link, after which its transaction cannot be prepared.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.link_used() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'postgres_fdw');
    used boolean := false;
BEGIN
    IF home IS NOT NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s.postgres_fdw_get_connections())', home) INTO used;
    END IF;
    RETURN used;
END $$;
-- +goose StatementEnd

-- Gives a router's foreign partitions to its owner where the fence stands, so that
-- the owner's DDL gets as far as the fence's message. Elsewhere, not owning them stops it.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.entrust_routes(router regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = router);
    route regclass;
BEGIN
    IF current_setting('is_superuser') = 'on' THEN
        FOR route IN
            SELECT t.relid FROM pg_partition_tree(router) t JOIN pg_class c ON c.oid = t.relid
            WHERE starts_with(c.relnamespace::regnamespace::text, 'shardhelm_route') AND c.relowner <> owner
        LOOP
            EXECUTE format('ALTER TABLE %s OWNER TO %s', route, owner);
        END LOOP;
    END IF;
END $$;
-- +goose StatementEnd
