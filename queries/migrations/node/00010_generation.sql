-- How a console notices that a node has gone back in time.

-- +goose Up

-- A console raises a worker's generation every second. The coordinator knows what it must be.
CREATE TABLE shardhelm.generation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    number   bigint  NOT NULL
);
INSERT INTO shardhelm.generation (number) VALUES (0);
