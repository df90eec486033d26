-- Saved plans, the record of what was done, and accounts that come from single sign-on.

-- +goose Up
CREATE TABLE shardhelm.plans (
    id          bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind        text        NOT NULL,
    title       text        NOT NULL,
    created_by  text        NOT NULL,
    -- The form's fields, without SQL and passwords.
    fields      jsonb       NOT NULL,
    -- What runs. No page shows it as it is, since it may hold passwords.
    request     jsonb       NOT NULL,
    -- The size of the request's scripts, those that are skipped included.
    script_size bigint      NOT NULL,
    -- The SQL that runs, with passwords masked.
    sql         text        NOT NULL,
    report      jsonb       NOT NULL,
    -- A digest of each hazard, and of each thing that the job drops, rewrites or moves.
    effects     bigint[]    NOT NULL,
    problems    integer     NOT NULL,
    hazards     integer     NOT NULL,
    planned_at  timestamptz NOT NULL DEFAULT now(),
    -- The plan whose problem this one fixes. It may have been cleared away.
    fixes_plan  bigint      NOT NULL,
    -- A later plan was made from this one.
    superseded  boolean     NOT NULL DEFAULT false,
    approved_by text        NOT NULL DEFAULT '',
    approved_at timestamptz,
    job_id      bigint      UNIQUE REFERENCES shardhelm.jobs
);
CREATE INDEX ON shardhelm.plans (fixes_plan) WHERE fixes_plan <> 0;

-- A job's SQL, with passwords masked: a change's files, or a repair's transactions.
CREATE TABLE shardhelm.job_sql (
    id     bigint GENERATED ALWAYS AS IDENTITY,
    job_id bigint NOT NULL,
    sql    text   NOT NULL,
    PRIMARY KEY (job_id, id)
);

-- What people did apart from jobs.
CREATE TABLE shardhelm.events (
    id         bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT now(),
    created_by text        NOT NULL,
    kind       text        NOT NULL,
    message    text        NOT NULL,
    sql        text        NOT NULL,
    plan_id    bigint      NOT NULL
);

-- The provider's issuer and its subject for the user. It is NULL for a local account.
ALTER TABLE shardhelm.accounts ADD COLUMN subject text UNIQUE;
