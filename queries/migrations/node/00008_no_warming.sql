-- A link's session loads no definitions before a cutover.

-- +goose Up
DROP VIEW shardhelm.warming;
DROP FUNCTION shardhelm.plan_writes;
