package oci

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/errcode"
)

// maxReason is how many characters of a registry's reason are passed on.
const maxReason = 400

// readReason returns the first error code in the body of a refusal, and all that the
// body says, on one line. A web page or an XML document, as from a proxy, gives nothing.
func readReason(body []byte) (code, reason string) {
	var decoded struct {
		Errors errcode.Errors `json:"errors"`
		// Message and Details are what Docker Hub's other services and some gateways send.
		Message string `json:"message"`
		Details string `json:"details"`
	}
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")):
	case json.Unmarshal(body, &decoded) != nil:
		reason = string(body)
	case len(decoded.Errors) == 0:
		reason = cmp.Or(decoded.Message, decoded.Details)
	default:
		code = decoded.Errors[0].Code
		reason = describeErrors(decoded.Errors)
	}
	reason = strings.Join(strings.Fields(printable(reason)), " ")
	if characters := []rune(reason); len(characters) > maxReason {
		reason = string(characters[:maxReason]) + "…"
	}
	return code, strings.TrimSuffix(reason, ".")
}

func describeErrors(errs errcode.Errors) string {
	var reasons []string
	for _, err := range errs {
		reason := cmp.Or(err.Message, err.Code)
		if detail := describeDetail(err.Detail); detail != "" && detail != reason {
			reason += " (" + detail + ")"
		}
		reasons = append(reasons, reason)
	}
	return strings.Join(slices.Compact(reasons), "; ")
}

// describeDetail writes an error's detail, which may be any JSON value, without quotes and brackets.
func describeDetail(detail any) string {
	var parts []string
	switch detail := detail.(type) {
	case nil:
	case []any:
		for _, entry := range detail {
			parts = append(parts, describeDetail(entry))
		}
	case map[string]any:
		for key, entry := range detail {
			if value := describeDetail(entry); value != "" {
				parts = append(parts, key+": "+value)
			}
		}
		// Short values go first, so that a long one, as zot's description of the code, is what gets cut.
		slices.SortFunc(parts, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	default:
		return fmt.Sprint(detail)
	}
	return strings.Join(parts, ", ")
}
