package object

// VersionOfCRD returns the entry of a CRD's spec.versions that serves a version, or nil.
func VersionOfCRD(crd *Object, version string) map[string]any {
	versions, _ := crd.Field("spec", "versions").([]any)
	for _, entry := range versions {
		if fields, _ := entry.(map[string]any); fields["name"] == version && fields["served"] == true {
			return fields
		}
	}
	return nil
}
