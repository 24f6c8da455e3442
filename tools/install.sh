#!/usr/bin/env bash
# Fetches the programs that tests and lint use into a folder, linked from its
# bin/. It does what it can and says what it can't, which is an error only when
# CI is set. A group is fetched again only when its pins change.
#
# Usage: tools/install.sh DIR [conda] [flux] [operator] [debian] [gzip] [node] [vault] [gitea] [zot] [iac] [actionlint]
set -uo pipefail

tools=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: tools/install.sh DIR [GROUP...]}/bin" && cd "$1" || exit 1
shift
lab=$PWD

conda_programs=(cosign crane etcd flux golangci-lint goreleaser helm kube-apiserver kubectl kustomize oras skopeo)
flux_programs=(source-controller kustomize-controller)
operator_programs=(flux-operator)
gzip_programs=(pigz libdeflate-gzip)
iac_programs=(pulumi pulumi-resource-kubernetes tofu)
debian_programs=(docker-registry containerd ctr)
gitea_programs=(gitea)
zot_programs=(zot)
# The real node's programs. Those under conda/ and debian/ come with these groups.
node_paths=(
	conda/bin/{kubelet,kube-controller-manager,kube-proxy,kube-scheduler} debian/usr/bin/containerd-shim-runc-v2
	node/conda/bin/{coredns,runc} node/conda/lib/cni/{bridge,host-local,loopback}
	node/debian/{bin/busybox,usr/sbin/xtables-legacy-multi}
)
node_programs=("${node_paths[@]##*/}")
vault_programs=(vault)
actionlint_programs=(actionlint)

need() {
	command -v "$1" >/dev/null || { echo "tools: $2" >&2; return 1; }
}

# Usage: create_conda FOLDER PINS
create_conda() {
	need micromamba "micromamba is not installed (https://mamba.readthedocs.io)" || return
	rm -rf "$1"
	micromamba create --quiet --yes --prefix "$lab/$1" -c conda-forge --override-channels --file "$2"
}

