// Package app holds the commands, and the services that only the commands and the HTTP side need: accounts, websockets,
// the client of a running console, and the demo with its local servers. Code belongs here if no job depends on it. This is
// the top layer: it may import every other, and none imports it.
package app
