package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bundle/bundle/internal/lab"
)

func TestTheCommandsOfServeInitCanBePasted(t *testing.T) {
	parallel(t)
	u := newUser(t)
	upstream := lab.NewRegistry(t, lab.RegistryOptions{})
	upstream.PushImage(t, "docker.io/library/redis:8", lab.ImageOptions{})
	archive, _ := u.pack(t, treeWith(t, "images: {include: [redis:8]}\n", nil), "--via", upstream.Via())
	stick := lab.WriteFiles(t, map[string]string{
		"shop.tar": string(sure(os.ReadFile(archive))), "vendor.pub": string(sure(os.ReadFile(u.pub))), "k3s-images.tar": "no release",
	})
	cmd := lab.Command(t, lab.Binary(t), "serve", "registry", "--init", "--host", lab.FreeAddress(t))
	cmd.Dir = stick
	server := lab.StartProcess(t, cmd)
	var commands [][]string
	server.Await(t, func() error {
		commands = nil
		for line := range strings.Lines(server.Tail(20)) {
			if command, isNext := strings.CutPrefix(line, "next: bundle "); isNext {
				commands = append(commands, strings.Fields(command))
			}
		}
		if len(commands) < 3 {
			return fmt.Errorf("it has printed %d commands", len(commands))
		}
		return nil
	})
	importing, nodes := commands[0], commands[1]

	pullOnly := slices.Clone(importing)
	pullOnly[len(pullOnly)-1] = filepath.Join(stick, "registry", "pull.json")
	_, said := u.exits(t, 1, pullOnly...)
	mentions(t, said, "may only pull; use the one in push.json")
	omits(t, said, "--flat")

	u.run(t, importing...)
	nodes[len(nodes)-1] = t.TempDir()
	u.run(t, nodes...)
}