# Usage: unpack_debian FOLDER PACKAGE...
unpack_debian() {
	need apt-get "this system has no apt-get" || return
	rm -rf "$1" && mkdir -p "$1"
	# As root, apt warns that its own user can't write here.
	(cd "$1" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${@:2}") ||
		{ echo "tools: apt-get download failed; try apt-get update" >&2; return 1; }
	for package in "$1"/*.deb; do dpkg -x "$package" "$1" && rm "$package" || return; done
}

pins_conda() { cat "$tools/conda.txt"; }
install_conda() {
	create_conda conda "$tools/conda.txt" || return
	for program in "${conda_programs[@]}"; do ln -sf "../conda/bin/$program" bin/; done
}

pins_flux() { cat "$tools/flux/go.mod"; }
install_flux() {
	echo "tools: building Flux's controllers, which takes minutes the first time" >&2
	CGO_ENABLED=0 go -C "$tools/flux" build -o "$lab/bin/" tool || return
	rm -rf crds && mkdir crds
	for program in "${flux_programs[@]}"; do
		module=$(go -C "$tools/flux" list -m -f '{{.Dir}}' "github.com/fluxcd/$program") || return
		install -m 644 "$module"/config/crd/bases/*.yaml crds/ || return
	done
}

# The Flux Operator and zot ask for a newer Go than the project does.
newer_go=go1.27.3

operator_module=github.com/controlplaneio-fluxcd/flux-operator@v0.59.0
# Not every module proxy serves the commit of this library that the operator
# names, so it takes the one that source-controller is built with.
operator_keychain=github.com/google/go-containerregistry/pkg/authn/kubernetes@v0.0.0-20250225234217-098045d5e61f
pins_operator() { echo "$operator_module $newer_go $operator_keychain"; }
install_operator() (
	echo "tools: building the Flux Operator, which takes minutes the first time" >&2
	export GOTOOLCHAIN=$newer_go GOWORK=off CGO_ENABLED=0
	rm -rf operator && mkdir -p operator/crds && cd operator || return
	go mod init operator 2>/dev/null && go mod download "$operator_module" || return
	# It is built in a copy, since it embeds its web pages, which the module lacks.
	cp -R "$(go env GOMODCACHE)/$operator_module" source && chmod -R u+w source || return
	mkdir -p source/web/dist && touch source/web/dist/index.html
	go -C source mod edit -replace "${operator_keychain%@*}=$operator_keychain" || return
	go -C source build -mod=mod -ldflags '-s -w' -o "$lab/bin/flux-operator" ./cmd/operator || return
	cp source/config/crd/bases/*.yaml crds/ && mv source/config/data data && rm -rf source go.mod go.sum
)

zot_module=zotregistry.dev/zot/v2@v2.1.23
pins_zot() { echo "$zot_module $newer_go"; }
install_zot() (
	echo "tools: building zot, which takes minutes the first time" >&2
	export GOTOOLCHAIN=$newer_go GOWORK=off CGO_ENABLED=0
	# Outside of any module, so that the project's go.sum stays as it is.
	go -C / mod download "$zot_module" || return
	go -C "$(go env GOMODCACHE)/$zot_module" build -tags containers_image_openpgp -ldflags '-s -w' -o "$lab/bin/zot" ./cmd/zot
)

pins_gitea() { cat "$tools/gitea.txt"; }
install_gitea() {
	create_conda gitea "$tools/gitea.txt" && ln -sf ../gitea/bin/gitea bin/
}

pins_debian() { echo "${debian_programs[@]}"; }
install_debian() {
	unpack_debian debian docker-registry containerd || return
	for program in "${debian_programs[@]}"; do ln -sf "../debian/usr/bin/$program" bin/; done
}

# Debian's pins leave its own revision open, since it withdraws a package that it has patched.
pins_node() { cat "$tools/node-conda.txt" "$tools/node-debian.txt"; }
install_node() {
	create_conda node/conda "$tools/node-conda.txt" || return
	mapfile -t packages <"$tools/node-debian.txt"
	unpack_debian node/debian "${packages[@]}" || return
	for path in "${node_paths[@]}"; do ln -sf "../$path" bin/; done
}

pins_vault() { cat "$tools/vault-conda.txt"; }
install_vault() {
	create_conda vault "$tools/vault-conda.txt" && ln -sf ../vault/bin/vault bin/
}

pins_actionlint() { cat "$tools/actionlint-conda.txt"; }
install_actionlint() {
	create_conda actionlint "$tools/actionlint-conda.txt" && ln -sf ../actionlint/bin/actionlint bin/
}

pins_gzip() { echo "${gzip_programs[@]}"; }
install_gzip() {
	unpack_debian gzip pigz libdeflate-tools || return
	for program in "${gzip_programs[@]}"; do ln -sf "../gzip/usr/bin/$program" bin/; done
}

# Only `make test-iac` asks for this group.
pins_iac() { cat "$tools"/iac/{conda.txt,package.json,go.mod}; }
install_iac() {
	need npm "npm is not installed" || return
	create_conda iac/conda "$tools/iac/conda.txt" || return
	ln -sf ../iac/conda/bin/{pulumi,tofu} bin/
	# The install scripts would download the provider that is built here.
	cp "$tools/iac/package.json" iac/ && npm install --prefix iac --silent --ignore-scripts --no-audit || return
	echo "tools: building Pulumi's Kubernetes provider, which takes many minutes the first time" >&2
	CGO_ENABLED=0 go -C "$tools/iac" build -o "$lab/bin/" ./pulumi-resource-kubernetes
}

# Prints those of a group's programs that are not in bin/.
absent() {
	local programs="$1_programs[@]"
	for program in "${!programs}"; do [ -x "bin/$program" ] || printf ' %s' "$program"; done
}

[ $# -gt 0 ] || set -- conda debian gzip flux operator node vault gitea zot actionlint
status=0
for group in "$@"; do
	pins=$("pins_$group") || exit 2
	if [ "$pins" = "$(cat "$group.pins" 2>/dev/null)" ] && [ -z "$(absent "$group")" ]; then continue; fi
	echo "tools: fetching the $group group into $lab" >&2
	rm -f "$group.pins"
	if "install_$group" && [ -z "$(absent "$group")" ]; then
		echo "$pins" >"$group.pins"
	else
		echo "tools: could not fetch the $group group, and so lack:$(absent "$group")" >&2
		echo "tools: copies on the PATH serve too; see docs/testing.md" >&2
		[ -z "${CI:-}" ] || status=1
	fi
done
exit $status
