// Package schema holds what Shardhelm knows about definitions: reading them from the catalog, comparing them, the rules that a
// distributed table must follow, and the DDL that creates them. Nothing here knows about jobs. It may import cluster and sql.
package schema
