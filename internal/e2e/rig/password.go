package rig

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
)

// storedPassword is Password as a SCRAM verifier (RFC 5803) of one iteration, which PostgreSQL stores as it is.
// Under the race detector, the usual 4,096 iterations make signing in cost more than all else that a console does.
var storedPassword = func() string {
	sign := func(key []byte, message string) []byte {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(message))
		return mac.Sum(nil)
	}
	const salt = "throwaway server"
	salted := sign([]byte(Password), salt+"\x00\x00\x00\x01") // PBKDF2's first block, after one iteration
	storedKey := sha256.Sum256(sign(salted, "Client Key"))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$1:%s$%s:%s", encode([]byte(salt)), encode(storedKey[:]), encode(sign(salted, "Server Key")))
}()

func createRole(role string) string {
	return "CREATE ROLE " + role + " LOGIN PASSWORD '" + storedPassword + "'"
}
