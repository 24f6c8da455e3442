package nodes

// The CEL expressions of the admission policy. Each becomes the variable that its
// comment names. A word in capitals is filled in by [generator.placeholders].
//
// Several policies may know one tag, with different digests: those of two
// blueprints, or of two versions of one. The API server runs them in no fixed order.
// So each policy ranks its claim to the Pod, and one with a better claim replaces the
// digests that another has written. The best claim so far stands on the Pod in the
// annotation bundle/pinned-by, as "RANK BLUEPRINT VERSION".

// These list a Pod's images, and take each name apart.
const (
	// images and oldImages: a pair of JSON pointer and name for each image in POD.
	celImages = `POD.spec.?containers.orValue([]).transformList(i, c, has(c.image), ["/spec/containers/" + string(i) + "/image", string(c.image)]) +
POD.spec.?initContainers.orValue([]).transformList(i, c, has(c.image), ["/spec/initContainers/" + string(i) + "/image", string(c.image)]) +
POD.spec.?ephemeralContainers.orValue([]).transformList(i, c, has(c.image), ["/spec/ephemeralContainers/" + string(i) + "/image", string(c.image)]) +
POD.spec.?volumes.orValue([]).transformList(i, v, has(v.image) && has(v.image.reference), ["/spec/volumes/" + string(i) + "/image/reference", string(v.image.reference)])`

	// parts: each image's name, its tag with the ":", and its digest with the "@".
	// An image that an update leaves as it was is passed over. Rewriting it would
	// restart its container, or be refused. So are those of a catalog's Pod.
	celParts = `variables.images.filter(i, !variables.isCatalogPod && !(i in variables.oldImages)).map(i, {
  "path": i[0],
  "name": i[1].find("^([^@]*/)?[^:@]*").lowerAscii(),
  "tag": i[1].find("^[^@]*").find(":[^/]*$"),
  "digest": i[1].find("@.*")
})`

	// withRegistry, then names: each name in full, as docker.io/library/redis for redis.
	celWithRegistry = `variables.parts.map(i, i.name.matches("^([^/]*[.:][^/]*|localhost)/") ? i.name : "docker.io/" + i.name)`
	celNames        = `variables.withRegistry.map(n, !n.matches("^(index[.])?docker[.]io/") ? n :
  (n.split("/").size() == 2 ? "docker.io/library/" : "docker.io/") + n.split("/", 2)[1])`
)

// These settle which policy has the best claim to the Pod.
const (
	// labels: the Pod's labels, each as "key=value".
	celLabels = `object.metadata.?labels.orValue({}).transformList(k, v, string(k) + "=" + string(v))`

	// creator: the namespace of the ServiceAccount that creates the Pod, or "".
	// Kubernetes' own controllers create Pods for everyone, so they don't count.
	celCreator = `request.userInfo.?username.orValue("").matches("^system:serviceaccount:[^:]+:") &&
  !request.userInfo.username.startsWith("system:serviceaccount:kube-system:") ? request.userInfo.username.split(":")[2] : ""`

	// rank: 3 for a Pod of one of the release's workloads, 2 for another Pod in one of
	// its namespaces, 1 for a Pod that an operator there starts elsewhere, and else 0.
	celRank = `(WORKLOADS_IN_POD_NAMESPACE).exists(w, w.split(",").all(pair, pair in variables.labels)) ? "3" :
(WORKLOADS_IN_POD_NAMESPACE).size() > 0 ? "2" :
(WORKLOADS_IN_CREATOR_NAMESPACE).size() > 0 ? "1" : "0"`

	// rival: the rank, blueprint and version of the best claim so far.
	celRival = `object.metadata.?annotations[?"bundle/pinned-by"].orValue("").split(" ")`

	// leads: whether this policy's claim is the best so far. Of two versions of one
	// blueprint with equal rank, the higher leads.
	celLeads = `variables.rival.size() != 3 || variables.rank > variables.rival[0] ||
(variables.rank == variables.rival[0] && variables.rival[1] == BLUEPRINT && isSemver(variables.rival[2]) && isSemver(VERSION) &&
  !semver(variables.rival[2]).isGreaterThan(semver(VERSION)))`

	// overrules: whether this policy may replace digests that another has written.
	// The policy of an older bundle leaves no claim, and yields to any rank but 0.
	celOverrules = `variables.leads && (variables.rank != "0" || variables.rival.size() == 3 || variables.isCatalog)`

	// asked: the digests that the Pod itself asked for, which no policy replaces. They
	// are kept in an annotation, since they can't be told from a policy's once rewritten.
	celAsked = `object.metadata.?annotations[?"bundle/asked-for"].orValue("") +
variables.parts.filter(i, !i.name.startsWith(SITE) && !object.metadata.?annotations[?"bundle/asked-for"].orValue("").contains(i.digest)).map(i, i.digest).join("")`
)

