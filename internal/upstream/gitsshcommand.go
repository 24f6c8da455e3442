package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// processWaitDelay bounds the wait for a program's children, which may keep its pipes open.
const processWaitDelay = time.Second

var (
	// plainSSHName matches a user or a host that can't pass for an option, nor break out
	// of the ProxyCommand into which ssh puts it.
	plainSSHName = regexp.MustCompile(`^[\w\[][\w.:@+\[\]-]*$`)
	sshProxy     = regexp.MustCompile(`(?m)^proxy(command|jump) `)
)

// sshCommand prepares the user's own ssh to run git-upload-pack, if git is set to use a certain
// command, or if ssh reaches the host through a proxy. Otherwise it is nil, and [dialSSH] serves.
func (g *userGit) sshCommand(ctx context.Context, address string, endpoint *transport.Endpoint) (*exec.Cmd, error) {
	destination := strings.Trim(endpoint.Host, "[]")
	if endpoint.User != "" {
		destination = endpoint.User + "@" + destination
	}
	if !plainSSHName.MatchString(destination) || !plainSSHName.MatchString(endpoint.Host) {
		return nil, fmt.Errorf("%q is not a user and a host that ssh takes; correct the URL", destination)
	}
	args := []string{destination}
	// For the form user@host:path, go-git makes up a port, which would override ssh's settings.
	if endpoint.Port != 0 && strings.HasPrefix(address, "ssh://") {
		args = []string{"-p", strconv.Itoa(endpoint.Port), destination}
	}
	path := endpoint.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	if strings.HasPrefix(path, "-") {
		return nil, fmt.Errorf("the path %q would pass for an option; correct the URL", path)
	}
	remote := "git-upload-pack '" + strings.NewReplacer(`'`, `'\''`, `!`, `'\!'`).Replace(path) + "'"

	settings, err := g.config(ctx, "--list")
	if err != nil {
		return nil, err
	}
	if script := cmp.Or(os.Getenv("GIT_SSH_COMMAND"), lastValue(settings, "core.sshcommand")); script != "" {
		shellArgs := append([]string{"-c", script + ` "$@"`, "ssh"}, args...)
		return exec.CommandContext(ctx, "sh", append(shellArgs, remote)...), nil
	}
	program := os.Getenv("GIT_SSH")
	if program == "" && g.hasSSHProxy(ctx, args) {
		program = "ssh"
	}
	if program == "" {
		return nil, nil
	}
	return exec.CommandContext(ctx, program, append(args, remote)...), nil
}

// hasSSHProxy has ssh print the settings with which it would connect.
func (g *userGit) hasSSHProxy(ctx context.Context, args []string) bool {
	found, _ := g.sshProxies.GetContext(ctx, strings.Join(args, " "), func() (bool, error) {
		settings, err := exec.CommandContext(ctx, "ssh", append([]string{"-G"}, args...)...).Output()
		return sshProxy.Match(settings), err
	})
	return found
}

// commandSession speaks Git's protocol over a program's standard input and output.
// go-git has such a session too, and keeps it to itself.
type commandSession struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.ReadCloser
	stderr bytes.Buffer
}

func startSession(cmd *exec.Cmd) (gitSession, error) {
	s := &commandSession{cmd: cmd}
	cmd.Stderr, cmd.WaitDelay = &s.stderr, processWaitDelay
	var err error
	if s.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if s.stdout, err = cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("run git's ssh command: %w", err)
	}
	return s, nil
}

func (s *commandSession) AdvertisedReferencesContext(ctx context.Context) (*packp.AdvRefs, error) {
	// The program's children outlive it, and would keep a read waiting.
	context.AfterFunc(ctx, func() { _ = s.stdout.Close() })
	advertised := packp.NewAdvRefs()
	err := advertised.Decode(s.stdout)
	if errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, transport.ErrEmptyRemoteRepository
	}
	if err != nil {
		_ = s.Close() // after which stderr is complete
		return nil, fmt.Errorf("ssh: %s", cmp.Or(strings.Join(strings.Fields(s.stderr.String()), " "), err.Error()))
	}
	transport.FilterUnsupportedCapabilities(advertised.Capabilities)
	return advertised, nil
}

func (s *commandSession) UploadPack(_ context.Context, request *packp.UploadPackRequest) (*packp.UploadPackResponse, error) {
	if err := request.UploadRequest.Encode(s.stdin); err != nil {
		return nil, err
	}
	if err := pktline.NewEncoder(s.stdin).EncodeString("done\n"); err != nil {
		return nil, err
	}
	response := packp.NewUploadPackResponse(request)
	return response, response.Decode(s.stdout)
}

// Close may be called again.
func (s *commandSession) Close() error {
	_, _ = s.stdin.Write(pktline.FlushPkt) // tells a server that is still waiting that nothing is wanted
	_ = s.stdin.Close()
	_ = s.stdout.Close()
	impatient := time.AfterFunc(processWaitDelay, func() { _ = s.cmd.Process.Kill() })
	defer impatient.Stop()
	return s.cmd.Wait()
}
