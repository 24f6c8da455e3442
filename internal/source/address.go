package source

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

// SameGit reports whether two GitRepositories follow the same branch, tag or commit of one repository.
func SameGit(a, b sourcev1.GitRepositorySpec) bool {
	return SameRepository(a.URL, b.URL) && FullReference(a.Reference) == FullReference(b.Reference)
}

// FullReference spells the field that source-controller goes by in one way, as in refs/heads/main.
func FullReference(ref *sourcev1.GitRepositoryRef) string {
	switch {
	case ref == nil:
		return FullReference(&sourcev1.GitRepositoryRef{})
	case ref.Commit != "":
		return strings.ToLower(ref.Commit)
	case ref.Name != "":
		return ref.Name
	case ref.Tag != "":
		return "refs/tags/" + ref.Tag
	case ref.SemVer != "":
		return "semver " + ref.SemVer
	}
	return "refs/heads/" + cmp.Or(ref.Branch, "master")
}

// SameRepository reports whether two Git URLs lead to one repository, over HTTP or SSH.
func SameRepository(a, b string) bool {
	first, second := parseAddress(a), parseAddress(b)
	// One server has other ports for SSH than for HTTP.
	samePort := first.overSSH != second.overSSH || first.port == second.port
	return first.place != "" && first.place == second.place && samePort
}

type gitAddress struct {
	// place is the host and the path, or "" for what is no URL.
	place string
	// port is "" for a scheme's usual one.
	port    string
	overSSH bool
}

// otherSpellings has the hosts that give a repository another address for SSH, or in an older form.
var otherSpellings = []struct {
	pattern *regexp.Regexp
	usual   string
}{
	{regexp.MustCompile(`^(?:www|ssh|altssh)\.(github\.com|gitlab\.com|bitbucket\.org)/`), "$1/"},
	{regexp.MustCompile(`^(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/([^/]+/[^/]+)/`), "dev.azure.com/$1/_git/"},
	{regexp.MustCompile(`^([^./]+)\.visualstudio\.com/(?:defaultcollection/)?`), "dev.azure.com/$1/"},
	{regexp.MustCompile(`^([^/]+)/scm/([^/]+/[^/]+)$`), "$1/$2"}, // Bitbucket Data Center
}

func parseAddress(address string) gitAddress {
	if !strings.Contains(address, "://") {
		address = "ssh://" + strings.Replace(address, ":", "/", 1) // as in git@host:path
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return gitAddress{}
	}
	found := gitAddress{port: parsed.Port(), overSSH: !strings.HasPrefix(parsed.Scheme, "http")}
	if found.port == "22" || found.port == "80" || found.port == "443" {
		found.port = ""
	}
	repository := strings.TrimSuffix(strings.Trim(strings.ToLower(parsed.Path), "/"), ".git")
	found.place = strings.ToLower(parsed.Hostname()) + "/" + repository
	for _, spelling := range otherSpellings {
		found.place = spelling.pattern.ReplaceAllString(found.place, spelling.usual)
	}
	return found
}
