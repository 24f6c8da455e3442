package main

// The providers that cosign has built in. Each registers its scheme with sigstore. They are
// linked here and not in package sign, so that other programs can do without the clouds' SDKs.
import (
	_ "github.com/sigstore/sigstore/pkg/signature/kms/aws"
	_ "github.com/sigstore/sigstore/pkg/signature/kms/azure"
	_ "github.com/sigstore/sigstore/pkg/signature/kms/gcp"
	_ "github.com/sigstore/sigstore/pkg/signature/kms/hashivault"
)
