package sqltext

import (
	"fmt"
	"time"
)

// SetLockTimeout returns the statement that bounds each lock wait of the current transaction.
func SetLockTimeout(timeout time.Duration) string {
	return fmt.Sprintf("SET LOCAL lock_timeout = %d", timeout.Milliseconds())
}

// AdvisoryLock returns the statement that takes a named advisory lock until the end of the transaction.
func AdvisoryLock(name string) string {
	return "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended(" + Literal("shardhelm "+name) + ", 0))"
}
