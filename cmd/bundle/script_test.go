package main

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/bundle/bundle/internal/lab"
	"github.com/bundle/bundle/internal/lab/cluster"
	"github.com/bundle/bundle/pkg/sign"
)

// TestScripts runs the real program through the files in testdata/script. The
// README there lists the commands and files that a script can use.
func TestScripts(t *testing.T) {
	path := strings.Join([]string{filepath.Dir(lab.Binary(t)), filepath.Join(lab.Dir(), "bin"), os.Getenv("PATH")}, string(os.PathListSeparator))
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			s := &scriptLab{t: env.T().(testing.TB), registries: map[string]*lab.Registry{}}
			env.Values[labKey{}] = s
			env.Vars = append(env.Vars, lab.NewTripwire(s.t).Env()...)
			env.Setenv("PATH", path)
			env.Setenv("HOME", s.t.TempDir())
			env.Setenv("BUNDLE_CACHE", s.t.TempDir())
			env.Setenv(passwordVariable, keyPassword)
			return writeKeys(env.WorkDir)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":    scriptExits,
			"registry": scriptRegistry,
			"shutdown": scriptShutdown,
			"image":    scriptImage,
			"chart":    scriptChart,
			"tagged":   scriptTagged,
			"written":  scriptWritten,
			"damage":   scriptDamage,
			"replace":  scriptReplace,
			"capture":  scriptCapture,
			"cluster":  scriptCluster,
		},
	})
}

const keyPassword = "secret"

// testKeys are made once, because encrypting a key is slow by design.
var testKeys = sync.OnceValue(func() map[string]sign.KeyPair {
	return map[string]sign.KeyPair{
		"vendor": orPanic(sign.GenerateKeyPair([]byte(keyPassword))),
		"other":  orPanic(sign.GenerateKeyPair([]byte(keyPassword))),
	}
})

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func writeKeys(dir string) (err error) {
	for name, pair := range testKeys() {
		err = errors.Join(err,
			os.WriteFile(filepath.Join(dir, name+".key"), pair.Private, 0o600),
			os.WriteFile(filepath.Join(dir, name+".pub"), pair.Public, 0o644))
	}
	return err
}

// scriptLab holds the servers of one script.
type scriptLab struct {
	t          testing.TB
	registries map[string]*lab.Registry
}

type labKey struct{}

func labOf(ts *testscript.TestScript) *scriptLab { return ts.Value(labKey{}).(*scriptLab) }

func registryNamed(ts *testscript.TestScript, name string) *lab.Registry {
	registry := labOf(ts).registries[name]
	if registry == nil {
		ts.Fatalf("no registry is named %s", name)
	}
	return registry
}

// upstreamOf is the registry that plays docker.io and registry.example.test. It starts on first use.
func upstreamOf(ts *testscript.TestScript) *lab.Registry {
	const name = "UPSTREAM"
	if labOf(ts).registries[name] == nil {
		scriptRegistry(ts, false, []string{name})
		host := ts.Getenv(name)
		ts.Setenv("BUNDLE_VIA", "docker.io="+host+"/docker.io\nregistry.example.test="+host+"/registry.example.test")
	}
	return registryNamed(ts, name)
}

func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if strconv.Itoa(exitCodeOf(err)) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

func exitCodeOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}

func scriptRegistry(ts *testscript.TestScript, _ bool, args []string) {
	name := args[0]
	var options lab.RegistryOptions
	for _, option := range args[1:] {
		if option == "tls" {
			options.TLS = true
		} else {
			options.Username, options.Password, _ = strings.Cut(option, ":")
		}
	}
	s := labOf(ts)
	registry := lab.NewRegistry(s.t, options)
	s.registries[name] = registry
	ts.Setenv(name, registry.Host)
	ts.Setenv(name+"_CA", registry.CAFile)
	if options.Username != "" {
		ts.Setenv(name+"_DOCKER_CONFIG", lab.WriteFiles(s.t, map[string]string{"config.json": registry.DockerConfig()}))
	}
}

func scriptShutdown(ts *testscript.TestScript, _ bool, args []string) {
	registryNamed(ts, args[0]).Stop()
}

func scriptImage(ts *testscript.TestScript, _ bool, args []string) {
	options := lab.ImageOptions{LayerSize: 64 << 10}
	for _, option := range args[1:] {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "seed":
			options.Seed = value
		case "size":
			options.LayerSize = orPanic(strconv.Atoi(value))
		case "platforms":
			options.Platforms = strings.Split(value, ",")
		default:
			ts.Fatalf("unknown option %s", option)
		}
	}
	image := upstreamOf(ts).PushImage(labOf(ts).t, args[0], options)
	ts.Setenv("DIGEST", image.Digest)
	ts.Setenv("SHORT_DIGEST", image.Digest[:19])
	ts.Setenv("LAYER", image.Layers[0])
}

func scriptChart(ts *testscript.TestScript, _ bool, args []string) {
	t := labOf(ts).t
	upstreamOf(ts).PushChart(t, "registry.example.test/charts", lab.NewChart(t, lab.ReadFiles(t, ts.MkAbs(args[0]))))
}

func scriptTagged(ts *testscript.TestScript, negated bool, args []string) {
	got := registryNamed(ts, args[0]).Digest(labOf(ts).t, args[1])
	holds := got != ""
	if len(args) > 2 {
		holds = got == args[2]
	}
	if holds == negated {
		ts.Fatalf("%s leads to %q", args[1], got)
	}
}

func scriptWritten(ts *testscript.TestScript, negated bool, args []string) {
	registry := registryNamed(ts, args[0])
	writes := registry.Writes()
	registry.ResetRequests()
	if (len(writes) > 0) == negated {
		ts.Fatalf("the writes were %v", writes)
	}
}

func scriptDamage(ts *testscript.TestScript, _ bool, args []string) {
	how, file, layer := args[0], ts.MkAbs(args[1]), args[2]
	if registry := labOf(ts).registries[args[1]]; registry != nil {
		file = registry.BlobFile(layer)
	}
	data := []byte(ts.ReadFile(file))
	start := bytes.Index(data, []byte(ts.ReadFile(upstreamOf(ts).BlobFile(layer))))
	if start < 0 {
		ts.Fatalf("%s does not hold the layer", args[1])
	}
	switch inside := start + 100; how {
	case "flip":
		data[inside] ^= 1
	case "cut":
		data = data[:inside]
	default:
		ts.Fatalf("unknown damage %s", how)
	}
	ts.Check(os.WriteFile(file, data, 0o644))
}

func scriptReplace(ts *testscript.TestScript, _ bool, args []string) {
	file, from, to := ts.MkAbs(args[0]), args[1], args[2]
	text := ts.ReadFile(file)
	if !strings.Contains(text, from) {
		ts.Fatalf("%s does not have %q", args[0], from)
	}
	ts.Check(os.WriteFile(file, []byte(strings.ReplaceAll(text, from, to)), 0o644))
}

func scriptCapture(ts *testscript.TestScript, _ bool, args []string) {
	text := strings.TrimSpace(ts.ReadFile(args[1]))
	if len(args) > 2 {
		match := regexp.MustCompile(args[2]).FindStringSubmatch(text)
		if match == nil {
			ts.Fatalf("%s has no match for %s", args[1], args[2])
		}
		text = match[len(match)-1]
	}
	ts.Setenv(args[0], text)
}

func scriptCluster(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Setenv("KUBECONFIG", cluster.Start(labOf(ts).t, cluster.Options{Kubelet: true}).Kubeconfig)
}
