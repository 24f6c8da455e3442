package nodes

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// containerdHost is one host in a hosts.toml. The top level of the file has the
// same fields, and describes the server that containerd tries last.
type containerdHost struct {
	Server       string                    `toml:"server,omitempty"`
	Capabilities []string                  `toml:"capabilities"`
	OverridePath bool                      `toml:"override_path"`
	CA           string                    `toml:"ca,omitempty"`
	Header       map[string]string         `toml:"header,omitempty"`
	Hosts        map[string]containerdHost `toml:"host,omitempty"`
}

func (g *generator) containerd() error {
	host := containerdHost{Capabilities: []string{"pull", "resolve"}, OverridePath: true}
	if len(g.CA) > 0 {
		host.CA = "ca.crt"
	}
	if g.Login != nil {
		host.Header = map[string]string{"Authorization": "Basic " + base64.StdEncoding.EncodeToString([]byte(g.Login.Username+":"+g.Login.Password))}
	}
	// A Pod may name the site itself, as the admission policy has it do. Any release may
	// also have images from there, and must not lose its mirror to another's settings.
	ofSite := mirrorsFor([]release.Image{{Ref: oci.Reference{Registry: g.host, Repository: "any"}}}, g.Layout)
	files := map[string]containerdHost{}
	for _, m := range slices.Concat(g.mirrors, ofSite) {
		// The site is named twice. Without `server`, containerd falls back to the
		// upstream. Without a `host` entry, containerd 1.6 rejects the file.
		file := host
		file.Server = g.endpoint() + "/v2/" + m.to.Repository
		file.Hosts = map[string]containerdHost{file.Server: host}
		if m.upstream == g.host {
			file.Server = g.endpoint() + "/v2"
		}
		files[m.upstream] = file
	}
	for _, registry := range slices.Sorted(maps.Keys(files)) {
		folder := containerdFolder(registry)
		if len(g.CA) > 0 {
			g.Files = append(g.Files, File{Path: folder + "/" + host.CA, Content: string(g.CA)})
		}
		if err := g.addTOML(File{Path: folder + "/hosts.toml", Secret: g.Login != nil}, files[registry]); err != nil {
			return err
		}
	}
	g.stepf("Copy the folder's content to /etc/containerd/certs.d on every node, and set the registry's config_path in config.toml to that folder.")
	if g.Login != nil {
		g.stepf("If %s hands out tokens, containerd before 2.1 also needs the login under registry.configs.%q.auth in config.toml.", g.host, g.host)
	}
	return nil
}

// containerdFolder spells host:5000 as host_5000_. containerd looks for that form
// first, and not every file system allows a colon.
func containerdFolder(upstream string) string {
	colon := strings.LastIndex(upstream, ":")
	if colon <= 0 {
		return upstream
	}
	return upstream[:colon] + "_" + upstream[colon+1:] + "_"
}

func (g *generator) k3s() error {
	type k3sMirror struct {
		Endpoint []string          `json:"endpoint"`
		Rewrite  map[string]string `json:"rewrite,omitempty"`
	}
	mirrors := map[string]k3sMirror{}
	for _, m := range g.mirrors {
		if _, known := mirrors[m.upstream]; !known {
			mirrors[m.upstream] = k3sMirror{Endpoint: []string{g.endpoint()}, Rewrite: map[string]string{}}
		}
		pattern, replacement := k3sCatchAll, m.to.Repository+"/$1"
		if m.repository != "" {
			pattern, replacement = "^"+regexp.QuoteMeta(m.repository)+"$", m.to.Repository
		}
		mirrors[m.upstream].Rewrite[pattern] = replacement
	}
	if g.needsOwnEndpoint() {
		mirrors[g.host] = k3sMirror{Endpoint: []string{g.endpoint()}}
	}
	g.stepf("Save this as /etc/rancher/k3s/registries.yaml (RKE2: /etc/rancher/rke2) on every node, and restart it with --disable-default-registry-endpoint, or it falls back to the internet.")
	const caFile = "/etc/rancher/site-ca.crt"
	if len(g.CA) > 0 {
		g.stepf("Copy the CA to %s on every node.", caFile)
	}
	registries := mapping{"mirrors": mirrors}
	g.addLoginAndCA(registries, "configs", mapping{"ca_file": caFile})
	return g.addYAML(File{Secret: g.Login != nil}, registries)
}

