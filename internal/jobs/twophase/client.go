package twophase

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/topology"
)

// ClientPrefix starts the name of every transaction that a gateway prepares for a client.
func ClientPrefix(c *cluster.Cluster) string { return c.JobPrefix() + "g" }

// ClientAttempt is one commit of a gateway's client. The client's own transaction on the coordinator makes the decision.
type ClientAttempt struct {
	// Secret is what shardhelm_gateway.record_commit takes. That function derives the same name from it.
	Secret string
	name   string
}

// NewClientAttempt names a new attempt.
func NewClientAttempt(c *cluster.Cluster) ClientAttempt {
	secret := rand.Text()
	hash := sha256.Sum256([]byte(secret))
	return ClientAttempt{Secret: secret, name: ClientPrefix(c) + hex.EncodeToString(hash[:16])}
}

// GID names the attempt's prepared transaction on a worker.
func (a ClientAttempt) GID(worker topology.NodeID) string {
	return fmt.Sprintf("%s:%d", a.name, worker)
}
