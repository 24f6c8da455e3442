package serve

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log"

	"github.com/google/go-containerregistry/pkg/authn"
	"golang.org/x/crypto/bcrypt"
)

const (
	pushUser = "push"
	pullUser = "pull"

	configSuffix = ".json"
	hashSuffix   = ".htpasswd"
)

type dockerConfig struct {
	Auths map[string]authn.AuthConfig `json:"auths"`
}

// ensureLogin leaves a user's Docker config, with an entry for each registry, and the password's
// hash. The server reads only the hash, so a config that was carried off stays valid.
func (in *initializer) ensureLogin(user string, registries []string, logger *log.Logger) error {
	configFile, hashFile := user+configSuffix, user+hashSuffix
	config, password, err := in.readConfig(configFile, user)
	if err != nil {
		return err
	}
	hashes, err := in.read(hashFile)
	if err != nil {
		return err
	}
	if password == "" && hashes != nil {
		logger.Printf("%s is gone, and its login stays valid; for a new one, delete %s too and start again", in.path(configFile), hashFile)
		return nil
	}
	if password == "" {
		password = rand.Text()
	}
	for _, registry := range registries {
		config.Auths[registry] = authn.AuthConfig{Username: user, Password: password}
	}
	data, err := json.MarshalIndent(config, "", "  ")
	if err != nil {
		return err
	}
	err = in.update(configFile, append(data, '\n'), privateMode)
	if err != nil && hashes != nil { // a disk that is full or read-only is still served
		logger.Printf("%v; so it may have no entry for %s", err, registries[0])
		return nil
	}
	if err != nil || hashes != nil {
		return err
	}
	// The password is 128 random bits, so a slow hash would add nothing.
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		return err
	}
	return in.update(hashFile, fmt.Appendf(nil, "%s:%s\n", user, hash), privateMode)
}

// readConfig gives an empty config and no password for a file that is missing.
func (in *initializer) readConfig(name, user string) (config dockerConfig, password string, err error) {
	data, err := in.read(name)
	if data == nil || err != nil {
		return dockerConfig{Auths: map[string]authn.AuthConfig{}}, "", err
	}
	// The parser's own message is left out, because it may quote the password.
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &config) == nil {
		for _, login := range config.Auths {
			if login.Username == user && login.Password != "" {
				return config, login.Password, nil
			}
		}
	}
	return config, "", in.damaged(name)
}
