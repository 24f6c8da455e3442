package kube

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	applyadmission "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AddMatchCondition gives a ValidatingAdmissionPolicy one more match condition. It has a
// field manager of its own, so it stays when the policy's owner applies that again.
func (c *Client) AddMatchCondition(ctx context.Context, name string, condition admissionv1.MatchCondition) error {
	added := applyadmission.MatchCondition().WithName(condition.Name).WithExpression(condition.Expression)
	policy := applyadmission.ValidatingAdmissionPolicy(name).WithSpec(applyadmission.ValidatingAdmissionPolicySpec().WithMatchConditions(added))
	if err := c.Apply(ctx, policy, Manager, client.ForceOwnership); err != nil {
		return fmt.Errorf("let the release's sources pass ValidatingAdmissionPolicy/%s: %w", name, err)
	}
	return nil
}