func (g *generator) talos() error {
	mirrors := mapping{}
	for _, m := range g.mirrors {
		mirrors[m.upstream] = mapping{"endpoints": []string{g.endpoint() + "/v2/" + m.to.Repository}, "overridePath": true, "skipFallback": true}
	}
	if g.needsOwnEndpoint() {
		mirrors[g.host] = mapping{"endpoints": []string{g.endpoint()}}
	}
	g.stepf("Apply this to every node with `talosctl patch machineconfig --patch @FILE`. A new login takes a reboot.")
	registries := mapping{"mirrors": mirrors}
	g.addLoginAndCA(registries, "config", mapping{"ca": base64.StdEncoding.EncodeToString(g.CA)})
	return g.addYAML(File{Secret: g.Login != nil}, mapping{"machine": mapping{"registries": registries}})
}

// needsOwnEndpoint reports whether k3s and Talos must be told how to reach the site for a
// Pod that names it, as the admission policy has it do. By default they use TLS.
func (g *generator) needsOwnEndpoint() bool {
	return g.PlainHTTP && !slices.Contains(g.upstreams(), g.host)
}

// addLoginAndCA adds the site's login and CA, if it has any, in the shape that k3s
// and Talos share. They differ in the key, and in how tls gives the CA.
func (g *generator) addLoginAndCA(registries mapping, key string, tls mapping) {
	access := mapping{}
	if len(g.CA) > 0 {
		access["tls"] = tls
	}
	if g.Login != nil {
		access["auth"] = mapping{"username": g.Login.Username, "password": g.Login.Password}
	}
	if len(access) > 0 {
		registries[key] = mapping{g.host: access}
	}
}

func (g *generator) crio() error {
	type registry struct {
		Prefix   string     `toml:"prefix,omitempty"`
		Location string     `toml:"location"`
		Blocked  bool       `toml:"blocked,omitempty"`
		Insecure bool       `toml:"insecure,omitempty"`
		Mirrors  []registry `toml:"mirror,omitempty"`
	}
	var file struct {
		Registries []registry        `toml:"registry"`
		Aliases    map[string]string `toml:"aliases,omitempty"`
	}
	for _, m := range g.mirrors {
		// Blocking the upstream stops the fallback to it. Its mirrors are still asked.
		atSite := registry{Location: m.to.Name(), Insecure: g.PlainHTTP}
		file.Registries = append(file.Registries, registry{Prefix: m.from(), Location: m.from(), Blocked: true, Mirrors: []registry{atSite}})
		// If the site is an upstream too, its block would cover the mirror. A longer prefix lifts it.
		// The entry also allows plain HTTP to a Pod that names the site, as the admission policy has it do.
		if slices.Contains(g.upstreams(), g.host) || g.PlainHTTP {
			file.Registries = append(file.Registries, atSite)
		}
	}
	// CRI-O does not assume Docker Hub for a short name such as redis, so each gets an alias.
	file.Aliases = map[string]string{}
	for _, image := range g.record.Images {
		for _, short := range []string{image.Ref.Repository, strings.TrimPrefix(image.Ref.Repository, "library/")} {
			ref, err := oci.ParseImage(short)
			if err == nil && ref.Name() == image.Ref.Name() {
				file.Aliases[short] = ref.Name()
			}
		}
	}
	g.stepf("Save this as /etc/containers/registries.conf.d/%s.conf on every node, and reload CRI-O.", g.baseName())
	if len(g.CA) > 0 {
		g.stepf("Copy the CA to /etc/containers/certs.d/%s/ca.crt on every node.", g.host)
	}
	if g.Login != nil {
		g.stepf("This format holds no login: copy the --auth file to every node with mode 0600, and name it as global_auth_file under [crio.image].")
	}
	return g.addTOML(File{}, file)
}

func (g *generator) openShift() error {
	var mirrors []mapping
	for _, m := range g.mirrors {
		mirrors = append(mirrors, mapping{"source": m.from(), "mirrors": []string{m.to.Name()}, "mirrorSourcePolicy": "NeverContactSource"})
	}
	g.stepf("Apply this with `oc apply`.")
	if len(g.CA) > 0 {
		g.stepf("Put the CA under the key %s of the ConfigMap in openshift-config that image.config.openshift.io/cluster names as spec.additionalTrustedCA.", strings.ReplaceAll(g.host, ":", ".."))
	}
	if g.PlainHTTP {
		g.stepf("Add %s to spec.registrySources.insecureRegistries of image.config.openshift.io/cluster.", g.host)
	}
	if g.Login != nil {
		g.stepf("This format holds no login: merge the --auth file into the Secret pull-secret in openshift-config.")
	}
	const apiVersion = "config.openshift.io/v1"
	return g.addYAML(File{},
		g.newObject(apiVersion, "ImageDigestMirrorSet", g.baseName(), mapping{"imageDigestMirrors": mirrors}),
		g.newObject(apiVersion, "ImageTagMirrorSet", g.baseName(), mapping{"imageTagMirrors": mirrors}))
}
