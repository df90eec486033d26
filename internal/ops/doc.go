// Package ops holds one package for each thing that an operator can ask for, such as a schema change or a move of a shard.
// Each checks a request, returns a plan and registers its kind of job. Package plans saves the plans of all the others.
// Machinery that several of them need belongs in a lower layer. It may import transfer, jobs, schema, cluster and sql.
package ops
