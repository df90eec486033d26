package topology

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/shardhelm/shardhelm/internal/sql/sqltext"
)

// LinkServer names the foreign server through which routers reach a worker.
// While links go to a gateway, it is also the name of the database that they ask for.
func LinkServer(id NodeID) string { return fmt.Sprintf("%s%d", linkServerPrefix, id) }

const linkServerPrefix = "shardhelm_worker_"

// ParseLinkServer is the inverse of LinkServer.
func ParseLinkServer(server string) (NodeID, bool) {
	id, err := strconv.ParseInt(strings.TrimPrefix(server, linkServerPrefix), 10, 32)
	return NodeID(id), err == nil && server == LinkServer(NodeID(id))
}

// LinkProbe names the foreign table that reads a worker's identity through its link.
func LinkProbe(id NodeID) sqltext.Name {
	return sqltext.Name{Schema: "shardhelm", Name: fmt.Sprintf("link_%d", id)}
}

// LinkRolePrefix starts the name of every link's role.
const LinkRolePrefix = "shardhelm_link_"

// LinkSessionPrefix starts the name of a link's session on a worker. The
// process ID of the session on the coordinator follows it.
const LinkSessionPrefix = "shardhelm link "

// LinkOriginSeparator follows that process ID if the session is on a routing worker, whose name comes next.
const LinkOriginSeparator = " on "

// PooledSuffix follows that process ID if the session is in a gateway's pool.
const PooledSuffix = " through a gateway"

// LinkOrigin parses the application_name of a link's session, and returns the node and the process that opened the link.
func LinkOrigin(application string) (node string, pid int32, ok bool) {
	origin, linked := strings.CutPrefix(application, LinkSessionPrefix)
	process, node, _ := strings.Cut(strings.TrimSuffix(strings.TrimRight(origin, " "), PooledSuffix), LinkOriginSeparator)
	number, err := strconv.ParseInt(process, 10, 32)
	return cmp.Or(node, CoordinatorName), int32(number), linked && err == nil
}
