// Package moves tests moving shards, rebalancing and undistributing, and the mover that carries their rows.
package moves
