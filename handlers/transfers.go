package handlers

import (
	"net/http"

	"github.com/shardhelm/shardhelm/internal/transfer"
	"github.com/shardhelm/shardhelm/internal/transfer/cutover"
	"github.com/shardhelm/shardhelm/internal/transfer/mover"
)

// readTransferOptions reads the fields that every transfer takes.
func readTransferOptions(f *Form) transfer.Options {
	const megabyte, most = 1 << 20, 1 << 30
	return transfer.Options{
		Verify: f.onOff("verify", true), Manual: f.choice("cutover", "auto", "manual") == "manual",
		Limits: mover.Limits{
			RowsPerSecond: int64(f.integer("rate_limit", 0, 0, most)),
			WALBytes:      int64(f.integer("max_wal_mb", mover.DefaultWALBytes/megabyte, 1, most)) * megabyte,
		},
		Locks: f.lockPolicy(cutover.DefaultLocks, maxLockTimeout),
	}
}

func requester(r *http.Request, f *Form) transfer.Requester {
	return transfer.Requester{By: actor(r), Accept: f.list("accept")}
}
