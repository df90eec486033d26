// Package console tests the console as a server and a command: starting it, accounts, roles, TLS, pages and live updates.
package console
