package checkout

import (
	"bytes"
	"encoding/base64"
	"slices"
)

// keyMarks are the texts by which a private key in cosign's format is known.
//
// The PEM body of every such key is a JSON document in base64, which opens with
// the name of its key derivation function. The header alone is no mark, because a
// chart's README or values.yaml may show it over a placeholder.
var keyMarks = func() [][]byte {
	body := base64Prefix(`{"kdf":{"name":"scrypt"`)
	marks := [][]byte{[]byte(body)}
	// In a Secret's data, the whole key file is in base64 once more.
	for _, maker := range []string{"SIGSTORE", "COSIGN"} {
		for _, newline := range []string{"\n", "\r\n"} {
			marks = append(marks, []byte(base64Prefix("-----BEGIN ENCRYPTED "+maker+" PRIVATE KEY-----"+newline+body)))
		}
	}
	return marks
}()

var encodedHeader = []byte(base64Prefix("-----BEGIN ENCRYPTED "))

// base64Prefix is how the base64 of anything that starts with text starts.
func base64Prefix(text string) string {
	return base64.StdEncoding.EncodeToString([]byte(text[:len(text)/3*3]))
}

// HoldsSigningKey reports whether a file is, or has in it, a private key in
// cosign's format. That is the only kind of key file that bundle signs with.
func HoldsSigningKey(data []byte) bool {
	isUTF16 := bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff})
	if isUTF16 { // as PowerShell writes it
		data = bytes.ReplaceAll(data, []byte{0}, nil)
	}
	if bytes.Contains(data, encodedHeader) { // the base64 program wraps its lines in the middle of a mark
		data = bytes.Join(bytes.Fields(data), nil)
	}
	return slices.ContainsFunc(keyMarks, func(mark []byte) bool { return bytes.Contains(data, mark) })
}
