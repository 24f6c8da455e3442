package serve

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/crypto/bcrypt"
)

// logins are the users of an htpasswd file.
type logins struct {
	hashes map[string][]byte
	// decoy is a hash to check an unknown user's password against, so that the
	// time of the answer does not tell which users exist.
	decoy []byte
	// accepted maps each user to a fast hash of the last right password. It
	// spares each of a transfer's many requests the cost of bcrypt.
	accepted sync.Map
}

func readLogins(file string) (*logins, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	users := &logins{hashes: map[string][]byte{}}
	for i, line := range strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		user, hash, _ := strings.Cut(line, ":")
		if _, err := bcrypt.Cost([]byte(hash)); err != nil || user == "" {
			return nil, fmt.Errorf("%s:%d is not a user with a bcrypt hash; write it with `htpasswd -B`", file, i+1)
		}
		users.hashes[user] = []byte(hash)
		users.decoy = []byte(hash)
	}
	if len(users.hashes) == 0 {
		return nil, fmt.Errorf("%s names no user; add one with `htpasswd -B`", file)
	}
	return users, nil
}

func (l *logins) valid(user, password string) bool {
	hash, known := l.hashes[user]
	if !known {
		_ = bcrypt.CompareHashAndPassword(l.decoy, []byte(password))
		return false
	}
	attempt := sha256.Sum256([]byte(string(hash) + password))
	if accepted, _ := l.accepted.Load(user); accepted == attempt {
		return true
	}
	if bcrypt.CompareHashAndPassword(hash, []byte(password)) != nil {
		return false
	}
	l.accepted.Store(user, attempt)
	return true
}
