package blueprint

import (
	"net/url"
	"slices"
	"strings"

	"github.com/bundle/bundle/internal/yamlfile"
	"github.com/bundle/bundle/pkg/oci"
	"github.com/bundle/bundle/pkg/release"
)

// File is an entry of `files`. One of URL, Path and Artifact says where it comes from.
type File struct {
	// Name is the slash path that `bundle extract` gives it.
	Name string
	// URL is an http:// or https:// address.
	URL string
	// Path is a clean slash path in the tree.
	Path string
	// Artifact may hold many files. Name is then their folder.
	Artifact   oci.Reference
	Executable bool
	// Clusters, unless it is empty, are the only ones that [Blueprint.ForCluster] keeps it for.
	Clusters []string
	Line     int
}

type fileEntry struct {
	Name       string   `json:"name" jsonschema:"required" jsonschema_description:"Where extract writes it, as a path below its folder."`
	URL        string   `json:"url" jsonschema_description:"The https:// address of a download, or the oci:// address of an artifact."`
	Path       string   `json:"path" jsonschema_description:"A file in the blueprint's folder."`
	Executable bool     `json:"executable" jsonschema_description:"extract makes it executable."`
	Clusters   []string `json:"clusters" jsonschema_description:"The clusters that need it. pack --cluster leaves it out for any other. Default: all."`
}

func (r *reader) files(root *yamlfile.Node, entries []fileEntry, clusters []clusterEntry) []File {
	var files []File
	var names release.FileNames
	for i, entry := range entries {
		n := root.Item("files", i)
		file := File{Name: strings.TrimPrefix(entry.Name, "./"), Executable: entry.Executable, Clusters: entry.Clusters, Line: n.Line}
		// The decoder has reported a name that is missing.
		if err := names.Add(file.Name); err != nil && entry.Name != "" {
			r.Faultf(n.At("name"), "%q can't name a file: %v. Give it a path of its own, such as bin/k3s.", entry.Name, err)
		}
		for j, name := range entry.Clusters {
			if !slices.ContainsFunc(clusters, func(cluster clusterEntry) bool { return cluster.Name == name }) {
				r.Faultf(n.Item("clusters", j), "the blueprint has no cluster %q. Name one of those under `clusters`.", name)
			}
		}
		switch {
		case countSet(entry.URL, entry.Path) != 1:
			r.Faultf(n, `give either "url" or "path", to say where the file comes from.`)
		case entry.Path != "":
			file.Path = r.treePath(n.At("path"), entry.Path)
		default:
			r.readFileURL(n.At("url"), strings.TrimSpace(entry.URL), &file)
		}
		files = append(files, file)
	}
	return files
}

// readFileURL quotes the URL in no message, since it may hold a password.
func (r *reader) readFileURL(n *yamlfile.Node, written string, file *File) {
	if strings.HasPrefix(written, "oci://") {
		var err error
		file.Artifact, err = oci.ParseImage(trimImage(written))
		if err != nil {
			r.Faultf(n, "not the address of an artifact. Write oci://host/path:tag, in lower case and with no login.")
		}
		return
	}
	address, err := url.Parse(written)
	switch {
	case err != nil || address.Host == "" || !slices.Contains([]string{"https", "http"}, address.Scheme):
		r.Faultf(n, `not the address of a file. Write https://host/path or oci://host/path:tag, or name a local file under "path".`)
	case address.User != nil:
		r.Faultf(n, "the address holds a login. Move that to netrc.")
	}
	file.URL = written
}
