-- What changes about a node while it is in use.

-- +goose Up
ALTER TABLE shardhelm.workers
    -- It gets no new shards.
    ADD draining boolean NOT NULL DEFAULT false,
    -- The sslrootcert of its link, if its URL verifies certificates and names none.
    ADD link_root_certificate text NOT NULL DEFAULT '';

-- A worker's generation is at least "confirmed" and at most "sent", unless it or the coordinator has lost commits.
CREATE TABLE shardhelm.generations (
    worker_id    integer     PRIMARY KEY REFERENCES shardhelm.workers ON DELETE CASCADE,
    sent         bigint      NOT NULL,
    sent_at      timestamptz NOT NULL DEFAULT now(),
    confirmed    bigint      NOT NULL DEFAULT 0,
    -- When an operator last accepted such a loss.
    accepted_at  timestamptz
);

-- Raised with each change of a link. A gateway reports the revision that it has.
CREATE TABLE shardhelm.link_revision (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    number   bigint  NOT NULL
);
INSERT INTO shardhelm.link_revision (number) VALUES (0);

-- The nodes whose links must get a new password. Any console does that, once the node answers.
CREATE TABLE shardhelm.due_rotations (
    node_id integer PRIMARY KEY,
    -- Removed routing workers that may still have sessions there.
    cut_off text[]  NOT NULL
);
