package capacity

import (
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// ProbeReplication tries a replication connection, if the job needs one and a WAL sender is free, and returns why it failed. On
// a managed service, a role's attributes do not show whether it may replicate.
func (r Report) ProbeReplication(ctx context.Context, need Need) []verdict.Problem {
	if free, measured := r.Headroom[need.Node.ID]; !measured || need.Slots == 0 || free.UsedSenders >= free.MaxSenders {
		return nil
	}
	conn, err := need.Node.Connect(ctx, cluster.Session{Name: "shardhelm probe", Replication: true})
	switch role := sqltext.Ident(need.Node.Role()); {
	case err == nil:
		conn.Release(ctx)
		return nil
	case pgerr.HasCode(err, pgerrcode.InsufficientPrivilege):
		return []verdict.Problem{verdict.Problemf("replication_right", "Role %s may not stream changes from %s. "+
			"On a managed service, grant it the service's replication role instead.", role, need.Node,
		).WithAdminFix(ddl.AllowReplication(need.Node.Role()) + ";")}
	}
	return []verdict.Problem{verdict.Problemf("replication_connection", "A replication connection fails, perhaps at a connection pooler: %s.", pgerr.Describe(err))}
}
