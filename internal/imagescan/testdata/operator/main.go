// Command operator holds image names in each way that real operators do.
package main

import "embed"

var (
	//go:embed assets/agent.yaml
	agent string
	//go:embed assets/exporter.json
	exporter []byte
	//go:embed assets/table.yaml
	assets embed.FS

	byVersion = map[string]string{"16": "ghcr.io/shop/db:16.4", "17": "ghcr.io/shop/db:17.0"}
	sidecars  = []string{"quay.io/shop/pooler:1.23", "redis:8.0"}
	// release is set by the linker.
	release = "unset"
)

const job = `apiVersion: batch/v1
kind: Job
spec:
  template:
    spec:
      containers:
        - name: backup
          image: shop/backup:2.1
        - name: completed-at-run-time
          image: {{ .Registry }}/shop/helper
`

type config struct {
	Spilo string `name:"docker_image" default:"ghcr.io/shop/spilo:4.0-p2"`
	Proxy string
}

var kept []any

//go:noinline
func use(text string) { println(text) }

//go:noinline
func defaults(c *config) { c.Proxy = "docker.io/shop/proxy:v1.39.0" }

func main() {
	c := &config{}
	defaults(c)
	kept = append(kept, c, assets, exporter, byVersion, sidecars)
	use("ghcr.io/shop/server:1.2.3")
	// This has the length of the string above, and so lies beside it. It is copied, with no address taken.
	var copied [25]byte
	copy(copied[:], "ghcr.io/shop/server:1.2.4")
	kept = append(kept, copied)
	use("v3.32.1")
	use("https://example.com/a/b:1.0")
	use("Usage:\n  operator --image=ghcr.io/shop/example:1.0\n")
	use("golang.org/x/text/feature/plural:plural")
	use("localhost:4317")
	use("system:anonymous")
	use("quay.io/shop/reloader:v")
	use("Write a file such as:\n\n  image: ghcr.io/shop/example:2.0\n")
	use(release)
	use(agent)
	use(job)
}
