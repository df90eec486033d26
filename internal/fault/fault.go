// Package fault names the steps of Shardhelm's protocols, so that a test can
// stop at one and break something. A hook travels in a context, which only Go
// code can supply: no flag, variable or request reaches it.
package fault

import "context"

// Point is one step of a protocol.
type Point string

// The steps of an atomic commit.
const (
	BeforePrepare  Point = "before prepare"
	AfterPrepare   Point = "after prepare"
	AfterDecision  Point = "after decision"
	BetweenCommits Point = "between commits"
)

// The steps of a client's commit through a gateway.
const (
	ClientBeforeRecord   Point = "client before record"
	ClientBeforePrepare  Point = "client before prepare"
	ClientAfterPrepare   Point = "client after prepare"
	ClientAfterDecision  Point = "client after decision"
	ClientBetweenCommits Point = "client between commits"
)

// The steps of a distribution.
const (
	AfterShardsCreated Point = "after shards created"
	AfterSlotCreated   Point = "after slot created"
	DuringCopy         Point = "during copy"
	AfterTableCopied   Point = "after table copied"
	AfterCopy          Point = "after copy"
	AfterApply         Point = "after apply"
	BeforeVerify       Point = "before verify"
	WhileLinksOpen     Point = "while links open"
	AfterCutoverLock   Point = "after cutover lock"
	AfterDrain         Point = "after drain"
	BeforeFinish       Point = "before finish"
)

// AfterShardIndex is passed each time a concurrent index build completes on a shard.
const AfterShardIndex Point = "after shard index"

// OnInterimRole is passed while a link whose password is being rotated signs in as its interim role.
const OnInterimRole Point = "on interim role"

// Hook is called at each point. The protocol goes on when it returns.
type Hook func(context.Context, Point)

type hookKey struct{}

// WithHook returns a context whose work calls hook.
func WithHook(ctx context.Context, hook Hook) context.Context {
	return context.WithValue(ctx, hookKey{}, hook)
}

// At marks that a protocol has reached a point.
func At(ctx context.Context, point Point) {
	if hook, ok := ctx.Value(hookKey{}).(Hook); ok {
		hook(ctx, point)
	}
}
