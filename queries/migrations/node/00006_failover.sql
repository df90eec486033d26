-- How a job notices a node that has lost commits, as one does when a standby that lags takes its place.

-- +goose Up
-- When the source committed the transaction that ends at a stream's position, in microseconds, or 0 if that is not
-- known. After a failover, another transaction may end at the same position. This is a table of its own because
-- altering shardhelm.streams would wait for a prepared cutover, which only a console that has started can settle.
CREATE TABLE shardhelm.stream_commits (
    name        text   PRIMARY KEY,
    applied     bigint NOT NULL,
    commit_time bigint NOT NULL
);

-- Removes a target's position in a stream, in the transaction that makes the target live.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.end_stream(stream text, drained bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM shardhelm.streams WHERE name = stream AND applied >= drained;
    IF NOT FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'it lacks changes that it had confirmed a moment ago';
    END IF;
    DELETE FROM shardhelm.stream_commits WHERE name = stream;
END $$;
-- +goose StatementEnd

-- Raises unless this node has committed all the named pieces of a job's work.
-- +goose StatementBegin
CREATE FUNCTION shardhelm.require_pieces(job bigint, names text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT unnest(names) EXCEPT SELECT name FROM shardhelm.pieces WHERE job_id = job) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'it has gone back in time, as after a failover to a standby that lags, and lacks tables or indexes that the job had built';
    END IF;
END $$;
-- +goose StatementEnd
