package capacity

import (
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
	"github.com/shardhelm/shardhelm/internal/verdict"
)

// ProbeReplication opens a replication connection where one is needed and there
// is room for it. On a managed service, a role's flags do not tell whether it may.
func (r Report) ProbeReplication(ctx context.Context, need Need) []verdict.Problem {
	if room, measured := r.Headroom[need.Node.ID]; !measured || need.Slots == 0 || room.UsedSenders >= room.MaxSenders {
		return nil
	}
	conn, err := need.Node.Connect(ctx, cluster.Session{Name: "shardhelm probe", Replication: true})
	switch role := sqltext.Ident(need.Node.Role()); {
	case err == nil:
		conn.Release(ctx)
		return nil
	case pgerr.HasCode(err, pgerrcode.InsufficientPrivilege):
		return []verdict.Problem{verdict.Problemf("replication_right", "Role %s may not stream changes from %s. "+
			"On a managed service, grant it the service's replication role instead.", role, need.Node).WithAdminFix("ALTER ROLE " + role + " REPLICATION;")}
	}
	return []verdict.Problem{verdict.Problemf("replication_connection", "A replication connection fails, perhaps at a connection pooler: %s.", pgerr.Describe(err))}
}
