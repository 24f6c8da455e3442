package channel

import "testing"

func TestWhichStepsAreASetback(t *testing.T) {
	seen := stamp{Number: 20, Version: "2.0.0", LastDowngrade: 5}
	for name, test := range map[string]struct {
		current stamp
		want    bool
	}{
		"the same promotion":                    {seen, false},
		"an upgrade":                            {stamp{Number: 30, Version: "3.0.0", LastDowngrade: 5}, false},
		"new settings":                          {stamp{Number: 30, Version: "2.0.0", LastDowngrade: 5}, false},
		"a downgrade that was allowed":          {stamp{Number: 30, Version: "1.0.0", LastDowngrade: 30}, false},
		"an upgrade after that downgrade":       {stamp{Number: 40, Version: "1.1.0", LastDowngrade: 30}, false},
		"an earlier release":                    {stamp{Number: 10, Version: "1.0.0"}, true},
		"earlier settings":                      {stamp{Number: 10, Version: "2.0.0"}, true},
		"a higher version that was rolled back": {stamp{Number: 10, Version: "3.0.0"}, true},
		"a promotion from before stamps":        {stamp{}, true},
		"a downgrade that promote did not see":  {stamp{Number: 30, Version: "1.5.0", LastDowngrade: 5}, true},
	} {
		if got := seen.supersedes(test.current); got != test.want {
			t.Errorf("%s: a setback is %v, want %v", name, got, test.want)
		}
	}
}
