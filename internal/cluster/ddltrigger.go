package cluster

import (
	"context"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
)

// installDDLTriggers creates the event triggers that reject DDL sent straight to a router. Few roles may create event triggers, so a lack of
// privilege is no error: such DDL then shows up as drift. Nor is it one that another console created them first.
func (c *Cluster) installDDLTriggers(ctx context.Context) error {
	_, err := c.pool.Exec(ctx, `DO $$ BEGIN
		IF NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtname = 'shardhelm_fence') THEN
			CREATE EVENT TRIGGER shardhelm_fence ON ddl_command_end EXECUTE FUNCTION shardhelm.fence();
			CREATE EVENT TRIGGER shardhelm_fence_drop ON sql_drop EXECUTE FUNCTION shardhelm.fence();
		END IF;
	END $$`)
	if pgerr.HasCode(err, pgerrcode.InsufficientPrivilege, pgerrcode.UniqueViolation, pgerrcode.DuplicateObject) {
		return nil
	}
	return err
}
