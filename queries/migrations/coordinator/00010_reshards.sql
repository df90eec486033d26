-- +goose Up

-- The job that has made a group for tables which are yet to move into it.
ALTER TABLE shardhelm.groups ADD job_id bigint UNIQUE;

-- The limits that an operator has given a transfer after its start. NULL leaves one as it was.
CREATE TABLE shardhelm.transfer_limits (
    job_id          bigint PRIMARY KEY REFERENCES shardhelm.jobs ON DELETE CASCADE,
    rows_per_second bigint,
    wal_bytes       bigint
);
