package direct

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/gateway/pool"
	"github.com/shardhelm/shardhelm/internal/sql/script"
)

const trialLimit = time.Second

// Try has one worker analyze the plan's statement, and routes it if the worker reads it otherwise than the coordinator. That finds what no
// name shows, such as a cast or a collation that only the coordinator has. A worker that does not answer at once is given the benefit of the doubt.
func (p *Plan) Try(ctx context.Context, c *cluster.Cluster, nodes cluster.Nodes, environment *pool.Environment, literals []script.Literal) {
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	control, err := c.ControlPool(ctx, nodes.Get(p.group.Workers[0]))
	if err != nil {
		return
	}
	var onWorker *pgconn.StatementDescription
	err = pgx.BeginFunc(ctx, control, func(tx pgx.Tx) (err error) {
		settings := append(environment.ChangeFrom(&pool.Environment{}, "SET LOCAL"), "SET LOCAL lock_timeout = '50ms'")
		if _, err = tx.Exec(ctx, strings.Join(settings, "; ")); err == nil {
			onWorker, err = tx.Conn().PgConn().Prepare(ctx, "", string(p.appendSQL(nil, literals, 0, nil)), p.workerTypes)
		}
		return err
	})
	sameType := func(there pgconn.FieldDescription, here pgproto3.FieldDescription) bool {
		return there.DataTypeOID == here.DataTypeOID || min(there.DataTypeOID, here.DataTypeOID) >= firstOwnOID
	}
	// These are the classes of errors in a statement or a setting.
	switch code := pgerr.Code(err); {
	case code != "" && slices.Contains([]string{"0A", "22", "3F", "42"}, code[:2]):
		p.route("A worker does not accept it or the session's settings, with SQLSTATE %s. It may need a cast, a collation or a locale that only the coordinator has.", code)
	case err == nil && !slices.EqualFunc(onWorker.Fields, p.Columns, sameType):
		p.route("A worker would give its columns other types.")
	}
}
