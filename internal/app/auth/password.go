package auth

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/sync/semaphore"

	"github.com/shardhelm/shardhelm/internal/verdict"
)

// The length of a password, in characters.
const (
	ShortestPassword = 12
	longestPassword  = 256
)

// cost holds the parameters of Argon2id. Each stored hash records its own, so that they can be raised later.
type cost struct {
	kibibytes, passes uint32
	lanes             uint8
}

var currentCost = cost{kibibytes: 19 << 10, passes: 2, lanes: 1}

const (
	// hashFormat is the PHC string format, with the salt and the key as its last field.
	hashFormat = "$argon2id$v=19$m=%d,t=%d,p=%d$%s"
	keyBytes   = 32
)

// hashing bounds the memory and the processors that a flood of sign-ins can take.
var hashing = semaphore.NewWeighted(2)

func (c cost) hash(ctx context.Context, password string, salt []byte) (string, error) {
	if err := hashing.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer hashing.Release(1)
	key := argon2.IDKey([]byte(password), salt, c.passes, c.kibibytes, c.lanes, keyBytes)
	encode := base64.RawStdEncoding.EncodeToString
	return fmt.Sprintf(hashFormat, c.kibibytes, c.passes, c.lanes, encode(salt)+"$"+encode(key)), nil
}

// hashPassword returns the salted hash of a new password, or a refusal if the password is too short or too long.
func hashPassword(ctx context.Context, password string) (string, error) {
	if length := utf8.RuneCountInString(password); length < ShortestPassword || length > longestPassword {
		return "", verdict.Problemf("bad_password", "A password has %d to %d characters.", ShortestPassword, longestPassword).At("password").Err()
	}
	return currentCost.hash(ctx, password, []byte(rand.Text()))
}

// matches reports whether a password has the stored hash. It takes as long without a stored hash as with one, so that its
// timing does not reveal which accounts exist.
func matches(ctx context.Context, password, stored string) (bool, error) {
	c, salt, ok := parseHash(stored)
	if !ok {
		c = currentCost
	}
	computed, err := c.hash(ctx, password, salt)
	return ok && subtle.ConstantTimeCompare([]byte(computed), []byte(stored)) == 1, err
}

func parseHash(stored string) (c cost, salt []byte, ok bool) {
	var rest string
	if _, err := fmt.Sscanf(stored, hashFormat, &c.kibibytes, &c.passes, &c.lanes, &rest); err != nil {
		return cost{}, nil, false
	}
	encoded, _, _ := strings.Cut(rest, "$")
	salt, err := base64.RawStdEncoding.DecodeString(encoded)
	return c, salt, err == nil && c.passes > 0 && c.lanes > 0
}
