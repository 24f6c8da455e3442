package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/bundle/bundle/pkg/blueprint"
)

// nameFlag and setFlag have no variables, since one that is exported for a preview must not change a release.
func nameFlag() cli.Flag {
	return &cli.StringFlag{Name: "name", Usage: "release a copy of the blueprint as `NAME`, which can run beside it"}
}

func setFlag() cli.Flag {
	return &cli.StringSliceFlag{Name: "set", KeepSpace: true, Usage: "override a variable of the blueprint's substitute, as `VAR=VALUE`"}
}

// copyOf applies --name and --set to a blueprint. Of two values for a variable, the later wins.
func (c *call) copyOf(bp *blueprint.Blueprint) (*blueprint.Blueprint, error) {
	opts := blueprint.CopyOptions{Name: c.String("name"), Set: map[string]string{}}
	for _, setting := range c.list("set") {
		name, value, hasValue := strings.Cut(setting, "=")
		if !hasValue {
			return nil, badInputf("--set takes VAR=VALUE, and %.40q has no =", setting)
		}
		opts.Set[name] = value
	}
	if opts.Name == "" && len(opts.Set) == 0 {
		return bp, nil
	}
	return bp.Copy(opts)
}
