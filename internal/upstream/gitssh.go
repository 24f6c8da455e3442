package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/transport"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	sshagent "github.com/xanzy/ssh-agent"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

const sshDialTimeout = 30 * time.Second

// dialSSH logs in with the agent's keys and the default key files, to a host that known_hosts vouches for.
func dialSSH(ctx context.Context, endpoint *transport.Endpoint) (transport.UploadPackSession, error) {
	type dialled struct {
		session transport.UploadPackSession
		err     error
	}
	// go-git's handshake takes no context, so it is left behind on cancellation.
	done := make(chan dialled)
	go func() {
		session, err := connectSSH(endpoint)
		select {
		case done <- dialled{session, err}:
		case <-ctx.Done():
			if err == nil {
				_ = session.Close()
			}
		}
	}()
	select {
	case result := <-done:
		return result.session, result.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func connectSSH(endpoint *transport.Endpoint) (transport.UploadPackSession, error) {
	known, err := gitssh.NewKnownHostsDb()
	if err != nil {
		return nil, fmt.Errorf("read known_hosts: %w; connect to %s once with ssh", err, endpoint.Host)
	}
	var keys []ssh.Signer
	if agent, conn, err := sshagent.New(); err == nil {
		if conn != nil { // Pageant, on Windows, has no connection
			defer conn.Close()
		}
		keys, _ = agent.Signers() // if the agent fails, the key files may still be enough
	}
	config := &ssh.ClientConfig{
		User:              cmp.Or(endpoint.User, gitssh.DefaultUsername),
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(append(keys, keyFiles(endpoint.Host)...)...)},
		HostKeyCallback:   known.HostKeyCallback(),
		HostKeyAlgorithms: known.HostKeyAlgorithms(sshAddress(endpoint)),
		Timeout:           sshDialTimeout,
	}
	session, err := gitssh.DefaultClient.NewUploadPackSession(endpoint, sshAuth{config})
	if err == nil {
		return session, nil
	}
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](err); ok {
		if len(mismatch.Want) > 0 {
			return nil, fmt.Errorf("the host key of %s is not the one in %s; find out why before you change that file", endpoint.Host, mismatch.Want[0].Filename)
		}
		return nil, fmt.Errorf("%s is not in known_hosts; connect to it once with ssh", endpoint.Host)
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return nil, err
	}
	return nil, fmt.Errorf("%w; give the agent a key for %s with ssh-add", err, endpoint.Host)
}

// sshAddress is what go-git will dial, after ~/.ssh/config.
func sshAddress(endpoint *transport.Endpoint) string {
	host, port := endpoint.Host, strconv.Itoa(cmp.Or(endpoint.Port, gitssh.DefaultPort))
	if name := gitssh.DefaultSSHConfig.Get(host, "Hostname"); name != "" {
		host, port = name, cmp.Or(gitssh.DefaultSSHConfig.Get(host, "Port"), port)
	}
	return net.JoinHostPort(host, port)
}

// keyFiles passes over a key with a passphrase, which belongs in the agent.
func keyFiles(host string) []ssh.Signer {
	var keys []ssh.Signer
	for _, path := range []string{gitssh.DefaultSSHConfig.Get(host, "IdentityFile"), "~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"} {
		if data, err := os.ReadFile(expandHome(path)); err == nil {
			if key, err := ssh.ParsePrivateKey(data); err == nil {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// expandHome resolves a leading ~/, as ssh and git do. It gives "" if there is no home.
func expandHome(path string) string {
	rest, inHome := strings.CutPrefix(path, "~/")
	if !inHome {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, rest)
}

type sshAuth struct{ config *ssh.ClientConfig }

func (sshAuth) Name() string                               { return gitssh.PublicKeysName }
func (sshAuth) String() string                             { return gitssh.PublicKeysName }
func (a sshAuth) ClientConfig() (*ssh.ClientConfig, error) { return a.config, nil }
