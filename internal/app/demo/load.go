package demo

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/jobs"
)

const (
	loadClients = 4
	loadPause   = 10 * time.Millisecond
	// sampleTenants is how many tenants sample.sql creates.
	sampleTenants = 500
)

// writes are what a client picks from. Each takes a tenant.
var writes = []string{
	`INSERT INTO page_views (tenant_id, path, duration_ms) VALUES ($1, '/', 20 + 900 * random() ^ 3)`,
	`INSERT INTO page_views (tenant_id, path, duration_ms) VALUES ($1, '/cart', 20 + 900 * random() ^ 3)`,
	`UPDATE page_views SET duration_ms = duration_ms + 1 WHERE tenant_id = $1 AND id = (SELECT max(id) FROM page_views WHERE tenant_id = $1)`,
	// All clients write these two rows, whatever the tenant.
	`INSERT INTO page_views (tenant_id, id, path, duration_ms) VALUES (1 + $1 % 2, 0, '/status', 1)
	 ON CONFLICT (tenant_id, id) DO UPDATE SET duration_ms = page_views.duration_ms + 1, viewed_at = now()`,
	`UPDATE page_views SET duration_ms = duration_ms + 1 WHERE tenant_id = 1 + $1 % 2 AND id = 0`,
	`INSERT INTO orders (tenant_id, customer_id) SELECT tenant_id, id FROM customers WHERE tenant_id = $1 LIMIT 1`,
	`INSERT INTO events (tenant_id, kind) VALUES ($1, 'visit')`,
	`INSERT INTO notes (tenant_id, body) VALUES ($1, 'Call back')`,
}

// LoadStatus is what the load has done since it was last started.
type LoadStatus struct {
	Running   bool   `json:"running"`
	Writes    int64  `json:"writes"`
	Failures  int64  `json:"failures"`
	LastError string `json:"last_error,omitempty"`
}

// Load writes to the sample database as an application would, and retries nothing.
type Load struct {
	pool     *pgxpool.Pool
	switched jobs.Signal

	mu     sync.Mutex
	status LoadStatus
}

// StartLoad returns a load on the database at a URL. It writes whenever it is switched on, until stop is called.
func StartLoad(ctx context.Context, url string) (l *Load, stop func(), err error) {
	pool, err := pgxpool.New(ctx, url+"&application_name=demo-load")
	if err != nil {
		return nil, nil, err
	}
	l = &Load{pool: pool}
	ctx, cancel := context.WithCancel(ctx)
	var clients sync.WaitGroup
	for range loadClients {
		clients.Go(func() {
			for l.awaitOn(ctx) {
				l.write(ctx, 1+rand.N(sampleTenants))
				_ = cluster.Sleep(ctx, loadPause)
			}
		})
	}
	return l, func() {
		cancel()
		clients.Wait()
		pool.Close()
	}, nil
}

// Switch starts or stops the writes.
func (l *Load) Switch(on bool) {
	defer l.switched.Raise()
	l.mu.Lock()
	defer l.mu.Unlock()
	if on && !l.status.Running {
		l.status = LoadStatus{}
	}
	l.status.Running = on
}

// Status returns what the load is doing.
func (l *Load) Status() LoadStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.status
}

func (l *Load) awaitOn(ctx context.Context) bool {
	for ctx.Err() == nil {
		next := l.switched.Next()
		if l.Status().Running {
			return true
		}
		select {
		case <-ctx.Done():
		case <-next:
		}
	}
	return false
}

func (l *Load) write(ctx context.Context, tenant int) {
	_, err := l.pool.Exec(ctx, writes[rand.N(len(writes))], tenant)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.status.Failures++
		l.status.LastError = pgerr.Describe(err)
		return
	}
	l.status.Writes++
}
