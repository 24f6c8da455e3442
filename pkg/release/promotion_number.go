package release

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/bundle/bundle/pkg/oci"
)

// numberTagPrefix begins the tag that each promotion keeps for good, beside the
// channel's moving one. No cluster's name begins with an underscore.
const numberTagPrefix = "_promotion."

func numberTag(number int64, tag string) string {
	return fmt.Sprintf("%s%d.%s", numberTagPrefix, number, tag)
}

// LatestPromotion finds the highest [Promotion.Number] that was given to a channel's
// tag, wherever that tag points now. The number is 0 if there is none.
func (l Layout) LatestPromotion(ctx context.Context, client *oci.Client, channel, tag string) (ref oci.Reference, number int64, err error) {
	tags, err := listTags(ctx, client, l.Channel(channel))
	if err != nil {
		return oci.Reference{}, 0, fmt.Errorf("list the promotions of the channel %s: %w", channel, err)
	}
	for _, listed := range tags {
		digits, _, _ := strings.Cut(strings.TrimPrefix(listed, numberTagPrefix), ".")
		// 53 bits are what every reader of JSON holds exactly.
		parsed, err := strconv.ParseInt(digits, 10, 53)
		if err == nil && listed == numberTag(parsed, tag) {
			number = max(number, parsed)
		}
	}
	return l.Channel(channel).WithTag(numberTag(number, tag)), number, nil
}
