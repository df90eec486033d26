//go:build full

package changes

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shardhelm/shardhelm/internal/e2e/lab"

	"github.com/shardhelm/shardhelm/internal/app/localpg"
	"github.com/shardhelm/shardhelm/internal/e2e/rig"
	"github.com/shardhelm/shardhelm/internal/fault"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

func TestManyRandomChangesMatchTheTwin(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", 100+seed), func(t *testing.T) { checkRandomChanges(t, 100+seed, 80) })
	}
}

func TestTenThousandShardsChangeOnFewLanes(t *testing.T) {
	const shards, lanes = 10_000, 2
	var atPrepare atomic.Pointer[func()]
	roomy := localpg.Settings{"max_locks_per_transaction": "512"}
	l := lab.NewEmpty(t, rig.Options{CoordinatorSettings: roomy, WorkerSettings: roomy, Hook: func(_ context.Context, point fault.Point) {
		if look := atPrepare.Load(); look != nil && point == fault.AfterPrepare {
			(*look)()
		}
	}})
	l.Prepare(lab.Tables)
	l.DistributeByK(shards, "t")
	look := func() {
		for _, worker := range l.Workers {
			used, err := worker.TryRows(`SELECT count(*) BETWEEN 1 AND $1
				AND (SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'shardhelm:%') <= $1 FROM pg_prepared_xacts`, lanes)
			if err != nil || used[0] != "t" {
				t.Errorf("%s has more than %d lanes, or none: %v", worker.Name, lanes, err)
			}
		}
	}
	atPrepare.Store(&look)
	for _, sql := range []string{"ALTER TABLE t ADD c int", "UPDATE t SET c = n; CREATE INDEX ON t (c)"} {
		if job := l.Await(l.StartChange(sql, "lanes", fmt.Sprint(lanes)), jobs.Succeeded); job.Placements.Done != shards {
			t.Errorf("%s reached %+v", sql, job.Placements)
		} else {
			t.Logf("%s took %s", sql, job.EndedAt.Sub(job.CreatedAt))
		}
	}
	if got := l.OnWorkers("SELECT count(*) FROM pg_class WHERE relname = 't_c_idx'"); got != shards {
		t.Errorf("%d shards have the index", got)
	}
	l.Owner.Want("7|27|47|67|87", "SELECT string_agg(c::text, '|' ORDER BY c) FROM t WHERE k = 7")
}

func TestALongScriptReachesTheShardsInBatches(t *testing.T) {
	l := lab.New(t, rig.Options{})
	// Each statement fills a part of a batch, and the last has a text that must stay as it is on every shard.
	// URL encoding makes the form three times as long.
	padded := "UPDATE t SET n = n + 1 /*" + strings.Repeat(",", 1<<20) + "*/ WHERE id > 5;"
	l.Alike(strings.Repeat(padded, 5) + "ALTER TABLE u ADD c text; UPDATE u SET c = 'shardhelm_shard_1_0_1'")
}
