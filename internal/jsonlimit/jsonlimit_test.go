package jsonlimit

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	limits := Limits{Values: 10, ListEntries: 5, Lists: map[string]int{"images": 2}}
	for document, want := range map[string]string{
		`{"images":[1,2],"other":[1,2,3]}`:        "<nil>",
		`{"text":"[,,,,,,,,,,,,\",,,,,,,,,,,,"}`:  "<nil>",
		`{"a":"images","b":[1,2,3]}`:              "<nil>",
		`["images",[1,2,3]]`:                      "<nil>",
		`]],,"unclosed\`:                          "<nil>",
		`{"images":[null,null,null]}`:             "more than 2 images",
		`{"IM\u0041GES":[0,0,0]}`:                 "more than 2 images",
		`{"images":[1,2],"images":[]}`:            "more than 2 images",
		`{"a":[1,2,3],"b":{"c":[1,2,3]}}`:         "more than 5 entries in its lists",
		`{` + strings.Repeat(`"a":1,`, 10) + `""`: "more than 10 values",
	} {
		if got := fmt.Sprint(limits.Check([]byte(document))); got != want {
			t.Errorf("%s: got %s, want %s", document, got, want)
		}
	}
}
