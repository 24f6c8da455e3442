package source

import (
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
)

func TestSameRepository(t *testing.T) {
	// The addresses of one group lead to one repository, and to no other group's.
	groups := [][]string{
		{
			"https://github.com/shop/fleet", "https://user@GitHub.com:443/Shop/Fleet.git/", "http://www.github.com/shop/fleet",
			"ssh://git@github.com/shop/fleet.git", "git@github.com:shop/fleet.git", "ssh://git@ssh.github.com:443/shop/fleet",
		},
		{"https://github.com/shop/fleet-apps"},
		{"https://gitlab.com/shop/fleet"},
		{"https://git.example.test:3000/a/b", "ssh://git@git.example.test:2222/a/b.git"},
		{"http://127.0.0.1:3000/fleet"},
		{"http://127.0.0.1:3001/fleet"},
		{"https://org@dev.azure.com/org/shop/_git/fleet", "ssh://git@ssh.dev.azure.com/v3/org/shop/fleet", "https://org.visualstudio.com/shop/_git/fleet"},
		{"https://bitbucket.example.test/scm/shop/fleet.git", "ssh://git@bitbucket.example.test:7999/shop/fleet.git"},
	}
	for i, group := range groups {
		for j, other := range groups {
			for _, a := range group {
				for _, b := range other {
					if SameRepository(a, b) != (i == j) {
						t.Errorf("%s and %s: got %t", a, b, i != j)
					}
				}
			}
		}
	}
	if SameRepository("", "") {
		t.Error("no URL is the same as no URL")
	}
}

func TestSameGit(t *testing.T) {
	type ref = sourcev1.GitRepositoryRef
	for _, test := range []struct {
		a, b *ref
		want bool
	}{
		{&ref{Branch: "main"}, &ref{Name: "refs/heads/main"}, true},
		{nil, &ref{Branch: "master"}, true},
		{&ref{Branch: "main"}, nil, false},
		{&ref{Branch: "main"}, &ref{Branch: "main", Tag: "v1"}, false},
		{&ref{Branch: "v1"}, &ref{Tag: "v1"}, false},
	} {
		const url = "https://git.example.test/fleet"
		if SameGit(sourcev1.GitRepositorySpec{URL: url, Reference: test.a}, sourcev1.GitRepositorySpec{URL: url, Reference: test.b}) != test.want {
			t.Errorf("%+v and %+v: want %t", test.a, test.b, test.want)
		}
	}
}
