package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/bundle/bundle/internal/object"
	"github.com/bundle/bundle/internal/yamlfile"
)

// imageAnnotations are those under which a Chart.yaml lists images.
var imageAnnotations = []string{"helm.sh/images", "artifacthub.io/images"}

// ListedImage is an image that a chart lists in an annotation, whether or not a template names it.
type ListedImage struct {
	Name string
	// Where names the chart and the annotation.
	Where string
}

// ListedImages reads the annotations of the chart, and of the subcharts that values
// switch on. Beside an error it returns the images of the annotations that can be read.
func (c *Chart) ListedImages(values common.Values) ([]ListedImage, error) {
	if !listsImages(c.loaded) {
		return nil, nil
	}
	listed, _ := c.listed.Get(object.Key(values), func() (listing, error) {
		chart := copyForRender(c.loaded)
		var found listing
		found.err = chartutil.ProcessDependencies(chart, values)
		merged, err := commonutil.CoalesceValues(chart, values)
		found.err = cmp.Or(found.err, err)
		found.add(chart, merged)
		return found, nil
	})
	return listed.images, listed.err
}

func listsImages(c *chartv2.Chart) bool {
	hasOwn := slices.ContainsFunc(imageAnnotations, func(name string) bool { return c.Metadata.Annotations[name] != "" })
	return hasOwn || slices.ContainsFunc(c.Dependencies(), listsImages)
}

type listing struct {
	images []ListedImage
	err    error
}

// annotationEntry is one image in an annotation.
type annotationEntry struct {
	Image string `json:"image"`
	// Condition has paths to values, of which the first that exists switches the image on or off.
	Condition string `json:"condition"`
}

func (l *listing) add(c *chartv2.Chart, values common.Values) {
	for _, annotation := range imageAnnotations {
		where := fmt.Sprintf("chart %s, annotation %s", c.Name(), annotation)
		var entries []annotationEntry
		if err := yamlfile.Unmarshal([]byte(c.Metadata.Annotations[annotation]), &entries); err != nil {
			l.err = cmp.Or(l.err, fmt.Errorf("%s is no list of entries with an `image`", where))
		}
		for _, entry := range entries {
			if entry.Image != "" && entry.isOn(values) {
				l.images = append(l.images, ListedImage{Name: strings.TrimSpace(entry.Image), Where: where})
			}
		}
	}
	for _, subchart := range c.Dependencies() {
		own, _ := values.Table(subchart.Name()) // with none, no condition is false
		l.add(subchart, own)
	}
}

func (e annotationEntry) isOn(values common.Values) bool {
	for path := range strings.SplitSeq(e.Condition, ",") {
		value, _ := values.PathValue(strings.TrimSpace(path))
		if on, isSet := value.(bool); isSet {
			return on
		}
	}
	return true
}
