// Package transition decides what changes hands, and what is deleted, when one
// release takes the place of another. It is the only place that decides this, so
// what plan lists is what apply, promote and destroy do.
//
// It makes no request. Its input is a [Snapshot] of what runs, and what is [Wanted]:
//
//	decisions := transition.Decide(snapshot, wanted)
//	deletions := transition.Deletions(snapshot, decisions)
//
// [Decide] says which Kustomizations, HelmReleases and ResourceSets are held, to what end,
// and which objects are adopted. [Deletions] says of each object that loses its owner
// whether it is deleted, or why it stays. Package cluster reads the snapshot, and
// carries out both.
//
// Flux does most of the deleting, so most of this package predicts Flux. It overrules
// Flux in three cases: Flux itself, a Namespace or CRD that is in use, and an object
// that moves to another owner.
package transition
