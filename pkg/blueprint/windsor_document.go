package blueprint

import (
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/kustomize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bundle/bundle/internal/yamlfile"
)

// WindsorAPIVersion marks a blueprint of the Windsor CLI.
const WindsorAPIVersion = "blueprints.windsorcli.dev/v1alpha1"

// windsorDocument is what `windsor show blueprint` prints.
type windsorDocument struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string           `json:"name" jsonschema:"required"`
		Description yamlfile.Ignored `json:"description"`
	} `json:"metadata" jsonschema:"required"`
	Repository    windsorRepository            `json:"repository"`
	Sources       []windsorSource              `json:"sources"`
	CRDs          []string                     `json:"crds"`
	Kustomize     []windsorEntry               `json:"kustomize"`
	Flux          []windsorSystem              `json:"flux"`
	Substitute    map[string]string            `json:"substitute"`
	Substitutions map[string]string            `json:"substitutions"`
	ConfigMaps    map[string]map[string]string `json:"configMaps"`
	Backend       yamlfile.Ignored             `json:"backend"`
	Terraform     yamlfile.Ignored             `json:"terraform"`
	Messages      yamlfile.Ignored             `json:"messages"`
}

type windsorRepository struct {
	URL string `json:"url"`
	Ref struct {
		Branch string `json:"branch,omitempty"`
		Tag    string `json:"tag,omitempty"`
		SemVer string `json:"semver,omitempty"`
		Name   string `json:"name,omitempty"`
		Commit string `json:"commit,omitempty"`
	} `json:"ref"`
	SecretName string `json:"secretName"`
}

type windsorSource struct {
	Name string `json:"name" jsonschema:"required"`
	windsorRepository
	Install    *bool            `json:"install"`
	CRDs       []string         `json:"crds"`
	PathPrefix yamlfile.Ignored `json:"pathPrefix"` // for Terraform modules only
}

type windsorEntry struct {
	Name            string                  `json:"name"`
	Path            string                  `json:"path"`
	Source          string                  `json:"source"`
	Namespace       string                  `json:"namespace"`
	TargetNamespace string                  `json:"targetNamespace"`
	DependsOn       []string                `json:"dependsOn"`
	Interval        metav1.Duration         `json:"interval"`
	RetryInterval   metav1.Duration         `json:"retryInterval"`
	Timeout         metav1.Duration         `json:"timeout"`
	Patches         []windsorPatch          `json:"patches"`
	Wait            *bool                   `json:"wait"`
	Prune           *bool                   `json:"prune"`
	Force           bool                    `json:"force"`
	Components      []string                `json:"components"`
	Destroy         *bool                   `json:"destroy"`
	DestroyOnly     bool                    `json:"destroyOnly"`
	Enabled         *bool                   `json:"enabled"`
	Substitute      map[string]string       `json:"substitute"`
	Substitutions   map[string]string       `json:"substitutions"`
	Decryption      *kustomizev1.Decryption `json:"decryption"`
	When            yamlfile.Ignored        `json:"when"` // Windsor has evaluated it already

	node *yamlfile.Node
	// system is the flux entry that this is a tier of, if any.
	system string
}

type windsorPatch struct {
	Path   string              `json:"path"`
	Patch  string              `json:"patch"`
	Target *kustomize.Selector `json:"target"`
}

// windsorSystem is an entry of `flux`. It stands for several Kustomizations, which Windsor
// calls tiers: one that installs a system, and then those that make its resources.
type windsorSystem struct {
	Name             string           `json:"name" jsonschema:"required"`
	Path             string           `json:"path"`
	Source           string           `json:"source"`
	Enabled          *bool            `json:"enabled"`
	Destroy          *bool            `json:"destroy"`
	DependsOn        []string         `json:"dependsOn"`
	GlobalDependency bool             `json:"globalDependency"`
	Install          windsorEntry     `json:"install"`
	Resources        []windsorEntry   `json:"resources"`
	Secrets          yamlfile.Ignored `json:"secrets"`
	When             yamlfile.Ignored `json:"when"`
	Strategy         yamlfile.Ignored `json:"strategy"`
	Ordinal          yamlfile.Ignored `json:"ordinal"`
}

func trueByDefault(flag *bool) bool { return flag == nil || *flag }