// These find each image at the site. Each gives a list of candidates for each image, best first.
const (
	// byName: for an image under its upstream name. As in a runtime, a digest beats a tag.
	celByName = `variables.parts.transformList(n, i, (CARRIED_UNDER_NAME).filter(to,
  i.digest != "" ? to.endsWith(i.digest) : to.contains((i.tag == "" ? ":latest" : i.tag) + "@")))`

	// origins: the upstream names that an image may have had, if another policy has
	// pinned it. That policy's prefix is unknown, so each tail of the path is tried, with
	// the "__" of a flat layout and the "_" before a port undone.
	celOrigins = `variables.parts.map(i,
  !variables.overrules || !i.name.startsWith(SITE) || i.tag == "" || i.digest == "" || variables.asked.contains(i.digest) ? [""] :
  [2, 3, 4, 5, 6, 7, 8].map(count, i.name.split("/", count)).map(pieces, pieces[pieces.size() - 1])
    .map(tail, tail.contains("/") ? tail : tail.replace("__", "/"))
    .map(tail, tail.find("^[^/]*").replace("_", ":") + tail.find("/.*")))`

	// byOrigin: for such an image. If this release has that digest too, the digest stays.
	celByOrigin = `variables.parts.transformList(n, i, variables.origins[n].map(origin, CARRIED_UNDER_ORIGIN).filter(carried, carried.size() > 0).map(carried,
  carried.filter(to, to.endsWith(i.tag + i.digest)) + carried.filter(to, to.endsWith(i.digest)) + carried.filter(to, to.contains(i.tag + "@"))))`

	// found: whichever of the two applies.
	celFound = `variables.byName.transformList(n, to, to.size() > 0 || variables.byOrigin[n].size() == 0 ? to : variables.byOrigin[n][0])`

	// rewrites: whether the policy has any of the Pod's images.
	celRewrites = `variables.found.exists(to, to.size() > 0)`
)

// These are parts of the policy's JSON patch.
const (
	celPatchImages = `variables.found.transformList(n, to, to.size() > 0, JSONPatch{op: "replace", path: variables.parts[n].path, value: to[0]})`

	celPatchClaim = `!variables.rewrites || !variables.leads ? [] :
has(object.metadata.annotations) ? [JSONPatch{op: "add", path: "/metadata/annotations/bundle~1pinned-by", value: variables.claim}] :
[JSONPatch{op: "add", path: "/metadata/annotations", value: {"bundle/pinned-by": variables.claim}}]`

	celPatchAsked = `!variables.rewrites || variables.asked == "" ? [] :
[JSONPatch{op: "add", path: "/metadata/annotations/bundle~1asked-for", value: variables.asked}]`

	// A Pod's pull secrets can't change once it exists. A catalog's Pod comes with the site's name.
	celPatchPullSecret = `request.operation != "CREATE" || variables.isCatalog ||
  !(variables.rewrites || variables.isCatalogPod && variables.images.exists(i, i[1].startsWith(SITE))) ||
  object.spec.?imagePullSecrets.orValue([]).exists(s, s.?name.orValue("") == PULL_SECRET) ? [] :
has(object.spec.imagePullSecrets) ? [JSONPatch{op: "add", path: "/spec/imagePullSecrets/-", value: {"name": PULL_SECRET}}] :
[JSONPatch{op: "add", path: "/spec/imagePullSecrets", value: [{"name": PULL_SECRET}]}]`
)

// celNotStatic leaves out the mirror of a static Pod, which only reports what the kubelet runs.
const celNotStatic = `!("kubernetes.io/config.mirror" in object.metadata.?annotations.orValue({}))`
