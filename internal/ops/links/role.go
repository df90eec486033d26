package links

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/internal/cluster/pgerr"
	"github.com/shardhelm/shardhelm/internal/schema/ddl"
)

// CreateRole gives a node its link's role, with a password.
func CreateRole(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn, password string) error {
	role := c.LinkRole(conn.Node.ID)
	exists, err := conn.Q.RoleExists(ctx, role)
	if err != nil {
		return fmt.Errorf("look for the link's role: %w", err)
	}
	console, err := conn.Q.DescribeServer(ctx)
	if err != nil {
		return err
	}
	if err := conn.Run(ctx, ddl.CreateLinkRole(conn.Node.ID, console.Database, role, console.Role, exists)...); err != nil {
		return err
	}
	return setPassword(ctx, conn, role, password)
}

// allowLogin lets the link's role, or its interim role, sign in with a password.
func allowLogin(ctx context.Context, c *cluster.Cluster, conn *cluster.Conn, role, password string) error {
	exists, err := conn.Q.RoleExists(ctx, role)
	if err != nil {
		return err
	}
	if !exists && role == c.InterimLinkRole(conn.Node.ID) {
		console, err := conn.Q.DescribeServer(ctx)
		if err != nil {
			return err
		}
		if err := conn.Run(ctx, ddl.CreateInterimRole(role, c.LinkRole(conn.Node.ID), console.Role)...); err != nil {
			return err
		}
	}
	return setPassword(ctx, conn, role, password)
}

// setPassword sends the password itself only to a server that refuses its verifier, as some managed services do.
func setPassword(ctx context.Context, conn *cluster.Conn, role, password string) error {
	verifier, err := scramVerifier(password)
	if err != nil {
		return err
	}
	err = conn.Run(ctx, ddl.AllowLogin(role, verifier))
	if pgerr.Code(err) == "" || pgerr.IsUnreachable(err) || pgerr.HasCode(err, pgerrcode.InsufficientPrivilege, pgerrcode.UndefinedObject) {
		return err
	}
	return conn.Run(ctx, ddl.AllowLogin(role, password))
}

func forbidLogin(ctx context.Context, conn *cluster.Conn, role string) error {
	if exists, err := conn.Q.RoleExists(ctx, role); err != nil || !exists {
		return err
	}
	return conn.Run(ctx, ddl.ForbidLogin(role))
}

func rolesOf(c *cluster.Cluster, node cluster.Node) []string {
	return []string{c.LinkRole(node.ID), c.InterimLinkRole(node.ID)}
}

// scramVerifier returns an ASCII password as PostgreSQL stores it (RFC 5803),
// so that the password itself cannot reach the worker's log.
func scramVerifier(password string) (string, error) {
	const iterations = 4096
	salt := make([]byte, 16)
	_, _ = rand.Read(salt) // never fails
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return "", err
	}
	sign := func(message string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(message))
		return mac.Sum(nil)
	}
	storedKey := sha256.Sum256(sign("Client Key"))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(storedKey[:]), encode(sign("Server Key"))), nil
}
